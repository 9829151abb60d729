import csv

import pandas as pd
import polars as pl
import pytest

import bothworlds as bw
from bothworlds.experiments.operations import decision_range, export
from tests.experiments.conftest import advance_time, run_visitors

ARMS = ["=cmd()", 'two, "lines"\nhere', "007", "Sale", "Sale ", " x;=1"]


@pytest.mark.parametrize(("suffix", "slate"), [(".csv", 1), (".parquet", 2)])
def test_export_round_trips_through_evaluate(create, tmp_path, monkeypatch, suffix, slate):
    monkeypatch.setattr(decision_range, "MAX_DECISIONS", 70)
    hero, path = create(ARMS, bounds=(0, 50), floor=0.1, slate=slate), tmp_path / f"log{suffix}"
    for _ in range(3):
        decisions = hero.decide_many(60)[::2]
        hero.reward_many({one.id: [40 * (arm == ARMS[0]) for arm in one.arms] for one in decisions})
        advance_time(hero)
    hero.decide("still pending")
    assert hero.export(path) == 180 * slate

    log = hero.log()
    expected_ips = (log["reward"] / log["probability"]).sum() / len(ARMS) / len(log)
    result = bw.evaluate(path, target=dict.fromkeys(ARMS, 1 / len(ARMS)))
    assert result.ips == pytest.approx(expected_ips)
    assert {arm.arm for arm in result.report.arms} == set(ARMS)
    assert all(row[f"p:{row['arm']}"] == row["probability"] for row in log.iter_rows(named=True))


def test_arm_with_probability_zero_is_still_eligible(create_in_memory):
    hero = create_in_memory(policy="ucb1")
    for _ in range(10):
        run_visitors(hero, 100, {"b": 1})
    assert 0 < hero.log()["p:a"].min() < 1e-20


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_csv_has_no_formula_under_any_delimiter(create_in_memory, tmp_path, delimiter):
    texts = ["visit;=2+2;", " =1+1", "+id", "@x"]
    hero = create_in_memory([*texts, "a\t=1"])
    hero.decide_many(texts, keys=texts, context=[{text: text} for text in texts])
    hero.track_events({"id": text, "metric": text} for text in texts)
    advance_time(hero)
    hero.export(tmp_path / "log.csv")
    with (tmp_path / "log.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert [cell for cell in cells if cell.lstrip(' "').startswith(("=", "+", "@"))] == []


def test_context_is_exported_with_one_type_per_feature(create, monkeypatch):
    monkeypatch.setattr(decision_range, "MAX_DECISIONS", 1)
    hero = create()
    hero.decide(context={"age": 31, "score": 1, "is_new": True, "zip": 7})
    hero.decide()
    frame = pd.DataFrame({"score": [0.5, None], "zip": ["N1\n", None]})
    hero.decide_many(2, context=frame)
    advance_time(hero)
    assert hero.log().select(pl.selectors.starts_with("context")).to_dict(as_series=False) == {
        "context:age": [31, None, None, None],
        "context:is_new": [True, None, None, None],
        "context:score": [1.0, None, 0.5, None],
        "context:zip": ["7", None, "N1\n", None],
    }
    monkeypatch.setattr(export, "MAX_CONTEXT_COLUMNS", 3)
    assert hero.log()["context"][2] == '{"score":0.5,"zip":"N1\\n"}'


def test_empty_log_has_columns_and_other_files_are_not_overwritten(create, tmp_path):
    hero = create()
    assert hero.export(tmp_path / "log.parquet") == 0
    assert pl.read_parquet(tmp_path / "log.parquet").columns == [
        *("id", "time", "arm", "probability", "reward", "reward_low", "reward_high", "p:a", "p:b")
    ]
    with pytest.raises(ValueError, match=r"\.csv or \.parquet"):
        hero.export(tmp_path / "site.db")
