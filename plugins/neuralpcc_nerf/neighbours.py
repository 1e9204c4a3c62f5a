"""Each node's nearest nodes, found among what has become of its parent's, so that no search descends the tree."""

import numpy as np

from neuralpcc_nerf.tree import NO_SPLIT, Numbers, Records, Tree, X, Y, Z
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import (
    LANE_NUMBERS,
    LANES,
    lane,
    load,
    merge_lowest,
    reinterpret,
    sort,
    spread,
    where,
)

_PLACES = 8 * LANES
_FAR = 2**31 - 1
_PIECE_NODES = 8192


def nearest_nodes(tree: Tree, workers: Workers, of_leaves: bool = True) -> Numbers:
    """`LANES` for each node, nearest first: as they stand when it is split, and for a leaf the nearest leaves.

    The node itself fills any gap.
    """
    nearest = np.empty((len(tree.records), LANES), np.int32)

    def fill(nodes: Numbers, bounds: np.ndarray) -> None:
        arrays = tree.records, tree.split_of, tree.split_nodes, tree.axes, nearest
        pieces = range(0, len(nodes), _PIECE_NODES)
        workers.map(lambda first: _fill(*arrays, nodes[first : first + _PIECE_NODES], bounds), pieces)

    for level in tree.levels:
        fill(level.nodes, level.bounds)
    if of_leaves:
        fill(tree.leaves, np.array([NO_SPLIT]))
    return nearest


@kernel
def _fill(
    records: Records,
    split_of: Numbers,
    split_nodes: Numbers,
    axes: np.ndarray,
    nearest: Numbers,
    nodes: Numbers,
    bounds: np.ndarray,
) -> None:
    records, split_of, axes, nearest = borrow((records, split_of, axes, nearest))
    others, squares = np.empty(_PLACES, np.int32), np.empty(_PLACES, np.float32)
    for node in nodes:
        count = done = 0
        for bound in bounds:  # the start of the node's round
            done = bound if bound <= split_of[node] else done
        if node > 0:
            parent = node - 1 >> 1
            others[0], count = node + 1 if node & 1 else node - 1, 1
            for rank in range(LANES):
                others[uint64(count)] = other = nearest[uint64(split_nodes[parent]), rank]
                count += other != split_nodes[parent]
        for _ in range(2):  # since the parent was split, its level has ended and this one has begun
            for place in range(uint64(count)):
                split = split_of[uint64(others[place])]
                others[place], others[uint64(count)] = 2 * split + 1 if split < done else others[place], 2 * split + 2
                count += split < done
        x, y, z = records[node, X], records[node, Y], records[node, Z]
        for place in range(uint64(count)):
            squares[place] = square_to(records, others[place], x, y, z) + float32(1)
        best = spread(np.int32(_FAR))
        for first in range(0, count, LANES):
            # A float's bits rise with it, so its leading bits and its place make one key.
            places = load(LANE_NUMBERS, 0) + first
            keys = reinterpret(load(squares, first), np.int32) & -_PLACES | places
            best = merge_lowest(best, sort(where(places < count, keys, _FAR)))
        others[-1] = node
        for rank in range(LANES):
            other = others[uint64(lane(best, rank) & _PLACES - 1)]
            nearest[uint64(node), rank] = (
                leaf_at(records, split_of, axes, other, x, y, z) if done == NO_SPLIT else other
            )


@inline
def leaf_at(records: Records, split_of: Numbers, axes: np.ndarray, node: int, x: float, y: float, z: float) -> int:
    """The leaf below a node on whose side of each split a place lies."""
    while split_of[uint64(node)] != NO_SPLIT:
        axis = axes[uint64(node)]
        node = 2 * split_of[uint64(node)] + 1 + ((x, y, z)[axis] >= records[uint64(node), axis])
    return node


@inline
def square_to(records: Records, node: int, x: float, y: float, z: float) -> float:
    across, along, up = records[uint64(node), X] - x, records[uint64(node), Y] - y, records[uint64(node), Z] - z
    return across * across + along * along + up * up
