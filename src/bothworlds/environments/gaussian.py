"""Arms with normally distributed outcomes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import maximum, minimum
from bothworlds.core.random import normal
from bothworlds.core.state import Floats, Index, Real
from bothworlds.environments.base import Dynamics, WorldState, draw_number
from bothworlds.environments.noise import MeansEnvironment, broadcast_to_arms

DEFAULT_MARGIN = 5  # standard deviations between the means and the default bounds
MAX_MEAN = 1e100


class GaussianState(WorldState):
    location: Floats  # of the normal distribution before clipping
    sd: Floats


@kernel
def draw_clipped_normal(state: Any, arm: Index) -> Real:
    noise = state.sd[arm] * normal(state.key, draw_number(state, arm))
    return minimum(maximum(state.location[arm] + noise, 0.0), 1.0)


class Gaussian(MeansEnvironment):
    """I.i.d. normal outcomes, clipped to `bounds` because policies require bounded outcomes.

    Regret is measured on the exact means of the clipped outcomes.

    Args:
        losses: The mean losses before clipping, one for each arm.
        rewards: The mean rewards, instead of `losses`.
        sd: The standard deviation before clipping, for all arms or for each.
        bounds: The range of the outcomes. None extends 5 standard deviations beyond the means, so
            that fewer than one outcome in a million is clipped. Policies scale their exploration to
            the bounds, so narrower ones reduce it.
        arms: The arms' names. By default they are the labels of a mapping or Series, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Gaussian(rewards=[0, 0.5], sd=1).scale)
        [-5, 5.5]
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | Mapping[Any, float] | None = None,
        rewards: ArrayLike | Mapping[Any, float] | None = None,
        sd: ArrayLike,
        bounds: tuple[float, float] | None = None,
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.set_means(losses, rewards, (-MAX_MEAN, MAX_MEAN), arms, 0, (1,))  # validates them
        self.sd = broadcast_to_arms("sd", sd, self.arms)
        if not (self.sd <= MAX_MEAN).all():
            raise ValueError(f"sd must be at most {MAX_MEAN:g}, not {sd!r:.60}")
        if bounds is None:
            data: Any = rewards if losses is None else losses
            means = np.array(list(data.values()) if isinstance(data, Mapping) else data, np.float64)
            margins = DEFAULT_MARGIN * self.sd
            bounds = (means - margins).min(), (means + margins).max()
        self.set_means(losses, rewards, bounds, arms, 0, (1,))

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and variances of the clipped losses in [0, 1]."""
        from scipy.stats import norm

        location, sd = self.means[0], np.maximum(self.sd / self.scale.span, 1e-100)
        low, high = -location / sd, (1 - location) / sd  # in standard deviations
        below, above, density_change = norm.cdf(low), norm.sf(high), norm.pdf(low) - norm.pdf(high)
        shift = low * below + high * above + density_change
        square = low**2 * below + high**2 * above + 1 - below - above
        square += low * norm.pdf(low) - high * norm.pdf(high)
        return location + sd * shift, sd**2 * (square - shift**2)

    def dynamics(self) -> Dynamics:
        return Dynamics(GaussianState, draw_clipped_normal)

    def start(self, state: GaussianState, rounds: int) -> None:
        state.location, state.sd = self.means[0], self.sd / self.scale.span
        state.mean = self.compute_moments()[0]

    def get_variances(self) -> np.ndarray:
        return self.compute_moments()[1]
