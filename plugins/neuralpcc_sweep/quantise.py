"""From a fit to a scan in whole numbers, for a given precision."""

import math
from dataclasses import replace

import numpy as np

from neuralpcc_sweep.fit import Fit
from neuralpcc_sweep.fit_cones import cone_misses
from neuralpcc_sweep.fit_points import quantile, spread
from neuralpcc_sweep.scan import Scan, noise_of
from neuralpcc_sweep.sensor import POWERS, Floats, Sensor
from neuralpcc_sweep.trig import TAU
from o3d_neuralpcc.coding.mixture import MOST_VALUES

_BITS_A_NUDGE = 12.0
_RMS_MISSES = 1.3  # the root mean square of the misses, over their median


def quantise_within(fit: Fit, step: float) -> Scan | None:
    """A scan whose points mostly lie as near as on a grid of this step, or None if the fit is too loose for that.

    A grid errs along three axes, and a scan mainly along its beams. So at the same mean and worst error, its ranges
    take steps nearly `sqrt(3)` times as long.
    """
    sensor, column_ticks, readings, dither = _read(fit, step)
    dither[np.abs(dither * readings[2]) < step / (2 * TAU * sensor.tick)] = 0
    chosen = spread(len(fit.points))
    _, spin, distance = sample = readings.take(chosen, axis=1)
    ahead = (spin - (column_ticks[fit.column[chosen]] + dither[chosen]) * sensor.tick) * TAU * distance
    squares = np.square(cone_misses(sensor.lasers, fit.points.laser[chosen], sample)) + np.square(ahead)
    # A point that is further off gets a nudge, and then errs as on the grid.
    across = math.fsum(np.where(squares < 0.6 * step**2, squares, step**2 / 6)) / len(chosen)
    if np.count_nonzero(squares > 0.6 * step**2) > len(chosen) / 2:
        return None
    range_step = _cheapest_step(math.sqrt(max(3 * step**2 - 12 * across, step**2)), 0.75 * step**2 - squares)
    return _scan(fit, sensor, column_ticks, dither, readings[2], max(range_step, sensor.notch))


def _cheapest_step(longest: float, squared_room: Floats) -> float:
    """A shorter range step costs a little in every point, and spares some their nudges."""
    shares, room = 1 - np.arange(12) / 200, np.sqrt(squared_room.clip(0))
    nudged = (1 - 2 * room / (longest * shares[:, None])).clip(0).mean(axis=1)
    return longest * float(shares[np.argmin(_BITS_A_NUDGE * nudged + 1.5 * (1 - shares))])


def quantise_closely(fit: Fit, step: float) -> Scan:
    """A scan that leaves as little as it can to a remainder, which is coded in steps of this size, or to the bit."""
    sensor, column_ticks, readings, dither = _read(fit, _RMS_MISSES * fit.miss)
    # Off a lattice, a range is as uncertain as the other two directions, so that the remainder is round.
    range_step = sensor.notch or 12**0.5 * max(_RMS_MISSES * fit.miss, step / 2)
    return _scan(fit, sensor, column_ticks, dither, readings[2], range_step)


def _read(fit: Fit, error: float) -> tuple[Sensor, np.ndarray, Floats, Floats]:
    """The rounded sensor, its columns' ticks, its readings of the points, and their ticks past their columns."""

    def worthwhile(terms: int) -> float:
        """The rounding at which a bit less for each term costs as much again in the points."""
        return max(error * min(math.sqrt(3 * terms / len(fit.points)), 0.5), fit.reach * 2.0**-48)

    sensor = _rounded(fit.sensor, worthwhile(len(fit.sensor.lasers)), 1.5 * fit.reach)
    readings, dither = fit.points.read_by(sensor), np.zeros(len(fit.points))
    if sensor.tick:
        column_ticks = np.rint(fit.column_spins / sensor.tick)
        dither = np.rint(readings[1] / sensor.tick) - column_ticks.take(fit.column)
    else:
        sensor = replace(sensor, tick=worthwhile(len(fit.column_spins)) / (TAU * 1.5 * fit.reach))
        column_ticks = np.rint(fit.column_spins / sensor.tick)
    return sensor, column_ticks.astype(np.int64), readings, dither


def _rounded(sensor: Sensor, length: float, reach: float) -> Sensor:
    """Each term to the power of two that moves a point at `reach` by about `length`."""
    speed = np.abs(sensor.pose[1] * ([1] * 3 + [2 * reach] * 3)).sum()
    laser_levers = np.array([reach, 1, 1, TAU * reach, 1, speed + 1e-30])
    pose_levers = np.outer(8 / 2.0 ** np.arange(POWERS), [1.0] * 3 + [2 * reach] * 3)  # every point shares these

    def rounded(terms: Floats, levers: np.ndarray) -> Floats:
        steps = np.ldexp(1.0, np.frexp(np.maximum(length / levers / 2**0.5, np.abs(terms).max(axis=0) * 2.0**-52))[1])
        return np.rint(terms / steps) * steps

    return replace(sensor, lasers=rounded(sensor.lasers, laser_levers), pose=rounded(sensor.pose, pose_levers))


def _scan(fit: Fit, sensor: Sensor, column_ticks: np.ndarray, dither: Floats, distance: Floats, step: float) -> Scan:
    step = max(step, float(distance.max()) / (MOST_VALUES - 2))
    ranges = np.rint(distance / step).clip(0).astype(np.int32)
    sizes = np.diff(fit.points.laser.searchsorted(np.arange(len(sensor.lasers) + 1, dtype=np.int32)))
    whole_dither = dither.astype(np.int64) if dither.any() else np.empty(0, np.int64)
    usual = int(quantile(ranges[spread(len(ranges), 500)]))
    return Scan(
        sensor, sizes, column_ticks, fit.column, whole_dither, step, ranges, int(ranges.max()), usual, noise_of(ranges)
    )
