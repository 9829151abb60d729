"""Every test that uses `store` runs on SQLite, and on PostgreSQL if one is configured."""

import fcntl
import itertools
import os
import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

import bothworlds as bw
from bothworlds.bandit import draw_arms
from bothworlds.experiments import Store
from bothworlds.experiments.configuration import SECOND
from bothworlds.experiments.operations import allocation
from bothworlds.experiments.operations.windows import refusal_logs

POSTGRES = os.environ.get("BOTHWORLDS_TEST_POSTGRES")
WINDOW = 3600


@pytest.fixture(autouse=True)
def seed_draws(monkeypatch):
    seeds = itertools.count()
    monkeypatch.setattr(allocation, "draw_arms", lambda *args: draw_arms(*args, seed=next(seeds)))


@contextmanager
def create_postgres_store(lock=fcntl.LOCK_SH):
    """Yield the URL of a new schema. A test that restarts the server takes `lock` exclusively."""
    if not POSTGRES:
        pytest.skip("BOTHWORLDS_TEST_POSTGRES is not set")
    import psycopg

    url, name = sa.make_url(POSTGRES), f"test_{secrets.token_hex(6)}"
    with Path(tempfile.gettempdir(), f"bothworlds-postgres-{url.port}.lock").open("w") as file:
        fcntl.flock(file, lock)
        with psycopg.connect(POSTGRES) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        yield url.update_query_dict({"options": f"-csearch_path={name}"}).render_as_string(False)
        with psycopg.connect(POSTGRES) as connection:
            connection.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture(params=["sqlite", "postgresql"], name="store")
def create_store(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "site.db")
    else:
        with create_postgres_store() as url:
            yield url


@contextmanager
def open_experiment_factory(store):
    with ExitStack() as stack:

        def create_experiment(arms=("a", "b"), name="hero", **settings):
            settings = {"window": WINDOW, "default_reward": 0, **settings}
            return stack.enter_context(bw.Experiment.create(store, name, arms, **settings))

        yield create_experiment
    refusal_logs.clear()


@pytest.fixture(name="create")
def get_experiment_factory(store):
    with open_experiment_factory(store) as factory:
        yield factory


@pytest.fixture(name="create_in_memory")
def get_in_memory_factory():
    """For logic that runs no SQL of its own."""
    with open_experiment_factory(":memory:") as factory:
        yield factory


def execute_sql(location, statement):
    with Store(location) as store, store.database.begin_write() as connection:
        result = connection.execute(sa.text(statement) if isinstance(statement, str) else statement)
        return result.all() if result.returns_rows else None


def advance_time(experiment, seconds=WINDOW):
    """Move the experiment's clock forward, for all handles and processes."""
    with experiment.repository.begin_write() as transaction:
        transaction.row.clock_offset += round(seconds * SECOND)


def get_fields(experiment, *names):
    summary = experiment.summary()
    return tuple(summary[name] for name in names)


def count_learned_outcomes(experiment):
    return sum(arm.outcomes for arm in experiment.bandit().summary())


def run_visitors(experiment, count, rates, **options):
    """Settle `count` decisions, of which an evenly spaced fraction `rates[arm]` earns 1."""
    decisions = experiment.decide_many(count, **options)
    for arm, rate in rates.items():
        ids = [decision.id for decision in decisions if decision.arm == arm]
        indices = np.linspace(0, len(ids), round(rate * len(ids)), endpoint=False, dtype=int)
        experiment.reward_many({ids[index]: 1 for index in indices})
    advance_time(experiment)
    experiment.settle()
    return decisions


class ManualClock:
    """A `clock` for `Store` that moves only when `time` is assigned."""

    time = 2e9

    def __call__(self):
        return self.time
