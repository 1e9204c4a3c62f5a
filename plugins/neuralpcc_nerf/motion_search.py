"""Finds the motion, level by level: each node tries shifts that bring a sample of its points onto like colours."""

import numpy as np

from neuralpcc_nerf.colours import Colours
from neuralpcc_nerf.motion import CELL_PARTS, MOST_SHIFT, MOST_UNIT, Motion
from neuralpcc_nerf.reference import NO_POINT, Reference, look_up
from neuralpcc_nerf.space import Cells
from neuralpcc_nerf.tree import Numbers, Records, Tree
from o3d_neuralpcc.coding.adaptive import bit_length
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, kernel
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import LANES

_SAMPLES, _LEVEL_SAMPLES = 128, 16384  # for a node at least, and for a level at least
_WIDEST_STRIDES, _MOST_TRIES = (32, 2), 4  # of each sweep over a level; the second mends what blending has blurred
_UNIT_PARTS = 2.4  # sixteenths of the spacing, times the root of the step: a blurrier frame needs no fine shifts
_DISTANCE_WORTH, _WORST_MISS = 4, 30  # in levels of colour: squared for each squared spacing, and of one point
_BIT_WORTH = 0.6  # more than for a latent, since most of the error that a shift removes is too fine to be coded
_PIECE_NODES = 8


def find_motion(
    tree: Tree, nearest: Numbers, colours: Colours, step: float, reference: Reference, workers: Workers
) -> tuple[Motion, bytes]:
    """`colours` and the reference's are in units of the step."""
    sampled = slice(None, None, len(reference.points) // 1000 + 1)
    gaps = reference.points[reference.around[sampled, 2], :3] - reference.points[sampled, :3]
    spacing = float(np.median(np.linalg.norm(gaps, axis=1))) + 0.5
    motion = Motion(tree, nearest, int(min(max(spacing * _UNIT_PARTS * np.sqrt(step), 1), MOST_UNIT)))
    worths = _DISTANCE_WORTH / (step * spacing) ** 2, (_WORST_MISS / step) ** 2, _BIT_WORTH
    costs = np.array([motion.unit / CELL_PARTS, *worths], np.float32)

    def sweep(nodes: Numbers, shifts: np.ndarray, stride: int) -> None:
        before, samples = shifts.copy(), max(_SAMPLES, _LEVEL_SAMPLES // len(nodes))

        def search(first: int) -> None:
            rows = slice(first, first + _PIECE_NODES)
            _search(reference, tree.spans, motion.places, colours, costs, samples, stride, nodes[rows], shifts[rows])

        workers.map(search, range(0, len(nodes), _PIECE_NODES))
        motion.move(nodes, shifts - before)

    def choose(nodes: Numbers) -> np.ndarray:
        shifts = np.zeros((len(nodes), 3), np.int64)
        for stride in _WIDEST_STRIDES:
            sweep(nodes, shifts, stride)
        return shifts

    return motion, motion.write(choose)


@kernel
def _search(
    reference: Reference,
    spans: Numbers,
    places: Cells,
    colours: Colours,
    costs: Records,
    samples: int,
    widest: int,
    nodes: Numbers,
    shifts: np.ndarray,
) -> None:
    """Improve the shifts, which the places already include, along one axis at a time in ever shorter strides."""
    for number, node in enumerate(nodes):
        count, shift, start = spans[node, 1] - spans[node, 0], shifts[number], shifts[number].copy()
        rows = np.arange(min(samples, count)) * count // min(samples, count) + spans[node, 0]
        found = np.full(len(rows), NO_POINT)
        least, stride = _cost(reference, places, colours, costs, rows, found, count, start, shift), widest
        while stride:
            for _ in range(_MOST_TRIES):
                before = least
                for direction in range(6):
                    axis, change = direction // 2, stride if direction % 2 else -stride
                    shift[axis] += change
                    cost = _cost(reference, places, colours, costs, rows, found, count, start, shift)
                    if cost < least and abs(shift[axis]) <= MOST_SHIFT:
                        least = cost
                    else:
                        shift[axis] -= change
                if least == before:
                    break
            stride //= 2
        if _cost(reference, places, colours, costs, rows, found, count, start, start * 0) <= least:
            shift[:] = 0


@kernel
def _cost(
    reference: Reference,
    places: Cells,
    colours: Colours,
    costs: Records,
    rows: np.ndarray,
    found: np.ndarray,
    count: int,
    start: np.ndarray,
    shift: np.ndarray,
) -> float:
    """In squared steps. `found` keeps each sample's last match, from which the next is near."""
    unit, distance_worth, worst, bit_worth = costs
    squares, reference, error, bits = np.empty(LANES, np.float32), borrow(reference), 0.0, 0
    x, y, z = (
        float32(shift[0] - start[0]) * unit,
        float32(shift[1] - start[1]) * unit,
        float32(shift[2] - start[2]) * unit,
    )
    for sample, row in enumerate(rows):
        found[sample], square, seen = look_up(
            reference, found[sample], places[row, 0] + x, places[row, 1] + y, places[row, 2] + z, squares
        )
        miss = 0.0
        for channel in range(3):
            miss += (seen[channel] - colours[row, channel]) ** 2
        error += min(miss, worst) + min(square * distance_worth, 2 * worst)
    for part in shift:
        bits += 2 * bit_length(abs(part)) + 1
    return error * count / len(rows) + bit_worth * (bits if bits > 3 else 0)
