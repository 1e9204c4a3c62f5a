"""What the networks see of a value's neighbours in space and in the file, and their guesses."""

import numpy as np

from neuralpcc_predictive.learner import FEATURES
from neuralpcc_predictive.neighbours import ROW_MASK, around, insert, keys_of
from neuralpcc_predictive.strand import NEAREST, Room, Strand, store_scaled
from o3d_neuralpcc.coding.jit import float64, inline, int64, uint64
from o3d_neuralpcc.coding.vectors import LANES, lane, merge_lowest, reinterpret, sort, sqrt, store_each

# In `Room.rows`: the neighbours, nearest first, and the last row of each kind of return.
_NEIGHBOURS, _LAST_OF_KIND = 0, NEAREST
# In `Room.memory`: the neighbours' distances and weights, and each channel's running miss and its last one.
_DISTANCES, _WEIGHTS, _SIZES, _MISSES, _MEANS = 0, NEAREST, 2 * NEAREST, 2 * NEAREST + 3, 2 * NEAREST + 6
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
def describe_value(strand: Strand, room: Room, number: int, row: int, first: int, channel: int) -> None:
    if row == first:
        room.raw[number, 12:], room.guesses[number, :], room.bases[number] = 0, 0, strand.highest[channel] >> 1
        return
    nearest, per_unit, mean = room.rows[number, _NEIGHBOURS], 1 / float64(strand.units[channel]), 0.0
    origin = strand.values[nearest, channel]
    for rank in range(NEAREST):
        mean += room.memory[number, _WEIGHTS + rank] * _above(
            strand, room.rows[number, _NEIGHBOURS + rank], channel, origin
        )
    base = origin + int64(mean)
    mean, room.bases[number] = mean - int64(mean), base
    room.memory[number, _MEANS + channel] = mean
    for rank in range(NEAREST):
        room.raw[number, 12 + rank] = (
            _above(strand, room.rows[number, _NEIGHBOURS + rank], channel, base) - mean
        ) * per_unit
    last, before = _above(strand, row - 1, channel, base), _above(strand, max(row - 2, first), channel, base)
    of_kind = _above(strand, room.rows[number, _LAST_OF_KIND + strand.kinds[row] % 8], channel, base)
    one, two = _above(strand, nearest, channel, base), _above(strand, room.rows[number, _NEIGHBOURS + 1], channel, base)
    differences = (
        last - mean,
        before - mean,
        _above(strand, max(row - 3, first), channel, base) - mean,
        last - before,
        of_kind - mean,
        one - last,
        room.memory[number, _SIZES + channel],
        room.memory[number, _MISSES + channel],
        float64(base),
        float64(strand.highest[channel] - base) / 4,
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
    if channel == 0:
        following = min(row + 1, len(strand.cells) - 1)
        around_it = (
            _rise(strand, row, following) * per_cell,
            _rise(strand, row, room.rows[number, _NEIGHBOURS + 1]) * per_cell,
            (_rise(strand, row, following) + _rise(strand, row, row - 1)) * per_cell * 8,
            float64(
                abs(strand.cells[row, 0] - strand.cells[row - 1, 0])
                + abs(strand.cells[row, 1] - strand.cells[row - 1, 1])
            )
            * per_cell,
            4.0 * (strand.classes[row] == 2),
            4.0 * (strand.kinds[nearest] % 8 == strand.kinds[row] % 8),
            4.0 * (strand.kinds[following] % 8 == strand.kinds[row] % 8),
            _above(strand, max(row - 4, first), channel, base) * per_unit,
            _above(strand, max(row - 5, first), channel, base) * per_unit,
            float64(base),
        )
        store_each(room.raw, number * FEATURES + 38, around_it)
        store_each(
            room.guesses, number * LANES, (mean, mean, one, two, last, of_kind, 2 * last - before, (one + last) / 2)
        )
    else:
        # The channel before has shown how this point differs from its neighbours.
        known, per_known = strand.values[row, channel - 1], 1 / float64(strand.units[channel - 1])
        miss, from_one = room.memory[number, _MISSES + channel - 1], -_above(strand, nearest, channel - 1, known)
        from_two = -_above(strand, room.rows[number, _NEIGHBOURS + 1], channel - 1, known)
        from_last = -_above(strand, row - 1, channel - 1, known)
        others = (
            miss * per_known,
            from_one * per_known,
            from_two * per_known,
            from_last * per_known,
            room.memory[number, _MISSES] / strand.units[0],
            (one + from_one - mean - miss) * per_unit * 4,
            (two + from_two - mean - miss) * per_unit * 4,
            (last + from_last - mean - miss) * per_unit * 4,
            (float64(known - base) - mean - miss) * per_unit * 4,
            room.memory[number, _SIZES + channel - 1] * per_known,
        )
        guesses = (
            mean + miss,
            mean + miss,
            one + from_one,
            two + from_two,
            last + from_last,
            mean,
            mean + (miss + room.memory[number, _MISSES]) / 2,
            float64(known - base),
        )
        store_each(room.raw, number * FEATURES + 38, others)
        store_each(room.guesses, number * LANES, guesses)


@inline
def finish_channel(strand: Strand, room: Room, number: int, row: int, channel: int) -> None:
    miss = _above(strand, row, channel, room.bases[number]) - room.memory[number, _MEANS + channel]
    size = room.memory[number, _SIZES + channel]
    room.memory[number, _MISSES + channel] = miss
    room.memory[number, _SIZES + channel] += (min(abs(miss), 4 * size + 2) + 0.01 - size) / 12


@inline
def finish_value(strand: Strand, room: Room, number: int, row: int) -> None:
    room.rows[number, _LAST_OF_KIND + strand.kinds[row] % 8] = row
    insert(room.grid, strand.shift, False, strand.cells[row, 0], strand.cells[row, 1], strand.cells[row, 2], row)


@inline
def _above(strand: Strand, row: int, channel: int, base: int) -> float:
    return float64(strand.values[uint64(row), uint64(channel)] - base)


@inline
def _rise(strand: Strand, row: int, other: int) -> float:
    return float64(strand.cells[uint64(row), 2] - strand.cells[uint64(other), 2])
