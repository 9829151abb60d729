import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import bothworlds as bw

SPECIAL_LABELS = ["_hidden", r"$\frac$"]


@pytest.fixture(scope="module", name="result")
def simulate_result():
    environment = bw.Switching(losses=[[0.2, 0.6], [0.7, 0.3]], at=[150], arms=SPECIAL_LABELS)
    return bw.simulate(
        dict(zip(SPECIAL_LABELS, ["exp3", "uniform"], strict=True)), environment, 200, runs=8
    )


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def get_final_band(band):
    points = band.get_paths()[0].vertices
    heights = points[points[:, 0] == points[:, 0].max(), 1]
    return heights.min(), heights.max()


def get_legend_labels(legend):
    return [text.get_text().strip().replace(r"\$", "$") for text in legend.get_texts()]


def test_curves_bands_and_bounds_match_result(result):
    ax = result.plot(kind="dynamic_regret", bounds={"root": np.sqrt, "flat": lambda rounds: 3})
    expected = [*result.mean("dynamic_regret"), np.sqrt(result.rounds), np.full(100, 3)]
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected)
    final = result.dynamic_regret[0, :, -1]
    interval = stats.ttest_1samp(final, 0).confidence_interval()
    assert get_final_band(ax.collections[0]) == pytest.approx(interval)
    assert ax.get_ylabel().startswith("dynamic regret")


def test_quantile_band_on_given_log_axes(result):
    ax = plt.subplots()[1]
    assert result.plot(ax, band="runs", log_x=True, log_y=True) is ax
    quantiles = np.quantile(result.regret[1, :, -1], [0.1, 0.9])
    assert get_final_band(ax.collections[1]) == pytest.approx(quantiles)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


def test_labels_are_not_parsed_as_math(result):
    for ax in result.plot(title=SPECIAL_LABELS[1]), result.plot_shares(SPECIAL_LABELS[1]):
        ax.figure.canvas.draw()
        assert get_legend_labels(ax.get_legend()) == SPECIAL_LABELS


def test_one_run_of_one_round_is_visible_and_has_no_band():
    ax = bw.simulate("uniform", bw.Bernoulli(losses=[0, 1]), 1, runs=1).plot()
    assert (ax.lines[0].get_marker(), len(ax.collections)) == ("o", 0)


def test_invalid_options_raise_before_figure_is_created(result):
    for options in {"kind": "best"}, {"band": "wide"}, {"bounds": {"bound": 3}}, {"width": "thin"}:
        with pytest.raises(ValueError, match=next(iter(options))[:4]):
            result.plot(**options)
    with pytest.raises(ValueError, match="policy must be one of"):
        result.plot_shares("thompson")
    assert not plt.get_fignums()


def make_wide_result(labels):
    rounds = np.arange(1, 101) * 10_000
    regrets = np.random.default_rng(0).random((2, len(labels), 4, 100)).cumsum(axis=3) * 1000
    return bw.Result(tuple(labels), (0,), rounds, 0, regrets, np.ones((len(labels), 100, 1)))


def test_lines_differ_without_colour():
    ax = make_wide_result([f"policy {index}" for index in range(12)]).plot(bounds={"t": np.sqrt})
    styles = [(line.get_marker(), str(line._unscaled_dash_pattern)) for line in ax.lines]
    assert len(set(styles)) == 13
    assert (
        len({dashes for _, dashes in styles[:7]}) == len({marker for marker, _ in styles[:7]}) == 7
    )


@pytest.mark.parametrize("has_own_axes", [False, True])
@pytest.mark.parametrize(
    "label", ["exp3:eta=0.0{}", "sliding-window-ucb:window=2000{},c=0.1234567"]
)
def test_column_width_figure_clips_nothing(label, has_own_axes):
    options = {"ax": plt.subplots(figsize=(3.25, 2.4))[1]} if has_own_axes else {"width": "column"}
    result = make_wide_result([label.format(index) for index in range(7)])
    ax = result.plot(kind="dynamic_regret", title="A long title " * 6, **options)
    ax.figure.canvas.draw()
    content, page = ax.figure.get_tightbbox(), ax.figure.bbox_inches
    assert page.width == 3.25
    assert page.contains(*content.min)
    assert page.contains(*content.max)
    assert ax.bbox.width > 0.7 * ax.figure.bbox.width
    for legend in ax.figure.legends:
        assert not legend.get_window_extent().overlaps(ax.get_tightbbox())


def test_shares_have_a_panel_for_each_policy(result):
    for panel, shares in zip(result.plot_shares(), result.shares, strict=True):
        assert get_final_band(panel.collections[0]) == pytest.approx((0, shares[-1, 0]))


def test_least_played_of_many_arms_are_pooled():
    environment = bw.Bernoulli(losses=[1] * 21 + [0] * 9)
    ax = bw.simulate("exp3", environment, 2000, runs=8).plot_shares()
    assert get_legend_labels(ax.get_legend()) == [*map(str, range(21, 30)), "21 more"]
    assert get_final_band(ax.collections[-1])[1] == pytest.approx(1)
