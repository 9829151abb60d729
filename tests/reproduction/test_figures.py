"""The command at a small size, and the findings of docs/how-to/reproduce.md."""

import csv
import re
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from typer.testing import CliRunner

import bothworlds as bw
from bothworlds.cli import app
from bothworlds.reproduction.figures import STUDIES, select_figures
from bothworlds.reproduction.study import Size

DOCS = Path(__file__).parents[2] / "docs"


def run_command(output_directory, *options):
    small = ["--rounds", "100", "--runs", "8", "--out", str(output_directory)]
    return CliRunner().invoke(app, ["reproduce", *small, *options], catch_exceptions=False)


def read_points(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def compute_panels(name, runs=200):
    actual = select_figures([name])[0].make_panels(Size(10_000, runs, 0))
    return [
        {name: curve[0] for name, curve in panel.curves.items()} | panel.guides for panel in actual
    ]


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_study_is_finite_and_documented(study):
    for panel in study.make_panels(Size(100, 3, 0)):
        assert all(np.shape(curve) == (2, len(panel.x)) for curve in panel.curves.values())
        assert np.isfinite([*np.vstack(list(panel.curves.values())), *panel.guides.values()]).all()
    assert f"(../figures/{study.name}.png)" in (DOCS / "how-to/reproduce.md").read_text("utf-8")
    assert (DOCS / "figures" / f"{study.name}.png").exists()


@pytest.mark.parametrize(
    "study",
    [pytest.param(s, marks=() if s.name == "variance" else pytest.mark.slow) for s in STUDIES],
    ids=lambda study: study.name,
)
def test_figure_is_written_and_printed(study, tmp_path):
    output_directory = tmp_path / "new" / "output"
    printed = run_command(output_directory, "--only", study.name).output
    assert sorted(path.name for path in output_directory.iterdir()) == [
        f"{study.name}.csv",
        f"{study.name}.png",
    ]
    assert matplotlib.image.imread(output_directory / f"{study.name}.png")[..., :3].std() > 0.05
    rows = read_points(output_directory / f"{study.name}.csv")
    assert np.isfinite([float(row["y"]) for row in rows]).all()
    assert all(row["curve"] in printed and row["panel"] in printed for row in rows)


def test_written_values_match_simulate(tmp_path):
    printed = run_command(tmp_path, "--only", "experiments", "--seed", "3").output
    result = bw.simulate(bw.LBInfV(100), bw.Bernoulli(losses=[0.5] + [0.9] * 4), 100, 8, seed=3)
    written = read_points(tmp_path / "experiments.csv")[:100]
    assert [float(row["y"]) for row in written] == pytest.approx(result.mean()[0])
    printed_values = map(float, re.search(r"\nLB-INF-V +(\S+) \((\S+)\)", printed).groups())
    assert list(printed_values) == pytest.approx(
        [result.mean()[0, -1], result.stderr()[0, -1]], abs=0.051
    )


def test_unknown_figure_raises_before_writing(tmp_path):
    with pytest.raises(ValueError, match="no figure 'gaps'; choose from experiments, gap"):
        run_command(tmp_path / "out", "--only", "tails", "--only", "gaps")
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_experiments_rank_policies_as_documented():
    first, second, third = (
        {k: v[-1] for k, v in panel.items()} for panel in compute_panels("experiments")
    )
    assert first["Thompson"] < first["LB-INF-V"] < 0.85 * first["Tsallis-INF"]
    assert second["LB-INF-V"] == pytest.approx(second["Tsallis-INF"], rel=0.15)
    assert third["Thompson"] > 2.5 * third["LB-INF-V"]


@pytest.mark.slow
def test_lb_inf_v_stays_within_twice_the_lower_bound():
    first, second = compute_panels("gap", runs=64)
    assert 1.2 < first["LB-INF-V"][-1] < 1.8 < 4.5 < first["UCB-V"][-1] < 5
    assert max(second["LB-INF-V"][-1], second["LB-INF"][-1]) < 1


@pytest.mark.slow
def test_regret_increases_with_variance():
    (actual,) = compute_panels("variance")
    assert (np.diff(actual["LB-INF-V"]) > 0).all()
    assert (actual["LB-INF-V"] < actual["slides' bound for LB-INF-V"]).all()


@pytest.mark.slow
def test_corruption_regret_is_sqrt_on_corrupted_and_linear_on_true_losses():
    _, corrupted, _, true = (
        panel["LB-INF-V"] - panel["LB-INF-V"][0] for panel in compute_panels("corruption")
    )
    assert 1.7 < corrupted[-1] / corrupted[-3] < 2.7  # at four times the budget
    assert true[-1] / true[-3] > 3.4


@pytest.mark.slow
def test_only_lb_inf_v_adapts_to_both_small_and_large_losses():
    small, large = compute_panels("small-losses")
    assert small["LB-INF-V"][2] < 0.6 * small["Tsallis-INF"][2]
    assert large["LB-INF-V"][2] < 0.6 * min(large["Tsallis-INF"][2], large["log-barrier"][2])
    assert all((panel["LB-INF-V"] < panel["LB-INF-V's bound"]).all() for panel in (small, large))


@pytest.mark.slow
def test_mod_has_lower_regret_at_small_path_length():
    by_amplitude, by_frequency = compute_panels("variation")
    assert by_amplitude["LB-INF-V"][0] < by_amplitude["LB-INF-V"][-1] / 3
    assert by_frequency["LB-INF-V-mod"][0] < by_frequency["LB-INF-V"][0] / 2
    assert by_frequency["LB-INF-V-mod"][-1] > by_frequency["LB-INF-V"][-1]


@pytest.mark.slow
def test_only_exp3_has_heavy_tail():
    actual = compute_panels("tails", runs=1000)[-1]
    assert actual["EXP3"][-1] > actual["EXP3-IX's bound"][-1]
    assert max(actual["EXP3-IX"][-1], actual["EXP3.P"][-1]) < 0
