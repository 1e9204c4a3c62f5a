"""Finds the lattice that floats sit on, from a sample. Only encoders search, so a poor find costs bits and no more."""

import numpy as np

from o3d_neuralpcc.coding.lattice import FINEST_STEP, INDEX_LIMIT, Grid
from o3d_neuralpcc.coding.wire import Triple, triple

USUAL_DIVISORS = (1.0, 10.0, 100.0, 255.0, 1000.0, 1024.0, 1e4, 65535.0, 65536.0, 1e5, 1e6, 2.0**20, 1e7, 1e8, 1e9)
"""Decimals, colours and fixed-point numbers, coarsest first. Steps such as 1/256 or 2 mm are multiples of these."""

LEAST_SHARE = 0.9
"""The share of values that must sit on a lattice. The others are listed as exceptions."""

SAMPLE_ROWS = 256
FIT_ROWS = 4096
FEWEST_LEVELS = 16
SLACK_ULPS = 2


def find_grid(values: np.ndarray) -> Grid | None:
    """The coarsest grid that (N, 1) or (N, 3) floats sit on, give or take a few exceptions, or None."""
    sample = spread_sample(values, SAMPLE_ROWS)
    if not sample.any():
        return None
    grid = _usual_grid(sample)
    if grid is not None and np.mean(np.array(grid.steps[: sample.shape[1]]) / _ulps(sample).max(axis=0)) > 2**8:
        return grid
    # A step near the floats' own resolution may be a mere divisor of the true one.
    fitted = _fitted_grid(spread_sample(values, FIT_ROWS))
    return fitted if grid is None or (fitted is not None and min(fitted.steps) > 1.5 * min(grid.steps)) else grid


def sits_on(grid: Grid, values: np.ndarray) -> bool:
    """Whether nearly all of a sample is within rounding error of the grid."""
    sample = spread_sample(values, SAMPLE_ROWS)
    if not grid.usable or len(sample) == 0:
        return False
    nearest = grid.values_of(grid.snap(sample)[0], sample.dtype)
    with np.errstate(all="ignore"):
        close = np.abs(nearest - sample) <= 2 * SLACK_ULPS * _ulps(np.abs(sample).max(axis=0))
    return bool(close.mean() >= LEAST_SHARE)


def spread_sample(values: np.ndarray, rows: int) -> np.ndarray:
    """Up to `rows` finite rows from all over the array."""
    if len(values) > rows:
        # Steps of the golden ratio fall in with no period of the data, such as an image's width.
        values = values[(np.sort(np.arange(rows) * 0.6180339887498949 % 1) * len(values)).astype(np.intp)]
    return values[np.isfinite(values).all(axis=1)]


def middle_and_extent(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """Of finite float64 rows, or zeros for none. A few strays do not count, or they would dwarf all the others."""
    ordered, strays = np.sort(sample.clip(-1e30, 1e30), axis=0), len(sample) // 50
    if len(sample) == 0:
        return np.zeros(sample.shape[1]), 0.0
    return ordered[len(sample) // 2], float((ordered[-1 - strays] - ordered[strays]).max())


def _ulps(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.spacing(np.abs(values).clip(FINEST_STEP)).astype(np.float64)


def _usual_grid(sample: np.ndarray) -> Grid | None:
    wide, ulps, telling = sample.astype(np.float64), _ulps(sample), sample != 0
    log_ulp = np.log2(ulps[telling]).mean()
    for divisor in USUAL_DIVISORS:
        if np.log2(divisor) + log_ulp > -1:  # any float is on a lattice as fine as its own
            return None
        with np.errstate(all="ignore"):
            indices = np.rint(wide * divisor)
            near = (np.abs(indices / divisor - wide) <= SLACK_ULPS * ulps) & (np.abs(indices) < INDEX_LIMIT)
        if near[telling].mean() < LEAST_SHARE:
            continue
        multiple, phase = _common_stride(np.where(near, indices, 0).astype(np.int64), near)
        ways = [Grid(multiple, divisor=triple(divisor), phase=phase)]
        ways += [Grid(multiple, scale=triple(kind(1 / divisor)), phase=phase) for kind in (np.float64, np.float32)]
        cells = ways[0].snap(sample)[0]
        hits = [(way.values_of(cells, sample.dtype) == sample)[telling].mean() for way in ways]
        # Where the slack spans much of a step, only exact hits count.
        if max(hits) >= LEAST_SHARE or np.log2(divisor) + log_ulp < -6:
            return ways[int(np.argmax(hits))]
    return None


def _common_stride(indices: np.ndarray, valid: np.ndarray) -> tuple[Triple, Triple]:
    """For each axis, the greatest multiple and the phase with which all valid indices are `k * multiple + phase`."""
    first = indices[valid.argmax(axis=0), range(indices.shape[1])]
    strides = np.gcd.reduce(np.where(valid, indices - first, 0), axis=0)
    # An axis with one value says nothing of its step.
    strides = np.where(strides > 0, strides, max(1, np.gcd.reduce(strides)))
    return triple(strides), triple(first % strides)


def _fitted_grid(sample: np.ndarray) -> Grid | None:
    """Any step and offset, as voxel centres and earlier quantisations have."""
    axes = [np.unique(column).astype(np.float64) for column in sample.T]
    noise = float(_ulps(np.abs(sample).max()))
    with np.errstate(all="ignore"):
        fits = [_fit_levels(levels, noise) if len(levels) >= FEWEST_LEVELS else None for levels in axes]
    steps = [fit[0] for fit in fits if fit is not None]
    if not steps:
        return None
    scales, offsets = zip(
        *(fit or (min(steps), levels[0]) for fit, levels in zip(fits, axes, strict=True)), strict=True
    )
    grid = Grid(scale=triple(scales), offset=triple(offsets))
    return grid if sits_on(grid, sample) else None


def _fit_levels(levels: np.ndarray, noise: float) -> tuple[float, float] | None:
    gaps = np.diff(levels)
    step = gaps.min()
    if not step > 64 * noise:
        return None
    for widest in (1.5, 8.5, 64.5):  # each estimate is good enough to count the steps in wider gaps
        short = gaps[gaps < widest * step]
        step = short.sum() / np.rint(short / step).sum()
    indices = np.concatenate([[0], np.rint(gaps / step).cumsum()])
    step = _slope(indices - indices.mean(), levels - levels.mean())
    indices += np.rint(levels[0] / step)
    through_zero = _slope(indices, levels)
    if np.abs(levels - indices * through_zero).max() <= SLACK_ULPS * noise:
        return through_zero, 0.0
    return step, np.median(levels - indices * step)


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    """Of the best line through zero. The second term takes out the first one's rounding."""
    slope = (x * y).sum() / (x * x).sum()
    return slope + (x * (y - x * slope)).sum() / (x * x).sum()
