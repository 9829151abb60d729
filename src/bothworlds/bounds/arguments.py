"""Validation of the arguments that bounds share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bothworlds.core.scale import Scale
from bothworlds.core.validation import MAX_ARMS, whole_number
from bothworlds.policies import Policy
from bothworlds.simulation.measures import Measures

MAX_DRIFT = 1e-6  # rounding error in the total change of constant means


def get_formula(table: Mapping[Any, Any], policy: Policy, regime: str) -> Any:
    if type(policy) not in table:
        supported = ", ".join(sorted(policy_class.name for policy_class in table))
        raise ValueError(f"{policy} has no explicit {regime} bound; these have one: {supported}")
    return table[type(policy)]


def get_arms_and_span(instance: int | Measures) -> tuple[int, float]:
    if isinstance(instance, Measures):
        return get_arms_and_span(len(instance.arms))[0], instance.span
    return whole_number("the number of arms", instance, 2, MAX_ARMS), 1.0


class SuboptimalArms(NamedTuple):
    """The means and variances of the suboptimal arms, for losses in [0, 1]."""

    means: np.ndarray
    variances: np.ndarray
    best_mean: float
    arm_count: int  # including the best arms
    span: float

    @property
    def gaps(self) -> np.ndarray:
        return self.means - self.best_mean

    def require_one_best(self, policy: Policy) -> None:
        if len(self.means) != self.arm_count - 1:
            raise ValueError(f"this bound of {policy} needs one best arm, but several are tied")


def get_suboptimal_arms(
    instance: Measures | None, losses: Any, rewards: Any, variances: Any, only_gaps: bool = False
) -> SuboptimalArms:
    """Validate an i.i.d. instance or, with `only_gaps`, one whose gaps are constant."""
    has_values = any(value is not None for value in (losses, rewards, variances))
    if instance is None:
        means, span = Scale().to_losses(losses=losses, rewards=rewards), 1.0
    elif has_values or not isinstance(instance, Measures):
        raise ValueError("give either the result of measure(), or the means as losses= or rewards=")
    elif instance.corruption > 0:
        raise ValueError("measure the environment before corruption, and pass corruption=")
    elif instance.gap_drift > MAX_DRIFT or (instance.mean_drift > MAX_DRIFT and not only_gaps):
        raise ValueError(
            "the environment's means vary over time; to assume i.i.d. arms, pass losses="
        )
    else:
        means, span = instance.means, instance.span
        variances = np.clip(instance.variances, 0, means * (1 - means))
    if means.ndim != 1 or len(means) < 2:
        raise ValueError(f"expected one mean for each of at least 2 arms, not shape {means.shape}")
    max_variances = means * (1 - means)
    variances = max_variances if variances is None else np.asarray(variances, np.float64)
    if variances.shape not in ((), means.shape):
        raise ValueError(f"expected one variance, or {len(means)}, not shape {variances.shape}")
    if not np.all((variances >= 0) & (variances <= max_variances + 1e-12)):
        raise ValueError("each variance must lie between 0 and mean (1 - mean)")
    mask, variances = means > means.min() + 1e-12, np.minimum(variances, max_variances)
    return SuboptimalArms(means[mask], variances[mask], float(means.min()), len(means), span)
