"""`check_policy` and its checks."""

import copy
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from bothworlds.conformance.stepped_run import ConformanceError, SteppedRun, assert_conforms
from bothworlds.core.state import WIDTH
from bothworlds.environments.tabular import Bernoulli, Table
from bothworlds.policies import Policy, resolve_policy
from bothworlds.policies.plain import PlainPolicy
from bothworlds.policies.uniform import Uniform
from bothworlds.simulation.simulate import simulate

ROUNDS = 200
LEARNING_ROUNDS = 5_000
MAX_LEARNING_ROUNDS = 10**6
SAMPLE_COUNT = 4_000
SOLVER_TOLERANCE = 1e-6
WRITTEN_BY_DISTRIBUTE = ("distribution", "sensitivity", "multiplier")


def check_policy(policy: Any, *, learns: bool = True) -> list[str]:
    """Run the conformance checks that every built-in policy passes.

    Args:
        policy: Anything that `simulate` accepts as a policy.
        learns: Whether to require that the policy finds the best arm of an easy instance.

    Returns:
        The names of the checks that passed.

    Raises:
        ConformanceError: A `ValueError` that lists each failed check and its cause.
        ValueError: If the policy is contextual.

    Examples:
        >>> import bothworlds as bw
        >>> bw.check_policy(bw.Exp3())[:2]
        ['valid distributions', 'late feedback']
    """
    policy = resolve_policy(policy, LEARNING_ROUNDS)
    if policy.contextual:
        raise ValueError(f"check_policy requires a context-free policy, but {policy} is contextual")
    checks = _select_checks(policy, learns and not isinstance(policy, Uniform))
    names = [check.__name__.removeprefix("check_").replace("_", " ") for check in checks]
    failures = []
    for name, check in zip(names, checks, strict=True):
        try:
            check(policy)
        except ConformanceError as error:
            failures.append(f"\n- {name}: {error}")
            if check is check_valid_distributions:  # the other checks depend on it
                break
    assert_conforms(not failures, f"{policy} fails these checks:{''.join(failures)}")
    return names


def _select_checks(policy: Policy, learns: bool) -> list[Callable[[Policy], None]]:
    plain = isinstance(policy, PlainPolicy)
    applies = {
        check_valid_distributions: True,
        check_late_feedback: True,
        check_repeatable_distribution: not getattr(policy, "only_chooses", False),
        check_steady_without_feedback: not policy.moves_with_time,
        check_sample_matches_distribution: not plain and policy.rule().sample is not None,
        check_plain_parameters: not plain,
        check_save_and_resume: not plain,
        check_slates: policy.takes_slates,
        check_masks: policy.flexible,
        check_independent_runs: True,
        check_learns_an_easy_problem: learns,
    }
    return [check for check, is_applicable in applies.items() if is_applicable]


def _make_losses(arms: int, rounds: int) -> np.ndarray:
    """Return fractional losses whose means increase with the arm index."""
    means = np.linspace(0.3, 0.7, arms)
    return np.random.default_rng(0).beta(means, 1 - means, (rounds, arms))


def _make_trained_run(policy: Policy, rounds: int = 30) -> SteppedRun:
    run = SteppedRun(policy, 5)
    run.play_rounds(_make_losses(5, rounds))
    return run


def check_valid_distributions(policy: Policy) -> None:
    for arms in (2, 1, 5, 100):
        varied = _make_losses(arms, ROUNDS)
        one_best = np.ones_like(varied) * (np.arange(arms) > 0)
        reversing = np.vstack([one_best, 1 - one_best])
        for table in (varied, np.zeros_like(varied), np.ones_like(varied), reversing):
            SteppedRun(policy, arms).play_rounds(table)


def check_late_feedback(policy: Policy) -> None:
    """Deliver feedback in batches and out of order, and drop a fifth of it."""
    run, table = SteppedRun(policy, 5), _make_losses(5, 100)
    for _ in range(5):
        decisions = [decision for _ in table for decision in run.choose()]
        for index in run.random.permutation(len(decisions))[:80]:
            run.update(decisions[index], table[index])
    run.play_rounds(table)


def check_repeatable_distribution(policy: Policy) -> None:
    run = SteppedRun(policy, 5)
    for losses in _make_losses(5, 30):
        before = run.state.serialize()
        first, second = run.compute_distribution(), run.compute_distribution()
        for name, value in run.state.serialize().items():
            unchanged = name in WRITTEN_BY_DISTRIBUTE or value == before[name]
            assert_conforms(unchanged, f"distribute changes `{name}`, which only learn may do")
        close = np.allclose(first, second, rtol=0, atol=SOLVER_TOLERANCE)
        assert_conforms(close, f"two consecutive calls give {first} and then {second}")
        run.play_rounds(losses[np.newaxis])


def check_steady_without_feedback(policy: Policy) -> None:
    run = _make_trained_run(policy)
    before = run.compute_distribution()
    run.count_decisions(1_000)
    assert_conforms(
        np.allclose(before, run.compute_distribution(), rtol=0, atol=SOLVER_TOLERANCE),
        "decisions without feedback change the distribution, so set moves_with_time = True",
    )


def check_sample_matches_distribution(policy: Policy) -> None:
    run = _make_trained_run(policy)
    run.state.sample, counts = policy.rule().sample, np.zeros(5)
    expected, variance = np.zeros((2, 5))
    for _ in range(SAMPLE_COUNT):
        p = run.compute_distribution()
        counts[run.sample_arm()] += 1
        expected, variance = expected + p, variance + p * abs(1 - p)
        run.count_decisions(1)
    assert_conforms(
        (abs(counts - expected) <= 5 * np.sqrt(variance) + 3).all(),
        f"sample draws the arms {counts} times, where distribute predicts {expected.round()}",
    )


def check_plain_parameters(policy: Policy) -> None:
    parameters = policy.to_dict()
    del parameters["name"]
    try:
        rebuilt = type(policy)(**json.loads(json.dumps(parameters)))
    except (TypeError, ValueError) as error:
        raise ConformanceError(f"its parameters cannot be restored from JSON: {error}") from error
    assert_conforms(rebuilt == policy, f"its JSON parameters give {rebuilt!r}, not {policy!r}")


def check_save_and_resume(policy: Policy) -> None:
    original, restored = _make_trained_run(policy, ROUNDS), SteppedRun(policy, 5)
    pending = original.choose()[0]
    for source, target in ((original.runner, restored.runner), (original.state, restored.state)):
        try:
            target.restore(json.loads(json.dumps(source.serialize())))
        except ValueError as error:
            raise ConformanceError(f"its saved state cannot be restored: {error}") from error
    restored.random, table = copy.deepcopy(original.random), _make_losses(5, ROUNDS)
    for run in (original, restored):
        run.update(pending, table[0])
    assert_conforms(
        np.array_equal(original.play_rounds(table), restored.play_rounds(table)),
        "a restored run differs from the original; Scratch, Setting and Option are not saved",
    )


def check_slates(policy: Policy) -> None:
    for arms, slate in ((3, 2), (3, 3), (10, 3)):
        SteppedRun(policy, arms, slate).play_rounds(_make_losses(arms, ROUNDS))


def check_masks(policy: Policy) -> None:
    """Compute the distribution over a subset that excludes the most probable arm."""
    run = _make_trained_run(policy, ROUNDS)
    allowed, masked = sorted(np.argsort(run.compute_distribution())[:3]), SteppedRun(policy, 3)
    masked.state.slots[1:] = run.state.slots[1:]
    masked.state.columns[:] = run.state.columns[:, allowed]
    masked.compute_distribution()


def check_independent_runs(policy: Policy) -> None:
    """Check that a run's result depends on its seed only, not on earlier runs or other lanes."""
    environment = Table(losses=_make_losses(5, ROUNDS))
    runs = 3 if isinstance(policy, PlainPolicy) else WIDTH
    first, repeated, wide = (_simulate_regret(policy, environment, ROUNDS, n) for n in (3, 3, runs))
    assert_conforms(
        np.array_equal(first, repeated),
        "the same seed gives different results; use only the policy's own random generator or "
        "key, and keep no state in class attributes or globals",
    )
    assert_conforms(
        np.array_equal(first, wide[:3]),
        "a run depends on the other lanes; a loop on any_lane must not modify finished runs",
    )


def check_learns_an_easy_problem(policy: Policy) -> None:
    horizon = getattr(policy, "horizon", None) or 0
    rounds = min(max(horizon, LEARNING_ROUNDS), MAX_LEARNING_ROUNDS)
    for losses in ([0.1, 0.9, 0.9], [0.9, 0.9, 0.1]):
        regret = _simulate_regret(policy, Bernoulli(losses=losses), rounds, 3).mean(axis=0)
        share = 1 - (regret[-1] - regret[len(regret) // 2 - 1]) / (0.8 * rounds / 2)
        assert_conforms(
            share > 0.5,
            f"with mean losses {losses}, the best arm gets {share:.0%} of the second half of "
            f"{rounds:,} rounds; a policy receives losses, not rewards",
        )


def _simulate_regret(policy: Policy, environment: Any, rounds: int, runs: int) -> np.ndarray:
    return simulate(policy, environment, rounds, runs, workers=1, progress=False).regret[0]
