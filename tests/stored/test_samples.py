"""Everything that a release stored must load completely and continue as it would have."""

import base64
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import bothworlds as bw
from tests.stored.write_samples import compute_next_values, create_simulations, run_simulation

DIRECTORIES = sorted(Path(__file__).parent.glob("version-*"))
SAMPLES = [
    pytest.param(sample, id=f"{directory.name}-{sample['name']}")
    for directory in DIRECTORIES
    for sample in map(json.loads, (directory / "learners.jsonl").read_text().splitlines())
]


def load_json(sample):
    return [getattr(bw, type_name).from_json(text) for type_name, text in sample["json"]]


def load_pickle(sample):
    return pickle.loads(base64.b64decode(sample["pickle"]))


def list_numbers(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in list_numbers(item)]
    return [value] if isinstance(value, int | float) else []


@pytest.mark.parametrize("load", [load_json, load_pickle])
@pytest.mark.parametrize("sample", SAMPLES)
def test_stored_learner_continues_identically(sample, load):
    learner, *pending = load(sample)
    assert compute_next_values(learner, pending) == pytest.approx(sample["next"], abs=1e-6)


@pytest.mark.parametrize("sample", SAMPLES)
def test_migration_keeps_every_policy_value(sample):
    stored, migrated = json.loads(sample["json"][0][1]), json.loads(load_json(sample)[0].to_json())
    assert set(list_numbers(stored["state"])) <= set(list_numbers(migrated["state"]))


@pytest.mark.parametrize("name", create_simulations())
@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_resume_directory_supplies_the_results(directory, name, tmp_path):
    """One stored regret is modified, so a rerun of the simulation cannot pass."""
    resume_directory = shutil.copytree(directory / f"resume-{name}", tmp_path / "resume")
    with np.load(path := resume_directory / "0-0-2.npz") as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {"regrets": np.full_like(arrays["regrets"], 123.0)})
    result = run_simulation(*create_simulations()[name], resume_directory)
    assert (result.regret[0] == 123).all()
