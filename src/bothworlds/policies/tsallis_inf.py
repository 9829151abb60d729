"""Tsallis-INF."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log
from bothworlds.core.primitives import sqrt, where
from bothworlds.core.state import Index, Real, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule, declare_optional
from bothworlds.policies.solvers.estimators import centred_on, importance_weighted
from bothworlds.policies.solvers.ftrl import FtrlState, ftrl, tsallis_entropy


class TsallisState(FtrlState):
    rate_scale: Setting
    alpha: Setting


@kernel
def compute_rate(state: Any, arm: int) -> Real:
    return state.rate_scale / sqrt(state.rounds + 1.0)


@kernel
def differentiate_tsallis_entropy(state: Any, arm: int, p: Real) -> tuple[Real, Real]:
    """Return phi'(p) and 1 / phi''(p) for phi(p) = (alpha p - p^alpha) / (alpha (1 - alpha))."""
    power = exp((1.0 - state.alpha) * log(p))
    return (1.0 - 1.0 / power) / (1.0 - state.alpha), p * power


@kernel
def estimate_with_reduced_variance(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    threshold = state.rate_scale * state.rate_scale / (state.rounds + 1.0)
    if state.alpha != 0.5:
        threshold = exp(log(threshold) * 0.5 / (1.0 - state.alpha))
    for other in range(state.arms):
        state.work[other] = where(state.distribution[other] >= threshold, 0.5, 0.0)
    centred_on(state.work, state, arm, loss, probability)


def compute_diameter(alpha: float, arms: int) -> float:
    """Return the range of the regulariser over the simplex."""
    return (arms ** (1 - alpha) - 1) / (alpha * (1 - alpha))


@dataclass(frozen=True)
class TsallisInf(Policy):
    """Tsallis-INF: FTRL with the Tsallis entropy, which requires no horizon.

    The regulariser is -sum_i p_i^alpha / (alpha (1 - alpha) eta_t), where t counts feedbacks. At
    alpha = 1/2, p_i = 4 / (eta_t (cumulative_loss_i - x))^2 and eta_t = 2 / sqrt(t) for "iw" or
    4 / sqrt(t) for "rv" (Zimmert and Seldin 2021). For another alpha, eta_t is multiplied by
    s(alpha) / s(1/2), where s(alpha)^2 = (K^(1 - 2 alpha) - K^-alpha) / (alpha (1 - alpha))
    minimises the adversarial bound.

    Args:
        estimator: "iw" is importance weighting. "rv" (reduced variance) centres the estimates on
            1/2 for arms with p_i^(1 - alpha) >= eta_t.
        alpha: The exponent, in [0.001, 0.999]. The log barrier and the Shannon entropy are its
            limits at 0 and 1. Only 1/2 has a bound with fixed gaps.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.TsallisInf("iw", alpha=0.7))
        tsallis-inf:estimator=iw,alpha=0.7
    """

    estimator: str = "rv"
    alpha: float = declare_optional(0.5)

    name = "tsallis-inf"
    reference = (
        "Zimmert and Seldin. Tsallis-INF: An Optimal Algorithm for Stochastic and Adversarial "
        "Bandits. JMLR 22, 2021."
    )
    flexible = True

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("alpha", self.alpha, 0.001, 0.999)
        if self.estimator not in ("rv", "iw"):
            raise ValueError(f"estimator must be 'rv' or 'iw', not {self.estimator!r}")

    def rule(self) -> Rule:
        return ftrl(
            TsallisState,
            regulariser=tsallis_entropy if self.alpha == 0.5 else differentiate_tsallis_entropy,
            estimator=estimate_with_reduced_variance if self.centred() else importance_weighted,
            learning_rate=compute_rate,
        )

    def compute_rate_scale(self, arms: int) -> float:
        """Return eta_t sqrt(t)."""
        ratio = compute_diameter(self.alpha, arms) / compute_diameter(0.5, arms)
        return (4 if self.centred() else 2) * (ratio * arms ** (0.5 - self.alpha)) ** 0.5

    def start(self, state: TsallisState) -> None:
        state.rate_scale, state.alpha = self.compute_rate_scale(max(state.arms, 2)), self.alpha

    def centred(self) -> bool:
        return self.estimator == "rv"
