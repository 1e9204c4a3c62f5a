"""Recognises rows that are means of a few lattice points, which is what voxel downsampling leaves.

Such a float64 has 52 bits that look random, but it is `sum / (count * divisor)` for a small count and an integer sum.
"""

import numpy as np

from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.lattice_search import spread_sample

DIVISORS = (1.0, 100.0, 255.0, 1000.0, 1e4, 65535.0, 1e6)
MOST_POINTS = 1023
LARGEST_SUM = 2.0**40
LARGEST_LONE_SUM = 2.0**34
"""With no second column to confirm it, some count would fit a larger value by chance."""

TOLERANCE = 2.0**-48
"""Relative. Adding up the points rounded each partial sum."""

SAMPLE_ROWS = 48
MANTISSA_BITS = 52


def find_divisor(values: np.ndarray) -> float | None:
    """The divisor of the lattice that most rows of float64 `values` are means on, if there is one."""
    sample, savings = telling_sample(values), {}
    for divisor in DIVISORS:
        with np.errstate(over="ignore"):
            counts = point_counts(sample * divisor)
        if mostly_means(counts):
            # Several lattices may explain a row, since a count can stand in for a part of the divisor.
            found = counts[counts > 0]
            savings[divisor] = (sample.shape[1] * (MANTISSA_BITS - np.log2(found * divisor)) - np.log2(found)).sum()
    return max(savings, key=savings.__getitem__, default=None)


def telling_sample(values: np.ndarray) -> np.ndarray:
    """A few rows to try a lattice on. Rows of zeros fit any."""
    sample = spread_sample(values, SAMPLE_ROWS)
    return sample[sample.any(axis=1)]


def mostly_means(counts: np.ndarray) -> bool:
    return 2 * int(np.count_nonzero(counts)) > len(counts)


def point_counts(scaled: np.ndarray) -> np.ndarray:
    """For each row, the least count that makes all its values integers when they are multiplied by it, or 0."""
    counts = np.zeros(len(scaled), np.int64)
    _point_counts(np.abs(scaled, order="C"), LARGEST_SUM if scaled.shape[1] > 1 else LARGEST_LONE_SUM, counts)
    return counts


def sums_and_counts(values: np.ndarray, divisor: float) -> tuple[np.ndarray, np.ndarray]:
    """What `means_of` takes. A row that is no mean gets the sums 0 and the count 1."""
    with np.errstate(all="ignore"):
        scaled = values * divisor
        counts = point_counts(scaled)
        return np.where(counts[:, None] > 0, np.rint(scaled * counts[:, None]), 0).astype(np.int64), counts.clip(1)


def means_of(sums: np.ndarray, counts: np.ndarray, divisors: np.ndarray | float) -> np.ndarray:
    """The rows of float64 means. Both sides compute this, with IEEE operations only."""
    return np.ascontiguousarray(sums / (counts[:, None] * divisors))


@kernel
def _point_counts(scaled: np.ndarray, largest_sum: float, counts: np.ndarray) -> None:
    for row in range(len(scaled)):
        for count in range(1, MOST_POINTS + 1):
            whole = True
            for column in range(scaled.shape[1]):
                total = scaled[row, column] * count
                whole &= (abs(total - np.rint(total)) <= TOLERANCE * total) & (total < largest_sum)
            if whole:
                counts[row] = count
                break
