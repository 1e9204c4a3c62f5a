"""What the networks see of a value's neighbours in space and in the file, and their guesses."""

import numpy as np

from neuralpcc_predictive.neighbours import ROW_MASK, around, insert, keys_of
from neuralpcc_predictive.strand import FEATURES, NEAREST, Room, Strand, store_scaled
from o3d_neuralpcc.coding.jit import float64, inline, int64, uint64
from o3d_neuralpcc.coding.vectors import LANES, lane, merge_lowest, reinterpret, sort, sqrt, store_each

# In `Room.rows`: the neighbours, nearest first, and the last row of each kind of return.
_NEIGHBOURS, _LAST_OF_KIND = 0, NEAREST
# In `Room.memory`: the neighbours' distances and weights, and the running miss, the last miss, and the mean.
_DISTANCES, _WEIGHTS, _SIZE, _MISS, _MEAN = 0, NEAREST, 2 * NEAREST, 2 * NEAREST + 1, 2 * NEAREST + 2
_REACH_CELLS = 4.0


@inline
def start_value(strand: Strand, room: Room, number: int, row: int, first: int) -> None:
    """A neighbour that is not found is the last row."""
    x, y, z, shift = strand.cells[row, 0], strand.cells[row, 1], strand.cells[row, 2], strand.shift
    layer = z - (1 << shift >> 1) >> shift
    across, along, up, lower = around(room.grid, shift, layer, x, y, z)
    keys = sort(keys_of(across * across + along * along + up * up, 0))
    across, along, up, upper = around(room.grid, shift, layer + 1, x, y, z)
    keys = merge_lowest(keys, sort(keys_of(across * across + along * along + up * up, LANES)))
    distances, weights = sqrt(reinterpret(keys, np.float32)) * (1.0 / (1 << shift)), 0.0
    for rank in range(NEAREST):
        key, distance = int64(lane(keys, rank)), min(float64(lane(distances, rank)), _REACH_CELLS)
        found = int64(lane(upper, key) if key & LANES else lane(lower, key)) & ROW_MASK
        neighbour = found if distance < _REACH_CELLS and row > first else max(row - 1, first)
        is_alike = strand.kinds[uint64(neighbour)] % 8 == strand.kinds[row] % 8
        weight = (1.0 if is_alike else 0.2) / (distance * distance + 0.02)
        room.rows[number, _NEIGHBOURS + rank], room.memory[number, _DISTANCES + rank] = neighbour, distance
        room.memory[number, _WEIGHTS + rank] = weight
        weights += weight
    for rank in range(NEAREST):
        room.memory[number, _WEIGHTS + rank] /= weights
    if row == first:
        room.rows[number, _LAST_OF_KIND:] = row


@inline
def describe_value(strand: Strand, room: Room, number: int, row: int, first: int) -> None:
    if row == first:
        room.raw[number, 12:], room.guesses[number, :], room.bases[number] = 0, 0, strand.highest[0] >> 1
        return
    nearest, per_unit, mean = room.rows[number, _NEIGHBOURS], 1 / float64(strand.units[0]), 0.0
    origin = strand.values[nearest, 0]
    for rank in range(NEAREST):
        mean += room.memory[number, _WEIGHTS + rank] * _above(strand, room.rows[number, _NEIGHBOURS + rank], origin)
    base = origin + int64(mean)
    mean, room.bases[number] = mean - int64(mean), base
    room.memory[number, _MEAN] = mean
    for rank in range(NEAREST):
        room.raw[number, 12 + rank] = (_above(strand, room.rows[number, _NEIGHBOURS + rank], base) - mean) * per_unit
    last, before = _above(strand, row - 1, base), _above(strand, max(row - 2, first), base)
    of_kind = _above(strand, room.rows[number, _LAST_OF_KIND + strand.kinds[row] % 8], base)
    one, two = _above(strand, nearest, base), _above(strand, room.rows[number, _NEIGHBOURS + 1], base)
    differences = (
        last - mean,
        before - mean,
        _above(strand, max(row - 3, first), base) - mean,
        last - before,
        of_kind - mean,
        one - last,
        room.memory[number, _SIZE],
        room.memory[number, _MISS],
        float64(base),
        float64(strand.highest[0] - base) / 4,
    )
    store_scaled(room, number, 18, differences, per_unit)
    per_cell = 8.0 / (1 << strand.shift)
    places = (
        8 * room.memory[number, _DISTANCES],
        8 * room.memory[number, _DISTANCES + 1],
        8 * room.memory[number, _DISTANCES + 2],
        8 * room.memory[number, _DISTANCES + NEAREST - 1],
        8 * room.memory[number, _WEIGHTS],
        8 * room.memory[number, _WEIGHTS + 1],
        _rise(strand, row, row - 1) * per_cell,
        _rise(strand, row, nearest) * per_cell,
        4.0 * (strand.classes[row] == strand.classes[nearest]),
        4.0 * (strand.classes[row] == strand.classes[row - 1]),
    )
    store_each(room.raw, number * FEATURES + 28, places)
    following = min(row + 1, len(strand.cells) - 1)
    around_it = (
        _rise(strand, row, following) * per_cell,
        _rise(strand, row, room.rows[number, _NEIGHBOURS + 1]) * per_cell,
        (_rise(strand, row, following) + _rise(strand, row, row - 1)) * per_cell * 8,
        float64(
            abs(strand.cells[row, 0] - strand.cells[row - 1, 0]) + abs(strand.cells[row, 1] - strand.cells[row - 1, 1])
        )
        * per_cell,
        4.0 * (strand.classes[row] == 2),
        4.0 * (strand.kinds[nearest] % 8 == strand.kinds[row] % 8),
        4.0 * (strand.kinds[following] % 8 == strand.kinds[row] % 8),
        _above(strand, max(row - 4, first), base) * per_unit,
        _above(strand, max(row - 5, first), base) * per_unit,
        float64(base),
    )
    store_each(room.raw, number * FEATURES + 38, around_it)
    store_each(room.guesses, number * LANES, (mean, mean, one, two, last, of_kind, 2 * last - before, (one + last) / 2))


@inline
def finish_value(strand: Strand, room: Room, number: int, row: int) -> None:
    miss = _above(strand, row, room.bases[number]) - room.memory[number, _MEAN]
    size = room.memory[number, _SIZE]
    room.memory[number, _MISS] = miss
    room.memory[number, _SIZE] += (min(abs(miss), 4 * size + 2) + 0.01 - size) / 12
    room.rows[number, _LAST_OF_KIND + strand.kinds[row] % 8] = row
    insert(room.grid, strand.shift, False, strand.cells[row, 0], strand.cells[row, 1], strand.cells[row, 2], row)


@inline
def _above(strand: Strand, row: int, base: int) -> float:
    return float64(strand.values[uint64(row), 0] - base)


@inline
def _rise(strand: Strand, row: int, other: int) -> float:
    return float64(strand.cells[uint64(row), 2] - strand.cells[uint64(other), 2])
