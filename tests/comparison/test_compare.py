import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import bothworlds as bw

COUNTS = {"variant": ["a", "b"], "visitors": [2000, 2000], "orders": [100, 200]}
A_A = COUNTS | {"visitors": [20_000, 20_000], "orders": [400, 440]}
TABLE = {"x": [10.0, 14.0] * 200, "y": [30.0, 20.0] * 200}


def get_regrets(comparison):
    return {row["name"]: row["regret"] for row in comparison.policies}


def test_counts_match_a_direct_simulation():
    comparison = bw.compare(
        COUNTS, "exp3", raw_rates=True, runs=8, seed=3, floor=0.1, delay=7, batch=5
    )
    environment = bw.Delayed(bw.Bernoulli(rewards=[0.05, 0.1]), 7, batch=5)
    expected = bw.simulate(["exp3", "uniform"], environment, 4000, 8, 3, floor=0.1)
    np.testing.assert_array_equal(comparison.result.regret, expected.regret)
    [row] = comparison.policies
    assert row["saved"] == pytest.approx(100 - row["regret"], abs=2)
    assert all(
        part in str(comparison) for part in ["orders lost", "10%", "7 rounds", "batches of 5"]
    )


def test_default_policies():
    names = [str(bw.recommended()), "lb-inf-v", "tsallis-inf", "exp3", "thompson", "uniform"]
    assert list(get_regrets(bw.compare(A_A))) == list(dict.fromkeys(names))


def test_rates_are_shrunk_unless_raw():
    shrunk, raw = (bw.compare(COUNTS, "uniform", raw_rates=raw) for raw in (False, True))
    assert 90 < get_regrets(shrunk)["uniform"] < get_regrets(raw)["uniform"] - 2


def test_an_a_a_test_saves_nothing():
    comparison = bw.compare(A_A, ["exp3", "uniform"])
    assert get_regrets(comparison) == {"exp3": 0, "uniform": 0}
    assert "cannot be told apart" in str(comparison)
    raw = bw.compare(A_A, "uniform", raw_rates=True)
    assert get_regrets(raw)["uniform"] == pytest.approx(40, abs=1)
    assert "cannot be told apart" in str(raw)


@pytest.mark.parametrize("orders", [[0, 0], [2000, 2000]])
def test_constant_outcomes_have_zero_regret(orders):
    assert get_regrets(bw.compare(COUNTS | {"orders": orders}, "exp3")) == {"exp3": 0}


def test_counted_events_can_be_losses():
    comparison = bw.compare(COUNTS, "exp3", losses=True)
    assert comparison.result.plays[0, -1].argmax() == 0
    assert comparison.regret_unit == "extra orders"


@pytest.mark.parametrize(("direction", "best"), [("losses", 0), ("rewards", 1)])
def test_table_regret_is_in_its_own_units(direction, best):
    comparison = bw.compare(TABLE, ["exp3", "uniform"], **{direction: True})
    assert get_regrets(comparison)["uniform"] == pytest.approx(400 * 13 / 2, rel=0.02)
    assert comparison.result.plays[0, -1].argmax() == best
    assert "Bounds 10 to 30, taken from the data" in str(comparison)
    assert "too short" not in str(comparison)


def test_short_table_is_noted():
    assert "too short" in str(bw.compare(TABLE, "exp3", losses=True, rounds=10))
    assert "too short" in str(bw.compare(TABLE, "exp3", losses=True, bounds=(0, 10_000)))


def test_a_constant_table():
    comparison = bw.compare({"x": [5] * 9, "y": [5] * 9}, "exp3", rewards=True)
    assert get_regrets(comparison) == {"exp3": 0}


def test_paths_and_frames_agree(tmp_path):
    pl.DataFrame(COUNTS).write_csv(tmp_path / "test.csv", separator=";")
    sources = tmp_path / "test.csv", pl.DataFrame(COUNTS), pd.DataFrame(COUNTS)
    first, *others = (bw.compare(source, "exp3", runs=4).to_dict() for source in sources)
    assert others == [first, first]


def test_regret_is_summed_over_tests():
    parts = {
        "one": COUNTS,
        "same": A_A,
        "two": COUNTS,
        "single": {k: v[:1] for k, v in A_A.items()},
    }
    frame = pl.concat(pl.DataFrame(part | {"page": name}) for name, part in parts.items())
    comparison = bw.compare(frame, "exp3", group="page", arm="variant", runs=8)
    frame = comparison.to_frame()
    assert frame["test"].to_list() == ["one", "same", "two"]
    assert frame["regret"][0] == get_regrets(bw.compare(COUNTS, "exp3", runs=8))["exp3"]
    assert frame["regret"][0] != frame["regret"][2]
    assert get_regrets(comparison)["exp3"] == pytest.approx(frame["regret"].sum())
    assert comparison.rounds == 48_000
    assert "In 1 of 3 tests" in str(comparison)
    assert "only one arm: 'single'" in str(comparison)
    assert len(json.loads(json.dumps(comparison.to_dict()))["tests"]) == 3
    assert comparison.plot().lines[0].get_xdata().tolist() == [4000, 44_000, 48_000]
    plt.close("all")


def test_names_are_escaped():
    table = {"arm": ["\x1b[2J", "$x^$"], "trials": [500, 500], "$\\no$\x1b": [10, 90]}
    comparison = bw.compare(table, "exp3", successes="$\\no$\x1b", runs=4)
    assert "\x1b" not in str(comparison)
    comparison.plot().figure.canvas.draw()
    plt.close("all")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TABLE, {}, "--losses.* if lower is better"),
        (TABLE, {"losses": True, "rewards": True}, "only one of"),
        (TABLE, {"losses": True, "rounds": 401}, "has 400 rows"),
        (TABLE, {"losses": True, "bounds": (0, 25)}, "row 1, column 'y': 30 is outside"),
        (TABLE, {"losses": True, "bounds": (25, 0)}, "low < high"),
        ({"x": [1.0, 2.0]}, {"losses": True}, "only one arm"),
        (COUNTS, {"arms": ["a", "z"]}, "no arm 'z'"),
        ({key: values[:1] for key, values in COUNTS.items()}, {}, "only one arm"),
        (COUNTS, {"bounds": (0, 5)}, "holds counts"),
        (COUNTS, {"label": "colour"}, "no column 'colour'"),
        (COUNTS, {"label": "visitors"}, "only one class"),
        (COUNTS, {"label": "variant", "by": "orders"}, "--by.* does not apply"),
        ({"x": [1, 2], "y": ["a", None]}, {"label": "y"}, "row 2, column 'y'"),
        (A_A, {"floor": 0.6}, "floor"),
        (A_A, {"runs": 0}, "runs"),
        (A_A, {"delay": -1}, "delay"),
        (A_A, {"policies": []}, "at least one"),
        ("rare-clicks", {"losses": True}, "built-in scenario"),
        ("rare-click", {}, "neither a file nor a scenario.*rare-clicks"),
    ],
)
def test_invalid_input(source, options, message):
    with pytest.raises(ValueError, match=message):
        bw.compare(source, **options)


@pytest.mark.slow
def test_headline_test_regrets(real_data):
    expected = {"uniform": 230, "tsallis-inf": 181, "lb-inf-v": 60, "thompson": 47}
    comparison = bw.compare(real_data / "upworthy/one_test.csv", list(expected), raw_rates=True)
    assert comparison.rounds == 27_201
    assert get_regrets(comparison) == pytest.approx(expected, rel=0.08)


@pytest.mark.slow
def test_forecast_errors(real_data):
    comparison = bw.compare(real_data / "electricity/forecast_errors.csv", "exp3", losses=True)
    assert (comparison.rounds, len(comparison.arms)) == (398, 65)
    assert "nat0.5, with a mean loss of 1,121" in str(comparison)
    assert "too short" in str(comparison)


def get_rates(source, **options):
    output = bw.compare(source, "uniform", raw_rates=True, runs=1, **options).to_dict()
    return dict(zip(output["arms"], output["rates"], strict=True))


def test_logged_propensities_correct_the_rates():
    # In 100 rounds "a" has probability 0.9 and both arms pay 1; in 100 more, 0.1 and both pay 0.
    log = {"arm": [*"a" * 90, *"b" * 10, *"a" * 10, *"b" * 90], "reward": [1] * 100 + [0] * 100}
    assert get_rates(log) == pytest.approx({"a": 0.9, "b": 0.1})
    log["probability"] = [0.9] * 90 + [0.1] * 20 + [0.9] * 90
    assert get_rates(log) == pytest.approx({"a": 0.5, "b": 0.5})


def test_subsampled_rows_are_weighted():
    log = {"arm": [*"aabb"], "reward": [0, 1, 0, 1], "prob": [0.5] * 4, "pdrop": [0.9, 0, 0, 0]}
    assert get_rates(log) == pytest.approx({"a": 1 / 11, "b": 0.5})


def test_repeat_visitors_count_once():
    visitors = {
        "user_id": [1, 1, 1, 2, 3, 4],
        "variant": [*"aaaabb"],
        "converted": [1, 1, 1, 0, 0, 1],
    }
    assert get_rates(visitors) == {"a": 0.5, "b": 0.5}


def test_revenue_regret_is_in_currency_units():
    visitors = {
        "variant": ["old"] * 100 + ["new"] * 100,
        "revenue": [0] * 90 + [20] * 10 + [0] * 95 + [30] * 5,
    }
    means = {"variant": ["old", "new"], "n": [100, 100], "mean": [2, 1.5], "variance": [36, 43]}
    for source in (visitors, means):
        assert get_rates(source) == {"old": 2, "new": 1.5}
        regrets = get_regrets(bw.compare(source, "uniform", raw_rates=True))
        assert regrets["uniform"] == pytest.approx(200 * 0.5 / 2, abs=2)
        assert get_regrets(bw.compare(source, "uniform")) == {"uniform": 0}  # within chance


def test_segments_are_summed_unless_kept_apart():
    counts = {"variant": [*"aabb"], "device": ["desktop", "phone"] * 2, "visitors": [5000] * 4}
    counts["orders"] = [500, 100, 100, 500]
    assert get_regrets(bw.compare(counts, "uniform")) == {"uniform": 0}
    by_device = bw.compare(counts, "uniform", by="device", raw_rates=True).to_frame()
    assert by_device["test"].to_list() == ["desktop", "phone"]
    assert by_device["regret"].to_list() == pytest.approx([400, 400], abs=3)


def test_selected_arms():
    counts = {"variant": [*"abc"], "visitors": [10] * 3, "orders": [1, 2, 3]}
    assert get_rates(counts, arms=["c", "a"]) == {"c": 0.3, "a": 0.1}
    assert bw.compare(TABLE | {"z": TABLE["x"]}, "uniform", losses=True, arms="zy").arms == (
        "z",
        "y",
    )


def test_label_matches_a_direct_classification(tmp_path):
    sizes = np.random.default_rng(0).uniform(0, 9, 300).round(2)
    frame = pl.DataFrame(
        {"size": [None, *sizes[1:]], "fruit": np.where(sizes < 4, "plum", "melon")}
    )
    with_ids = frame.with_row_index("row_id").with_columns(date=pl.lit("2026-01-31"))
    with_ids.write_csv(tmp_path / "fruit.csv", null_value="?")
    comparison = bw.compare(tmp_path / "fruit.csv", "lin-ucb", label="fruit", runs=2)
    expected = bw.simulate(["lin-ucb", "uniform"], bw.Classification(frame, label="fruit"), runs=2)
    np.testing.assert_array_equal(comparison.result.regret, expected.regret)
    assert comparison.policies[0]["error_rate"] < 0.15
    assert "Not read as features: 'row_id', 'date'" in str(comparison)
