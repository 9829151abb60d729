import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import bothworlds as bw

ENVIRONMENT = bw.Bernoulli(rewards=[0.2, 0.7])


@pytest.fixture(scope="module", name="result")
def simulate_result():
    return bw.simulate(
        {"=mine": "exp3", "even\x1b": "uniform"}, ENVIRONMENT, 100, 10, checkpoints=4
    )


def test_summary_frame(result):
    row = result.to_frame().filter(policy="=mine", round=50).row(0, named=True)
    runs = result.regret[0, :, 1]
    assert row["regret"] == pytest.approx(runs.mean())
    assert row["regret_stderr"] == pytest.approx(runs.std(ddof=1) / 10**0.5)
    assert row["regret_p95"] == pytest.approx(np.percentile(runs, 95))


def test_frame_of_runs(result):
    frame = result.to_frame(per_run=True)
    assert frame.height == 2 * 10 * 4
    actual = frame.filter(policy="even\x1b", run=7, round=75)["regret"].item()
    assert actual == result.regret[1, 7, 2]


def test_csv_preserves_numbers_and_escapes_labels(result, tmp_path):
    result.to_csv(tmp_path / "out.csv")
    saved = pl.read_csv(tmp_path / "out.csv")
    assert_frame_equal(saved.drop("policy"), result.to_frame().drop("policy"), check_exact=True)
    assert saved["policy"][0] == "'=mine"


def test_str_has_title_and_escapes_labels(result):
    assert "100 rounds, over 10 runs" in str(result)
    assert "\x1b" not in str(result)


def test_one_run_has_no_standard_error():
    assert bw.simulate("uniform", ENVIRONMENT, 5, 1).to_frame()["regret_stderr"].null_count() == 5


def test_unknown_or_uncomputed_kind_raises(result):
    with pytest.raises(ValueError, match="realised=True"):
        result.mean("realised_regret")
    with pytest.raises(ValueError, match="kind must be"):
        result.mean("unknown")


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standard_error_is_scale_invariant(unit):
    def compute_stderr(unit):
        environment = bw.Table(losses=[[0, unit]] * 20, bounds=(0, unit))
        return bw.simulate("uniform", environment, runs=3).stderr()[0, -1] / unit

    assert compute_stderr(unit) == pytest.approx(compute_stderr(1)) != 0


def make_result(labels, final_regrets):
    regrets = np.array([final_regrets] * 2, float)[..., None]
    return bw.Result(tuple(labels), (0,), np.array([1]), 0, regrets, np.ones((len(labels), 1, 1)))


@pytest.mark.parametrize("kind", ["regret", "dynamic_regret"])
def test_paired_comparison_matches_scipy(kind):
    environment = bw.Switching(losses=[[0.2, 0.6], [0.7, 0.3]], at=[70])
    result = bw.simulate(["exp3", "exp3:eta=0.3", "uniform"], environment, 100, 3)
    frame = result.compare_policies(kind=kind, level=0.9)
    assert frame["baseline"].to_list() == ["exp3", "exp3", "exp3:eta=0.3"]
    for row in frame.iter_rows(named=True):
        indices = [result.policies.index(row[name]) for name in ("policy", "baseline")]
        expected = stats.ttest_rel(*result.of(kind)[indices, :, -1])
        assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval(0.9))
        assert row["difference"] / row["stderr"] == pytest.approx(expected.statistic)
        assert row["p_value"] == pytest.approx(expected.pvalue)


def test_common_random_numbers_narrow_the_paired_interval():
    result = bw.simulate(["exp3:eta=0.05", "exp3:eta=0.051"], ENVIRONMENT, 300, 32)
    assert result.compare_policies(0)["stderr"].item() < result.stderr()[:, -1].min() / 3


def test_paired_comparison_of_degenerate_results():
    identical = make_result("ab", [[1, 2], [1, 2]]).compare_policies("b")
    assert identical.row(0) == ("a", "b", 0, 0, 0, 0, 1)
    assert make_result("ab", [[1], [3]]).compare_policies().row(0)[2:] == (2, *[None] * 4)
    assert make_result("a", [[1, 2]]).compare_policies().height == 0


@pytest.mark.parametrize("options", [{"baseline": "c"}, {"baseline": 2}, {"level": 95}], ids=str)
def test_invalid_comparison_option_is_named_in_error(result, options):
    for method in result.compare_policies, result.to_latex, result.to_markdown:
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            method(**options)


def test_tables_round_to_the_interval_and_escape_labels():
    result = make_result(["[a]_1|", r"b & 5%\x"], [[1000, 1001, 1002], [998, 1000, 1002]])
    assert result.to_markdown(1).splitlines() == [
        r"| Policy | Regret | Difference from b \& 5%\\x |",
        "| --- | --: | --: |",
        r"| \[a\]\_1\| | 1,001.0 ± 2.5 | +1.0 ± 2.5 |",
        r"| b \& 5%\\x | 1,000.0 ± 5.0 |  |",
    ]
    assert result.to_latex(kind="dynamic_regret").splitlines()[2:6] == [
        r"Policy & Dynamic regret \\",
        r"\midrule",
        r"{[}a]\_1\textbar{} & $1{,}001.0 \pm 2.5$ \\",
        r"b \& 5\%\textbackslash{}x & $1{,}000.0 \pm 5.0$ \\",
    ]


def test_table_of_one_run_has_no_interval():
    assert make_result("ab", [[12.5], [0]]).to_markdown().endswith("| a | 12.50 |\n| b | 0.00 |\n")
