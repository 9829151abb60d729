import json
import sys

import matplotlib.pyplot as plt
import pytest

from bothworlds.cli import main

COUNTS = "headline,impressions,clicks\nA,1000,20\nB,1000,60\n"


@pytest.fixture(name="run_compare")
def create_runner(monkeypatch, capsys, tmp_path):
    """Return a function that runs the command on a file, and returns its output or error."""
    monkeypatch.chdir(tmp_path)

    def run_compare(content, *arguments):
        if content is not None:
            (tmp_path / "data.csv").write_text(content)
            arguments = ("data.csv", *arguments)
        monkeypatch.setattr(sys, "argv", ["bothworlds", "compare", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or capsys.readouterr().out

    return run_compare


def test_json(run_compare):
    policies = "--policy", "exp3:horizon=2000", "--policy", "uniform"
    output = json.loads(run_compare(COUNTS, *policies, "--raw-rates", "--json"))
    assert (output["rounds"], output["arms"]) == (2000, ["A", "B"])
    exp3, uniform = output["policies"]
    assert (exp3["name"], uniform["name"]) == ("exp3:horizon=2000", "uniform")
    assert uniform["regret"] == pytest.approx(40, abs=4 * uniform["regret_stderr"])


def test_one_run_is_still_valid_json(run_compare):
    output = json.loads(run_compare(COUNTS, "--policy", "uniform", "--runs", "1", "--json"))
    assert output["policies"][0]["regret_stderr"] is None


def test_the_default_scenario(run_compare):
    output = json.loads(run_compare(None, "--policy", "uniform", "--json"))
    assert (output["rounds"], len(output["arms"])) == (100_000, 10)
    assert output["even_split"] == pytest.approx(900, abs=1)


def test_text_and_plot(run_compare, tmp_path):
    printed = run_compare(COUNTS, "--policy", "exp3", "--rounds", "1e3", "--plot", "curves.svg")
    plt.close("all")
    assert all(part in printed for part in ["1,000 rounds", "clicks lost", "uniform (even split)"])
    assert "clicks lost" in (tmp_path / "curves.svg").read_text()


def test_resume(run_compare):
    arguments = "--policy", "exp3", "--resume", "saved"
    assert (
        run_compare(COUNTS, *arguments)
        == run_compare(COUNTS, *arguments)
        == run_compare(COUNTS, *arguments[:2])
    )
    assert "differs in its environment" in run_compare(COUNTS.replace("60", "61"), *arguments)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a,b\n1,2\nNaN,3\n", ["--losses"], "row 3, column 'a'"),
        ("a,b\n1,2\n1,3\n", ["--losses", "--bounds", "0", "2"], "row 3, column 'b'"),
        (COUNTS + "C,10,11\n", [], "row 4, column 'clicks'"),
        ("", [], "is empty"),
        ("a,b\n1,2\n1,3\n", [], "--rewards"),
        (COUNTS, ["--policy", "thomson"], "did you mean 'thompson'"),
        (COUNTS, ["--rounds", "2.5"], "whole number"),
        (COUNTS, ["--plot", "curves.doc"], ".png"),
        (COUNTS, ["--plot", "missing/curves.png"], "no directory"),
        (None, ["missing.csv"], "missing.csv"),
    ],
)
def test_invalid_input_prints_an_error(run_compare, content, arguments, message):
    error = run_compare(content, *arguments)
    assert error.startswith("Error: ")
    assert message in error
