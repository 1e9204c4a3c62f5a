"""Each point's nearest among those that a strand codes at earlier steps, for points of any density and in any order.

The leaves of a tree of boxes hold `LANES` points that follow each other on the Morton curve. The points of a leaf
search together, one in each lane, from their own leaf outward.
"""

import numpy as np
from numpy.typing import NDArray

from neuralpcc_predictive.lanes import get, put
from neuralpcc_predictive.learner import Singles
from neuralpcc_predictive.neighbours import Cells
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, int32, kernel, uint64
from o3d_neuralpcc.coding.morton import morton_order
from o3d_neuralpcc.coding.products import aligned_rows
from o3d_neuralpcc.coding.vectors import (
    LANES,
    Vector,
    as_bits,
    lane,
    largest,
    maximum,
    minimum,
    reinterpret,
    spread,
    where,
)

NEIGHBOURS = 16
_MOST_LEAVES, _MOST_BOXES = 32, 300  # for one search, so that no cloud takes long
_LABELS = _MOST_LEAVES * LANES  # a key is a squared distance, with the candidate's label in its last bits
_NONE = 2**31 - _LABELS
_STEP, _AXES = 3, 4  # a point's step is its fourth coordinate

Slots = NDArray[np.int32]


def find_nearest(cells: Cells) -> Slots:
    """For each slot, its neighbours' slots, nearest first. A step has `LANES` rows, and a row's slot is `LANES` later.

    So the first slots hold no point. A neighbour that is not found is the slot of the step before.
    """
    leaves = -(-len(cells) // LANES)
    points, slots = aligned_rows(leaves * _AXES, LANES, np.float32), np.empty(leaves * LANES, np.int32)
    boxes = np.full((2 << (leaves - 1).bit_length(), 2 * _AXES), 2.0**40, np.float32)
    _build(cells, morton_order(cells), points, slots, boxes)
    nearest = np.zeros(((leaves + 1) * LANES, NEIGHBOURS), np.int32)
    _search(points, slots, boxes, aligned_rows(NEIGHBOURS + LANES, LANES, np.int32), nearest)
    return nearest


@kernel
def _build(cells: Cells, order: np.ndarray, points: Singles, slots: Slots, boxes: Singles) -> None:
    """A box has its least coordinates, and then the least of their negatives. Box n holds boxes 2n and 2n + 1."""
    points, boxes = borrow((points, boxes))
    for rank in range(len(slots)):
        row, first = order[min(rank, len(order) - 1)], rank // LANES * _AXES
        for axis in range(3):
            points[first + axis, rank % LANES] = cells[row, axis]
        # The copies that fill the last leaf come too late to be anyone's neighbour.
        points[first + _STEP, rank % LANES] = row // LANES if rank < len(order) else len(order)
        slots[rank] = row + LANES if rank < len(order) else rank + LANES
    for leaf in range(len(slots) // LANES):
        for axis in range(_AXES):
            along = get(points, leaf * _AXES + axis)
            boxes[len(boxes) // 2 + leaf, axis] = -lane(largest(0 - along), 0)
            boxes[len(boxes) // 2 + leaf, _AXES + axis] = -lane(largest(along), 0)
    for box in range(len(boxes) // 2 - 1, 0, -1):
        for side in range(2 * _AXES):
            boxes[box, side] = min(boxes[2 * box, side], boxes[2 * box + 1, side])


@kernel
def _search(points: Singles, slots: Slots, boxes: Singles, keys: Slots, nearest: Slots) -> None:
    points, boxes, keys = borrow((points, boxes, keys))
    first_leaf, waiting, visited = len(boxes) // 2, np.empty(128, np.int64), np.empty(_MOST_LEAVES, np.int64)
    for leaf in range(len(slots) // LANES):
        for rank in range(NEIGHBOURS):
            put(keys, rank, spread(int32(_NONE)))
        around, waiting[0], depth, visits = first_leaf + leaf, first_leaf + leaf, 1, 0
        for _ in range(_MOST_BOXES):
            if depth == 0:
                if around == 1:
                    break
                waiting[0], around, depth = around ^ 1, around >> 1, 1
            depth -= 1
            box = waiting[depth]
            if not _may_hold_nearer(points, leaf, boxes, uint64(box), get(keys, NEIGHBOURS - 1)):
                continue
            if box < first_leaf:
                waiting[depth], waiting[depth + 1], depth = 2 * box, 2 * box + 1, depth + 2
                continue
            _take_nearer(points, leaf, box - first_leaf, visits * LANES, keys)
            visited[visits], visits = (box - first_leaf) * LANES, visits + 1
            if visits == _MOST_LEAVES:
                break
        for number in range(LANES):
            slot = uint64(slots[leaf * LANES + number])
            for rank in range(NEIGHBOURS):
                key = keys[rank, number]
                if key < _NONE:
                    nearest[slot, rank] = slots[uint64(visited[uint64(key % _LABELS // LANES)] + key % LANES)]
                else:
                    nearest[slot, rank] = max(int32(slot) - LANES, 0)


@inline
def _may_hold_nearer(points: Singles, leaf: int, boxes: Singles, box: int, furthest: Vector) -> bool:
    x, y, z = get(points, leaf * _AXES), get(points, leaf * _AXES + 1), get(points, leaf * _AXES + 2)
    keys = _keys(
        maximum(maximum(boxes[box, 0] - x, x + boxes[box, _AXES]), 0),
        maximum(maximum(boxes[box, 1] - y, y + boxes[box, _AXES + 1]), 0),
        maximum(maximum(boxes[box, 2] - z, z + boxes[box, _AXES + 2]), 0),
        get(points, leaf * _AXES + _STEP) > boxes[box, _STEP],
    )
    return as_bits(keys < furthest & -_LABELS) != 0


@inline
def _take_nearer(points: Singles, leaf: int, other: int, first_label: int, keys: Slots) -> None:
    """The first rows of `keys` stay sorted in each lane. The others hold the candidates that some lane wants."""
    x, y, z = get(points, leaf * _AXES), get(points, leaf * _AXES + 1), get(points, leaf * _AXES + 2)
    steps, furthest, wanted = get(points, leaf * _AXES + _STEP), get(keys, NEIGHBOURS - 1), 0
    flat = points.reshape(-1)
    for number in range(LANES):
        at = other * _AXES * LANES + number
        is_earlier = steps > flat[uint64(at + _STEP * LANES)]
        found = _keys(x - flat[uint64(at)], y - flat[uint64(at + LANES)], z - flat[uint64(at + 2 * LANES)], is_earlier)
        put(keys, NEIGHBOURS + wanted, found | first_label + number)
        wanted += as_bits(found < furthest & -_LABELS) != 0
    for number in range(wanted):
        found = get(keys, NEIGHBOURS + number)
        for rank in range(NEIGHBOURS):
            kept = get(keys, rank)
            put(keys, rank, minimum(kept, found))
            found = maximum(kept, found)


@inline
def _keys(x: Vector, y: Vector, z: Vector, is_earlier: Vector) -> Vector:
    """The axes count a little differently, so that the ties of a lattice always fall the same way."""
    return where(is_earlier, reinterpret(x * x * 1.02 + y * y * 1.01 + z * z, np.int32) & -_LABELS, _NONE)
