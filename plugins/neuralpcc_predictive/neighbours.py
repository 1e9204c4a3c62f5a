"""A hash grid of the points that have been coded. A cell keeps its last few, so a search takes a fixed time."""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import inline, int32
from o3d_neuralpcc.coding.products import aligned_rows
from o3d_neuralpcc.coding.vectors import LANE_NUMBERS, LANES, Vector, convert, load, reinterpret, shuffler, store, where

ROW_BITS = 23
"""A candidate is its row, with a label in the bits above."""
ROW_MASK = (1 << ROW_BITS) - 1
_KEPT = LANES // 4  # points in a cell, as their x, y and z and then their candidates
MOST_SHIFT, _MOST_CELL_BITS = 28, 14
_FACTORS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D)
_SAMPLE_ROWS = 24_000

Grid = NDArray[np.int32]
Cells = NDArray[np.int64]

_push = shuffler([LANES + lane // _KEPT if lane % _KEPT == 0 else lane - 1 for lane in range(LANES)])
_halves = [shuffler([first + lane % 8 + LANES * (lane // 8) for lane in range(LANES)]) for first in (0, 8)]
_across, _upward = _halves
_quarters = [shuffler([first + lane % 4 + 8 * (lane // 4) for lane in range(LANES)]) for first in (0, 4)]
_former, _latter = _quarters


def empty_grid(count: int) -> Grid:
    grid = aligned_rows(1 << min(max(count // 2, 4).bit_length(), _MOST_CELL_BITS), LANES, np.int32)
    grid[:, : 3 * _KEPT] = 2**30  # far from the usual cells, and else they stand for the first row
    return grid


def cell_shift(cells: Cells, axes: int, points_a_cell: float) -> int:
    """The power of two at which a cell of the grid first holds this many points."""
    sample = cells[max(len(cells) - _SAMPLE_ROWS, 0) // 2 :][:_SAMPLE_ROWS]
    columns, low, high = np.ascontiguousarray(sample.T[:axes]), 0, MOST_SHIFT
    while low < high:
        shift = (low + high) // 2
        keys = np.sort(((columns >> shift) * np.c_[list(_FACTORS[:axes])]).sum(axis=0).astype(np.int32))
        occupied = np.count_nonzero(keys[1:] != keys[:-1]) + 1
        low, high = (low, shift) if len(keys) >= points_a_cell * occupied else (shift + 1, high)
    return low


@inline
def insert(grid: Grid, shift: int, is_flat: bool, x: int, y: int, z: int, candidate: int) -> None:
    at = _cell(grid, x >> shift, y >> shift, 0 if is_flat else z >> shift)
    lanes = load(LANE_NUMBERS, 0)
    point = where(lanes == 0, int32(x), where(lanes == 1, int32(y), where(lanes == 2, int32(z), lanes * 0 + candidate)))
    store(grid, at, _push(load(grid, at), point))


@inline
def around(grid: Grid, shift: int, layer: int, x: int, y: int, z: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The points of the four cells nearest a place, in one layer: their offsets from it, and their candidates."""
    column, row = x - (1 << shift >> 1) >> shift, y - (1 << shift >> 1) >> shift
    a, b = load(grid, _cell(grid, column, row, layer)), load(grid, _cell(grid, column + 1, row, layer))
    c, d = load(grid, _cell(grid, column, row + 1, layer)), load(grid, _cell(grid, column + 1, row + 1, layer))
    level, other_level, rest, other_rest = _across(a, b), _across(c, d), _upward(a, b), _upward(c, d)
    return (
        convert(_former(level, other_level) - int32(x), np.float32),
        convert(_latter(level, other_level) - int32(y), np.float32),
        convert(_former(rest, other_rest) - int32(z), np.float32),
        _latter(rest, other_rest),
    )


@inline
def keys_of(squares: Vector, first_number: int) -> Vector:
    """Squared distances as integers that sort alike, with each lane's number in their last five bits."""
    return reinterpret(squares + 0.25, np.int32) & -32 | load(LANE_NUMBERS, 0) + first_number


@inline
def _cell(grid: Grid, column: int, row: int, layer: int) -> int:
    # Cells along x lie side by side, so that two of a search's four are in one stretch of memory.
    return ((column + (row * _FACTORS[0] + layer * _FACTORS[1] >> 12)) & len(grid) - 1) * LANES
