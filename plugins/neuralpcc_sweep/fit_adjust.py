"""Robust least squares: Gauss-Newton steps that bring a sensor's beams onto the points."""

from dataclasses import dataclass, replace

import numpy as np

from neuralpcc_sweep import sensor as model
from neuralpcc_sweep.fit_points import NoSweep, Points, quantile, spread
from neuralpcc_sweep.sensor import LASER_TERMS, POSE_TERMS, POWERS, Floats, Integers, Point, Sensor, cross, dot, on_beam
from neuralpcc_sweep.trig import TAU, direction
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.vectors import LANES, load, store

# The unknowns that one point depends on: its laser's terms, the two lattices' steps, and the pose.
TICK, NOTCH, _POSE = LASER_TERMS, LASER_TERMS + 1, LASER_TERMS + 2
_WIDTH = _POSE + POWERS * POSE_TERMS
# A steady turn about the sensor's own axis cannot be told from other phases and another tick, so it is left out.
PLACE, SPEED, *_CHANGES = (tuple(range(first, first + POSE_TERMS - 1)) for first in range(_POSE, _WIDTH, POSE_TERMS))
SWERVE = sum(_CHANGES, ())
YAW = tuple(terms[-1] + 1 for terms in _CHANGES)
CONES = (model.SLOPE, model.HEIGHT)
BEAMS = (*CONES, model.SIDE, model.PHASE)

_UP, _AHEAD, _OUT = range(3)
_OUTLIER_MISSES = 3.0  # a point that misses by this many medians counts half
_LONGEST_STEP = 0.02  # in radians, turns or usual ranges; it holds back only what the points leave open
_LEAST_GAIN = 0.12


@dataclass(frozen=True)
class Targets:
    """What the readings should be. Slopes are always their lasers'."""

    ticks: np.ndarray | None = None
    """Or turns, if the sensor has no tick."""
    notches: np.ndarray | None = None
    groups: np.ndarray | None = None
    """Runs of one number. A group's spins or, with no `ticks`, its slopes may all be off by the same amount."""
    enough: float = 0.0
    """Misses that are usually below this leave nothing worth fitting."""
    keeps_time: bool = False
    """The points' spins stay as they are given, and do not follow their readings."""


def unknowns_of(sensor: Sensor, beams: tuple[int, ...] = BEAMS) -> tuple[int, ...]:
    """`beams`, and as much of the pose as has been found to matter."""
    moving = (model.DELAY, *SPEED) if sensor.moves else ()
    swerving = (SWERVE + (YAW if sensor.tick else ())) if sensor.pose[2:].any() else ()
    return beams + (PLACE if sensor.pose.any() else ()) + moving + swerving


def adjust(
    sensor: Sensor, points: Points, unknowns: tuple[int, ...], targets: Targets, rounds: int
) -> tuple[Sensor, Floats]:
    """Return the sensor, and its usual miss in each direction that has targets: up, ahead and out."""
    free = np.zeros(_WIDTH)
    free[list(unknowns)] = 1
    best, least, last = sensor, np.full(3, np.inf), np.inf
    for done in range(rounds + 1):
        readings, misses, levers = _misses(sensor, points, targets)
        sample = spread(len(points), 1000)
        reach = quantile(readings[2, sample])
        usual = np.array([max(quantile(np.abs(miss[sample])), 1e-14 * reach) for miss in misses])
        if not 0 < usual.prod() < np.inf:
            raise NoSweep
        if usual.prod() < 1.2 * least.prod():  # medians are noisy, and the later sensor has seen more steps
            best, least = sensor, usual
        if (
            abs(usual.prod() / last - 1) < (_LEAST_GAIN / 3 if sensor.pose.any() else _LEAST_GAIN * len(usual))
            or done == rounds
        ):
            break
        if usual.max() < targets.enough:
            return sensor, usual
        last = usual.prod()
        counts = np.stack(
            [np.zeros(len(points)) if part is None else part for part in (targets.ticks, targets.notches)]
        )
        groups = np.empty(0, np.int64) if targets.groups is None else targets.groups
        matrix, pull = _normal_equations(
            sensor.lasers, sensor.pose, points.laser, readings, misses, levers, counts, groups, usual, reach, free
        )
        sensor = _stepped(sensor, _solve(matrix, pull, _stiffness(sensor, reach)))
        if not targets.keeps_time:
            points = replace(points, spin=readings[1])
    return best, least


def adjust_with_motion(
    sensor: Sensor, points: Points, more: tuple[int, ...], targets: Targets
) -> tuple[Sensor, Floats]:
    """Motion is added power by power, and kept only where it helps: little tells the higher powers from the rest."""
    sensor, misses = adjust(sensor, points, unknowns_of(sensor) + more, targets, rounds=8)
    for motion in (PLACE + SPEED, SWERVE + (YAW if sensor.tick else ())):
        unknowns = unknowns_of(sensor)
        if (
            misses.max() > targets.enough
            and motion[-1] not in unknowns
            and (sensor.moves or targets.groups is not None)
        ):
            trial, lower = adjust(sensor, points, unknowns + more + motion, targets, rounds=8)
            if lower.prod() > 0.7 * misses.prod():
                break
            sensor, misses = trial, lower
    return sensor, misses


def _misses(sensor: Sensor, points: Points, targets: Targets) -> tuple[Floats, Floats, Floats]:
    """The readings, the misses as lengths, and the lengths that a unit of each reading stands for."""
    slope, spin, distance = readings = points.read_by(sensor)
    secant_squared = 1 + slope * slope
    errors, levers = [slope - sensor.lasers[:, model.SLOPE][points.laser]], [distance / secant_squared]
    if targets.ticks is not None:
        errors.append(spin - (sensor.tick or 1.0) * targets.ticks)
        levers.append(TAU * distance / np.sqrt(secant_squared))
    if targets.notches is not None:
        errors.append(distance - sensor.notch * targets.notches)
        levers.append(np.ones(len(points)))
    if targets.groups is not None:
        errors[-1] = errors[-1] - group_centres(errors[-1], levers[-1], targets.groups)
    return readings, np.multiply(errors, levers), np.array(levers)


def _stiffness(sensor: Sensor, reach: float) -> Floats:
    laser = [1, reach, reach, 1 / TAU, reach, 1]
    sizes = [*laser * len(sensor.lasers), sensor.tick or 1, sensor.notch or 1, *([reach] * 3 + [0.5] * 3) * POWERS]
    return 1 / np.square(_LONGEST_STEP * np.array(sizes))


def _stepped(sensor: Sensor, step: Floats) -> Sensor:
    lasers, (tick, notch), pose = np.split(step, [sensor.lasers.size, sensor.lasers.size + 2])
    return Sensor(
        sensor.frame,
        sensor.lasers + lasers.reshape(sensor.lasers.shape),
        sensor.pose + pose.reshape(sensor.pose.shape),
        sensor.tick + float(tick),
        sensor.notch + float(notch),
    )


@kernel
def group_centres(values: Floats, levers: Floats, groups: np.ndarray) -> Floats:
    """For each value, its group's centre: a mean, reweighted until it is near the median."""
    centres, end = np.empty(len(values)), 0
    while end < len(values):
        start, end = end, model.run_end(groups, end)
        centre, slack = values[start], np.inf
        for _ in range(6):
            total = weights = deviation = 0.0
            for row in range(start, end):
                away = abs(values[row] - centre)
                weight = levers[row] ** 2 / (1 + (away / slack) ** 2)
                total, weights, deviation = total + weight * values[row], weights + weight, deviation + weight * away
            centre, slack = total / (weights + 1e-300), deviation / (weights + 1e-300) + 1e-20
        centres[start:end] = centre
    return centres


@kernel
def _normal_equations(
    lasers: Floats,
    pose: Floats,
    laser: Integers,
    readings: Floats,
    misses: Floats,
    levers: Floats,
    counts: Floats,
    groups: np.ndarray,
    usual: Floats,
    reach: float,
    free: Floats,
) -> tuple[Floats, Floats]:
    """The unknowns are all lasers' terms, and then the shared ones. Only the upper triangle is filled."""
    size = lasers.size + _WIDTH - LASER_TERMS
    matrix, pull, blocks = np.zeros((size, size)), np.zeros(size), np.zeros((len(lasers), _WIDTH + 1, _WIDTH))
    gradient, group_gradient = np.zeros(_WIDTH), np.zeros(size)
    group_weight = group_miss = 0.0
    used: np.ndarray = np.flatnonzero(free)
    for row in range(len(laser)):
        number = laser[row]
        for kind in range(len(misses)):
            _fill_gradient(borrow(gradient), borrow(lasers), borrow(pose), borrow(readings), row, number, kind)
            gradient[TICK] = levers[kind, row] * counts[0, row] if kind == _AHEAD else 0.0
            gradient[NOTCH] = counts[1, row] if kind == _OUT else 0.0
            # Rounding grows with the range in floats, and does not on a lattice. This lies between the two.
            variance = usual[kind] ** 2 * (1 + (readings[2, row] / reach) ** 2) / 2
            weight = 1 / (variance + (misses[kind, row] / _OUTLIER_MISSES) ** 2)
            _add_products(borrow(blocks), number, borrow(gradient), borrow(used), weight, misses[kind, row])
            if len(groups) and kind == len(misses) - 1:
                lever = levers[kind, row]
                group_weight += weight * lever * lever
                group_miss += weight * lever * misses[kind, row]
                for term in used:
                    group_gradient[_unknown(lasers.size, number, term)] += weight * lever * gradient[term]
        if len(groups) and (row + 1 == len(laser) or groups[row + 1] != groups[row]):
            _eliminate_group(matrix, pull, group_gradient, group_weight + 1e-300, group_miss)
            group_weight = group_miss = 0.0
    for number in range(len(lasers)):
        for term in used:
            pull[_unknown(lasers.size, number, term)] += blocks[number, _WIDTH, term]
            for other in used:
                if other >= term:
                    place = _unknown(lasers.size, number, term), _unknown(lasers.size, number, other)
                    matrix[place] += blocks[number, term, other]
    return matrix, pull


@inline
def _unknown(laser_unknowns: int, laser: int, term: int) -> int:
    return laser * LASER_TERMS + term if term < LASER_TERMS else laser_unknowns + term - LASER_TERMS


@inline
def _fill_gradient(
    gradient: Floats, lasers: Floats, pose: Floats, readings: Floats, row: int, laser: int, kind: int
) -> None:
    """How far each unknown moves the beam's end in one direction."""
    slope, spin, distance = readings[0, row], readings[1, row], readings[2, row]
    cos, sin = direction(spin + lasers[laser, model.PHASE])
    point, level = on_beam(lasers, laser, slope, (cos, sin), distance), 1 / np.sqrt(1 + slope * slope)
    along: Point = (-sin, cos, 0.0)
    if kind != _AHEAD:
        outward, upward = (-slope * level, level) if kind == _UP else (level, slope * level)
        along = outward * cos, outward * sin, upward
    turning, time = cross(point, along), spin + lasers[laser, model.DELAY]
    gradient[model.SLOPE] = distance * level * level if kind == _UP else 0.0
    gradient[model.HEIGHT] = along[2]
    gradient[model.SIDE] = kind == _AHEAD
    gradient[model.PHASE] = TAU * turning[2] if kind == _AHEAD else 0.0
    gradient[model.RANGE_OFFSET] = kind == _OUT
    speed, turn_rate = (pose[1, 0], pose[1, 1], pose[1, 2]), (pose[1, 3], pose[1, 4], pose[1, 5])
    gradient[model.DELAY] = dot(along, speed) + 2 * dot(turning, turn_rate)
    for axis in range(3):
        gradient[_POSE + axis], gradient[_POSE + 3 + axis] = along[axis], 2 * turning[axis]
    for term in range(_POSE + POSE_TERMS, _WIDTH):
        gradient[term] = time * gradient[term - POSE_TERMS]


@inline
def _add_products(blocks: Floats, laser: int, gradient: Floats, used: np.ndarray, weight: float, miss: float) -> None:
    """A laser's block has a row for each unknown, and a last one for the misses."""
    for index in range(len(used) + 1):
        term, factor = (used[index], gradient[used[index]]) if index < len(used) else (_WIDTH, miss)
        at = (laser * (_WIDTH + 1) + term) * _WIDTH
        for lane in range(0, _WIDTH, LANES):
            if factor != 0 and lane <= used[-1]:
                store(blocks, at + lane, load(blocks, at + lane) + load(gradient, lane) * (weight * factor))


@inline
def _eliminate_group(matrix: Floats, pull: Floats, gradient: Floats, weight: float, miss: float) -> None:
    """Take out what the group's own offset explains, and clear its gradient."""
    _subtract_outer(matrix, pull, gradient, 0, weight, miss)
    gradient[:] = 0


@inline
def _subtract_outer(matrix: Floats, pull: Floats, line: Floats, first: int, pivot: float, pulled: float) -> None:
    """One step of Gaussian elimination. Lasers share few unknowns, so most of it is skipped."""
    for row in range(np.uint64(first), np.uint64(len(line))):
        if line[row] != 0:
            factor = line[row] / pivot
            pull[row] -= factor * pulled
            for column in range(row, np.uint64(len(line))):
                matrix[row, column] -= factor * line[column]


@kernel
def _solve(matrix: Floats, pull: Floats, stiffness: Floats) -> Floats:
    for row in range(len(pull)):
        matrix[row, row] += stiffness[row] + 1e-11 * abs(matrix[row, row])
    for row in range(len(pull)):
        matrix[row, row] = max(matrix[row, row], stiffness[row])  # rounding may have eaten a pivot
        _subtract_outer(matrix, pull, matrix[row], row + 1, matrix[row, row], pull[row])
    for row in range(len(pull) - 1, -1, -1):
        pull[row] /= matrix[row, row]
        for above in range(row if pull[row] != 0 else 0):
            pull[above] -= matrix[above, row] * pull[row]
    return pull
