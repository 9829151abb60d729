"""Built-in scenarios by name. Listing them imports no numerical code."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from bothworlds import environments

if TYPE_CHECKING:
    from bothworlds.environments.base import Environment


class Scenario(NamedTuple):
    summary: str
    rounds: int  # the default horizon
    build: Callable[[], Environment]


def make_one_best_means(first: float, others: float, arms: int) -> list[float]:
    return [first] + [others] * (arms - 1)


def make_seasonal_environment(rates: list[float], amplitude: float, period: int) -> Environment:
    """Return click rates that all oscillate sinusoidally by the fraction `amplitude`."""
    steps = 40
    factors = [1 + amplitude * math.sin(2 * math.pi * step / steps) for step in range(steps)]
    rows = [[rate * factor for rate in rates] for factor in factors]
    return environments.Drifting(rewards=rows, every=period // steps)


def make_novelty_environment(rates: list[float], initial_rate: float, decay: int) -> Environment:
    """Return click rates where the last arm's decays exponentially from `initial_rate`."""
    ages = [step / 4 for step in range(25)]
    excess = [(initial_rate - rates[-1]) * math.exp(-age) for age in ages[:-1]] + [0.0]
    rows = [[*rates[:-1], rates[-1] + increase] for increase in excess]
    return environments.Drifting(rewards=rows, at=[round(age * decay) for age in ages[1:]])


def make_flipped_start_environment(losses: list[float], rounds: int) -> Environment:
    """Return mean losses that are replaced by 1 - loss in the first `rounds` rounds."""
    return environments.Switching(losses=[[1 - loss for loss in losses], losses], at=[rounds])


def make_rotating_environment(best: float, others: float, arms: int, every: int) -> Environment:
    """Return mean rewards where each arm is best in turn, for `every` rounds."""
    rows = [[best if arm == phase else others for arm in range(arms)] for phase in range(arms)]
    return environments.Switching(rewards=rows, every=every)


def make_latency_environment() -> Environment:
    """Return truncated Pareto latencies, where the lowest median has the heaviest tail."""
    timeout, servers = 2_000, [(50, 2.5), (35, 1.2), (60, 2.5), (55, 1.8), (80, 3.0)]
    tails = [0.8**step for step in range(60)]  # survival probabilities
    masses = [high - low for high, low in itertools.pairwise([*tails, 0.0])]
    values = [
        [min(scale * tail ** (-1 / shape), timeout) for tail in tails] for scale, shape in servers
    ]
    return environments.Discrete(losses=values, probabilities=[masses] * 5, bounds=(0, timeout))


SCENARIOS = {
    "rare-clicks": Scenario(
        "One arm gets 2% clicks and nine get 1%",
        100_000,
        lambda: environments.Bernoulli(rewards=make_one_best_means(0.02, 0.01, 10)),
    ),
    "seasonal-clicks": Scenario(
        "One arm at 3% and nine at 2%, all oscillating by 80% with a period of 20,000 rounds",
        100_000,
        lambda: make_seasonal_environment(make_one_best_means(0.03, 0.02, 10), 0.8, 20_000),
    ),
    "novelty": Scenario(
        "Rare clicks, but a suboptimal arm starts at 4% and decays over about 10,000 rounds",
        100_000,
        lambda: make_novelty_environment(make_one_best_means(0.02, 0.01, 10), 0.04, 10_000),
    ),
    "experiment-1": Scenario(
        "Losses of 0.5 against four of 0.9",
        50_000,
        lambda: environments.Bernoulli(losses=make_one_best_means(0.5, 0.9, 5)),
    ),
    "experiment-2": Scenario(
        "Losses of 0.5 against four of 0.55",
        50_000,
        lambda: environments.Bernoulli(losses=make_one_best_means(0.5, 0.55, 5)),
    ),
    "experiment-3": Scenario(
        "One of five arms leads by 0.1 while all alternate between low and high losses",
        50_000,
        lambda: environments.StochasticallyConstrained(arms=5, gap=0.1),
    ),
    "corrupted-start": Scenario(
        "Losses of 0.3 against four of 0.5, inverted in the first 200 rounds",
        50_000,
        lambda: make_flipped_start_environment(make_one_best_means(0.3, 0.5, 5), 200),
    ),
    "low-variance": Scenario(
        "Losses of 0.30 against four of 0.31, with noise of 0.02",
        50_000,
        lambda: environments.Beta(losses=make_one_best_means(0.30, 0.31, 5), sd=0.02),
    ),
    "tied-best": Scenario(
        "Two losses of 0.5 against three of 0.65",
        50_000,
        lambda: environments.Bernoulli(losses=[0.5, 0.5, 0.65, 0.65, 0.65]),
    ),
    "switching": Scenario(
        "Each of five arms in turn earns 0.6 against 0.4, for 10,000 rounds",
        100_000,
        lambda: make_rotating_environment(0.6, 0.4, 5, 10_000),
    ),
    "attack": Scenario(
        "Losses of 0.3 against four of 0.5; after a play of the best arm, up to 200 times, "
        "an attacker inverts the ranking",
        50_000,
        lambda: environments.Corrupted(
            environments.Bernoulli(losses=make_one_best_means(0.3, 0.5, 5)), 200, adaptive=True
        ),
    ),
    "latencies": Scenario(
        "Five servers with heavy-tailed latencies, in milliseconds",
        50_000,
        make_latency_environment,
    ),
    "many-arms": Scenario(
        "100 arms with click rates spread evenly from 11% to 1%",
        100_000,
        lambda: environments.Bernoulli(rewards=[0.11 - 0.1 * arm / 99 for arm in range(100)]),
    ),
}


def scenario(name: str) -> Environment:
    """Build the environment of a built-in scenario.

    Args:
        name: The scenario's name, as listed by `bothworlds compare --help`.

    Returns:
        The environment.

    Raises:
        ValueError: If no scenario has this name.

    Examples:
        >>> import bothworlds as bw
        >>> bw.scenario("rare-clicks")
        <Bernoulli: 10 arms>
    """
    key = str(name).strip().lower().replace("_", "-")
    if key not in SCENARIOS:
        raise ValueError(f"unknown scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    return SCENARIOS[key].build()
