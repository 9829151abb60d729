"""A finite set of actions described by features, and its G-optimal design."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.continuous.domains.convex import Domain, to_finite_array
from bothworlds.core.arm_names import validate_arm_names
from bothworlds.environments.base import resolve_arm_names

MAX_ROUND_COST = 10**8  # actions x (features + 1)^2, the time and memory of a round
DESIGN_TOLERANCE = 1.01
RANK_TOLERANCE = 1e-9
CELLS_PER_CHUNK = 2**15  # fits the cache, and is below the threshold for BLAS threads


class Actions(Domain):
    """A finite set of actions whose mean outcome is an affine function of their features.

    The standard form drops redundant features, puts the constant first, and makes the second
    moment under the G-optimal design the identity.

    Args:
        features: A row, or a number, for each action. Columns may have any scale, and may be
            linearly dependent.
        names: The actions' names. The default is a data frame's index, or else 0, 1, 2, ...

    Raises:
        ValueError: If a feature is not finite, or actions x (features + 1)^2 exceeds 10^8.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Actions([[1, 0], [1, 1], [3, 0]], names=["tea", "iced tea", "pie"])
        <Actions: 3 with 2 features>
    """

    finite = True

    def __init__(self, features: ArrayLike, names: Sequence[Any] | None = None) -> None:
        self._set_features(features, names)
        basis = _compute_affine_basis(self.features)
        self.design = compute_g_optimal_design(basis)
        self._set_standard_form(_whiten_vectors(basis, self.design))

    @classmethod
    def from_saved(cls, features: Any, names: Any, design: Any, standard: Any) -> Actions:
        """Invert `to_dict`. Recomputing the standard form could differ between machines."""
        actions = cls.__new__(cls)
        actions._set_features(features, names)
        actions.design = to_finite_array("the design", design, "a vector", (1,))
        actions._set_standard_form(to_finite_array("the standard form", standard, "a table", (2,)))
        if not len(actions.design) == len(actions.standard) == len(actions.names):
            raise ValueError("the design and the standard form must have a row for each action")
        return actions

    def _set_features(self, features: Any, names: Sequence[Any] | None) -> None:
        table = to_finite_array("features", features, "a table of actions x features", (1, 2))
        self.features = table.reshape(len(table), -1)
        count, self.size = self.features.shape
        if count * min(count, self.size + 1) ** 2 > MAX_ROUND_COST:
            raise ValueError(
                f"{count:,} actions with {self.size:,} features are too many: "
                f"actions x (features + 1)^2 must be at most {MAX_ROUND_COST:,}"
            )
        if names is None and isinstance(index := getattr(features, "index", None), Iterable):
            names = list(index)
        self.names = validate_arm_names(resolve_arm_names(names, None, count))
        self.origin = self.features[0]

    def _set_standard_form(self, standard: np.ndarray) -> None:
        self.standard = np.ascontiguousarray(standard)
        self.coordinates = self.dimension = standard.shape[1]
        self.leverage = float((self.standard**2).sum(axis=1).max())  # g

    def to_standard_slopes(self, slopes: np.ndarray) -> np.ndarray:
        return slopes @ ((self.features - self.origin).T * self.design @ self.standard)

    def minimise_linear(self, slopes: np.ndarray) -> np.ndarray:
        step = max(1, CELLS_PER_CHUNK // len(self.names))
        chunks = (slopes[first : first + step] for first in range(0, len(slopes), step))
        return np.concatenate([(chunk @ self.standard.T).min(axis=1) for chunk in chunks])

    def to_dict(self) -> dict[str, Any]:
        arrays = {key: getattr(self, key).tolist() for key in ("features", "design", "standard")}
        return {"name": "actions", "names": list(self.names), **arrays}

    def __repr__(self) -> str:
        return f"<Actions: {len(self.names):,} with {self.size} features>"


def _compute_affine_basis(features: np.ndarray) -> np.ndarray:
    """Return the constant, and orthonormal columns that span the centred features."""
    shifted = features - features[0]
    max_offset = np.abs(shifted).max(axis=0)
    varying = max_offset > 1e-15 * np.abs(features[0])  # by more than rounding
    columns = shifted[:, varying] / max_offset[varying]
    basis, weights, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    is_independent = weights > RANK_TOLERANCE * weights.max(initial=0)
    return np.column_stack([np.ones(len(features)), basis[:, is_independent]])


def _whiten_vectors(vectors: np.ndarray, design: np.ndarray) -> np.ndarray:
    return vectors @ np.linalg.inv(np.linalg.cholesky(vectors.T * design @ vectors)).T


def compute_g_optimal_design(vectors: np.ndarray) -> np.ndarray:
    """Return weights under which max a' V^-1 a is within 1% of d, the Kiefer-Wolfowitz optimum.

    Titterington's iteration multiplies each weight by a' V^-1 a / d. The vectors need full rank.
    """
    count, dimension = vectors.shape
    design = np.full(count, 1 / count)
    while True:
        whitened = _whiten_vectors(vectors, design)
        leverages = np.einsum("ij,ij->i", whitened, whitened)
        if leverages.max() <= DESIGN_TOLERANCE * dimension:
            return design / design.sum()
        design = np.maximum(design * leverages / dimension, 1e-30)  # subnormals would be slow
