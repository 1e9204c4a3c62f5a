"""Finds the lattices that a sensor's angles and ranges lie on. The points are in laser order."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neuralpcc_sweep.fit_adjust import TICK, Targets, adjust, unknowns_of
from neuralpcc_sweep.fit_cones import Cones
from neuralpcc_sweep.fit_points import NoSweep, Points, quantile, spread, wrap
from neuralpcc_sweep.sensor import DELAY, PHASE, RANGE_OFFSET, Floats, Integers, Sensor
from neuralpcc_sweep.trig import TAU, bearing, direction
from o3d_neuralpcc.coding.jit import float32, inline, int32, kernel, uint64

_MOST_PARTS = 80  # of the usual difference, that a lattice's step may be
_ON_LATTICE = 0.2  # the mean distance to a lattice, in steps. It is 0.25 for values that ignore it.
_SIDE_ERRORS = (0.004, 0.0004)  # how far a laser may be from where it is thought, in usual ranges, try by try
_MOST_TICKS_BRIDGED = 100


def usual_pace(spin: Floats, laser: Integers) -> float:
    """The turn from one firing to the next."""
    firsts = spread(len(spin) - 1, 1000)
    steps = np.abs(spin[firsts + 1] - spin[firsts])[laser[firsts + 1] == laser[firsts]]
    return quantile(steps[steps > quantile(steps, 0.75) / 8], 0.35)  # second returns make steps of nothing


def fit_tick(cones: Cones, pace: float) -> Sensor | None:
    """The sensor with its `tick`, and with phases that put every laser's spins on multiples of that, or None."""
    _, spin, distance = cones.readings
    firsts = spread(len(spin) - 1)
    reach, steps = quantile(distance[firsts]), np.abs(spin[firsts + 1] - spin[firsts])
    is_plain = (np.abs(distance[firsts + 1] - distance[firsts]) < 0.01 * distance[firsts]) & (distance[firsts] >= reach)
    for tick in _likely_ticks(steps[is_plain & (steps < 2.5 * pace)], pace):
        allowed = max(4 * cones.miss, (0.17 if tick < pace / 4 else 0.002) * TAU * reach * tick)
        with contextlib.suppress(NoSweep):  # a wrong tick can drive the sensor away
            if fitted := _lock_on(replace(cones.sensor, tick=tick), cones.points, cones.readings, reach, allowed):
                return fitted
    return None


def _likely_ticks(steps: Floats, pace: float) -> Iterator[float]:
    """Nearly even steps look like a coarse lattice, which then fails over a whole turn."""
    if not (coarse := _find_step(steps, pace / _MOST_PARTS, 1.2 * pace)):
        return
    yield coarse
    # The steps across one firing fall into clusters, which lie a tick apart.
    single = np.sort(steps[np.abs(steps - pace) < pace / 4])
    gap = float(np.diff(single[len(single) // 50 : len(single) * 49 // 50]).max(initial=0))
    if gap > pace / (3 * _MOST_PARTS) and (fine := _find_step(steps, 0.95 * gap, min(3 * gap, coarse / 1.5))):
        yield fine
    if finer := _find_step(steps, pace / _MOST_PARTS, coarse / 1.5):
        yield finer


def _lock_on(sensor: Sensor, points: Points, readings: Floats, reach: float, allowed_miss: float) -> Sensor | None:
    unknowns, chosen = (*unknowns_of(sensor), TICK), spread(len(points), 1600)
    for side_error in _SIDE_ERRORS:
        # Across a short step the ticks can be counted, even with the phases unknown and the beams a little off.
        ticks, stretch, starts = _count_ticks(readings[1], readings[2], points.laser, sensor.tick, side_error * reach)
        rows = np.unique(np.concatenate([chosen, starts[stretch[chosen[::2]]], starts[stretch[chosen[1::2]] + 1] - 1]))
        sample = replace(points, spin=readings[1])[rows]
        sensor, _ = adjust(sensor, sample, unknowns, Targets(ticks[rows], groups=stretch[rows]), rounds=5)
        spins = sample.read_by(sensor)[1]
        phases = _phases(spins / sensor.tick, sample.laser, len(sensor.lasers))[0] * sensor.tick
        trial, sample = turned_ahead(sensor, phases), replace(sample, spin=spins - phases[sample.laser])
        for _ in range(3):  # as the fit improves, more points round to their true ticks
            whole = np.rint(sample.spin / trial.tick)
            trial, misses = adjust(trial, sample, unknowns, Targets(whole), rounds=2)
            sample = replace(sample, spin=sample.read_by(trial)[1])
            if np.count_nonzero(np.rint(sample.spin / trial.tick) != whole) < 0.003 * len(whole):
                break
        off = quantile(np.abs(wrap(sample.spin / trial.tick)), 0.9)
        if misses[1] < allowed_miss and off < min(0.35, 2 * allowed_miss / (TAU * reach * trial.tick)):
            return trial
        readings = points.read_by(sensor)
    return None


def turned_ahead(sensor: Sensor, turns: Floats) -> Sensor:
    """The same beams, when each laser's spins are counted this much lower."""
    lasers = sensor.lasers.copy()
    lasers[:, [PHASE, DELAY]] += turns[:, None]
    return replace(sensor, lasers=lasers)


def fit_notch(cones: Cones) -> Sensor:
    """The sensor with its `notch`, if it has one, and with offsets that put the ranges on multiples of that."""
    sensor, distance, laser, miss = cones.sensor, cones.readings[2], cones.points.laser, cones.miss
    firsts = spread(len(distance) - 1, 1500)
    steps = np.abs(distance[firsts + 1] - distance[firsts])
    usual = quantile(steps[steps > 6 * miss])
    notch = _find_step(steps[steps < 1.5 * usual], usual / _MOST_PARTS, 1.2 * usual)
    if not notch:
        return sensor
    seconds = (firsts + 3 ** (firsts % 6)).clip(max=len(distance) - 1)
    spans = np.abs(distance[seconds] - distance[firsts])[laser[seconds] == laser[firsts]]
    notch = _refined(spans, notch, usual)
    chosen = spread(len(distance))
    phases, agreement = _phases(distance[chosen] / notch, laser[chosen], len(sensor.lasers))
    if agreement < 0.4:
        return sensor
    lasers = sensor.lasers.copy()
    lasers[:, RANGE_OFFSET] += phases * notch
    return replace(sensor, lasers=lasers, notch=notch)


def _find_step(values: Floats, shortest: float, longest: float) -> float:
    """The step whose multiples the values are nearest, or 0."""
    if len(values) < 100 or not shortest > 0:
        return 0.0
    return _best_step(values[spread(len(values), 512)], shortest, longest)


@kernel
def _best_step(values: Floats, shortest: float, longest: float) -> float:
    # Whole numbers, since only their sums are the same in any order and so can be vectorised.
    unit = values.max() / 2**15 + 1e-300
    whole = np.rint(values / unit).astype(np.int32)
    best, least, frequency = 0.0, _ON_LATTICE, unit / longest
    while frequency < unit / shortest:
        frequency += 2.0**-17
        _, step = _tried(whole, 1 / frequency)
        away, better = _tried(whole, step)
        if away < 0.23:
            away, step = _tried(whole, better)
        # A part of the true step fits as well as the step itself, and by chance a little better.
        is_part = best > 0 and abs(best / step - np.rint(best / step)) < 0.02 and best > 1.5 * step
        if away < (0.5 * least if is_part else least):
            best, least = step, away
    return best * unit


@inline
def _tried(values: np.ndarray, step: float) -> tuple[float, float]:
    """The values' mean distance from multiples of the step, in steps, and the step that fits those multiples best."""
    per_step, away, products, squares, count = float32(1 / step), 0, 0, 0, 0
    for index in range(len(values)):
        steps = float32(values[index]) * per_step
        multiple = int32(np.rint(steps))
        away += int32(abs(steps - float32(multiple)) * float32(2**16)) if multiple > 0 else 0
        products, squares, count = (
            products + multiple * values[index],
            squares + multiple * multiple,
            count + (multiple > 0),
        )
    return away / 2**16 / count if count > len(values) / 4 else 1.0, products / (squares + 1e-9) + 1e-9


@kernel
def _refined(values: Floats, step: float, limit: float) -> float:
    """Ever longer multiples, each counted with the step that the shorter ones gave."""
    longest = values.max() if len(values) else 0.0
    while limit < 3 * longest:
        products = squares = 0.0
        for value in values:
            multiple = np.rint(value / step)
            if value < limit and abs(value / step - multiple) < 0.4:
                products, squares = products + multiple * value, squares + multiple * multiple
        step, limit = products / squares if squares else step, 2 * limit
    return step


@kernel
def _phases(values: Floats, laser: Integers, count: int) -> tuple[Floats, float]:
    """Each laser's mean fraction, taken round the circle, and how well the fractions agree, from 0 to 1."""
    sums, phases, agreement = np.zeros((count, 2)), np.empty(count), 0.0
    for row in range(len(values)):
        cos, sin = direction(values[row])
        sums[laser[row], 0] += cos
        sums[laser[row], 1] += sin
    for number, (x, y) in enumerate(sums):
        phases[number] = bearing(x, y)
        agreement += np.sqrt(x * x + y * y)
    return phases, agreement / len(values)


@kernel
def _count_ticks(
    spin: Floats, distance: Floats, laser: Integers, tick: float, side_error: float
) -> tuple[Floats, np.ndarray, np.ndarray]:
    """The ticks since each point's stretch began, the stretch, and where each stretch starts."""
    ticks, stretch, starts = np.zeros(len(spin)), np.zeros(len(spin), np.int64), np.zeros(len(spin) + 1, np.int64)
    number, counted, per_turn = 0, 0.0, 1 / tick
    for row in range(uint64(1), uint64(len(spin))):
        last = row - uint64(1)
        step = (spin[row] - spin[last]) * per_turn
        parallax = side_error * abs(distance[row] - distance[last]) * per_turn
        counted += np.rint(step)
        if (
            (laser[row] != laser[last])
            | (abs(step - np.rint(step)) > 0.3)
            | (abs(step) > _MOST_TICKS_BRIDGED)
            | (parallax > 0.4 * TAU * distance[row] * distance[last])
        ):
            number, counted = number + 1, 0.0
            starts[number] = row
        ticks[row], stretch[row] = counted, number
    starts[number + 1] = len(spin)
    return ticks, stretch, starts
