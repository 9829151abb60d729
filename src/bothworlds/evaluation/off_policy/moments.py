"""With weights w and outcomes x in [0, 1], the last axis has the sums of w, wx, w², w²x, w²x²."""

from typing import Any

import numpy as np

W, WX, WW, WWX, WWXX = range(5)
MOMENT_COUNT = 5


def compute_squared_error(moments: np.ndarray, centre: Any) -> np.ndarray:
    """Return the sum of squares of w (x - centre)."""
    squares = moments[..., WWXX] - 2 * centre * moments[..., WWX] + centre**2 * moments[..., WW]
    return np.maximum(squares, 0)


def stack_complement(moments: np.ndarray) -> np.ndarray:
    """Return the moments of x and of 1 - x, on a new second-to-last axis."""
    w, wx, ww, wwx, _ = np.moveaxis(moments, -1, 0)
    complement = np.stack([w, w - wx, ww, ww - wwx, compute_squared_error(moments, 1)], axis=-1)
    return np.stack([moments, np.maximum(complement, 0)], axis=-2)
