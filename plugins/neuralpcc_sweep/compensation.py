"""Scans that were rounded to a decimal lattice and then compensated for steady motion, as KITTI's odometry set was.

Their floats look like noise below the lattice. Undoing the motion finds the rounded scan, from which they follow to
within a unit or two in the last place. A point's time is its azimuth, with 0 along the x axis.
"""

import contextlib

import numpy as np

from neuralpcc_sweep.digits import rows_beyond
from neuralpcc_sweep.fit_points import quantile, spread
from neuralpcc_sweep.sensor import Floats, Point, cross, dot, rotated, tamed
from neuralpcc_sweep.trig import bearing, bearings, wrapped
from o3d_neuralpcc.coding.jit import float64, inline, kernel
from o3d_neuralpcc.coding.lattice import Grid

_STEPS_A_UNIT = (1000.0, 100.0)
FINE_PRECISION = 1.5 / max(_STEPS_A_UNIT)
"""Below it, such a scan is smaller exact than not."""
_FIRST_POINTS, _MOST_POINTS = 24, 2000
_LATEST_START = 0.01  # turns
_FEWEST_STEPS = 100  # in a usual coordinate; a much smaller cloud would round to zeros, and seem to fit
_ON_LATTICE = 0.02  # the usual distance from it, in steps. It is 0.5 for points that ignore it.


def find_compensation(positions: np.ndarray) -> tuple[Floats, Grid, np.ndarray] | None:
    """The motion (the shift and the rotation vector of a whole turn), the lattice and the rounded scan, or None."""
    if len(positions) < _MOST_POINTS:
        return None
    times = np.abs(bearings(positions[:, 0].astype(np.float64), positions[:, 1].astype(np.float64)))
    times[positions[:, 0] == 0] = 1
    with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
        for per_unit in _STEPS_A_UNIT:
            if (motion := _lock_on(positions, times, per_unit)) is not None:
                return motion, Grid(divisor=(per_unit,) * 3), _undone(positions, motion, per_unit)
    return None


def _lock_on(positions: np.ndarray, times: Floats, per_unit: float) -> Floats | None:
    """The points nearest time 0 have hardly moved. Each fit is close enough to round points that are later still."""
    motion, latest = np.zeros(6), quantile(times, _FIRST_POINTS / len(times)) + 1e-6
    reach = quantile(np.abs(positions[spread(len(positions))]).max(axis=1))
    if latest > _LATEST_START or reach * per_unit < _FEWEST_STEPS:
        return None
    while latest < 1:
        rows = np.flatnonzero(times <= latest)
        sample = positions[rows[spread(len(rows), _MOST_POINTS)]]
        for _ in range(4):
            matrix, pull, misses = _normal_equations(sample, _undo(sample, motion, per_unit, False), motion)
            motion = motion + np.linalg.solve(matrix * (1 + 1e-9 * np.eye(6)) + 1e-30 * np.eye(6), pull)
        if not quantile(misses) * per_unit < _ON_LATTICE:
            return None
        latest *= 8
    return motion


def _undone(positions: np.ndarray, motion: Floats, per_unit: float) -> np.ndarray:
    """Behind the sensor the turn both starts and ends, so a point that misses may be from the other end."""
    rounded = _undo(positions, motion, per_unit, False)
    doubted = rows_beyond(compensated(rounded, motion), positions, 4 * _ON_LATTICE / per_unit)
    others = _undo(positions[doubted], motion, per_unit, True)
    fits = np.ones(len(doubted), bool)
    fits[rows_beyond(compensated(others, motion), positions[doubted], 4 * _ON_LATTICE / per_unit)] = False
    rounded[doubted[fits]] = others[fits]
    return rounded


@inline
def _turn_at(motion: Floats, time: float) -> Point:
    """As `rotated` takes it. The tangent's series is exact for the small angles of one turn."""
    x, y, z = motion[3] * time / 2, motion[4] * time / 2, motion[5] * time / 2
    square = x * x + y * y + z * z
    stretch = 1 + square * (1 / 3 + square * (2 / 15))
    return x * stretch, y * stretch, z * stretch


@inline
def _moved(point: Point, motion: Floats) -> Point:
    time = bearing(point[0], point[1])
    x, y, z = rotated(point, _turn_at(motion, time))
    return x + time * motion[0], y + time * motion[1], z + time * motion[2]


@inline
def _point(flat: np.ndarray, row: int) -> Point:
    return float64(flat[3 * row]), float64(flat[3 * row + 1]), float64(flat[3 * row + 2])


@inline
def _between(point: Point, other: Point) -> Point:
    return other[0] - point[0], other[1] - point[1], other[2] - point[2]


@kernel
def compensated(rounded: np.ndarray, motion: Floats) -> Floats:
    """A decoder runs this, so it is exact on every machine."""
    flat, positions = rounded.reshape(-1), np.empty(rounded.size)
    for row in range(len(rounded)):
        x, y, z = _moved(_point(flat, row), motion)
        positions[3 * row], positions[3 * row + 1], positions[3 * row + 2] = tamed(x), tamed(y), tamed(z)
    return positions.reshape(-1, 3)


@inline
def _unmoved(point: Point, motion: Floats, time: float) -> Point:
    return rotated(_between((time * motion[0], time * motion[1], time * motion[2]), point), _turn_at(motion, -time))


@kernel
def _undo(positions: np.ndarray, motion: Floats, per_unit: float, is_other_end: bool) -> np.ndarray:
    """The lattice points that move to these. Each pass finds their times more closely."""
    flat, rounded, times = positions.reshape(-1), np.empty(positions.size, positions.dtype), np.empty(len(positions))
    for row in range(len(times)):
        time = bearing(float64(flat[3 * row]), float64(flat[3 * row + 1]))
        times[row] = time - is_other_end * (1.0 if time > 0 else -1.0)
    for _ in range(4):
        for row in range(len(times)):
            x, y, z = _unmoved(_point(flat, row), motion, times[row])
            times[row] += wrapped(bearing(x, y) - times[row])
    for row in range(len(times)):
        x, y, z = _unmoved(_point(flat, row), motion, times[row])
        rounded[3 * row] = tamed(np.rint(x * per_unit) / per_unit)
        rounded[3 * row + 1] = tamed(np.rint(y * per_unit) / per_unit)
        rounded[3 * row + 2] = tamed(np.rint(z * per_unit) / per_unit)
    return rounded.reshape(-1, 3)


@kernel
def _normal_equations(positions: np.ndarray, rounded: Floats, motion: Floats) -> tuple[Floats, Floats, Floats]:
    matrix, pull, misses, gradient = np.zeros((6, 6)), np.zeros(6), np.empty(len(positions)), np.empty(6)
    for row in range(len(positions)):
        source = _point(rounded.reshape(-1), row)
        miss, time = _between(_moved(source, motion), _point(positions.reshape(-1), row)), bearing(source[0], source[1])
        misses[row] = np.sqrt(dot(miss, miss))
        weight = 1 / (misses[row] + 1e-7 * np.sqrt(dot(source, source)) + 1e-30)  # wrong roundings count little
        for along in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)):
            for term, value in enumerate(along + cross(source, along)):
                gradient[term] = time * value
            for term in range(6):
                pull[term] += weight * gradient[term] * dot(miss, along)
                for other in range(6):
                    matrix[term, other] += weight * gradient[term] * gradient[other]
    return matrix, pull, misses
