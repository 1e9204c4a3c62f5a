"""Fits each laser's cone, and the pose, to points whose lasers are mostly known."""

from dataclasses import dataclass, replace

import numpy as np

from neuralpcc_sweep.fit_adjust import CONES, PLACE, Targets, adjust
from neuralpcc_sweep.fit_points import FEWEST_LASER_POINTS, FEWEST_POINTS, NoSweep, Points, medians, quantile, spread
from neuralpcc_sweep.sensor import DELAY, LASER_TERMS, SLOPE, Floats, Frame, Integers, Sensor, run_end
from o3d_neuralpcc.coding.jit import kernel

_EXPLAINED = 1.6  # misses up to this many times the noise leave nothing to fit
_STRAY_MISSES, _STRAY_RADIANS = 30.0, 0.001


@dataclass(frozen=True)
class Cones:
    """A scan whose lasers are known."""

    sensor: Sensor
    points: Points
    readings: Floats
    miss: float
    place: Integers
    """As in `Fit`."""
    spin_noise: Floats | None = None
    """If the rows are stored by firing, what takes each point's spin to that of its neighbours in the file."""
    needs_no_tick: bool = False
    """The firings' spins are close enough to the points', and motion would make a lattice slow to find."""


def level_sensor(frame: Frame, count: int, middle_spin: float) -> Sensor:
    lasers = np.zeros((count, LASER_TERMS))
    lasers[:, DELAY] = -middle_spin
    return Sensor(frame, lasers)


def aimed(sensor: Sensor, sample: Points) -> Sensor:
    """With each laser at its points' usual slope."""
    lasers = sensor.lasers.copy()
    lasers[:, SLOPE] = medians(sample.read_by(sensor)[0], sample.laser, len(lasers))
    return replace(sensor, lasers=lasers)


@kernel
def cone_misses(lasers: Floats, laser: Integers, readings: Floats) -> Floats:
    """How far each point is above its laser's cone."""
    misses, end = np.empty(len(laser)), 0
    while end < len(laser):
        start, end = end, run_end(laser, end)
        cone = lasers[laser[start], SLOPE]
        for row in range(np.uint64(start), np.uint64(end)):
            misses[row] = (readings[0, row] - cone) * readings[2, row] / (1 + readings[0, row] ** 2)
    return misses


def without_strays(cones: Cones) -> Cones:
    """Also sorts the points by laser, and the lasers from the highest down."""
    sensor, points, readings = cones.sensor, cones.points, cones.readings
    reach, misses = quantile(readings[2, spread(len(points))]), cone_misses(sensor.lasers, points.laser, readings)
    fits, counts = _fitting(misses, readings[2], points.laser, len(sensor.lasers), _STRAY_MISSES * cones.miss, reach)
    kept = np.flatnonzero((counts >= FEWEST_LASER_POINTS) & (np.abs(sensor.lasers[:, SLOPE]) < 100))
    kept = kept[np.argsort(-sensor.lasers[kept, SLOPE], kind="stable")]
    if counts[kept].sum() < max(FEWEST_POINTS, 0.3 * len(points)):
        raise NoSweep
    starts = np.full(len(counts), -1)
    starts[kept] = counts[kept].cumsum() - counts[kept]
    order = _sorted_rows(points.laser, fits, starts, counts[kept].sum())
    laser, readings = np.arange(len(kept), dtype=np.int32).repeat(counts[kept]), readings.take(order, axis=1)
    return Cones(
        replace(sensor, lasers=sensor.lasers[kept]),
        Points(points.rows.take(order), points.local.take(order, axis=1), laser, readings[1]),
        readings,
        cones.miss,
        cones.place[kept].argsort().argsort().astype(np.int32),
        None if cones.spin_noise is None else cones.spin_noise.take(order),
        cones.needs_no_tick,
    )


@kernel
def _fitting(
    misses: Floats, distance: Floats, laser: Integers, count: int, allowed: float, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which points are near their cones, and how many each laser has."""
    fits, counts, end = np.empty(len(laser), np.bool_), np.zeros(count, np.int64), 0
    while end < len(laser):
        start, end, fitting = end, run_end(laser, end), 0
        for row in range(np.uint64(start), np.uint64(end)):
            is_in_range = (distance[row] > 1e-3 * reach) & (distance[row] < 1e3 * reach)
            fits[row] = is_in_range & (abs(misses[row]) < allowed + _STRAY_RADIANS * distance[row])
            fitting += fits[row]
        counts[laser[start]] += fitting
    return fits, counts


@kernel
def _sorted_rows(laser: Integers, fits: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
    rows, end = np.empty(count, np.int64), 0
    while end < len(laser):
        start, end = end, run_end(laser, end)
        at = starts[laser[start]]
        for row in range(start, end if at >= 0 else start):
            if fits[np.uint64(row)]:
                rows[np.uint64(at)] = row
                at += 1
        starts[laser[start]] = at
    return rows


def fit_at_rest(sensor: Sensor, points: Points, sample: Points) -> tuple[Sensor, float, bool]:
    """Return the sensor, its usual miss, and if that is mere noise. `points` are in laser order."""
    firsts = spread(len(points) - 1, 500)
    pairs = points[np.column_stack([firsts, firsts + 1]).ravel()]
    for unknowns, rounds in ((CONES, 2), (CONES + PLACE, 8)):
        sensor, (miss,) = adjust(sensor, sample, unknowns, Targets(), rounds)
        misses = cone_misses(sensor.lasers, pairs.laser, pairs.read_by(sensor))
        noise = quantile(np.abs(misses[1::2] - misses[::2])) / 2**0.5  # a misfit is smooth, and this is not
        if miss < _EXPLAINED * noise:
            return sensor, miss, True
    return sensor, miss, False
