"""Conversion of rewards and losses in user units to losses in [0, 1]."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

NUMBER_TYPES = (int, float, np.floating, np.integer, np.bool_)


@dataclass(frozen=True, slots=True)
class Scale:
    """Outcomes lie in [low, high]. With `clip`, finite outliers are clipped to the bounds."""

    low: float = 0.0
    high: float = 1.0
    clip: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.high - self.low < math.inf:
            raise ValueError(f"bounds must be finite, with low < high, not {self}")

    @classmethod
    def from_bounds(cls, bounds: Any, clip: bool = False) -> Self:
        try:
            low, high = map(float, bounds)
        except TypeError, ValueError, OverflowError:
            raise ValueError(f"bounds must be two numbers, (low, high), not {bounds!r}") from None
        return cls(low, high, bool(clip))

    def __str__(self) -> str:
        return f"[{self.low:.15g}, {self.high:.15g}]"

    @property
    def span(self) -> float:
        return self.high - self.low

    def to_losses(
        self, *, rewards: ArrayLike | None = None, losses: ArrayLike | None = None
    ) -> np.ndarray:
        """Check and convert exactly one of `rewards` and `losses`, of any shape."""
        return self.convert(rewards, losses)[0]

    def convert_one(self, reward: Any, loss: Any) -> tuple[float, bool]:
        """Apply `convert` to one number, with a fast path for a valid one."""
        value = loss if reward is None else reward if loss is None else None
        if type(value) is not float and isinstance(value, np.generic):
            value = value.item()  # compare in 64 bits
        low, high = self.low, self.high
        if isinstance(value, (float, int)) and low <= value <= high:
            return (value - low if reward is None else high - value) / (high - low), False
        converted, clipped = self.convert(reward, loss)
        if converted.ndim:
            raise ValueError(f"expected one number within the bounds {self}, not {value!r:.60}")
        return float(converted), bool(clipped)

    def convert(self, rewards: Any, losses: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses in [0, 1], and a mask of those that were clipped."""
        if (rewards is None) == (losses is None):
            raise ValueError(f"give exactly one of a reward and a loss, within the bounds {self}")
        name, outcomes = ("loss", losses) if rewards is None else ("reward", rewards)
        values = self._convert_to_array(name, outcomes)
        inside = (values >= self.low) & (values <= self.high)
        if not inside.all():
            invalid = ~np.isfinite(values) if self.clip else ~inside
            if invalid.any():
                index = np.unravel_index(invalid.argmax(), values.shape)
                formatted = str(float(values[index])).removesuffix(".0")
                raise ValueError(
                    f"{name} {formatted}{_format_index(index)} is not within the bounds {self}"
                )
            values = values.clip(self.low, self.high)
        distance = values - self.low if rewards is None else self.high - values
        distance /= self.span
        return np.asarray(distance), ~inside

    def to_outcome(self, loss: Any, *, as_reward: bool) -> Any:
        """Convert a loss in [0, 1] to user units."""
        return self.high - loss * self.span if as_reward else self.low + loss * self.span

    def _convert_to_array(self, name: str, outcomes: Any) -> np.ndarray:
        try:
            values = np.asarray(outcomes)
            if values.dtype.kind in "biufO":
                values = values.astype(np.float64, copy=False)
                # A masked entry is missing, regardless of the underlying value.
                return (
                    np.where(outcomes.mask, np.nan, values)
                    if hasattr(outcomes, "filled")
                    else values
                )
        except TypeError, ValueError, OverflowError:
            pass
        raise ValueError(
            f"each {name} must be a number within the bounds {self}, with rows of equal length; "
            f"got {outcomes!r:.60}"
        )


def _format_index(index: tuple[Any, ...]) -> str:
    if len(index) == 2:
        return f" in row {index[0]}, column {index[1]} (counting from 0)"
    return f" at index {index[0]}" if index else ""
