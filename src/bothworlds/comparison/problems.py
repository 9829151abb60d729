"""The environments that policies are compared in, each with a description of how it was built."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from bothworlds.comparison.estimates import ArmEstimates
from bothworlds.comparison.shrinkage import SIGNIFICANCE, compute_p_value, shrink_means
from bothworlds.core.text import (
    escape_control_characters,
    format_number,
    format_table,
    truncate_name,
)
from bothworlds.environments.base import Environment
from bothworlds.environments.classification import Classification
from bothworlds.environments.scenarios import Scenario
from bothworlds.environments.tabular import Bernoulli, Beta, Table
from bothworlds.tables import OutcomeTable

MAX_LISTED_ARMS = 10
SHRINKAGE_NOTE = (
    "Observed rates overstate the differences between arms, so they were shrunk towards their "
    "mean (empirical Bayes). --raw-rates turns this off."
)
RAW_RATES_NOTE = "Observed rates are simulated without shrinkage, which overstates the savings."


@dataclass(frozen=True)
class Problem:
    """One environment, and what the report says about it."""

    environment: Environment
    rounds: int
    regret_unit: str  # such as "clicks lost"
    description: str
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # further keys of the JSON output
    has_equal_arms: bool = False  # every arm has the same mean in every round


def build_test_problem(
    name: str, estimates: ArmEstimates, losses: bool, raw_rates: bool
) -> Problem:
    """Model a past test with a stationary Bernoulli or Beta distribution for each arm."""
    counts, variances = estimates.effective_counts, estimates.variances
    sums = counts * estimates.means
    p_value = compute_p_value(counts, sums, variances)
    means = estimates.means if raw_rates else shrink_means(counts, sums, p_value, variances)
    has_equal_arms, losses = bool(np.ptp(means) == 0), losses or estimates.losses
    low, high = estimates.bounds or (0, 1)
    if not low - 1e-9 * (high - low) <= means.min() <= means.max() <= high + 1e-9 * (high - low):
        raise ValueError(f"the arms' means are not all within the bounds {low:g} to {high:g}")
    means = means.clip(low, high)
    parameters: dict[str, Any] = {"losses" if losses else "rewards": means, "arms": estimates.arms}
    details = {"test": name or None, "rates": means.tolist(), "p_value": p_value}
    notes = [*estimates.notes, _describe_shrinkage(p_value, raw_rates, has_equal_arms)]
    environment: Environment = (
        Bernoulli(**parameters)
        if variances is None
        else Beta(
            **parameters,
            sd=np.sqrt(np.minimum(variances, (means - low) * (high - means))),
            bounds=(low, high),
        )
    )
    if variances is not None:
        details["bounds"] = float(low), float(high)
        notes.append(
            f"Outcomes are simulated from Beta distributions between {format_number(low)} and "
            f"{format_number(high)} (--bounds sets these), with each arm's variance."
        )
    return Problem(
        environment,
        sum(estimates.counts.tolist()),
        f"extra {estimates.outcome_name}" if losses else f"{estimates.outcome_name} lost",
        _format_arms(estimates, means, losses),
        notes,
        details,
        has_equal_arms,
    )


def _format_arms(estimates: ArmEstimates, means: np.ndarray, losses: bool) -> str:
    scale, suffix = (100, "%") if estimates.variances is None else (1, "")
    order = np.lexsort(np.array([estimates.means, means]) * (1 if losses else -1))
    rows = [
        [
            truncate_name(estimates.arms[arm]),
            f"{estimates.counts[arm]:,}",
            f"{estimates.counts[arm] * estimates.means[arm]:,.0f}",
            *(format_number(scale * values[arm]) + suffix for values in (estimates.means, means)),
        ]
        for arm in order[:MAX_LISTED_ARMS]
    ]
    table = format_table(["arm", "trials", estimates.outcome_name, "observed", "simulated"], rows)
    omitted_count = len(order) - len(rows)
    return f"{table}\n... and {omitted_count:,} more" if omitted_count else table


def _describe_shrinkage(p_value: float, raw_rates: bool, has_equal_arms: bool) -> str:
    text = (
        f"The arms cannot be told apart: their differences are within chance (p = {p_value:.2f})."
    )
    if has_equal_arms:
        advice = "" if raw_rates else " --raw-rates simulates the observed rates."
        return f"{text} They are simulated at one rate, so no policy saves anything.{advice}"
    if p_value > SIGNIFICANCE:
        return f"{text} The savings shown for raw rates may be noise alone."
    return RAW_RATES_NOTE if raw_rates else SHRINKAGE_NOTE


def build_table_problem(
    table: OutcomeTable, losses: bool, bounds: tuple[float, float] | None, rounds: int | None
) -> Problem:
    """Replay an outcome table. Its bounds default to its minimum and maximum."""
    values, origin = table.values, "as given"
    if bounds is None:
        low, high = float(values.min()), float(values.max())
        bounds = (low, high) if low < high else (low - max(1, abs(low)), high + max(1, abs(high)))
        origin = "taken from the data (--bounds sets them)"
    parameters: dict[str, Any] = {"losses" if losses else "rewards": values}
    environment = Table(**parameters, bounds=bounds, arms=table.arms)
    means = values[:rounds].mean(axis=0)
    best = means.argmin() if losses else means.argmax()
    description = (
        f"Bounds {bounds[0]:,.8g} to {bounds[1]:,.8g}, {origin}.\n"
        f"The best fixed arm is {escape_control_characters(truncate_name(table.arms[best]))}, with "
        f"a mean {'loss' if losses else 'reward'} of {format_number(means[best], 4)}; an even "
        f"split has {format_number(means.mean(), 4)}."
    )
    has_equal_arms = not np.ptp(values[:rounds], axis=1).any()
    note = "The arms cannot be told apart: they have the same outcome in every round."
    return Problem(
        environment,
        len(values),
        "extra loss" if losses else "reward lost",
        description,
        [note] if has_equal_arms else [],
        {"bounds": bounds},
        has_equal_arms,
    )


def build_classification_problem(frame: pl.DataFrame, label: str) -> Problem:
    """Turn a labelled table into a contextual bandit with an arm for each class."""
    environment = Classification(frame, label=label)
    class_counts = frame[label].unique_counts()
    if len(class_counts) < 2:
        raise ValueError(f"the label {label!r} has only one class; a comparison needs two")
    description = (
        "A policy sees a row's features, chooses a class, and learns only whether it was right.\n"
        "Always choosing the most frequent class has an error rate of "
        f"{1 - class_counts.to_numpy().max() / len(frame):.1%}."
    )
    return Problem(environment, len(frame), "mistakes", description, details={"label": label})


def build_scenario_problem(scenario: Scenario) -> Problem:
    environment = scenario.build()
    regret_unit = "reward lost" if environment.in_rewards else "extra loss"
    return Problem(environment, scenario.rounds, regret_unit, f"{scenario.summary}.")
