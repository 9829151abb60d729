"""The stored form of `Sums`."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from bothworlds.evaluation.accumulation import register_arms, update_range
from bothworlds.evaluation.inference.sums import (
    ELIGIBLE_ROWS,
    PLAYS,
    SUM_COUNT,
    WW,
    WWY,
    WWYY,
    WY,
    YY,
    Sums,
    W,
    Y,
)

VERSION = 2


def serialize_sums(sums: Sums) -> dict[str, Any]:
    """Return the fields as JSON data. Arrays are little-endian doubles, compressed, in Base64."""
    overlaps = sums.overlaps
    arrays = np.array([sums.totals, *(overlaps or {}).values()], "<f8")
    return vars(sums) | {
        "version": VERSION,
        "arms": list(sums.arms),
        "overlaps": None if overlaps is None else list(overlaps),
        "totals": base64.b64encode(zlib.compress(arrays.tobytes(), 1)).decode(),
    }


def deserialize_sums(saved: Mapping[str, Any], empty: Sums) -> Sums:
    """Return the saved sums. `empty` has their validated settings, and may be filled in."""
    if saved["version"] == 1:
        _migrate_version_1(saved, empty)
        return empty
    if saved["version"] != VERSION:
        raise ValueError(f"it has version {saved['version']!r}, not {VERSION}")
    arrays = np.frombuffer(zlib.decompress(base64.b64decode(saved["totals"])), "<f8")
    arms, indices = list(saved["arms"]), saved["overlaps"]
    totals, *overlaps = arrays.reshape(1 + len(indices or ()), len(arms), SUM_COUNT).copy()
    fields = {name: saved[name] for name in vars(empty)}
    fields["overlaps"] = None if indices is None else dict(zip(indices, overlaps, strict=True))
    fields.update(arms=arms, bounds=empty.bounds, totals=totals)
    return Sums(**fields)


def _migrate_version_1(saved: Mapping[str, Any], sums: Sums) -> None:
    """Version 1 has sums of w, wx, w², w²x and w²x², for w = 1 and 1/p, and x scaled to [0, 1]."""
    low, high = saved["bounds"]
    register_arms(sums, saved["arms"])
    plain, weighted = (
        np.frombuffer(base64.b64decode(saved[name]), "<f8").reshape(len(sums.arms), 5)
        for name in ("plain", "weighted")
    )
    plays, total, squared = plain.sum(axis=0)[[0, 1, 4]]
    sums.origin, sums.has_distribution = low, not plays
    nonzero_count = round(total**2 / squared if total else 0) if low == 0 else round(plays)
    update_range(sums, low, high, nonzero_count, bool((low, high) == (0, 1) and total == squared))
    units = (high - low) ** np.array([0, 1, 0, 1, 2])
    sums.totals[:, [PLAYS, Y, YY]] = (plain * units)[:, [0, 1, 4]]
    sums.totals[:, [W, WY, WW, WWY, WWYY]] = weighted * units
    sums.totals[:, ELIGIBLE_ROWS] = plays
