"""The frame before, as a field of colour that can be read at any place."""

from typing import NamedTuple

import numpy as np

from neuralpcc_nerf.colours import Colours
from neuralpcc_nerf.neighbours import Branches, branches_of, nearest_points, point_at, square_to
from neuralpcc_nerf.space import Cells
from neuralpcc_nerf.tree import Numbers, Records, Tree, Triple, X, Y, Z
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import LANES, lane, load_half, store_each

NO_POINT = -1
_COLOUR, _ITEMS = 3, LANES // 2  # of a point
_MOST_HOPS, _PIECE_ROWS = 6, 16384


class Reference(NamedTuple):
    branches: Branches
    points: Records
    """The cell and the colour of each."""
    around: Numbers

    @staticmethod
    def of(tree: Tree, nearest: Numbers, colours: Colours, workers: Workers) -> "Reference":
        points = np.zeros((len(colours), _ITEMS), np.float32)
        points[:, :_COLOUR], points[:, _COLOUR : _COLOUR + 3] = tree.points[:, :3], colours
        return Reference(branches_of(tree), points, nearest_points(tree, nearest, workers))

    def colours_at(self, places: Cells, workers: Workers) -> Colours:
        """It is quickest where each place is near the one before."""
        pieces = [places[first : first + _PIECE_ROWS] for first in range(0, len(places), _PIECE_ROWS)]
        return np.concatenate(workers.map(lambda piece: _colours_at(self, piece), pieces))


@kernel
def _colours_at(reference: Reference, places: Cells) -> Colours:
    colours, squares, point = np.empty_like(places), np.empty(LANES, np.float32), NO_POINT
    reference = borrow(reference)
    for row in range(len(places)):
        point, _, colour = look_up(reference, point, places[row, 0], places[row, 1], places[row, 2], squares)
        store_each(colours, 3 * row, colour)
    return colours


@inline
def look_up(
    reference: Reference, start: int, x: float, y: float, z: float, squares: Records
) -> tuple[int, float, Triple]:
    """The nearest point, its squared distance, and the colour at the place. `start` is a point nearby, or none."""
    start = point_at(reference.branches, 0, x, y, z) if start == NO_POINT else start
    point, least = _approach(reference, start, x, y, z, squares)
    if least > _spacing(reference, point):  # a nearer one may be on another sheet of the surface
        other = point_at(reference.branches, 0, x, y, z)
        if other != point and square_to(reference.points, other, x, y, z) < 2 * least:
            other, square = _approach(reference, other, x, y, z, squares)
            point, least = (other, square) if square <= least else _approach(reference, point, x, y, z, squares)
    blend, weights = load_half(reference.points, point * _ITEMS), float32(1)
    per_spacing = float32(1) / _spacing(reference, point)
    for rank in range(LANES):
        # Less the nearest one's distance, so that a place off the surface gets no blurrier a colour.
        weight = max(float32(1) - abs(squares[rank] - least) * per_spacing, float32(0))
        blend += load_half(reference.points, reference.around[point, rank] * _ITEMS) * (weight * weight)
        weights += weight * weight
    blend = blend / weights
    return point, least, (lane(blend, _COLOUR), lane(blend, _COLOUR + 1), lane(blend, _COLOUR + 2))


@inline
def _spacing(reference: Reference, point: int) -> float:
    """The squared distance to its second neighbour."""
    x, y, z = reference.points[point, X], reference.points[point, Y], reference.points[point, Z]
    return square_to(reference.points, reference.around[point, 1], x, y, z) + float32(0.25)


@inline
def _approach(reference: Reference, point: int, x: float, y: float, z: float, squares: Records) -> tuple[int, float]:
    """Hop to ever nearer neighbours. `squares` gets the distances of the last point's."""
    least = square_to(reference.points, point, x, y, z)
    for hop in range(_MOST_HOPS + 1):
        best, best_square = point, least
        for rank in range(LANES):
            other = reference.around[uint64(point), rank]
            squares[rank] = square = square_to(reference.points, other, x, y, z)
            best, best_square = (other, square) if square < best_square else (best, best_square)
        if best == point or hop == _MOST_HOPS:
            break
        point, least = best, best_square
    return point, least
