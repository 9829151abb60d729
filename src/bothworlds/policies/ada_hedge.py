"""AdaHedge."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log, smallest, total
from bothworlds.core.primitives import maximum
from bothworlds.core.state import Index, PerArm, Real, Scratch, Setting
from bothworlds.policies.base import Policy, PolicyState, Rule

MIN_GAP = 1e-200  # replaces a gap of 0, at which the rate is infinite


class AdaHedgeState(PolicyState):
    log_arms: Setting
    mixability_gap: Real
    lag: PerArm  # total loss minus the smallest total, which preserves precision
    weight: PerArm  # exp(-eta lag)
    work: Scratch


@kernel
def update_weights(state: Any) -> Real:
    """Recompute `weight` at the current learning rate, and return that rate."""
    rate = state.log_arms / maximum(state.mixability_gap, MIN_GAP)
    for arm in range(state.arms):
        state.weight[arm] = exp(-rate * state.lag[arm])
    return rate


@kernel
def normalise_weights(state: Any) -> None:
    scale = 1.0 / total(state.weight)
    for arm in range(state.arms):
        state.distribution[arm] = scale * state.weight[arm]


@kernel
def accumulate_losses(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    for other in range(state.arms):
        state.work[other] = state.weight[other] * state.losses[other]
        state.lag[other] += state.losses[other]
    mass, min_lag = total(state.weight), smallest(state.lag)
    for other in range(state.arms):
        state.lag[other] -= min_lag
    rate = update_weights(state)
    mix_loss = min_lag + log(mass / total(state.weight)) / rate
    state.mixability_gap += maximum(total(state.work) / mass - mix_loss, 0.0)
    update_weights(state)


@dataclass(frozen=True)
class AdaHedge(Policy):
    """AdaHedge: Hedge with a learning rate that adapts to the losses, with full information.

    eta = ln K / Delta, where the mixability gap Delta sums <p, loss> + ln <p, exp(-eta loss)> / eta
    over the rounds. While Delta is 0, p is uniform on the arms with the smallest total loss.
    Regret on any losses is at most 2 Delta.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.AdaHedge())
        ada-hedge
    """

    name = "ada-hedge"
    reference = (
        "De Rooij, van Erven, Grünwald and Koolen. Follow the Leader If You Can, Hedge If You "
        "Must. JMLR 15, 2014."
    )
    full_information = True

    def rule(self) -> Rule:
        return Rule(AdaHedgeState, normalise_weights, accumulate_losses)

    def start(self, state: AdaHedgeState) -> None:
        state.log_arms, state.weight = math.log(max(state.arms, 2)), 1.0
