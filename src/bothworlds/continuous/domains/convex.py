"""Convex sets of points in user units, and the standard forms that kernels use."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.continuous.domains import geometry
from bothworlds.core.state import compile_for_python
from bothworlds.core.validation import number_in, whole_number

MAX_COORDINATES = 10_000
MAX_MAGNITUDE = 1e100  # so that squares stay finite
BOUNDARY_TOLERANCE = 1e-9  # how far outside a domain a user's point may lie, in the standard form


def to_finite_array(
    name: str, source: Any, expected: str, dimensions: tuple[int, ...]
) -> np.ndarray:
    """Return a validated float copy of `source`. `expected` describes the allowed shapes."""
    try:
        values = np.asarray(source)
        if values.dtype.kind not in "biufO":
            raise TypeError
        values = values.astype(np.float64, order="C")
    except TypeError, ValueError, OverflowError:
        raise ValueError(
            f"{name} must be {expected}, but has text, rows of unequal length or another "
            "non-numeric value"
        ) from None
    if values.ndim not in dimensions or values.size == 0:
        raise ValueError(f"{name} must be {expected}, not of shape {values.shape}")
    if (invalid := ~(np.abs(values) <= MAX_MAGNITUDE)).any():
        raise ValueError(
            f"{name} must be finite (up to {MAX_MAGNITUDE:g}), not {values[invalid][0]}"
        )
    return values


class Domain:
    """A set of actions."""

    finite: ClassVar[bool] = False
    size: int  # the length of a point
    coordinates: int  # the length of a point in the standard form
    dimension: int  # the coordinates that can vary freely
    origin: np.ndarray  # the point whose standard form is 0

    def to_standard_slopes(self, slopes: np.ndarray) -> np.ndarray:
        """Return rows s' such that <s, point - origin> = <s', standard form of the point>."""
        raise NotImplementedError

    def minimise_linear(self, slopes: np.ndarray) -> np.ndarray:
        """Return the minimum of <s', standard form> over the domain, for each row s'."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_rows(self, name: str, source: Any) -> np.ndarray:
        """Return one point-sized vector, or one for each round, as the rows of an array."""
        expected = f"a vector of length {self.size}, or a table of rounds x {self.size}"
        values = to_finite_array(name, source, expected, (0, 1, 2))
        rows = values[:, None] if self.size == values.ndim == 1 else np.atleast_2d(values)
        if rows.shape[1] != self.size:
            raise ValueError(f"{name} must be {expected}, not of shape {values.shape}")
        return rows


class ConvexSet(Domain):
    """A point is origin + reach * its standard form."""

    shape: ClassVar[geometry.Shape]
    reach: np.ndarray  # the scale of each axis; resume fingerprints store this name
    barrier: int  # the barrier's parameter, nu
    middle = 0.0  # each coordinate of the standard form's middle
    inner_radius = outer_radius = 1.0  # of the standard form, about its middle

    def to_standard_slopes(self, slopes: np.ndarray) -> np.ndarray:
        return slopes * self.reach

    def to_standard(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.reach

    def to_user_units(self, standard: np.ndarray) -> np.ndarray:
        """Return the point with this standard form, clipped against rounding error."""
        point, table = np.empty(self.size), self.build_conversion_table()
        standard = np.array(standard, np.float64)
        compile_for_python(geometry.convert_point)(standard, table, self.shape.norm_order, point)
        return point

    def build_conversion_table(self) -> np.ndarray:
        """Return the `table` of `geometry.convert_point`."""
        low = np.full(self.size, 0.0 if self.shape.norm_order == 1 else -np.inf)
        return np.concatenate([self.origin, self.reach, low, np.full(self.size, np.inf)])

    def compute_violation(self, standard: np.ndarray) -> np.ndarray:
        """Return each standard point's constraint violation, which is at most 0 inside."""
        raise NotImplementedError

    def bound_squared_distance(self, standard: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Bound sum weights (x - m)^2 over the standard form, for each row m."""
        raise NotImplementedError

    def get_constraints(self) -> dict[str, Any]:
        """Return the standard form, as arguments of `scipy.optimize.minimize`."""
        raise NotImplementedError

    def contains(self, points: ArrayLike) -> Any:
        """Return whether a point, or each row of `points`, is in the set, up to rounding."""
        inside = (
            self.compute_violation(self.to_standard(self.to_rows("a point", points)))
            <= BOUNDARY_TOLERANCE
        )
        return inside if np.ndim(points) == 2 or len(inside) > 1 else bool(inside[0])


class Box(ConvexSet):
    """The points with low <= point <= high.

    Args:
        low: The lower bound of each coordinate, or one number for all.
        high: The upper bound of each coordinate, or one number for all.

    Raises:
        ValueError: If a bound is not finite, or low >= high in some coordinate.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Box([0, 10], [1, 20]).contains([0.5, 15])
        True
    """

    shape = geometry.BOX

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        expected = "a number, or one for each coordinate"
        bounds = [
            to_finite_array(f"a box's {name}", source, expected, (0, 1))
            for name, source in (("low", low), ("high", high))
        ]
        if bounds[0].ndim and bounds[1].ndim and len(bounds[0]) != len(bounds[1]):
            raise ValueError(
                f"a box has {len(bounds[0])} lower bounds but {len(bounds[1])} upper bounds"
            )
        self.low, self.high = np.array(np.broadcast_arrays(*np.atleast_1d(*bounds)))
        if (empty := self.low >= self.high).any():
            axis = empty.argmax()
            raise ValueError(
                f"the box is empty or flat: coordinate {axis} (counting from 0) needs low < high, "
                f"not {self.low[axis]:.15g} and {self.high[axis]:.15g}"
            )
        self.size = whole_number("a box's dimension", len(self.low), 1, MAX_COORDINATES)
        self.coordinates = self.dimension = self.barrier = self.size
        self.origin, self.reach = (self.low + self.high) / 2, (self.high - self.low) / 2
        self.outer_radius = math.sqrt(self.size)

    def minimise_linear(self, slopes: np.ndarray) -> np.ndarray:
        return -np.abs(slopes).sum(axis=1)

    def build_conversion_table(self) -> np.ndarray:
        return np.concatenate([self.origin, self.reach, self.low, self.high])

    def compute_violation(self, standard: np.ndarray) -> np.ndarray:
        return np.abs(standard).max(axis=-1) - 1

    def bound_squared_distance(self, standard: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (1 + np.abs(standard)) ** 2 @ weights

    def get_constraints(self) -> dict[str, Any]:
        return {"bounds": [(-1, 1)] * self.size}

    def to_dict(self) -> dict[str, Any]:
        return {"name": "box", "low": self.low.tolist(), "high": self.high.tolist()}

    def __repr__(self) -> str:
        return f"Box({_format_vector(self.low)}, {_format_vector(self.high)})"


class Ball(ConvexSet):
    """The points within a Euclidean distance of a centre.

    Args:
        centre: The centre, as a vector.
        radius: The positive radius.

    Raises:
        ValueError: If `centre` is not a finite vector, or `radius` is not positive.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Ball([0, 0], 5).contains([3, 4])
        True
    """

    shape = geometry.BALL
    barrier = 1

    def __init__(self, centre: ArrayLike, radius: float = 1.0) -> None:
        self.origin = to_finite_array("a ball's centre", centre, "a vector such as [0, 0]", (1,))
        self.radius = number_in("a ball's radius", radius, 0, MAX_MAGNITUDE, ends="(]")
        self.size = whole_number("a ball's dimension", len(self.origin), 1, MAX_COORDINATES)
        self.coordinates = self.dimension = self.size
        self.reach = np.full(self.size, self.radius)

    def minimise_linear(self, slopes: np.ndarray) -> np.ndarray:
        return -np.linalg.norm(slopes, axis=1)

    def compute_violation(self, standard: np.ndarray) -> np.ndarray:
        return np.linalg.norm(standard, axis=-1) - 1

    def bound_squared_distance(self, standard: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (math.sqrt(weights.max()) + np.sqrt(standard**2 @ weights)) ** 2

    def get_constraints(self) -> dict[str, Any]:
        inside = {"type": "ineq", "fun": lambda x: 1 - x @ x}
        return {"bounds": [(-1, 1)] * self.size, "constraints": inside}

    def to_dict(self) -> dict[str, Any]:
        return {"name": "ball", "centre": self.origin.tolist(), "radius": self.radius}

    def __repr__(self) -> str:
        return f"Ball({_format_vector(self.origin)}, {self.radius:g})"


class Simplex(ConvexSet):
    """The vectors of non-negative weights that sum to 1.

    Args:
        size: The number of weights, at least 2.

    Raises:
        ValueError: If `size` is not an integer from 2 to 10,000.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Simplex(2).contains([0.3, 0.7])
        True
    """

    shape = geometry.SIMPLEX

    def __init__(self, size: int) -> None:
        self.size = whole_number("a simplex's size", size, 2, MAX_COORDINATES)
        self.coordinates, self.dimension, self.barrier = self.size, self.size - 1, self.size
        self.origin, self.reach = np.zeros(self.size), np.ones(self.size)
        self.middle = 1 / self.size
        self.outer_radius = math.sqrt(self.dimension / self.size)
        self.inner_radius = self.outer_radius / self.dimension

    def minimise_linear(self, slopes: np.ndarray) -> np.ndarray:
        return slopes.min(axis=1)

    def compute_violation(self, standard: np.ndarray) -> np.ndarray:
        return np.maximum(-standard.min(axis=-1), np.abs(standard.sum(axis=-1) - 1))

    def bound_squared_distance(self, standard: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return standard**2 @ weights + (weights * (1 - 2 * standard)).max(axis=1)

    def get_constraints(self) -> dict[str, Any]:
        sum_constraint = {"type": "eq", "fun": lambda x: 1 - x.sum()}
        return {"bounds": [(0, 1)] * self.size, "constraints": sum_constraint}

    def to_dict(self) -> dict[str, Any]:
        return {"name": "simplex", "size": self.size}

    def __repr__(self) -> str:
        return f"Simplex({self.size})"


def require_domain(domain: Any) -> Any:
    if not isinstance(domain, Domain):
        raise ValueError(
            f"expected a Box(low, high), Ball, Simplex or Actions(features), not {domain!r:.60}"
        )
    return domain


def _format_vector(vector: np.ndarray) -> str:
    items = [f"{value:g}" for value in vector[:6]] + ["..."] * (len(vector) > 6)
    return f"[{', '.join(items)}]"
