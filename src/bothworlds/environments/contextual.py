"""Environments that show a context in each round, and synthetic click rates that depend on it."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.arm_names import validate_arm_names
from bothworlds.core.compilation import kernel
from bothworlds.core.maths import compute_sine
from bothworlds.core.primitives import derive, truncate, where
from bothworlds.core.random import uniform
from bothworlds.core.state import Count, Floats, Index, Option, Real, Setting, declare_routine
from bothworlds.core.validation import get_labels, number_in, whole_number
from bothworlds.environments.base import Dynamics, Environment, WorldState, draw_number
from bothworlds.policies.contextual.table import Column, ContextTable, read_contexts
from bothworlds.policies.contextual.validation import MAX_FEATURES

SYNTHETIC_CONTEXT_COUNT = 2**16
CONTEXT_STREAM = -1  # a counter that no outcome uses


class ContextRowState(WorldState):
    row_count: Option
    select_row: Annotated[Any, declare_routine(Count, returns=Index)]  # given the round


class ContextualEnvironment(Environment):
    """The base class of environments whose round shows one row of `contexts`.

    Regret is measured against the best arm for each context.
    """

    contexts: ContextTable
    in_rewards = True


class RateTableState(ContextRowState):
    rates: Floats  # phases x rows x arms
    phase_length: Option
    seasonality: Setting
    period: Setting


@kernel
def draw_row(state: Any, round_index: Count) -> Index:
    return truncate(uniform(derive(state.key, CONTEXT_STREAM), round_index) * state.row_count)


@kernel
def advance_rates(state: Any) -> None:
    table_size = state.row_count * state.arms
    phase = state.round // state.phase_length % (len(state.rates) // table_size)
    start = phase * table_size + draw_row(state, state.round) * state.arms
    turns = state.round / state.period + 0.25
    season = 1.0 + state.seasonality * compute_sine(
        math.pi * (0.5 - abs(2.0 * (turns - int(turns)) - 1.0))
    )
    for arm in range(state.arms):
        state.mean[arm] = 1.0 - season * state.rates[start + arm]


@kernel
def draw_loss(state: Any, arm: Index) -> Real:
    return where(uniform(state.key, draw_number(state, arm)) < state.mean[arm], 1.0, 0.0)


class ContextualBernoulli(ContextualEnvironment):
    """Clicks whose rates depend on a context, which each round draws from a table.

    Args:
        contexts: A data frame or a list of mappings.
        rewards: Each arm's click rate in each context, as contexts x arms. With `every`, a list of
            such tables.
        every: The number of rounds after which the next table applies, cyclically.
        seasonality: All rates are multiplied by 1 + seasonality sin(2 pi t / period).
        period: The length of a season, in rounds.
        arms: The arms' names. The default is the columns of `rewards`, or 0, 1, 2, ...

    Raises:
        ValueError: If the shapes disagree, or a rate would leave [0, 1].

    Examples:
        >>> import bothworlds as bw
        >>> contexts = [{"device": "phone"}, {"device": "desktop"}]
        >>> bw.ContextualBernoulli(contexts, rewards=[[0.3, 0.1], [0.1, 0.3]])
        <ContextualBernoulli: 2 arms>
    """

    def __init__(
        self,
        contexts: Any,
        *,
        rewards: ArrayLike,
        every: int | None = None,
        seasonality: float = 0.0,
        period: float = 20_000,
        arms: Any = None,
    ) -> None:
        self.contexts = read_contexts(contexts)
        self.rates = _validate_rates(rewards, every)
        if self.rates.shape[1] != len(self.contexts):
            raise ValueError(
                f"rewards has {self.rates.shape[1]:,} rows for {len(self.contexts):,} contexts"
            )
        self.arms = validate_arm_names(
            get_labels(rewards) or self.rates.shape[2] if arms is None else arms
        )
        if len(self.arms) != self.rates.shape[2]:
            raise ValueError(f"got {len(self.arms)} names for {self.rates.shape[2]} arms")
        self.every = 1 if every is None else whole_number("every", every)
        max_seasonality = min(1.0, 1.0 / max(self.rates.max(), 0.5) - 1.0)
        self.seasonality = number_in("seasonality", seasonality, 0, max_seasonality)
        self.period = number_in("period", period, 1)

    def dynamics(self) -> Dynamics:
        return Dynamics(RateTableState, draw_loss, advance_rates)

    def start(self, state: Any, rounds: int) -> None:
        state.rates, state.row_count, state.phase_length = (
            self.rates.ravel(),
            len(self.contexts),
            self.every,
        )
        state.seasonality, state.period, state.select_row = self.seasonality, self.period, draw_row


def _validate_rates(rewards: Any, every: int | None) -> np.ndarray:
    """Return the click rates as phases x rows x arms."""
    Environment.scale.to_losses(rewards=rewards)
    rates = np.array(rewards, np.float64, order="C")
    if rates.ndim != (2 if every is None else 3) or rates.size == 0:
        raise ValueError(
            "rewards must be a table with a column for each arm, or with every=, a list of "
            f"tables; got shape {rates.shape}"
        )
    return rates.reshape(-1, *rates.shape[-2:])


class Segmented(ContextualBernoulli):
    """Synthetic clicks whose rates depend on the feature "segment", among irrelevant features.

    Args:
        rewards: Each arm's click rate in each equally likely segment, as segments x arms. With
            `every`, a list of such tables.
        noise_features: The number of irrelevant features: alternately standard normal, and
            categorical with four levels.
        **options: `every`, `seasonality`, `period` and `arms`, as in `ContextualBernoulli`.

    Raises:
        ValueError: If an argument is invalid.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Segmented(rewards=[[0.03, 0.01], [0.01, 0.03]], noise_features=2).contexts[0].keys()
        dict_keys(['segment', 'noise_0', 'noise_1'])
    """

    def __init__(self, *, rewards: ArrayLike, noise_features: int = 9, **options: Any) -> None:
        rates = _validate_rates(rewards, options.get("every"))
        generator, count = np.random.default_rng(0), SYNTHETIC_CONTEXT_COUNT
        segments = generator.integers(rates.shape[1], size=count)
        columns = {"segment": Column(segments.astype(float), list(map(str, range(rates.shape[1]))))}
        for index in range(whole_number("noise_features", noise_features, 0, MAX_FEATURES - 1)):
            columns[f"noise_{index}"] = (
                Column(generator.integers(4, size=count).astype(float), list("abcd"))
                if index % 2
                else Column(generator.normal(size=count))
            )
        rates = rates[0, segments] if options.get("every") is None else rates[:, segments]
        super().__init__(ContextTable(columns, count), rewards=rates, **options)
