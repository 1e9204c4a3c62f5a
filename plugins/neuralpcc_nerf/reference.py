"""The frame before, as a field of colour that can be read at any place."""

from typing import NamedTuple

import numpy as np

from neuralpcc_nerf.neighbours import leaf_at, nearest_nodes, square_to
from neuralpcc_nerf.space import Cells
from neuralpcc_nerf.tree import COLOUR, Numbers, Records, X, Y, Z, build_tree
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import LANES, Vector, lane, load, store_each

_MOST_HOPS, _PIECE_ROWS = 6, 16384
_NEAR_RANK = 1  # the neighbour whose distance is taken for the spacing of the points


class Reference(NamedTuple):
    records: Records
    split_of: Numbers
    axes: np.ndarray
    nearest: Numbers

    @staticmethod
    def of(cells: Cells, colours: Records, workers: Workers) -> "Reference":
        tree = build_tree(cells, workers)
        tree.records[:, COLOUR : COLOUR + 3] = tree.means(colours.take(tree.rows, axis=0))
        return Reference(tree.records, tree.split_of, tree.axes, nearest_nodes(tree, workers))

    def colours_at(self, places: Cells, workers: Workers) -> Records:
        """It is quickest where each place is near the one before."""
        pieces = [places[first : first + _PIECE_ROWS] for first in range(0, len(places), _PIECE_ROWS)]
        return np.concatenate(workers.map(lambda piece: _colours_at(self, piece), pieces))


@kernel
def _colours_at(reference: Reference, places: Cells) -> Records:
    colours, squares, node = np.empty_like(places), np.empty(LANES, np.float32), 0
    reference = borrow(reference)
    for row in range(len(places)):
        node, _, colour = look_up(reference, node, places[row, 0], places[row, 1], places[row, 2], squares)
        store_each(colours, 3 * row, (lane(colour, COLOUR), lane(colour, COLOUR + 1), lane(colour, COLOUR + 2)))
    return colours


@inline
def look_up(
    reference: Reference, start: int, x: float, y: float, z: float, squares: Records
) -> tuple[int, float, Vector]:
    """The nearest leaf, its squared distance, and a record that is blended from the leaves around the place.

    `start` is a leaf nearby, or 0.
    """
    records, nearest = reference.records, reference.nearest
    start = start or leaf_at(records, reference.split_of, reference.axes, 0, x, y, z)
    node, least = _approach(reference, start, x, y, z, squares)
    if least > _spacing(reference, node):  # a nearer one may be on another sheet of the surface
        other = leaf_at(records, reference.split_of, reference.axes, 0, x, y, z)
        if other != node and square_to(records, other, x, y, z) < 2 * least:
            other, square = _approach(reference, other, x, y, z, squares)
            node, least = (other, square) if square <= least else _approach(reference, node, x, y, z, squares)
    blend, weights, per_spacing = load(records, node * LANES), float32(1), float32(1) / _spacing(reference, node)
    for rank in range(LANES):
        # Less the nearest one's distance, so that a place off the surface gets no blurrier a colour.
        weight = max(float32(1) - abs(squares[rank] - least) * per_spacing, float32(0))
        blend += load(records, nearest[node, rank] * LANES) * (weight * weight)
        weights += weight * weight
    return node, least, blend / weights


@inline
def _spacing(reference: Reference, node: int) -> float:
    """Squared."""
    x, y, z = reference.records[node, X], reference.records[node, Y], reference.records[node, Z]
    return square_to(reference.records, reference.nearest[node, _NEAR_RANK], x, y, z) + float32(0.25)


@inline
def _approach(reference: Reference, node: int, x: float, y: float, z: float, squares: Records) -> tuple[int, float]:
    """Hop to ever nearer neighbours. `squares` gets the distances of the last node's."""
    least = square_to(reference.records, node, x, y, z)
    for hop in range(_MOST_HOPS + 1):
        best, best_square = node, least
        for rank in range(LANES):
            other = reference.nearest[uint64(node), rank]
            squares[rank] = square = square_to(reference.records, other, x, y, z)
            best, best_square = (other, square) if square < best_square else (best, best_square)
        if best == node or hop == _MOST_HOPS:
            break
        node, least = best, best_square
    return node, least
