"""A smooth field of motion that takes each point to its place in the frame before.

It is a sum over some levels of the tree. Each of their nodes has a shift, and a point blends the nearest nodes'.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neuralpcc_nerf.space import Cells
from neuralpcc_nerf.tree import COUNT, SPREAD, Numbers, Records, Tree, X, Y, Z
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.jit import float32, kernel
from o3d_neuralpcc.coding.vectors import LANES, lane, load, minimum, total
from o3d_neuralpcc.coding.wire import Reader, Writer

MOST_SHIFT, MOST_UNIT, CELL_PARTS = 2**12, 2**20, 16
_FEWEST_POINTS, _LEVEL_STRIDE = 500, 2  # in a node that has a shift, on average
_PER_REACH, _WEIGHT, _SHIFT, _ITEMS = 3, 4, 5, 8  # what follows a node's centre when its shift is blended


@dataclass
class Motion:
    """Shifts are whole numbers of `unit`, which is in `CELL_PARTS`."""

    tree: Tree
    nearest: Numbers
    unit: int

    def __post_init__(self) -> None:
        self.places: Cells = self.tree.points[:, :3].astype(np.float32)
        finest = min(max((len(self.places) // _FEWEST_POINTS).bit_length(), 1), len(self.tree.levels))
        self.levels = [level.nodes for level in self.tree.levels[:finest][::-_LEVEL_STRIDE][::-1]]

    def move(self, nodes: Numbers, shifts: np.ndarray) -> None:
        """Add one level's (nodes, 3) shifts to the places."""
        if shifts.any():
            tree, splits = self.tree, self.tree.split_of[nodes]
            # Some of a node's neighbours are the halves of others in its level.
            of_node = np.zeros((2 * splits.max() + 3, 3), np.float32)
            for takers in (nodes, 2 * splits + 1, 2 * splits + 2):
                of_node[takers] = shifts * (self.unit / CELL_PARTS)
            _move(tree.records, tree.spans, tree.points, self.nearest[splits], nodes, of_node, self.places)

    def write(self, choose: Callable[[Numbers], np.ndarray]) -> bytes:
        """`choose` gives a level's shifts, and may move the places as it likes meanwhile."""
        head, stream = Writer(), IntegerStream()
        head.unsigned(self.unit)
        for nodes in self.levels:
            before = self.places.copy()
            shifts, self.places = choose(nodes), before
            self.move(nodes, shifts)
            stream.write(shifts.any(axis=1))
            stream.write(shifts[shifts.any(axis=1)])
        return stream.finish_before(head)

    @staticmethod
    def read(data: bytes, tree: Tree, nearest: Numbers) -> "Motion":
        head = Reader(data)
        stream, motion = IntegerStream(head.block()), Motion(tree, nearest, head.unsigned(MOST_UNIT))
        head.finish()
        for nodes in motion.levels:
            shifts, moves = np.zeros((len(nodes), 3), np.int64), stream.read(len(nodes)) != 0
            shifts[moves] = stream.read(3 * moves.sum()).reshape(-1, 3).clip(-MOST_SHIFT, MOST_SHIFT)
            motion.move(nodes, shifts)
        return motion


@kernel
def _move(
    records: Records, spans: Numbers, points: Numbers, nearest: Numbers, nodes: Numbers, shifts: Records, places: Cells
) -> None:
    """Each point blends the shifts of its node and of that one's neighbours, which take a lane each."""
    items = np.empty((_ITEMS, LANES), np.float32)
    for number, node in enumerate(nodes):
        for rank in range(LANES):
            other = nearest[number, rank - 1] if rank else node
            for axis in (X, Y, Z):
                items[axis, rank], items[_SHIFT + axis, rank] = records[other, axis], shifts[other, axis]
            # A neighbour counts for as many points as it has, and no farther than this node reaches.
            reach = float32(6) * min(records[other, SPREAD], 2 * records[node, SPREAD]) + float32(1)
            items[_PER_REACH, rank] = float32(1) / reach
            items[_WEIGHT, rank] = min(records[other, COUNT] / records[node, COUNT], float32(1))
        for row in range(spans[node, 0], spans[node, 1]):
            x, y, z = (
                load(items, 0) - points[row, 0],
                load(items, LANES) - points[row, 1],
                load(items, 2 * LANES) - points[row, 2],
            )
            weights = 1 / minimum((x * x + y * y + z * z) * load(items, _PER_REACH * LANES) + 1, 1000)
            weights *= weights
            weights *= weights * load(items, _WEIGHT * LANES)
            per_weight = float32(1) / lane(total(weights), 0)
            for axis in range(3):
                places[row, axis] += lane(total(weights * load(items, (_SHIFT + axis) * LANES)), 0) * per_weight
