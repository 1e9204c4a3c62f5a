"""Rows that are sorted: finding the sort, repeating it, and coding how many rows each cell holds."""

import itertools

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.adaptive import NUMBER_CONTEXTS, Odds, bit_length, code_number, even_odds, start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.morton import morton_order
from o3d_neuralpcc.coding.range_coder import Coder, Words, finish_encoding, words_of
from o3d_neuralpcc.errors import DamagedFileError

# Whether the axes' bits are interleaved, and the axes from the lowest up. The octree's own order is first.
SORTS = [(morton, (x, y, z)) for morton in (True, False) for x, y, z in itertools.permutations(range(3))]
_SAMPLE_ROWS = 64
_COUNT_CLASSES = 4
_GAP_CLASSES = 3
_RANGE_CLASSES = 16


def find_sort(cells: NDArray[np.int64], leaf_of_row: NDArray[np.int32]) -> int | None:
    """The place in `SORTS` of a sort that the rows follow."""
    # No sort goes down in one axis without going up in another. Most clouds fail this, which loads no kernel.
    steps = np.diff(cells[leaf_of_row[:: -(-len(leaf_of_row) // _SAMPLE_ROWS)]], axis=0)
    if np.any((steps.min(axis=1) < 0) & (steps.max(axis=1) <= 0)):
        return None
    if np.all(leaf_of_row[:-1] <= leaf_of_row[1:]):
        return 0
    for sort, (morton, axes) in enumerate(SORTS):
        if _is_sorted(cells, leaf_of_row, morton, axes):
            return sort
    return None


def sorted_leaves(cells: NDArray[np.int64], sort: int) -> NDArray[np.int32]:
    """The leaves in the order `SORTS[sort]`."""
    morton, axes = SORTS[sort]
    if morton and sort:
        return morton_order(cells, axes)
    leaves = np.arange(len(cells), dtype=np.int32)
    # Cells that differ in the lowest axis alone are in order already.
    for axis in () if morton else axes[1:]:
        keys = cells[leaves, axis] - cells[:, axis].min()
        leaves = leaves[np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")]
    return leaves


def encode_counts(cells: NDArray[np.int64], leaf_of_row: NDArray[np.int32], origin: NDArray[np.int64]) -> bytes:
    """How many rows each cell holds. Nothing is written where each holds one."""
    if len(leaf_of_row) == len(cells):
        return b""
    words = np.empty(3 * len(leaf_of_row), np.int32)  # a count of n takes at most 3n steps
    return finish_encoding(_code_counts(words, False, _count_odds(), cells, origin, np.bincount(leaf_of_row)), words)


def decode_counts(
    data: bytes, cells: NDArray[np.int64], leaves: NDArray[np.int32], rows: int, origin: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Each of `leaves` as many times as its cell holds rows."""
    if rows == len(cells):
        return leaves
    counts = np.ones(len(cells), np.int64)
    _code_counts(words_of(data), True, _count_odds(), cells, origin, counts)
    if counts.sum() != rows:
        raise DamagedFileError("the counts of repeated points do not add up")
    return np.repeat(leaves, counts[leaves])


def _count_odds() -> Odds:
    return even_odds(_RANGE_CLASSES * _GAP_CLASSES * _COUNT_CLASSES * NUMBER_CONTEXTS)


@kernel
def _code_counts(
    words: Words,
    decoding: bool,
    odds: Odds,
    cells: NDArray[np.int64],
    origin: NDArray[np.int64],
    counts: NDArray[np.int64],
) -> Coder:
    """Cells are crowded near the sensor, beside other cells, and after crowded ones."""
    words, odds = borrow((words, odds))
    coder, recent = start(words, decoding), 0
    for leaf in range(len(cells)):
        reach, gap = 0, 0
        for axis in range(3):
            reach |= abs(cells[leaf, axis] - origin[axis])
            gap |= abs(cells[leaf, axis] - cells[max(leaf - 1, 0), axis])
        context = bit_length(reach) % _RANGE_CLASSES * _GAP_CLASSES + min(bit_length(gap >> 1), _GAP_CLASSES - 1)
        context = context * _COUNT_CLASSES + min(bit_length(recent >> 2), _COUNT_CLASSES - 1)
        coder, counts[leaf] = code_number(coder, words, decoding, odds, context * NUMBER_CONTEXTS, counts[leaf])
        recent += 4 * (counts[leaf] - 1) - (recent + 3 >> 2)
    return coder


@kernel
def _is_sorted(
    cells: NDArray[np.int64], leaf_of_row: NDArray[np.int32], morton: bool, axes: tuple[int, int, int]
) -> bool:
    for row in range(1, len(leaf_of_row)):
        before, after = leaf_of_row[row - 1], leaf_of_row[row]
        rises, highest = True, 0
        for axis in axes:
            plane = _deciding_plane(cells[before, axis] ^ cells[after, axis], morton)
            if plane >= highest:
                rises, highest = cells[before, axis] <= cells[after, axis], plane
        if not rises:
            return False
    return True


@inline
def _deciding_plane(changed_bits: int, morton: bool) -> int:
    return bit_length(changed_bits) if morton else min(bit_length(changed_bits), 1)
