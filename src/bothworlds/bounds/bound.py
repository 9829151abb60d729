"""The `Bound` type."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

PUBLISHED, DERIVED, ASYMPTOTIC = "published", "derived here", "asymptotic"

Curve = Callable[[np.ndarray], Any]
Evaluation = tuple[str, Any]  # a bound's status, and its values at the rounds t


@dataclass(frozen=True)
class Bound:
    """A regret bound. Call it on a number of rounds or an array; it is NaN where it does not apply.

    Attributes:
        name: The policy and the regime.
        status: "published", "derived here" (not peer reviewed) or "asymptotic" (a leading term,
            which regret may exceed at any finite horizon).
        curve: The bound as a function of rounds, for losses in [0, 1].
        span: The width of the bounds in the user's units, by which `curve` is multiplied.

    Examples:
        >>> import bothworlds as bw
        >>> bw.bounds.minimax_lower(4)([100, 400])
        array([1., 2.])
    """

    name: str
    status: str
    curve: Curve = field(repr=False)
    span: float = field(default=1.0, repr=False)

    @property
    def label(self) -> str:
        """The name and the status, for a legend."""
        return f"{self.name} ({self.status})"

    def __call__(self, rounds: ArrayLike) -> Any:
        t = np.asarray(rounds, np.float64)
        if not np.all(np.isfinite(t) & (t >= 1)):
            raise ValueError(f"rounds must be finite and at least 1, not {rounds!r:.60}")
        values = self.span * np.broadcast_to(self.curve(t), t.shape)
        return values if t.ndim else float(values)


def make_bound(name: str, evaluate: Callable[[Any], Evaluation], span: float) -> Bound:
    """Evaluate one round now, so that an unsupported parameter raises before the first call."""
    return Bound(name, evaluate(np.float64(1))[0], lambda t: evaluate(t)[1], span)


def mask_after(values: Any, t: Any, last_round: float | None) -> Any:
    """Replace the values after `last_round` by NaN."""
    return np.where(t <= (last_round or np.inf), values, np.nan)


def make_logarithmic_bound(name: str, rate: float, span: float) -> Bound:
    return Bound(name, ASYMPTOTIC, lambda t: rate * np.log(t), span)
