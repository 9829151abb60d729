import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bothworlds.core.text import escape_spreadsheet_cell
from bothworlds.tables import read_dataset
from bothworlds.tables.shapes.identifiers import encode_repeated_ids
from tests.tables.helpers import format_csv, get_totals, read_experiment, read_notes, read_totals

LOG = {"arm": ["a", "b", "a"], "reward": [1.0, 0.0, 0.0], "probability": [0.5, 0.5, 0.5]}
EVEN = {"p:a": [0.5] * 3, "p:b": [0.5] * 3}
VISITORS = {"variant": ["new", "old", "old", "old"], "converted": [1, 0, 1, 0]}


@pytest.mark.parametrize("probability", [0, None, float("nan"), 1.5, -0.1])
def test_invalid_probability_names_its_row(probability, tmp_path):
    log = LOG | {"probability": [0.5, probability, 0.5]}
    pd.DataFrame(log).to_csv(path := tmp_path / "log.csv", index=False)
    for source, row in ((log, 2), (pd.DataFrame(log), 2), (path, 3)):
        with pytest.raises(ValueError, match=f"row {row}, column 'probability'"):
            read_dataset(source)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": [0, 0, float("inf")]}, "row 3.*not a finite number"),
        ({"reward": [[1], [0], [0]]}, "row 1.*not a number"),
        ({"arm": ["a", None, "b"]}, "row 2, column 'arm': the cell is empty"),
        ({"arm": ["a", "b", "Total"]}, "row 3.*totals row"),
        ({"cost": [1, 1, 1]}, "both 'reward' and 'cost'"),
        ({"Reward ": [1, 1, 1]}, "could be any of 'reward', 'Reward'"),
        ({"eligible": ["a|b", "a|c", "a"]}, "row 2, column 'eligible'.*own arm"),
        ({"p:a": [0.5] * 3}, "none for 'b'"),
        (EVEN | {"eligible": ["a|b", "b", "a|b"]}, "row 2.*omits an arm"),
        (EVEN | {"eligible": ["a|b", "a|b", "a|b|c"]}, "row 3.*no 'p:' column"),
        ({"p:a": [0.5, 0.5, 0.2], "p:b": [0.5, 0.5, 0.8]}, "row 3.*differs"),
        ({"p:a": [0.5, 0.1, 0.5], "p:b": [0.5] * 3}, "row 2.*add up to 1"),
    ],
)
def test_invalid_log(changes, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(LOG | changes)


def test_named_columns():
    log = read_experiment({"x": ["a"], "ms": [30], "y": [0.5]}, arm="X", loss="ms", probability="y")
    assert (log.losses, log.outcomes.tolist(), log.allocation) == (True, [30], None)


def test_bounds_are_stated_logged_or_observed():
    outcomes = LOG | {"reward": [-3, 9, 0]}
    logged = outcomes | {"reward_low": [-5] * 3, "reward_high": [20] * 3}
    logs = map(read_experiment, (LOG, outcomes, logged))
    expected = [((0, 1), True), ((-3, 9), False), ((-5, 20), True)]
    assert [(log.bounds, log.has_known_bounds) for log in logs] == expected
    with pytest.raises(ValueError, match="row 2, column 'reward': 9 is outside the bounds -3 to 5"):
        read_dataset(outcomes, bounds=(-3, 5))


def test_probability_below_the_floor_is_rejected():
    with pytest.raises(ValueError, match=r"row 1.*below the floor 0\.6"):
        read_dataset(LOG, floor=0.6)


@pytest.mark.parametrize(
    "frame",
    [
        LOG | {"eligible": ["a|b|c", "b;c", "a"]},
        LOG | {"eligible": ["a, b, c", "b c", "[a]"]},
        LOG | {"eligible": ['["a", "b", "c"]', "['b', 'c']", "a"]},
        LOG | {"eligible": [["a", "b", "c"], ["b", "c"], ["a"]]},
        pd.DataFrame(LOG | {"eligible": [["a", "b", "c"], ("b", "c"), ["a"]]}),
    ],
)
def test_eligible_arms(frame):
    log = read_experiment(frame)
    assert log.arms == ["a", "b", "c"]
    assert [log.eligible_sets[i] for i in log.eligible_set_of_row] == [[0, 1, 2], [1, 2], [0]]


def test_slate_positions():
    slates = LOG | {"position": [1, 2, 1]}
    assert read_experiment(slates, position=1).outcomes.tolist() == [1, 0]
    assert read_experiment(slates).slate_size == 1
    assert read_experiment(slates | {"id": [1, 2, 3]}).slate_size == 1
    log = read_experiment(slates | {"id": [1, 1, 2]})
    assert (log.slate_size, log.record_of_row) == (2, None)
    with pytest.raises(ValueError, match="no position 3; it has '1', '2'"):
        read_dataset(slates, position=3)


@pytest.mark.parametrize(
    "arms",
    [["=1+1", "-5%", "'=x", 'say "hi",\nplease', "a;=1"], ["Sale", "Sale ", " Sale", "Sale\n"]],
)
def test_exported_names_round_trip(arms, tmp_path):
    probabilities = [1 / len(arms)] * len(arms)
    escaped = list(map(escape_spreadsheet_cell, arms))
    log = {"arm": escaped, "reward": [0] * len(arms), "probability": probabilities}
    log |= {escape_spreadsheet_cell(f"p:{arm}"): probabilities for arm in arms}
    pl.DataFrame(log).write_csv(tmp_path / "log.csv")
    assert read_experiment(tmp_path / "log.csv").arms == arms


def test_export_columns():
    export = LOG | {"key": ["u", "u", "v"], "reward_low": [0] * 3, "reward_high": [1] * 3}
    export |= {"removed": [False, True, False], "metric:cart": [0, 7, 0], "context:os": [*"xyx"]}
    log = read_experiment(export, reward="cart", by="os")
    assert (log.removed_arms, log.unit_of_row, log.bounds) == (["b"], None, (0, 7))
    assert log.segment_names == ["x", "y"]


@pytest.mark.parametrize("words", ["0 1", "False True", "no YES", "N Y", "f t", "0.0 1.0"])
def test_binary_outcome_spellings(words, write_file):
    text = format_csv(
        "variant,converted", "{a},{o}", a="ab", o=[*words.split(), *words.split()[:1] * 2]
    )
    assert read_totals(write_file(text)) == {"a": (20, 0), "b": (20, 10)}


@pytest.mark.parametrize("allocation", [{"old": 3, "new": 1}, "new=25%, old=75%", "75/25", [3, 1]])
def test_stated_allocation(allocation):
    log = read_experiment(VISITORS, allocation=allocation)
    assert (log.probabilities.tolist(), log.is_allocation_stated) == (
        [0.25, 0.75, 0.75, 0.75],
        True,
    )


def test_default_allocation_is_even_over_the_selected_arms():
    log = read_experiment({"variant": [*"abc"], "converted": [0, 1, 1]})
    assert log.probabilities.tolist() == [1 / 3] * 3
    selected = log.select_arms(["c", "a"])
    assert (get_totals(selected), list(selected.probabilities)) == (
        {"c": (1, 1), "a": (1, 0)},
        [0.5] * 2,
    )


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (VISITORS, {"allocation": {"old": 1}}, "no weight for 'new'"),
        (VISITORS, {"allocation": "1,2,3"}, "a weight for each of the arms"),
        (VISITORS, {"allocation": "old=1,new=0"}, "allocation of 'new'"),
        (VISITORS, {"probability": "0.5"}, "no column '0.5'.*--allocation"),
        (VISITORS, {"probability": 0.5}, "--allocation"),
        (VISITORS, {"exclude": "older"}, "'older', which is no arm"),
        (VISITORS, {"arm": "variant", "by": "variant"}, "the same column"),
        (LOG, {"allocation": "a=1,b=1"}, "logs propensities"),
    ],
)
def test_invalid_option(source, options, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(source, **options)


def test_experiments_are_not_pooled():
    table = {"experiment": [*"xxyyy"], "variant": [*"abacd"], "converted": [1, 0, 0, 1, 1]}
    experiments = read_dataset(table).experiments
    assert {name: get_totals(log) for name, log in experiments.items()} == {
        "x": {"a": (1, 1), "b": (1, 0)},
        "y": {"a": (1, 0), "c": (1, 1), "d": (1, 1)},
    }
    assert experiments["y"].allocation.tolist() == [1 / 3] * 3
    assert list(read_dataset(table, group="").experiments) == [""]


def test_segments_covariate_and_context(write_file):
    text = "variant,converted,device,age\na,1,phone,31\nb,0,,\na,0,phone,40\nb,1,tablet,7\n"
    log = read_experiment(write_file(text), by="device", covariate="age", context="device,age")
    np.testing.assert_array_equal(log.covariate, [31, np.nan, 40, 7])
    assert log.context.row(1) == (None, None)
    segments = log.split_segments()
    assert list(segments) == ["phone", "(blank)", "tablet"]
    assert segments["phone"].context.rows() == [("phone", 31), ("phone", 40)]


def test_unassigned_and_excluded_rows_are_skipped():
    table = {"variant": ["None", "NA", "(not set)", "qa"], "converted": [0, 1, 1, 1]}
    assert read_totals(table, exclude=["qa"]) == {"None": (1, 0), "NA": (1, 1)}
    assert "'(not set)'" in read_notes(table)


@pytest.mark.parametrize(
    "name", ["Control", "control.", "con\ttrol", "\N{FULLWIDTH LATIN SMALL LETTER C}ontrol"]
)
def test_rare_misspelled_arm_is_rejected(name, write_file):
    text = format_csv("variant,converted", "{a},0", a=["control", "test"]) + f"{name},1\n"
    with pytest.raises(ValueError, match=r"row 42, column 'variant'.*misspelling of 'control'"):
        read_dataset(write_file(text))


def test_rare_misspelled_experiment_is_rejected():
    table = {"experiment": ["hero"] * 4 + ["Hero"], "variant": [*"ababa"], "converted": [0] * 5}
    with pytest.raises(ValueError, match=r"row 5, column 'experiment'.*misspelling"):
        read_dataset(table)


def test_frequent_similar_arms_stay_separate():
    table = {"variant": ["Buy", "BUY"] * 5, "converted": [0] * 10}
    assert read_experiment(table).arms == ["Buy", "BUY"]
    assert "kept separate" in read_notes(table)


@given(st.lists(st.sampled_from([None, -5, 0, 1, 2, 2**32 + 1, 2**62])), st.booleans())
def test_id_codes_match_a_dictionary(ids, as_text):
    index_of = {}
    expected = [index_of.setdefault(object() if i is None else i, len(index_of)) for i in ids]
    codes = encode_repeated_ids(
        pl.Series(ids, dtype=pl.Int64).cast(pl.String if as_text else pl.Int64)
    )
    assert (None if codes is None else codes.tolist()) == (
        expected if len(index_of) < len(ids) else None
    )


def test_open_bandit_dataset(real_data):
    log = read_experiment(real_data / "open_bandit" / "random_men.csv")
    assert (len(log.arms), len(log.played), log.outcomes.sum()) == (34, 10_000, 46)


@pytest.mark.parametrize("last_id", ["7", str(2**32 + 1), "u1"])
@pytest.mark.parametrize(("text", "value"), [("0.5", 0.5), ("300", 300), ("-1", -1), ("$2", 2)])
def test_late_cells_need_not_have_the_type_of_the_first(last_id, text, value, write_file):
    rows = format_csv("user_id,variant,revenue", "{i},{a},0", 1500, a="ab")
    log = read_experiment(write_file(f"{rows}{last_id},c,{text}\n"))
    assert get_totals(log) == {"a": (750, 0), "b": (750, 0), "c": (1, value)}
    assert (log.unit_of_row is not None) == (last_id == "7")


def test_late_arm_is_read(write_file):
    text = format_csv("variant,converted", "{a},0", 1500, a="ab") + "c,1\n"
    assert read_totals(write_file(text))["c"] == (1, 1)
