"""Copies of a learner in worker processes."""

import multiprocessing
import os
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import pytest

import bothworlds as bw

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")

FACTORIES = {
    "bandit": lambda seed: bw.Bandit(100, "exp3", seed=seed),
    "loaded": lambda seed: bw.Bandit.from_json(bw.Bandit(100, "exp3", seed=seed).to_json()),
    "experts": lambda seed: bw.Experts(100, seed=seed),
    "optimiser": lambda seed: bw.Optimiser(bw.Box([0, 0], [1, 1]), seed=seed),
}


def draw_sequence(learner):
    return repr([learner.choose() for _ in range(10)])


def draw_in_forked_worker(learner):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=lambda: sender.send(draw_sequence(learner)), daemon=True)
    worker.start()
    assert receiver.poll(60), "the worker is deadlocked"
    worker.join()
    return receiver.recv()


def draw_in_transferred_copy(learner):
    """Use the pickler that the spawn and forkserver start methods use."""
    return draw_sequence(pickle.loads(ForkingPickler.dumps(learner)))


@pytest.mark.parametrize(
    "draw", [pytest.param(draw_in_forked_worker, marks=needs_fork), draw_in_transferred_copy]
)
@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.parametrize(("seed", "expected_count"), [(None, 3), (0, 1)])
def test_workers_draw_independently_unless_seeded(draw, name, seed, expected_count):
    learner = FACTORIES[name](seed)
    learner.choose()  # compiles before the fork
    assert len({draw(learner), draw(learner), draw_sequence(learner)}) == expected_count


@needs_fork
def test_fork_during_update_does_not_deadlock_worker():
    bandit, stop = bw.Bandit(100, "exp3"), threading.Event()

    def update_until_stopped():
        while not stop.is_set():
            batch = bandit.choose_many(10_000)
            bandit.update_many(batch, rewards=batch.indices % 2)

    bandit.update_many(bandit.choose_many(1), rewards=[0])
    thread = threading.Thread(target=update_until_stopped)
    thread.start()
    try:
        assert all(draw_in_forked_worker(bandit) for _ in range(3))
    finally:
        stop.set()
        thread.join()
