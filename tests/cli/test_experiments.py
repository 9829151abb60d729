import json
import shlex

import pytest
from typer.testing import CliRunner

import bothworlds as bw
from bothworlds.cli import app
from tests.experiments.conftest import advance_time, run_visitors


def run_command(command):
    result = CliRunner().invoke(app, ["experiments", *shlex.split(command)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_experiment_from_creation_to_archive():
    run_command(
        "create site.db hero a b --window 60 --default-reward -1 --bounds -1 1 --policy thompson"
    )
    run_command("add-arm site.db hero 'red\x1b[31m'")
    run_command("remove-arm site.db hero b")
    assert "thompson" in run_command("show site.db hero")
    with bw.Experiment.open("site.db", "hero") as hero:
        hero.decide_many(1200)
        advance_time(hero, 60)
    assert run_command("settle site.db hero") == "Settled 1,200 decisions.\n"
    assert "red\\x1b[31m" in run_command("show site.db hero")
    assert "Wrote 1,200 rows" in run_command("export site.db hero log.csv")
    assert bw.evaluate("log.csv", target={"a": 1}).snips == pytest.approx(-1)

    for command, status in (("pause", "paused"), ("resume", "running")):
        run_command(f"{command} site.db hero")
        assert run_command("list site.db").splitlines()[1].split()[:3] == ["hero", status, "1,200"]
    run_command("backup site.db copy.db")
    run_command("archive site.db hero")
    assert json.loads(run_command("list site.db --json")) == {"experiments": []}
    assert json.loads(run_command("show copy.db hero --json"))["status"] == "running"


def test_experiment_from_events_to_roll_out_and_deletion():
    run_command(
        "create site.db shop old new --window 3600 --default-reward 0 --control old --holdout 0.1 "
        "--allocation 3,1 --guardrails errors=minimize --segment-by device --fallback old"
    )
    output = run_command("""decide site.db shop --key user --context '{"device": "phone"}'""")
    assert json.loads(output)["probability"] in (pytest.approx(0.725), pytest.approx(0.275))
    command = "track-event site.db shop -0.5 --key user --event-id refund"
    assert [run_command(command) for _ in range(2)] == ["accepted\n", "duplicate\n"]
    assert run_command(f"reward site.db shop {json.loads(output)['id']} 1") == "accepted\n"
    with pytest.raises(ValueError, match="no winner is established"):
        run_command("roll-out site.db shop")

    run_command("update site.db shop --reset allocation --floor 0.2 --auto-disable")
    summary = json.loads(run_command("show site.db shop --json"))
    assert summary["history"][-1]["details"] == {
        "allocation": [{"old": 3, "new": 1}, None],
        "floor": [None, 0.2],
        "auto_disable": [False, True],
    }
    with bw.Experiment.open("site.db", "shop") as shop:
        run_visitors(shop, 3000, {"old": 0.2, "new": 0.4}, context={"device": "phone"})
    report = run_command("show site.db shop")
    assert report.startswith("shop is running. 'new' is the best arm")
    for text in ("Guardrail 'errors'", "Segment device=phone, won by 'new'", "holdout (uniform)"):
        assert text in report
    assert run_command("roll-out site.db shop") == "Rolled out 'new'.\n"
    assert run_command("delete-key site.db shop user other") == "Anonymized 1 decisions.\n"
    with pytest.raises(ValueError, match="--yes"):
        run_command("delete site.db shop")
    run_command("delete site.db shop --yes --no-purge")
    run_command("purge site.db")
    assert json.loads(run_command("list site.db --json --archived")) == {"experiments": []}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a,b", "spaces between"),
        ("a b --allocation 90,5,5", "weight for each arm"),
        ("a b --guardrails x", "METRIC="),
        ("a b --goal x", "goal"),
    ],
)
def test_invalid_arguments_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        run_command(f"create :memory: hero {arguments} --window 60 --default-reward 0")
