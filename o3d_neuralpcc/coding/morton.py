"""Sorts cells along the Morton curve, where each octree node's points are one run."""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import inline, kernel


def morton_order(cells: NDArray[np.int64], axes: tuple[int, int, int] = (0, 1, 2)) -> NDArray[np.int32]:
    """The stable permutation that sorts signed (N, 3) `cells`, with `axes[0]` as the lowest bit."""
    shift = positive_shift(cells)
    order = np.arange(len(cells), dtype=np.int32)
    row_bits = len(cells).bit_length()
    planes_per_pass = (63 - row_bits) // 3
    # Keys carry their row, so they are distinct and NumPy's vectorised sort has one result.
    for plane in range(0, _varying_planes(cells, shift), planes_per_pass):
        keys = _keys(cells, order, axes, shift, plane, planes_per_pass, row_bits)
        keys.sort()
        order = order.take(keys & ((1 << row_bits) - 1))
    return order


def positive_shift(cells: NDArray[np.int64]) -> int:
    """What to add so that no cell is negative: a power of two, which leaves the octree's boundaries in place."""
    low = int(cells.min())
    return 0 if low >= 0 else 1 << max(~low, int(cells.max())).bit_length()


def _varying_planes(cells: NDArray[np.int64], shift: int) -> int:
    return int(_varying_bits(cells, shift)).bit_length()


@kernel
def _varying_bits(cells: NDArray[np.int64], shift: int) -> int:
    bits = 0
    for row in range(len(cells)):
        for axis in range(3):
            bits |= (cells[row, axis] + shift) ^ (cells[0, axis] + shift)
    return bits


@kernel
def _keys(
    cells: NDArray[np.int64],
    order: NDArray[np.int32],
    axes: tuple[int, int, int],
    shift: int,
    first_plane: int,
    planes: int,
    row_bits: int,
) -> NDArray[np.int64]:
    keys = np.empty(len(order), np.int64)
    mask = (1 << planes) - 1
    for rank in range(len(order)):
        key = 0
        for place in range(3):
            key |= spread_bits((cells[order[rank], axes[place]] + shift) >> first_plane & mask) << place
        keys[rank] = key << row_bits | rank
    return keys


@inline
def spread_bits(bits: int) -> int:
    """Move bit i of a 21-bit number to bit 3i."""
    bits = (bits | bits << 32) & 0x001F00000000FFFF
    bits = (bits | bits << 16) & 0x001F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249
