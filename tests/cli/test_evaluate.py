import json
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

from bothworlds.cli import app
from bothworlds.cli.evaluate import parse_target

LOG = "arm,reward,probability\n" + "a,1,0.5\nb,0,0.5\n" * 50


def run_command(*arguments, log=LOG):
    result = CliRunner().invoke(app, ["evaluate", "-", *arguments], log, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_json_has_estimates_verdict_and_replays():
    result = json.loads(run_command("--target", "a=0.2,b=0.8", "--json", "--replay", "uniform"))
    assert (result["rows"], result["ips"], result["snips"]) == pytest.approx((100, 0.2, 0.2))
    assert result["interval"][0] < result["dr"] < result["interval"][1]
    assert result["effective_sample_size"] == pytest.approx(100 / 1.36)
    assert result["report"]["verdict"]["winner"] == "a"
    assert result["replays"][0]["kept"] == 100


def test_text_and_plot_keep_names_as_text(tmp_path):
    log = LOG.replace("\na,", "\n_\x1b[2J$\\frac$,")
    text = run_command("--plot", str(tmp_path / "log.png"), log=log)
    assert "\x1b" not in text
    assert "is the best arm" in text
    assert plt.imread(tmp_path / "log.png").std() > 0
    plt.close("all")


def test_control_fixed_horizon_and_context_flags():
    log = "arm,reward,os,age\n" + "a,1,x,3\nb,0,x,4\na,0,y,4\nb,0,y,3\n" * 50
    flags = "--control b --fixed-horizon --context os,age --json"
    result = json.loads(run_command(*flags.split(), log=log))
    assert result["lifts"]["a"]["interval"] == pytest.approx([0.4, 0.6], abs=0.001)
    assert result["personalization"]["best_arm"] == "a"


def test_flags_name_columns_and_arms():
    log = LOG.replace("arm,reward,probability", "shown,ms,pr") + "c,7,0.01\n"
    flags = "--arm shown --loss ms --probability pr --bounds 0 9 --arms a,b --json"
    result = json.loads(run_command(*flags.split(), log=log))
    assert (result["outcome"], result["arms"]) == ("loss", ["a", "b"])
    assert result["snips"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("007", "007"),
        ("size=12", "size=12"),
        ("Oh, snap", "Oh, snap"),
        ("a=1", {"a": 1}),
        ("x=1=0.25, b=0.75", {"x=1": 0.25, "b": 0.75}),
        ('{"a, b": 1}', {"a, b": 1}),
    ],
)
def test_target_text_is_parsed(text, target):
    assert parse_target(text) == target


@pytest.mark.slow
def test_invalid_input_gives_one_line_error():
    command = [sys.executable, "-m", "bothworlds", "evaluate", "-"]
    result = subprocess.run(command, input=LOG + "a,1,0\n", capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: standard input, row 102, column 'probability'")
    assert result.stderr.count("\n") == 1
