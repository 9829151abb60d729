import json
import subprocess
import sys

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.core.state import WIDTH
from bothworlds.simulation.arm_job import ArmJob
from bothworlds.simulation.execution import tasks
from bothworlds.simulation.execution.fingerprint import compute_fingerprint
from bothworlds.simulation.execution.resume import ResumeDirectory

CALL = {"policies": ["exp3", "uniform"], "rounds": 300, "runs": 200, "checkpoints": 3}
ENVIRONMENT = bw.Bernoulli(losses=[0.3, 0.5, 0.6])


def run_simulation(**changes):
    return bw.simulate(**CALL | {"environment": ENVIRONMENT} | changes)


def assert_complete(result):
    expected = run_simulation()
    np.testing.assert_array_equal(result.regrets, expected.regrets)
    np.testing.assert_array_equal(result.plays, expected.plays)


@pytest.fixture(autouse=True)
def use_small_tasks(monkeypatch):
    monkeypatch.setattr(tasks, "MIN_TASK_COST", 1)


@pytest.fixture(name="played")
def record_played_runs(monkeypatch):
    runs, play_runs = [], ArmJob.play_runs
    monkeypatch.setattr(
        ArmJob, "play_runs", lambda *arguments: runs.extend(arguments[1]) or play_runs(*arguments)
    )
    return runs


def test_interrupted_job_computes_only_missing_runs(tmp_path, monkeypatch, played):
    save_result = ResumeDirectory.save_result

    def save_three(directory, *arguments):
        if len(list(tmp_path.glob("*.npz"))) == 3:
            raise KeyboardInterrupt
        save_result(directory, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ResumeDirectory, "save_result", save_three)
        run_simulation(resume=tmp_path, workers=1)
    played.clear()
    monkeypatch.setattr(tasks, "MIN_TASK_COST", 10**9)  # the rest is split differently
    result = run_simulation(resume=tmp_path, workers=3)
    assert len(played) == 400 - 3 * WIDTH
    again = run_simulation(resume=tmp_path)
    assert len(played) == 400 - 3 * WIDTH
    assert_complete(result)
    assert_complete(again)


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: b"",
        lambda saved: saved[:300],
        lambda saved: saved[:400] + bytes(64) + saved[464:],
        lambda saved: b"cos\ngetcwd\n(tR.",
    ],
    ids=["empty", "truncated", "zeroed", "pickle"],
)
def test_damaged_file_is_recomputed(tmp_path, damage):
    run_simulation(resume=tmp_path)
    path = tmp_path / f"0-0-{WIDTH}.npz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        assert_complete(run_simulation(resume=tmp_path))


def test_overlapping_files_count_once(tmp_path, monkeypatch):
    run_simulation(resume=tmp_path / "fine")
    monkeypatch.setattr(tasks, "MIN_TASK_COST", 10**9)
    run_simulation(resume=tmp_path / "coarse")
    (tmp_path / "coarse/0-0-200.npz").rename(tmp_path / "fine/0-0-200.npz")
    assert_complete(run_simulation(resume=tmp_path / "fine"))


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"seed": 1}, "seed"),
        ({"runs": 201}, "runs"),
        ({"rounds": 301}, "rounds"),
        ({"checkpoints": 4}, "checkpoints"),
        ({"floor": 0.01}, "options"),
        ({"policies": {"exp3": "exp3:horizon=9", "uniform": "uniform"}}, "policies"),
        ({"environment": bw.Bernoulli(losses=[0.3, 0.5, 0.6000001])}, "environment"),
        ({"environment": bw.Delayed(ENVIRONMENT, 1)}, "environment"),
    ],
)
def test_directory_of_other_job_is_rejected_and_unchanged(tmp_path, changes, difference):
    run_simulation(resume=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=f"different job: it differs in its {difference}"):
        run_simulation(resume=tmp_path, **changes)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("thesis.tex", "", "holds other files"),
        ("job.json", "[1]", "does not describe"),
        ("job.json", '{"format": "bothworlds simulation", "version": 2, "job": {}}', "format 2"),
    ],
)
def test_unrelated_directory_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        run_simulation(resume=tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        run_simulation(resume=tmp_path / name)


def test_directory_of_earlier_default_continues_under_its_name(tmp_path, played):
    options = {"resume": tmp_path, "runs": 2}
    expected = run_simulation(policies={"recommended": "guarded-v1"}, **options)
    with pytest.raises(ValueError, match=r"It has recommended; .* recommended guarded-v1"):
        run_simulation(policies="recommended", **options)
    played.clear()
    assert (run_simulation(policies="guarded-v1", **options).regret == expected.regret).all()
    assert not played


def test_format_version_1(tmp_path):
    result = run_simulation(resume=tmp_path)
    manifest = json.loads((tmp_path / "job.json").read_text())
    assert (manifest["version"], manifest["job"]["runs"]) == (1, [200, 200])
    with np.load(tmp_path / f"1-{WIDTH}-{2 * WIDTH}.npz", allow_pickle=False) as saved:
        np.testing.assert_array_equal(saved["regrets"], result.regrets[:, 1, WIDTH : 2 * WIDTH])


def test_fingerprint_covers_user_code():
    def hash_source(source):
        names = {"__name__": "user"}
        exec(source, names)
        return compute_fingerprint(bw.Custom(2, losses=names["f"]))

    source = "GAP = 0.1\ndef g(): return 0.5\ndef f(past): return [g(), g() + GAP]"
    edits = [("", ""), ("0.1", "0.2"), ("0.5", "0.4"), ("+", "-")]
    assert len({hash_source(source.replace(*edit)) for edit in edits}) == len(edits)
    assert hash_source(source) == hash_source(f"\n# a comment\n{source}")


def test_fingerprint_is_stable_across_processes():
    values = "[bw.recommended(), *map(bw.scenario, SCENARIOS), {'a', 'b', 'c'}]"
    script = (
        "import bothworlds as bw\n"
        "from bothworlds.environments.scenarios import SCENARIOS\n"
        "from bothworlds.simulation.execution.fingerprint import compute_fingerprint\n"
        f"print(digest := compute_fingerprint({values}))"
    )
    exec(script, namespace := {})
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).strip()
        == namespace["digest"]
    )


@pytest.mark.slow
def test_continuous_job_resumes(tmp_path):
    def play_runs(target):
        environment = bw.Quadratic(bw.Ball([0, 0]), target, noise=0.1)
        return bw.simulate(bw.OnePoint(), environment, 100, 4, resume=tmp_path)

    np.testing.assert_array_equal(play_runs([0.1, 0.2]).regret, play_runs([0.1, 0.2]).regret)
    with pytest.raises(ValueError, match="differs in its environment"):
        play_runs([0.1, 0.3])
