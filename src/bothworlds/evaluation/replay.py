"""Replay of a learning policy on a log, by rejection sampling.

Li, Chu, Langford and Wang 2011; Dudík, Erhan, Langford and Li 2012. A row is kept with probability
p(arm) / (M h(arm)), where p is the learner's present distribution, h the logged probability, and M
the largest that p/h can be. Kept arms then follow p, so on i.i.d. data the run has exactly the
distribution of a shorter live experiment.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import copy
from bothworlds.core.primitives import derive
from bothworlds.core.random import RandomStream, derive_run_keys, resolve_seed, uniform
from bothworlds.core.scale import Scale
from bothworlds.core.state import Floats, Index, Integers, Option, PerArm, State, compile_for_python
from bothworlds.core.text import format_number, format_option
from bothworlds.core.validation import number_in
from bothworlds.evaluation.blocks import find_common_rows, find_fixed_split
from bothworlds.evaluation.inference.lifts import Interval
from bothworlds.evaluation.off_policy import targets
from bothworlds.evaluation.off_policy.estimator import format_interval
from bothworlds.evaluation.off_policy.intervals import compute_confidence_sequence
from bothworlds.evaluation.units import apply_sampling_weights, drop_duplicates
from bothworlds.policies import Policy, resolve_policy
from bothworlds.policies.runner import (
    PolicyRunner,
    count_decisions,
    learn_feedback,
    refresh_distribution,
)
from bothworlds.tables import Log, ReadOptions, read_dataset

CELLS_BETWEEN_INTERRUPTS = 2**18
MIN_ROWS_PER_ARM = 100


@dataclass(frozen=True)
class Replay:
    """A learning policy's run on the rows of a log that rejection sampling kept.

    Attributes:
        policy: The policy's name and parameters.
        outcome: "reward" or "loss".
        rows: The number of rows in the log.
        kept: The number of rows that the policy played.
        mean: Their mean outcome, or None if there are none.
        interval: An exact confidence sequence for `mean`.
        plays: The number of kept rows of each arm.
        notes: What to know before acting on the result.
    """

    policy: str
    outcome: str
    rows: int
    kept: int
    mean: float | None
    interval: Interval
    plays: dict[str, int]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data.

        Returns:
            The attributes by name.

        Examples:
            >>> Replay("uniform", "reward", 2, 2, 0.5, (0, 1), {"a": 2}, []).to_dict()["kept"]
            2
        """
        return asdict(self)

    def __str__(self) -> str:
        text = f"Replay of {self.policy}: kept {self.kept:,} of {self.rows:,} rows"
        if self.mean is not None:
            interval = format_interval(self.interval)
            text += f", mean {self.outcome} {format_number(self.mean)} ({interval})"
        return "\n".join([text, *(f"Note: {note}" for note in self.notes)])


class ReplayState(State):
    runner: PolicyRunner
    key: Index
    min_propensities: PerArm
    played: Integers
    propensities: Floats
    losses: Floats
    kept: Integers
    needs_distribution: Option


def replay(
    log: Any,
    policy: Policy | str | None = None,
    *,
    arms: Iterable[Any] | int | None = None,
    seed: int | None = None,
    level: float = 0.95,
    policy_floor: float = 0.0,
    floor: float = 0.0,
    **options: Unpack[ReadOptions],
) -> Replay:
    """Run a learning policy on the rows of a log that it could have produced itself.

    Args:
        log: A row per decision or visitor, from any source that `evaluate` takes.
        policy: A policy or its name; by default the recommended one.
        arms: The arms that the policy chooses from; by default those in the log.
        seed: The seed of the rejection sampling and the policy.
        level: The confidence level of the interval.
        policy_floor: The minimum probability that the replayed policy gives each arm.
        floor: A propensity that the logging policy gave every eligible arm in every row.
        **options: Columns and reading options. See `ReadOptions`.

    Returns:
        The run.

    Raises:
        ValueError: If the data are not the rows of one experiment, no row has all `arms` eligible,
            or the policy needs full information or a context.

    Examples:
        >>> import bothworlds as bw
        >>> log = {"arm": ["a", "b"] * 50, "reward": [0, 1] * 50, "probability": [0.5] * 100}
        >>> bw.replay(log, "uniform", seed=0).mean
        0.5
    """
    level = number_in("level", level, 0.5, 1, ends="[)")
    full_log = _read_single_log(log, floor, options)
    learner = resolve_policy(policy, horizon=len(full_log.played))
    if learner.full_information or learner.contextual:
        requirement = "a context" if learner.contextual else "every arm's outcome"
        raise ValueError(f"{learner} needs {requirement}, which replay cannot give it")
    names = targets.parse_arms(arms) or full_log.arms
    targets.require_support(full_log, names)
    index_of = {arm: index for index, arm in enumerate(full_log.arms)}
    indices = np.array([index_of[name] for name in names])
    rows = _select_eligible_rows(full_log, indices)
    new_index = np.full(len(full_log.arms), -1)
    new_index[indices] = np.arange(len(indices))
    low, high = rows.bounds
    played, scale = new_index[rows.played], Scale(low, high if high > low else low + abs(low) + 1)

    state = ReplayState(len(names))
    state.runner = PolicyRunner(len(names))
    state.runner.load_policy(learner, policy_floor, 1, late=False)
    # A separate stream, so that a log made with the same seed shares no random numbers with this.
    root = derive_run_keys(resolve_seed(seed), 0, RandomStream.REPLAY)
    state.key, state.runner.policy.key = derive(root, 0), derive(root, 1)
    state.min_propensities = _find_min_propensities(rows, indices)
    state.needs_distribution = learner.needs_distribution
    state.played, state.propensities, state.kept = played, rows.probabilities, played * 0
    state.losses = scale.to_losses(**{"losses" if rows.losses else "rewards": rows.outcomes})
    step = max(CELLS_BETWEEN_INTERRUPTS // len(names), 1)
    for start in range(0, len(played), step):
        compile_for_python(replay_rows, nogil=True)(
            state.address, start, min(start + step, len(played))
        )
        if failure := state.runner.policy.failure:
            raise failure

    kept = state.kept.astype(bool)
    scaled, count = scale.to_losses(losses=rows.outcomes[kept]), int(kept.sum())
    moments = np.array([count, scaled.sum(), count, scaled.sum(), scaled @ scaled])
    interval = compute_confidence_sequence(moments / rows.slate_size, level)
    notes = []
    if omitted_count := len(full_log.played) - len(played):
        notes.append(f"{omitted_count:,} rows are omitted, as not every arm was eligible in them.")
    if count < MIN_ROWS_PER_ARM * len(names):
        notes.append("Too few rows were kept to show what the policy would learn.")
    if not rows.has_known_bounds:
        notes.append(f"The observed range is used as {format_option('bounds')}.")
    return Replay(
        str(learner),
        "loss" if rows.losses else "reward",
        len(full_log.played),
        count,
        float(rows.outcomes[kept].mean()) if count else None,
        tuple(scale.to_outcome(interval, as_reward=False).tolist()),
        dict(zip(names, np.bincount(played[kept], minlength=len(names)).tolist(), strict=True)),
        notes,
    )


def _read_single_log(source: Any, floor: float, options: ReadOptions) -> Log:
    dataset = read_dataset(source, command="evaluate", floor=floor, **options)
    log, *others = dataset.experiments.values()
    if others or not isinstance(log, Log):
        content = f"{len(others) + 1:,} experiments" if others else dataset.shape
        raise ValueError(
            f"replay needs the rows of one experiment, but {dataset.name} has {content}"
        )
    return drop_duplicates(apply_sampling_weights(log))[0]


def _select_eligible_rows(log: Log, indices: np.ndarray) -> Log:
    is_usable = find_common_rows(log, indices)
    if not is_usable.any():
        raise ValueError(
            f"no row has all {len(indices):,} arms eligible; "
            f"choose fewer with {format_option('arms')}"
        )
    return log if is_usable.all() else log.take(is_usable)


def _find_min_propensities(log: Log, indices: np.ndarray) -> np.ndarray:
    """Return the lowest propensity of each arm or, if that is unknown, the lowest of any."""
    if log.distribution:
        return np.array([log.distribution[index].min() for index in indices])
    if (split := find_fixed_split(log)) is not None:
        return split[indices]
    return np.full(len(indices), log.probabilities[np.isin(log.played, indices)].min(initial=1))


@kernel
def replay_rows(state: ReplayState, start: int, stop: int) -> None:
    runner, max_ratio = state.runner, 0.0
    distribution = runner.policy.distribution
    for row in range(start, stop):
        if max_ratio == 0:
            distribution = refresh_distribution(runner)
            for other in range(state.arms):
                max_ratio = max(max_ratio, distribution[other] / state.min_propensities[other])
        if runner.policy.failed:
            return
        arm = state.played[row]
        threshold = uniform(state.key, row) * max_ratio * state.propensities[row]
        if arm >= 0 and threshold < distribution[arm]:
            if state.needs_distribution:
                copy(distribution, runner.policy.drawn)
            count_decisions(runner, 1)
            learn_feedback(runner, arm, state.losses[row], distribution[arm])
            state.kept[row], max_ratio = 1, 0.0
