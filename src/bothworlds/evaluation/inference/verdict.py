"""Whether a best arm is established and, if not, how much more traffic that needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bothworlds.core.text import format_names, format_option
from bothworlds.evaluation.inference.boundary import compute_critical_value
from bothworlds.evaluation.inference.checks import Check
from bothworlds.evaluation.inference.lifts import compute_p_values
from bothworlds.evaluation.inference.likelihood import Likelihood, fit_likelihood
from bothworlds.evaluation.inference.sums import (
    MAX_OVERLAP_CELLS,
    PLAYS,
    WW,
    Sums,
    W,
    divide_or_zero,
)

MIN_PLAYS = 10  # an arm with fewer neither leads nor counts as a removed rival
MIN_EVENTS_PER_ARM = 5
MAX_NAMED_RIVALS = 3
MAX_FORECAST_RIVALS = 8
MAX_FORECAST_GROWTH = 100
MIN_FORECAST_VISITORS = 1_000_000


@dataclass(frozen=True)
class Verdict:
    """The answer to "which arm is best, and can I stop?".

    Attributes:
        winner: The arm that is established as the best, or None.
        leader: The arm with the best estimate, or None without enough valid data.
        unbeaten: The rivals that `leader` has not beaten, closest first.
        text: The verdict as a sentence.
        status: "winner", "undecided", "insufficient_data" or "blocked".
        remaining_visitors: For an undecided test, about how many more visitors it needs if the
            estimates hold. None if it would not finish at its present allocation.
        advice: What to do about an undecided test.
    """

    winner: str | None
    leader: str | None
    unbeaten: list[str]
    text: str
    status: Literal["winner", "undecided", "insufficient_data", "blocked"]
    remaining_visitors: int | None = None
    advice: str = ""


@dataclass(frozen=True)
class AnalysisOptions:
    """The validated options of `ArmTally.report`, which documents them. `among` has indices."""

    among: Sequence[int]
    control: int | None
    level: float
    fixed_horizon: bool = False
    comparisons: int = 1
    allocation: Mapping[str, float] | None = None
    dropped: Mapping[str, float] = field(default_factory=dict)
    blocked: Mapping[str, str] = field(default_factory=dict)
    forecast: bool = True

    @property
    def alpha(self) -> float:
        return (1 - self.level) / self.comparisons


def compute_verdict(sums: Sums, options: AnalysisOptions, checks: Sequence[Check]) -> Verdict:
    """Name the leader as the winner if it beats every rival in a two-sided test."""
    candidates = np.array(options.among, int)
    names = [sums.arms[arm] for arm in candidates]
    is_compared = sums.totals[:, PLAYS] >= MIN_PLAYS
    is_compared[candidates] = True
    if not names or is_compared.sum() < 2:
        text = "With fewer than two arms there is nothing to compare."
        return Verdict(None, None, [], text, "insufficient_data")
    causes = [check.text for check in checks if check.blocking]
    if sums.overlaps is None:
        limit = math.isqrt(MAX_OVERLAP_CELLS)
        causes.append(f"More than {limit} arms were eligible for different rows.")
    if causes:
        return Verdict(None, None, names, " ".join(["There is no verdict.", *causes]), "blocked")

    leader = _find_leader(sums, candidates)
    is_compared[leader] = False
    rivals, name = np.flatnonzero(is_compared), sums.arms[leader]
    is_active = np.isin(rivals, candidates)
    pair_sums = sums.select_pairs(leader, rivals)
    pairs = fit_likelihood(sums, pair_sums)
    p_values = _test_superiority(sums, pairs, options)
    # Removal may have followed the results, so a leader that has not beaten the removed arms too
    # is tested at Bonferroni's level for all pairs.
    alpha = options.alpha
    if is_active.any() and (p_values[~is_active] >= alpha).any():
        alpha /= math.comb(len(rivals) + 1, 2)
    is_required = is_active if is_active.any() else ~is_active
    is_unbeaten = (p_values >= alpha) & is_required
    if not is_unbeaten.any():
        shifted = _add_dropped_outcomes(sums, pairs, pair_sums, [leader, *rivals], options.dropped)
        is_robust = (_test_superiority(sums, shifted, options)[is_required] < alpha).all()
        return _declare_winner(name, options, bool(is_robust), not is_active.all())

    event_count = min(sums.nonzero_count, sums.row_count - sums.is_binary * sums.nonzero_count)
    if event_count < MIN_EVENTS_PER_ARM * len(names):
        text = f"There are too few rows or events to name the best of {len(names):,} arms."
        advice = "It needs more visitors before their number can be forecast."
        return Verdict(None, None, names, text, "insufficient_data", advice=advice)
    distances = np.abs(pairs.compute_z_score())[is_unbeaten]
    closest = rivals[is_unbeaten][np.argsort(distances)]
    unbeaten = [sums.arms[rival] for rival in closest]
    text = (
        f"No best arm is established: {name!r} is not shown to beat "
        f"{format_names(unbeaten, MAX_NAMED_RIVALS)}."
    )
    verdict = Verdict(None, name, unbeaten, text, "undecided")
    if options.fixed_horizon or not options.forecast:
        return verdict
    return _add_forecast(verdict, sums, options, leader, closest[:MAX_FORECAST_RIVALS], alpha)


def _find_leader(sums: Sums, candidates: np.ndarray) -> int:
    sign = -1 if sums.losses else 1
    moments = sums.compute_moments(sums.totals[candidates])
    keys = sign * moments.mean, moments.plays >= MIN_PLAYS, moments.plays > 0
    leader = candidates[np.lexsort(keys)[-1]]
    # Means over different traffic are not comparable, so move to whichever arm beats the leader.
    for _ in range(len(candidates) if sums.overlaps else 0):
        advantage = fit_likelihood(sums, sums.select_pairs(candidates, leader)).compute_z_score()
        if (sign * advantage).max() <= 1e-6:
            break
        leader = candidates[(sign * advantage).argmax()]
    return int(leader)


def _test_superiority(sums: Sums, pairs: Likelihood, options: AnalysisOptions) -> np.ndarray:
    """Return each pair's p-value, or 1 where its first arm is not ahead."""
    is_ahead = (pairs.proportion[0] < pairs.proportion[1]) == sums.losses
    return np.where(is_ahead, compute_p_values(pairs, options.fixed_horizon), 1.0)


def _add_dropped_outcomes(
    sums: Sums,
    pairs: Likelihood,
    pair_sums: np.ndarray,
    arms: list[int],
    dropped: Mapping[str, float],
) -> Likelihood:
    """Return `pairs` with the dropped outcomes of `arms`, the leader and then its rivals."""
    totals = np.array([dropped.get(sums.arms[arm], 0.0) for arm in arms])
    shift = divide_or_zero(np.stack(np.broadcast_arrays(totals[0], totals[1:])), pair_sums[..., W])
    return replace(
        pairs,
        proportion=(pairs.proportion + shift / pairs.span).clip(0, 1),
        moments=pairs.moments._replace(mean=pairs.moments.mean + shift),
    )


def _declare_winner(
    name: str, options: AnalysisOptions, is_robust: bool, has_removed_arms: bool
) -> Verdict:
    if name in options.blocked:
        text = f"There is no verdict: {name!r} leads, but {options.blocked[name]}."
        return Verdict(None, name, [], text, "blocked")
    if not is_robust:
        text = f"There is no verdict: {name!r} leads, but not if dropped or late rewards count."
        advice = "Report repeated outcomes as events, and use a longer attribution window."
        return Verdict(None, name, [], text, "blocked", advice=advice)
    text = (
        f"{name!r} is the best {'remaining ' * has_removed_arms}arm, with "
        f"{options.level * 100:g}% confidence"
    )
    if options.fixed_horizon:
        text += ", if the sample size was fixed in advance."
    else:
        text += ". You can stop now: the sequential test allows for peeking."
    return Verdict(name, name, [], text, "winner")


def _add_forecast(
    verdict: Verdict,
    sums: Sums,
    options: AnalysisOptions,
    leader: int,
    rivals: np.ndarray,
    alpha: float,
) -> Verdict:
    """Add the number of visitors after which the present differences would be significant."""
    pair_sums = sums.select_pairs(leader, rivals)
    pairs = fit_likelihood(sums, pair_sums)
    if not pairs.lower_size.all():
        return replace(verdict, advice="Some arms have too few rows or events for a forecast.")
    row_count = sums.row_count / sums.slate
    limit = max(_round_visitors(MAX_FORECAST_GROWTH * row_count), MIN_FORECAST_VISITORS)
    visitors = np.geomspace(row_count / 100, limit, 80)[:, None]
    z_score, weight = pairs.compute_z_score(), pair_sums[..., W]
    critical_value = compute_critical_value(pairs.information * (1 + visitors / row_count), alpha)

    def forecast_visitors(allocation: np.ndarray) -> int | None:
        propensity = np.stack(np.broadcast_arrays(allocation[leader], allocation[rivals]))
        added = visitors[..., None] * sums.slate
        squared_weight = pair_sums[..., WW] + added / np.maximum(propensity, 1e-12)
        variance = (squared_weight / (weight + added) ** 2).sum(axis=1)
        gain = np.sqrt((pair_sums[..., WW] / weight**2).sum(axis=0) / variance)
        is_finished = (np.abs(z_score) * gain >= critical_value).all(axis=1)
        return _round_visitors(visitors[is_finished][0, 0]) if is_finished.any() else None

    allocation = divide_or_zero(sums.totals[:, W], sums.totals[:, WW])
    if options.allocation is not None:
        allocation = np.array([options.allocation.get(arm, 0.0) for arm in sums.arms])
    remaining = forecast_visitors(allocation)
    at_even_split = forecast_visitors(np.full(len(sums.arms), 1 / len(options.among)))
    if remaining is not None:
        advice = f"If the estimates hold, it needs about {remaining:,} more visitors."
    elif at_even_split is not None:
        advice = "At the present allocation it will never finish."
    else:
        advice = (
            f"If the estimates hold, {limit:,} more visitors will not separate the arms: stop "
            "once the intervals exclude every lift that matters to you."
        )
    if at_even_split is not None and (remaining or math.inf) > 2 * at_even_split:
        advice += (
            f" An even split would need about {at_even_split:,}: raise {format_option('floor')}, "
            "or use the top-two policy."
        )
    return replace(verdict, remaining_visitors=remaining, advice=advice)


def _round_visitors(count: float) -> int:
    return math.ceil(float(f"{count:.2g}"))
