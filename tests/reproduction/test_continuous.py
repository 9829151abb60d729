import pytest

from bothworlds.reproduction.continuous import fit_exponent, make_rate_panels
from bothworlds.reproduction.study import Size


@pytest.mark.slow
def test_fitted_exponents_are_near_predicted():
    panels = make_rate_panels(Size(rounds=2_000, runs=32, seed=0))
    for panel, predicted in zip(panels, (0.5, 0.5, 0.75, 0.5), strict=True):
        for curve in panel.curves.values():
            exponent = fit_exponent(panel.x, curve[0])
            assert exponent == pytest.approx(predicted, abs=0.12)
            assert f"{exponent:.2f}" in panel.title
            assert (curve[0] < panel.guides["theorem's bound"]).all()
