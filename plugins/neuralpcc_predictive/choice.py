"""Chooses the view in which a measurement is coded, by coding a few small parts of the cloud in each."""

import numpy as np

from neuralpcc_predictive import walk
from neuralpcc_predictive.measures import strands_of
from neuralpcc_predictive.model import Model, weights_for
from neuralpcc_predictive.neighbours import Cells
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.views import MOST_PIXELS, Kind, View
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.lattice_search import spread_sample
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.wire import Writer

_SQUARES, _SQUARE_ROWS, _DENSITY_ROWS = 6, 350, 8192
_FEWEST_ROWS = 4000  # for a trial to be worth its time
_FLAT_SHARE, _ROWS_SHARE, _SINGLE_ROWS_SHARE = 0.99, 0.9, 1.06
"""Of its size in `SPACE`, under which a view is taken. Patches gain more on a whole cloud than on a few squares, but
take over twice the time, which one column has to repay."""
_PROBES, _LEAST_SIDE = 128, 16


def choose_view(
    group: np.ndarray, positions: np.ndarray, pulses: Pulses, is_survey: bool, model: Model, workers: Workers
) -> View:
    is_single, space = group.shape[1] == 1, View.fitted(Kind.SPACE, positions)
    by_rows = View(Kind.ROWS, space.origin, space.exponent)
    # A survey's intensity follows its pulses, which only the rows' networks see.
    if is_single and (is_survey or len(group) < _FEWEST_ROWS or group.min() == group.max()):
        return by_rows
    if len(group) < _FEWEST_ROWS:
        return space
    if not is_survey and (width := image_width(space, positions)):
        return View(Kind.IMAGE, width=width)

    def size(view: View, rows: np.ndarray) -> int:
        head, cells = Writer(), view.cells(positions[rows])
        strands = strands_of(head, group[rows], view.kind, cells, Pulses(*(array[rows] for array in pulses)))
        return sum(len(walk.encode(strand, weights_for(model, strand))[0]) for strand in strands) + len(head.finish())

    def trial(kind: Kind) -> list[tuple[float, View]]:
        # Squares of the flat view hold all that it lays on top of each other.
        flat = View.fitted(kind, positions)
        rows = _squares(flat.cells(positions))
        usual = size(space, rows)
        rivals = {flat: _FLAT_SHARE}
        if kind == Kind.PLAN and not is_survey:
            rivals[by_rows] = _SINGLE_ROWS_SHARE if is_single else _ROWS_SHARE
        return [(size(view, rows) / (usual * share), view) for view, share in rivals.items()]

    trials = workers.map(trial, [Kind.PLAN] if is_survey else [Kind.PLAN, Kind.PERSPECTIVE])
    return min([(1.0, space), *(result for results in trials for result in results)], key=lambda result: result[0])[1]


def image_width(space: View, positions: np.ndarray) -> int:
    """The number of rows after which a point has its neighbour in the next line of an image, or 0 if there is none."""
    widths = np.arange(_LEAST_SIDE, min(len(positions) // _LEAST_SIDE, MOST_PIXELS) + 1)
    widths = widths[(len(positions) % widths == 0) & (len(positions) <= widths * MOST_PIXELS)]
    starts = spread_sample(np.arange(len(positions) - widths.max(initial=1))[:, None], _PROBES)[:, 0]
    starts = starts[np.isfinite(positions[starts]).all(axis=1)]
    if len(widths) == 0 or len(starts) == 0:
        return 0

    def distances(lags: np.ndarray) -> np.ndarray:
        ends = space.cells(positions[(lags[:, None] + starts).reshape(-1)]).reshape(len(lags), -1, 3)
        return np.sort(np.abs(ends - space.cells(positions[starts])).sum(axis=2))[:, len(starts) // 2]

    width = int(widths[distances(widths).argmin()])
    beside, halfway, below = distances(np.array([1, width // 2, width])).tolist()
    return width if 4 * below < min(16 * beside, halfway) else 0


def _squares(cells: Cells) -> np.ndarray:
    """The rows in a few squares of x and y that hold about `_SQUARE_ROWS` each."""
    sample = cells[:: -(-len(cells) // _DENSITY_ROWS)]
    placed = sample[sample.any(axis=1)] if sample.any() else sample  # rows of NaN lie at the origin
    centres = placed[(2 * np.arange(_SQUARES) + 1) * len(placed) // (2 * _SQUARES)]
    distances = np.maximum(*(np.abs(sample[:, axis] - centres[:, axis, None]) for axis in range(2)))
    reaches = np.sort(distances, axis=1)[:, _SQUARE_ROWS * len(sample) // len(cells) + 1]
    return np.flatnonzero(_is_inside(cells, centres, reaches))[: 2 * _SQUARES * _SQUARE_ROWS]


@kernel
def _is_inside(cells: Cells, centres: Cells, reaches: np.ndarray) -> np.ndarray:
    inside = np.empty(len(cells), np.bool_)
    for row in range(len(cells)):
        found = False
        for square in range(_SQUARES):
            away = max(abs(cells[row, 0] - centres[square, 0]), abs(cells[row, 1] - centres[square, 1]))
            found |= away <= reaches[square]
        inside[row] = found
    return inside
