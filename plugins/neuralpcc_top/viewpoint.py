"""Finds the sensor of a scan that was moved away from the origin, as the place from which it is cheapest to code."""

import numpy as np

from neuralpcc_top.model import Model
from neuralpcc_top.octree import Octree, Voxels
from neuralpcc_top.predictor import Predictor
from neuralpcc_top.sampling import scattered_rows
from neuralpcc_top.scale import known_scales
from neuralpcc_top.symmetry import TURNED_CODES
from o3d_neuralpcc.coding.distributions import rough_log2, softmax_cdfs
from o3d_neuralpcc.coding.range_coder import TOTAL
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.contracts import CELL_LIMIT

_SAMPLE_POINTS = 256
_PROBE_ROWS = 1024
_FEWEST_CELLS = 4096  # with fewer, the search takes longer than it is worth
_FIRST_STEP, _LAST_STEP = 1 / 4, 1 / 256  # of the points' usual distance from their middle
_MOST_ROUNDS = 24
_MOVES = np.concatenate([np.eye(3, dtype=np.int64), -np.eye(3, dtype=np.int64)])


def find_viewpoint(cells: Voxels, octree: Octree, origin: np.ndarray, model: Model, workers: Workers) -> np.ndarray:
    """The origin if it lies among the points or suits them, and otherwise the result of a search from their middle."""
    if len(octree.leaves) < _FEWEST_CELLS:
        return origin
    sample = cells[scattered_rows(_SAMPLE_POINTS, len(cells))]
    middle = np.sort(sample, axis=0)[_SAMPLE_POINTS // 2]
    reach = int(np.sort(np.abs(sample - middle).max(axis=1))[_SAMPLE_POINTS // 2])
    if np.abs(origin - middle).max() <= reach:
        return origin

    probe, step = _Probe(octree, model, workers), int(reach * _FIRST_STEP)
    place = middle + np.array([0, 0, step])  # most points are on the ground
    bits = probe.bits(place)
    if bits >= probe.bits(origin):
        return origin
    for _ in range(_MOST_ROUNDS):
        if step <= reach * _LAST_STEP:
            break
        trials = [probe.bits(place + step * move) for move in _MOVES]
        if min(trials) < bits:
            place, bits = place + step * _MOVES[np.argmin(trials)], min(trials)
        else:
            step //= 2
    return place.clip(1 - CELL_LIMIT, CELL_LIMIT - 1)


class _Probe:
    """Some rows of the first scale that is fine enough to show the scan lines."""

    def __init__(self, octree: Octree, model: Model, workers: Workers) -> None:
        self._model, self._shift = model, octree.shift
        for scale in known_scales(octree, np.zeros(3), workers):
            self._scale = scale
            if 3 * len(scale) > len(octree.leaves):
                break
        self._scale.assign_turns(model.shape.grouping)
        self._rows = np.arange(0, len(self._scale), 1 + len(self._scale) // _PROBE_ROWS, dtype=np.int32)

    def bits(self, viewpoint: np.ndarray) -> float:
        self._scale.origin = viewpoint + self._shift
        predictor = Predictor(self._model, self._scale)
        hidden, symmetries = predictor.describe(self._rows)
        high, low = np.divmod(TURNED_CODES[symmetries, self._scale.codes[self._rows]], 16)
        cdfs = softmax_cdfs(np.concatenate([predictor.low_logits(hidden), predictor.high_logits(hidden, low)]))
        spans = np.diff(cdfs.astype(np.int32), append=TOTAL)[np.arange(len(cdfs)), np.concatenate([low, high])]
        return -float(rough_log2(spans / TOTAL).sum())  # short binary fractions, so the sum is exact in any order
