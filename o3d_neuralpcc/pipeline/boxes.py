"""Axis-aligned boxes, as (2, 3) arrays of the least and the greatest corner."""

import numpy as np

ROWS_PER_LINE = 256


def bounds_of(positions: np.ndarray) -> np.ndarray:
    """The box round the rows that hold no NaN, or NaN if there are none."""
    with np.errstate(invalid="ignore"):
        bounds = _extremes(positions)
        if np.isnan(bounds).any():
            numbers = positions[~np.isnan(positions).any(axis=1)]
            bounds = _extremes(numbers) if len(numbers) else np.full((2, 3), np.nan, positions.dtype)
    return bounds + 0  # which zero is the least depends on the CPU


def overlaps(box: np.ndarray, other: np.ndarray) -> bool:
    return bool((box[0] <= other[1]).all() and (other[0] <= box[1]).all())


def rows_inside(positions: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The rows in the box, its faces included."""
    inside = np.ones(len(positions), bool)
    with np.errstate(invalid="ignore"):
        for column, least, greatest in zip(positions.T, *box, strict=True):
            inside &= (column >= least) & (column <= greatest)
    return np.flatnonzero(inside)


def _extremes(positions: np.ndarray) -> np.ndarray:
    # NumPy reduces long lines many times faster than lines of three.
    whole = len(positions) - len(positions) % ROWS_PER_LINE
    lines, rest = positions[:whole].reshape(-1, 3 * ROWS_PER_LINE), positions[whole:]
    if whole:
        rest = np.concatenate([rest, lines.min(axis=0).reshape(-1, 3), lines.max(axis=0).reshape(-1, 3)])
    return np.array([rest.min(axis=0), rest.max(axis=0)])
