"""Each node's nearest nodes, found among what has become of its parent's, so that no search descends the tree."""

import functools

import numpy as np

from neuralpcc_nerf.tree import NO_SPLIT, Numbers, Records, Tree, X, Y, Z
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import (
    LANE_NUMBERS,
    LANES,
    load,
    merge_lowest,
    reinterpret,
    sort,
    spread,
    store,
    where,
)

_PLACES = 8 * LANES
_FAR = 2**31 - 1
_PIECE_NODES = 8192

Branches = tuple[Records, Numbers, np.ndarray, Numbers]
"""What `point_at` needs of a tree."""


def branches_of(tree: Tree) -> Branches:
    return tree.records, tree.split_of, tree.axes, tree.spans


def nearest_nodes(tree: Tree, workers: Workers) -> Numbers:
    """`LANES` for each split, nearest first, as they stand when its round begins. Its own node fills any gap."""
    nearest = np.empty((len(tree.split_nodes), LANES), np.int32)
    for level in tree.levels:
        workers.map(functools.partial(_fill, *_arrays(tree, nearest), nearest, level.bounds), _pieces(level.nodes))
    return nearest


def nearest_points(tree: Tree, nearest: Numbers, workers: Workers) -> Numbers:
    """The same for each point, as places in the tree's order."""
    around = np.empty((len(tree.leaves), LANES), np.int32)
    workers.map(functools.partial(_fill, *_arrays(tree, nearest), around, np.array([NO_SPLIT])), _pieces(tree.leaves))
    return around


def _arrays(tree: Tree, nearest: Numbers) -> tuple[Branches, Numbers, Numbers]:
    return branches_of(tree), tree.split_nodes, nearest


def _pieces(nodes: Numbers) -> list[Numbers]:
    return np.split(nodes, range(_PIECE_NODES, len(nodes), _PIECE_NODES))


@kernel
def _fill(
    branches: Branches, split_nodes: Numbers, nearest: Numbers, found: Numbers, bounds: np.ndarray, nodes: Numbers
) -> None:
    branches, nearest, found = borrow((branches, nearest, found))
    records, split_of, _, spans = branches
    others, squares, ranked = np.empty(_PLACES, np.int32), np.empty(_PLACES, np.float32), np.empty(LANES, np.int32)
    for node in nodes:
        count = done = 0
        for bound in bounds:  # the start of the node's round
            done = bound if bound <= split_of[node] else done
        if node > 0:
            parent = node - 1 >> 1
            others[0], count = node + 1 if node & 1 else node - 1, 1
            for rank in range(LANES):
                others[uint64(count)] = other = nearest[uint64(parent), rank]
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
        store(ranked, 0, best & _PLACES - 1)
        for rank in range(LANES):
            other = others[uint64(ranked[rank])]
            if done == NO_SPLIT:
                found[uint64(spans[node, 0]), rank] = point_at(branches, other, x, y, z)
            else:
                found[uint64(split_of[node]), rank] = other


@inline
def point_at(branches: Branches, node: int, x: float, y: float, z: float) -> int:
    """The point below a node on whose side of each split a place lies."""
    records, split_of, axes, spans = branches
    while split_of[uint64(node)] != NO_SPLIT:
        axis = axes[uint64(node)]
        node = 2 * split_of[uint64(node)] + 1 + ((x, y, z)[axis] >= records[uint64(node), axis])
    return spans[uint64(node), 0]


@inline
def square_to(records: Records, row: int, x: float, y: float, z: float) -> float:
    across, along, up = records[uint64(row), X] - x, records[uint64(row), Y] - y, records[uint64(row), Z] - z
    return across * across + along * along + up * up
