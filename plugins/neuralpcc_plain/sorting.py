"""Sorts cells by x, then y, then z, which can make their differences smaller."""

import numpy as np

from o3d_neuralpcc.coding.planes import SAMPLE_RUN_ROWS, SAMPLE_RUNS, sample_rows

SLABS, SLAB_PERIOD = 512, 32


def order_by_axes(cells: np.ndarray) -> np.ndarray:
    """The stable permutation that sorts the rows."""
    order = ranks = np.arange(len(cells))
    rank_bits = len(cells).bit_length()
    for column in cells.T[::-1]:
        values = column[order]
        values -= values.min()
        if int(values.max()).bit_length() + rank_bits > 63:
            return np.lexsort(cells.T[::-1])
        # Keys that carry their rank suit NumPy's vectorised sort, which is several times as quick as a stable one.
        order = order[np.sort(values << rank_bits | ranks) & (1 << rank_bits) - 1]
    return order


def sorted_sample(cells: np.ndarray) -> np.ndarray:
    """Runs of the sorted rows, without sorting them all: the cells in some thin slabs across x."""
    if len(cells) > SAMPLE_RUNS * SAMPLE_RUN_ROWS:
        x = np.sort(sample_rows(cells[:, 0]))
        low, middle, high = (int(x[len(x) * tenths // 10]) for tenths in (1, 5, 9))
        slab_bits = (SLAB_PERIOD - 1) << ((high - low) // SLABS).bit_length()
        cells = cells.take(np.flatnonzero(cells[:, 0] & slab_bits == middle & slab_bits), axis=0)
    return cells.take(order_by_axes(cells), axis=0)
