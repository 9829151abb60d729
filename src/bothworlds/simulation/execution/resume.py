"""A directory of finished runs, from which an interrupted simulation continues.

Format 1: `job.json` identifies the simulation, and each `JOB-START-STOP.npz`
holds the arrays `regrets` and `plays` of the runs from START up to STOP. Nothing is pickled.
"""

import io
import json
import os
import re
import secrets
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bothworlds.simulation.execution.fingerprint import compute_fingerprint
from bothworlds.simulation.execution.tasks import Task
from bothworlds.simulation.jobs import Job, TaskResult

FORMAT, VERSION = "bothworlds simulation", 1
MANIFEST = "job.json"


class ResumeDirectory:
    def __init__(self, path: str | os.PathLike[str], jobs: Sequence[Job]) -> None:
        self.path, self.jobs, description = Path(path), jobs, _describe_jobs(jobs)
        if self.path.is_file():
            raise ValueError(f"{self.path} is a file; resume must be a directory")
        self.path.mkdir(parents=True, exist_ok=True)
        if (self.path / MANIFEST).exists():
            description = self._read_manifest(description)
        elif any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            raise ValueError(
                f"{self.path} holds other files; resume must be an empty or new directory"
            )
        else:
            manifest = {"format": FORMAT, "version": VERSION, "job": description}
            self._write_file(MANIFEST, json.dumps(manifest, indent=1).encode())
        # If two different jobs create the directory concurrently, neither reads the other's runs.
        self.owner = compute_fingerprint(description)

    def load_results(self) -> Iterator[tuple[Task, TaskResult]]:
        for path in sorted(self.path.iterdir()):
            if match := re.fullmatch(r"(\d+)-(\d+)-(\d+)\.npz", path.name):
                task = Task(int(match[1]), range(int(match[2]), int(match[3])))
                if task_result := self._read_result(path, task):
                    yield task, task_result
                else:
                    warnings.warn(f"{path} is damaged; its runs are recomputed", stacklevel=4)

    def save_result(self, task: Task, task_result: TaskResult) -> None:
        content = io.BytesIO()
        np.savez(
            content,
            regrets=task_result.regrets,
            plays=task_result.plays,
            owner=self._get_owner_label(task),
        )
        self._write_file(f"{task.job}-{task.runs.start}-{task.runs.stop}.npz", content.getvalue())

    def _get_owner_label(self, task: Task) -> str:
        return f"{self.owner} {task.job} {task.runs.start} {task.runs.stop}"

    def _read_result(self, path: Path, task: Task) -> TaskResult | None:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                if saved["owner"] == self._get_owner_label(task):
                    return TaskResult(saved["regrets"], saved["plays"])
        except ValueError, KeyError, EOFError, zipfile.BadZipFile:
            pass
        return None

    def _write_file(self, name: str, content: bytes) -> None:
        """Write atomically. A file truncated by a power failure fails its ZIP checksum."""
        partial = self.path / f".{secrets.token_hex(8)}.partial"
        try:
            partial.write_bytes(content)
            partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)

    def _read_manifest(self, expected: dict[str, Any]) -> dict[str, Any]:
        """Return the saved description, which may differ from `expected` only in labels."""
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            format_name, version, saved = (
                manifest["format"],
                manifest["version"],
                dict(manifest["job"]),
            )
        except ValueError, KeyError, TypeError:
            format_name = None
        if format_name != FORMAT:
            raise ValueError(f"{self.path / MANIFEST} does not describe a bothworlds simulation")
        if version != VERSION:
            raise ValueError(
                f"{self.path} is in format {version!r:.20}, and this release reads format "
                f"{VERSION}; upgrade bothworlds"
            )
        policies = [str(policy).rpartition(" ") for policy in saved.get("policies", ())]
        digests = [policy.rpartition(" ")[2] for policy in expected["policies"]]
        differing = [
            key for key in expected if key != "policies" and saved.get(key) != expected[key]
        ]
        hint = ""
        if [digest for *_, digest in policies] != digests:
            labels = ", ".join(dict.fromkeys(label for label, *_ in policies))
            differing.insert(0, "policies")
            hint = f" It has {labels:.300}; the first release recommended guarded-v1."
        if differing:
            raise ValueError(
                f"{self.path} belongs to a different job: it differs in its {', '.join(differing)}."
                f"{hint} Repeat the first call exactly, or use another directory"
            )
        return saved


def _describe_jobs(jobs: Sequence[Job]) -> dict[str, Any]:
    plans = [job.plan for job in jobs]
    environments = {id(job.environment): job.environment for job in jobs}
    digests = {key: compute_fingerprint(environment) for key, environment in environments.items()}
    return {
        "policies": [f"{job.name} {compute_fingerprint(job.policy)}" for job in jobs],
        "environment": compute_fingerprint([digests[id(job.environment)] for job in jobs]),
        "rounds": [plan.rounds for plan in plans],
        "runs": [plan.runs for plan in plans],
        "seed": [plan.seed for plan in plans],
        "checkpoints": compute_fingerprint([plan.checkpoints for plan in plans]),
        "options": compute_fingerprint(
            [(plan.floor, plan.slate, plan.regret_type_count) for plan in plans]
        ),
    }
