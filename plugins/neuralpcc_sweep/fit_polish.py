"""The last step before coding to the bit: each laser's own terms, fitted to all its points."""

from dataclasses import replace

import numpy as np

from neuralpcc_sweep.fit import Fit
from neuralpcc_sweep.sensor import HEIGHT, PHASE, RANGE_OFFSET, SIDE, SLOPE, Floats, Integers, run_end
from neuralpcc_sweep.trig import TAU
from o3d_neuralpcc.coding.jit import inline, kernel

_OUTLIER_MISSES = 6.0
Sums = tuple[float, float, float, float, float]


def polished(fit: Fit) -> Fit:
    sensor, readings = fit.sensor, fit.points.read_by(fit.sensor)
    spins = np.rint(readings[1] / sensor.tick) * sensor.tick if sensor.tick else fit.column_spins.take(fit.column)
    lasers = _polish(sensor.lasers, fit.points.laser, readings, spins, sensor.notch, fit.miss, fit.reach)
    return replace(fit, sensor=replace(sensor, lasers=lasers))


@kernel
def _polish(
    lasers: Floats, laser: Integers, readings: Floats, spins: Floats, notch: float, miss: float, reach: float
) -> Floats:
    """So near the truth, a laser's misses up and ahead are each a straight line in the range."""
    lasers, end, per_outlier = lasers.copy(), 0, 1 / (_OUTLIER_MISSES * miss)
    while end < len(laser):
        start, end = end, run_end(laser, end)
        terms = lasers[laser[start]]
        slope, level = terms[SLOPE], 1 / np.sqrt(1 + terms[SLOPE] ** 2)
        up = ahead = (1e-3, 0.0, 1e-3 * reach * reach, 0.0, 0.0)  # a little stiffness, for lasers of one range
        out_weight, out_sum = 1e-3, 0.0
        for row in range(np.uint64(start), np.uint64(end)):
            distance = readings[2, row] * level
            # Floats are coarser far out, and a lattice is not. Weights that lie between the two serve both.
            nearness = 1 / (1 + (readings[2, row] / reach) ** 2 * (miss < 1e-6 * reach))
            up = _added(up, distance, (readings[0, row] - slope) * distance, nearness, per_outlier)
            ahead = _added(ahead, distance, (readings[1, row] - spins[row]) * TAU * distance, nearness, per_outlier / 4)
            if notch:
                away = readings[2, row] - np.rint(readings[2, row] / notch) * notch
                weight = nearness / (1 + (away * per_outlier / 4) ** 2)
                out_weight, out_sum = out_weight + weight, out_sum + weight * away
        (height, rise), (side, turn) = _line(up), _line(ahead)
        terms[HEIGHT] += height
        terms[SLOPE] += rise
        terms[SIDE] += side
        terms[PHASE] += turn / TAU
        terms[RANGE_OFFSET] += out_sum / out_weight - height * slope * level
    return lasers


@inline
def _added(sums: Sums, x: float, y: float, nearness: float, per_outlier: float) -> Sums:
    weight = nearness / (1 + nearness * (y * per_outlier) ** 2)
    return (
        sums[0] + weight,
        sums[1] + weight * x,
        sums[2] + weight * x * x,
        sums[3] + weight * y,
        sums[4] + weight * x * y,
    )


@inline
def _line(sums: Sums) -> tuple[float, float]:
    count, x, xx, y, xy = sums
    determinant = count * xx - x * x
    return (y * xx - x * xy) / determinant, (count * xy - x * y) / determinant
