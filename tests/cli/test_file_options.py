"""The flags that `compare` and `evaluate` share, and the commands that their errors suggest."""

import json
import shlex
import sys

import pytest
import typer

from bothworlds.cli import app, main
from bothworlds.tables import ReadOptions
from tests.tables.helpers import format_csv

ARMS, BINARY, NUMBERS = ["old", "new"], [0, 1, 0, 0, 1], [12, 7, 40, 3, 25, 9, 31]
# Each table is ambiguous, and has the arms "old" and "new".
AMBIGUOUS_TABLES = {
    "two outcomes": format_csv(
        "userid,version,sum_gamerounds,retention_1,retention_7",
        "7{i},{a},{n},{b},{c}",
        a=ARMS,
        n=NUMBERS,
        b=BINARY,
        c=[0, 0, 1],
    ),
    "unknown names": format_csv(
        "playerid,layout,levels,came back", "7{i},{a},{n},{b}", a=ARMS, n=NUMBERS, b=BINARY
    ),
    "unknown counts": "colour,shown,bought\nold,900,20\nnew,900,50\n",
    "unknown daily counts": format_csv(
        "day,arm,shown,converted", "{i},{a},900,{n}", a=ARMS, n=NUMBERS
    ),
    "unknown propensity": format_csv("arm,logging_prob,reward", "{a},0.5,{b}", a=ARMS, b=BINARY),
    "clicks or conversions": "Ad,Impr.,Clicks,Conversions\nold,900,80,8\nnew,900,99,9\n",
    "id as arm": "ad_id,Impressions,Clicks,Spent\nold,900,80,1.5\nnew,900,99,2.5\n",
    "reward or cost": format_csv(
        "arm,prob,reward,cost", "{a},0.5,{b},{n}", a=ARMS, b=BINARY, n=NUMBERS
    ),
    "blank revenue": format_csv("variant,revenue", "{a},{r}", a=ARMS, r=["", "", 9.5]),
    "blank arm": format_csv("variant,converted", "{a},{b}", a=[*ARMS, ""], b=BINARY),
    "misspelled arm": format_csv("variant,converted", "{a},{b}", a=ARMS, b=BINARY) + "New,1\n",
    "two goals": format_csv(
        "user,variant,event", "{i},{a},{e}", a=ARMS, e=["view", "cart", "order"]
    ),
    "running totals": "day,arm,users,orders\n"
    + "".join(f"{day},{arm},{day}00,{day}\n" for day in (1, 2, 3) for arm in ARMS),
    "wide": "old_views,old_clicks,old_orders,new_views,new_clicks,new_orders\n900,80,8,900,99,9\n",
}


@pytest.fixture(name="run_command")
def create_runner(monkeypatch, capsys, tmp_path):
    """Return a function that runs a command line, and returns its exit code and its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", list(arguments))
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command


@pytest.mark.parametrize("command", ["compare", "evaluate"])
def test_every_read_option_has_a_flag(command):
    parameters = typer.main.get_command(app).commands[command].params
    flags = {flag for parameter in parameters for flag in parameter.opts}
    assert {f"--{name.replace('_', '-')}" for name in ReadOptions.__annotations__} <= flags


@pytest.mark.parametrize("table", AMBIGUOUS_TABLES)
@pytest.mark.parametrize(
    ("command", "flags"), [("compare", ["--policy", "uniform", "--runs", "1"]), ("evaluate", [])]
)
def test_every_suggested_command_reads_the_arms(table, command, flags, run_command, tmp_path):
    (tmp_path / "my test.csv").write_text(AMBIGUOUS_TABLES[table])
    error, _ = run_command("bothworlds", command, "my test.csv")
    _, *suggestions = error.splitlines()
    assert suggestions
    for suggestion in suggestions:
        exit_code, output = run_command(*shlex.split(suggestion), *flags, "--json")
        assert exit_code == 0
        assert sorted(json.loads(output)["arms"]) == ["new", "old"]


def test_outcome_table_suggests_both_directions(run_command, tmp_path):
    (tmp_path / "table.csv").write_text("old,new\n1,2\n1,3\n")
    _, *suggestions = run_command("bothworlds", "compare", "table.csv")[0].splitlines()
    outputs = [run_command(*shlex.split(line), "--policy", "uniform")[1] for line in suggestions]
    assert ["best fixed arm is new" in output for output in outputs] == [True, False]
