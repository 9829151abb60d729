"""Ctrl-C during a large update takes effect between chunks, and leaves the state unchanged."""

import signal

import numpy as np
import pytest

import bothworlds as bw

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")


def assert_interrupt_rolls_back(learner, action):
    """`action` must take far longer than the timer's 50 ms of CPU time."""
    before = learner.to_json()
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            action()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
    assert learner.to_json() == before


def test_interrupted_update_many_can_be_retried():
    bandit = bw.Bandit(5_000, "lb-inf-v", seed=0)
    bandit.update_many(bandit.choose_many(2), rewards=[0, 1])
    batch = bandit.choose_many(200_000)
    assert_interrupt_rolls_back(
        bandit, lambda: bandit.update_many(batch, rewards=batch.indices % 2)
    )
    bandit.update_many(batch[:3], rewards=[0, 1, 0])
    assert bandit.feedback_count == 5


def test_interrupted_warm_start_rolls_back():
    bandit, trials = bw.Bandit(2_000, "lb-inf-v"), np.full(2_000, 100)
    bandit.warm_start({0: 1}, rewards={0: 1})
    assert_interrupt_rolls_back(bandit, lambda: bandit.warm_start(trials, rewards=trials / 2))


def test_interrupted_contextual_update_restores_model():
    bandit, generator = bw.Bandit(5, bw.Contextual(), seed=0), np.random.default_rng(0)
    contexts = [
        {f"x{i}": str(level) for i, level in enumerate(row)}
        for row in generator.integers(9, size=(100, 20))
    ]
    bandit.update_many(bandit.choose_many(1, context={"x0": "0"}), rewards=[1])
    batch = bandit.choose_many(20_000, context=contexts * 200)
    reference = bw.Bandit.from_json(bandit.to_json())
    assert_interrupt_rolls_back(
        bandit, lambda: bandit.update_many(batch, rewards=batch.indices % 2)
    )
    for learner in (bandit, reference):
        learner.update_many(batch[:50], rewards=batch.indices[:50] % 2)
    assert bandit.to_json() == reference.to_json()


def test_interrupted_experts_update_rolls_back():
    experts = bw.Experts(2, bw.LogBarrier(full_information=True))
    losses = np.random.default_rng(0).random((2_000_000, 2))
    experts.update_many(losses=losses[:2])
    assert_interrupt_rolls_back(experts, lambda: experts.update_many(losses=losses))
