"""The distribution of the next decision: the policy or a fixed split, mixed with the holdout."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bothworlds.bandit import draw_arms
from bothworlds.experiments.configuration import Configuration
from bothworlds.experiments.requests import Mask
from bothworlds.experiments.storage.distribution import MIN_ELIGIBLE_PROBABILITY, Distribution
from bothworlds.experiments.storage.records import dump_json
from bothworlds.experiments.storage.transaction import Transaction
from bothworlds.schemas import Arm

MAX_CACHED_PROBABILITIES = 1_000_000


class Allocation(NamedTuple):
    """Arrays with a column per arm index, and one row for all requests or one per context."""

    probabilities: np.ndarray
    holdout_probabilities: np.ndarray | None  # of being in the holdout, given the arm
    encodings: list[tuple[str, str]]


class Draw(NamedTuple):
    encoding: tuple[str, str]  # of its distribution
    drawn: str  # the column of that name
    arm_indices: tuple[int, ...]
    arms: tuple[Arm, ...]
    probabilities: tuple[float, ...]
    is_holdout: bool


def is_contextual(transaction: Transaction) -> bool:
    return (
        transaction.bandit.policy.contextual and not transaction.configuration.settings.allocation
    )


def find_eligible_indices(configuration: Configuration, among: Mask) -> list[int]:
    """Return the indices of the arms that can be drawn, of which there must be enough."""
    indices, settings = configuration.get_eligible_indices(among), configuration.settings
    if weights := settings.allocation:
        indices = [index for index in indices if weights[configuration.arm_names[index]]]
    if len(indices) < settings.slate:
        raise ValueError(
            f"among must contain at least {settings.slate} arm(s) that get traffic, "
            f"not {len(indices)}"
        )
    return indices


def compute_probabilities(
    transaction: Transaction, among: Mask, contexts: Sequence[Any] | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the first two fields of `Allocation`."""
    configuration = transaction.configuration
    settings, eligible = configuration.settings, find_eligible_indices(configuration, among)
    probabilities = np.zeros((len(contexts or [None]), len(configuration.all_arms)))
    if settings.allocation:
        weights = np.array([settings.allocation[configuration.arm_names[i]] for i in eligible])
        probabilities[:, eligible] = weights / weights.sum()
    else:
        arms = None if among is None else [configuration.all_arms[index] for index in eligible]
        solution = transaction.bandit.compute_probabilities(contexts, among=arms)
        probabilities[:, configuration.active_indices] = np.minimum(solution, 1)
    if not settings.holdout:
        return probabilities, None
    control = configuration.arm_indices.get(str(settings.control))
    if settings.holdout_baseline == "control" and control in eligible:
        eligible = [control]
    # The logged propensity is the mixture's, so the policy and the analysis use every decision.
    in_holdout = np.zeros(probabilities.shape[1])
    in_holdout[eligible] = settings.holdout / len(eligible)
    probabilities = np.minimum((1 - settings.holdout) * probabilities + in_holdout, 1)
    return probabilities, in_holdout / np.maximum(probabilities, MIN_ELIGIBLE_PROBABILITY)


def build_allocation(
    transaction: Transaction, among: Mask, contexts: Sequence[Any] | None = None
) -> Allocation:
    """Compute and encode the distributions. Those that use no context are cached by mask."""
    cache, bandit, row = transaction.cache.allocations, transaction.bandit, transaction.row
    if contexts is None and (among, row.clock_offset) in cache:
        return cache[among, row.clock_offset]
    configuration = transaction.configuration
    probabilities, holdout_probabilities = compute_probabilities(transaction, among, contexts)
    logged, eligible = probabilities.copy(), find_eligible_indices(configuration, among)
    logged[:, eligible] = np.maximum(logged[:, eligible], MIN_ELIGIBLE_PROBABILITY)
    state = bandit.feedback_count, among is not None, configuration.settings.holdout
    encodings = [
        Distribution(vector, *state, row.clock_offset).encode(bandit.policy.needs_distribution)
        for vector in logged
    ]
    allocation = Allocation(probabilities, holdout_probabilities, encodings)
    if contexts is None:
        if len(cache) * probabilities.size > MAX_CACHED_PROBABILITIES:
            cache.clear()
        cache[among, row.clock_offset] = allocation
    return allocation


def draw_decisions(
    configuration: Configuration, allocation: Allocation, count: int
) -> Iterator[Draw]:
    """Draw `count` decisions. Equal draws share one object, which makes large batches fast."""
    probabilities, holdout_probabilities, encodings = allocation
    slates = draw_arms(probabilities, count, configuration.settings.slate)
    rows = np.arange(count) % len(probabilities)
    is_holdout = np.zeros(count, bool)
    if holdout_probabilities is not None:
        variates = np.random.default_rng().random(count)
        is_holdout = variates < holdout_probabilities[rows, slates[:, 0]]

    def build_draw(row: int, is_holdout: bool, *indices: int) -> Draw:
        inclusion = tuple([probabilities.item(row, index) for index in indices])
        arms = tuple([configuration.all_arms[index] for index in indices])
        drawn = dump_json(indices + inclusion)
        return Draw(encodings[row], drawn, indices, arms, inclusion, is_holdout)

    keys = list(zip(rows.tolist(), is_holdout.tolist(), *slates.T.tolist(), strict=True))
    return map({key: build_draw(*key) for key in set(keys)}.__getitem__, keys)
