"""A binary tree over the points, whose splits carry the latents.

Each node is cut through its centroid, across its longest axis, so the halves are compact and about equal at any
density. Splits are numbered in coding order, and split s makes the nodes 2s + 1 and 2s + 2.
"""

import functools
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from neuralpcc_nerf.space import Cells
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float64, inline, int32, int64, kernel, uint64
from o3d_neuralpcc.coding.products import aligned_rows
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import LANES, store_each

# A node's record. `SPREAD` is the mean squared distance of its points from their centroid.
X, Y, Z, SPREAD, COUNT = range(5)
COLOUR, REFERENCE = 5, 8  # three channels each: as decoded, and as the frame before suggests
EDGE, ENERGY = 11, 14  # the latent that made the node, along its split; the recent latents of luma and of chroma
NO_SPLIT = 2**30
_TURNS = (0, 4, 2, 6, 1, 5, 3, 7)  # among neighbouring splits of a level; the later see the halves of the earlier
_FREE_LEVELS = 48  # below these a node is halved by count, so that no cloud makes the tree much deeper
_PIECES = 8

Records = NDArray[np.float32]
Numbers = NDArray[np.int32]
Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Level:
    nodes: Numbers
    """Those that are split, in the order of space."""
    bounds: np.ndarray
    """Its first split, and the end of each round. The splits of a round do not depend on each other."""

    @property
    def rounds(self) -> list[range]:
        return [range(*pair) for pair in pairwise(self.bounds.tolist())]


@dataclass(frozen=True)
class Tree:
    records: Records
    split_of: Numbers
    """Each node's split, or `NO_SPLIT` for a leaf."""
    split_nodes: Numbers
    axes: NDArray[np.uint8]
    """Each split node's."""
    points: Numbers
    """The cell and the row of each point, in an order in which each node's are a run."""
    spans: Numbers
    """Each node's run."""
    leaves: Numbers
    """In the order of `points`, as all values of points are."""
    levels: list[Level]

    @property
    def rows(self) -> Numbers:
        return self.points[:, 3]

    def means(self, values: np.ndarray) -> NDArray[np.float32]:
        """Each node's mean of (N, 3) float32 values."""
        return _means(self.records, self.split_nodes, self.leaves, values)


def build_tree(cells: Cells, workers: Workers) -> Tree:
    count = len(cells)
    points = np.empty((count, 4), np.int32)
    points[:, :3], points[:, 3] = cells, np.arange(count)
    records, spans = aligned_rows(2 * count - 1, LANES, np.float32), np.empty((2 * count - 1, 2), np.int32)
    split_of, split_nodes = np.full(2 * count - 1, NO_SPLIT, np.int32), np.empty(count - 1, np.int32)
    spans[0], nodes, levels, done = (0, count), np.zeros(1, np.int32), list[Level](), 0
    leaves, axes = np.empty(count, np.int32), np.empty(2 * count - 1, np.uint8)
    while len(nodes):
        splitting, bounds = _number_splits(nodes, spans, split_of, split_nodes, done)
        split = functools.partial(_split, points, spans, split_of, records, axes, leaves, len(levels) < _FREE_LEVELS)
        workers.map(split, np.array_split(nodes, _PIECES if count > 20_000 else 1))
        levels.append(Level(splitting, bounds))
        nodes, done = (2 * split_of[splitting, None] + np.array([1, 2], np.int32)).ravel(), int(bounds[-1])
    return Tree(records, split_of, split_nodes, axes, points, spans, leaves, levels[:-1])


@kernel
def _number_splits(
    nodes: Numbers, spans: Numbers, split_of: Numbers, split_nodes: Numbers, done: int
) -> tuple[Numbers, np.ndarray]:
    """Return the parts of a `Level`."""
    splitting, count, bounds = np.empty_like(nodes), 0, np.full(len(_TURNS) + 1, done)
    for node in nodes:
        splitting[count] = node
        count += spans[node, 1] - spans[node, 0] > 1
    for turn, first in enumerate(_TURNS):
        for place in range(first, count, len(_TURNS)):
            split_of[splitting[place]], split_nodes[done] = done, splitting[place]
            done += 1
        bounds[turn + 1] = done
    return splitting[:count], bounds


@kernel
def _split(
    points: Numbers,
    spans: Numbers,
    split_of: Numbers,
    records: Records,
    axes: np.ndarray,
    leaves: Numbers,
    is_free: bool,
    nodes: Numbers,
) -> None:
    points, records = borrow((points, records))
    for node in nodes:
        start, stop = spans[node, 0], spans[node, 1]
        if stop - start == 1:
            store_each(records, node * LANES, (points[start, 0], points[start, 1], points[start, 2], 0, 1))
            leaves[start] = node
            continue
        centre, (xx, yy, zz) = _moments(points, start, stop)
        store_each(records, node * LANES, (*centre, xx + yy + zz, stop - start))
        axes[node] = axis = 0 if xx >= max(yy, zz) else 1 if yy >= zz else 2
        middle = _partition(points, start, stop, axis, int32(np.ceil(centre[axis]))) if is_free else start
        if middle in (start, stop):
            middle = (start + stop) // 2
        store_each(spans, 2 * (2 * split_of[node] + 1), (start, middle, middle, stop))


@inline
def _moments(points: Numbers, start: int, stop: int) -> tuple[Triple, Triple]:
    """The centroid and the variances."""
    x = y = z = xx = yy = zz = 0.0
    x0, y0, z0 = points[start, 0], points[start, 1], points[start, 2]
    for row in range(uint64(start + 1), uint64(stop)):
        dx, dy, dz = float64(points[row, 0] - x0), float64(points[row, 1] - y0), float64(points[row, 2] - z0)
        x, y, z, xx, yy, zz = x + dx, y + dy, z + dz, xx + dx * dx, yy + dy * dy, zz + dz * dz
    share = 1 / (stop - start)
    x, y, z = x * share, y * share, z * share
    return (x0 + x, y0 + y, z0 + z), (abs(xx * share - x * x), abs(yy * share - y * y), abs(zz * share - z * z))


@inline
def _partition(points: Numbers, start: int, stop: int, axis: int, limit: int) -> int:
    """Move the points below the limit to the front, with no branch, and return where they end."""
    middle, halves = uint64(start), points.view(np.int64)
    for row in range(uint64(start), uint64(stop)):
        is_below, first, second = points[row, uint64(axis)] < limit, halves[row, 0], halves[row, 1]
        halves[row, 0], halves[row, 1] = halves[middle, 0], halves[middle, 1]
        halves[middle, 0], halves[middle, 1] = first, second
        middle += uint64(is_below)
    return int64(middle)


@kernel
def _means(records: Records, split_nodes: Numbers, leaves: Numbers, values: np.ndarray) -> NDArray[np.float32]:
    means = np.empty((len(records), 3), np.float32)
    for row, leaf in enumerate(leaves):
        for channel in range(3):
            means[leaf, channel] = values[row, channel]
    for split in range(len(split_nodes) - 1, -1, -1):
        node, first = split_nodes[split], 2 * split + 1
        share = records[first + 1, COUNT] / records[node, COUNT]
        for channel in range(3):
            means[node, channel] = means[first, channel] + (means[first + 1, channel] - means[first, channel]) * share
    return means
