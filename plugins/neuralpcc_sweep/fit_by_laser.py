"""Finds the lasers of a scan that is stored laser by laser: each is one lap of the azimuth."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neuralpcc_sweep.fit_adjust import CONES, PLACE, SPEED, Targets, adjust, unknowns_of
from neuralpcc_sweep.fit_cones import Cones, aimed, cone_misses, fit_at_rest, level_sensor
from neuralpcc_sweep.fit_points import DEGREE, NoSweep, Points, quantile, spread, wrap
from neuralpcc_sweep.sensor import DELAY, MOST_LASERS, Floats, Frame, Integers, Sensor
from neuralpcc_sweep.trig import wrapped
from o3d_neuralpcc.coding.jit import kernel

_SEAM_BINS = 360
_NEIGHBOURLY = 2 * DEGREE  # a row this near to the next or the last one is no stray
_FURTHEST_BACK = 12 * DEGREE  # parallax can take a near point behind the one before it
_LEAST_SLOPE_JUMP = 0.001
_HEIGHT_ERROR = 0.08  # in usual ranges
_DOUBTED_MISSES, _RIVAL_MISSES = 6.0, 2.5


def find_lasers(frame: Frame, points: Points) -> Iterator[Cones]:
    """Each fit that the cones allow, the likeliest first."""
    slope, spin, distance = points.read_by(level_sensor(frame, 1, 0))
    probes = spread(len(points) - 2)
    if np.sign(wrap(spin[probes + 2] - spin[probes])).sum() < 0:
        frame, points, spin = frame.mirrored(), points.mirrored(), -spin
    is_stray = _strays(spin)
    seam = _find_seam(slope, spin, distance, is_stray, quantile(distance[probes]))
    laser, spin = _count_laps(spin, is_stray, seam)
    count = int(laser[-1]) + 1
    if not 1 < count <= MOST_LASERS:
        raise NoSweep
    points = Points(points.rows, points.local, laser, spin)
    chosen = spread(len(points), max(2000, 32 * count))
    sample = points[chosen]
    sensor = aimed(level_sensor(frame, count, seam + 0.5), sample)
    sensor, miss, is_explained = fit_at_rest(sensor, points, sample)
    trials = [(sensor, points, miss)]
    if not is_explained:
        # The turn starts where the rows do, or opposite that.
        trials += [_moving(sensor, points, chosen, start, seam) for start in (seam, seam + 0.5)]
        trials.sort(key=lambda trial: trial[2] / (0.7 if trial[0].moves else 1))
    for sensor, points, miss in trials:
        if miss < _RIVAL_MISSES * trials[0][2]:
            yield _mended(sensor, points, chosen, miss)


def _moving(
    still: Sensor, points: Points, chosen: np.ndarray, start: float, seam: float
) -> tuple[Sensor, Points, float]:
    timed = replace(points, spin=points.spin + (points.spin < start) * (start > seam))
    sensor = replace(still, lasers=still.lasers.copy())
    sensor.lasers[:, DELAY] = -start - 0.5
    sensor, _ = adjust(sensor, timed[chosen], CONES + PLACE + SPEED, Targets(), rounds=4)
    sensor, (miss,) = adjust(sensor, timed[chosen], unknowns_of(sensor, CONES), Targets(), rounds=5)
    return sensor, timed, miss


def _mended(sensor: Sensor, points: Points, chosen: np.ndarray, miss: float) -> Cones:
    if sensor.moves:
        sensor, (miss,) = adjust(sensor, points[chosen], unknowns_of(sensor, CONES), Targets(), rounds=10)
        points = replace(points, spin=points.read_by(sensor)[1])
    cones = _reassigned(sensor, points, miss)
    if np.count_nonzero(cones.points.laser[chosen] != points.laser[chosen]) > 0.02 * len(chosen):
        sensor, (miss,) = adjust(sensor, cones.points[chosen], unknowns_of(sensor, CONES), Targets(), rounds=8)
        return _reassigned(sensor, cones.points, miss)
    return cones


def _reassigned(sensor: Sensor, points: Points, miss: float) -> Cones:
    """Laps overlap at their ends. A point off its cone may be the next or last laser's, or a turn earlier or later."""
    readings = points.read_by(sensor)
    misses = np.abs(cone_misses(sensor.lasers, points.laser, readings))
    doubted = np.flatnonzero(misses > _DOUBTED_MISSES * miss)
    doubts, least = points[doubted], misses[doubted] / 3
    laser, spin = points.laser.copy(), points.spin.copy()
    for lap, turn in [(lap, turn) for lap in (0, -1, 1) for turn in (0, -1, 1) if lap or turn]:
        if sensor.moves or turn == -lap:
            trial = replace(doubts, laser=(doubts.laser + lap).clip(0, len(sensor.lasers) - 1), spin=doubts.spin + turn)
            seen = trial.read_by(sensor)
            misses = np.abs(cone_misses(sensor.lasers, trial.laser, seen))
            better = (misses < least) & (np.abs(trial.spin + sensor.lasers[trial.laser, DELAY]) < 0.75)
            least[better], rows = misses[better], doubted[better]
            laser[rows], spin[rows], readings[:, rows] = trial.laser[better], trial.spin[better], seen[:, better]
    place = np.arange(len(sensor.lasers), dtype=np.int32)
    return Cones(sensor, replace(points, laser=laser, spin=spin), readings, miss, place)


@kernel
def _strays(spin: Floats) -> np.ndarray:
    is_stray = np.ones(len(spin), np.bool_)
    for row in range(len(spin) - 2):
        before, after = wrapped(spin[row + 1] - spin[row]), wrapped(spin[row + 2] - spin[row + 1])
        is_stray[row + 1] = min(abs(before), abs(after)) > _NEIGHBOURLY
    return is_stray


@kernel
def _find_seam(slope: Floats, spin: Floats, distance: Floats, is_stray: np.ndarray, reach: float) -> float:
    """The azimuth at which the slope most often jumps by more than a change of range explains."""
    votes, last = np.zeros(_SEAM_BINS), 0
    for row in range(1, len(spin)):
        if is_stray[row]:
            continue
        near, far = distance[np.uint64(row)], distance[np.uint64(last)]
        jump = abs(slope[np.uint64(row)] - slope[np.uint64(last)])
        if (jump - _LEAST_SLOPE_JUMP) * near * far > _HEIGHT_ERROR * reach * abs(far - near):
            step = wrapped(spin[row] - spin[last])
            span = step + 1 if step < -_FURTHEST_BACK else max(step, 0.0)
            first = int(np.floor(spin[last] * _SEAM_BINS))
            for place in range(first - 3, first + int(span * _SEAM_BINS) + 4):
                votes[place % _SEAM_BINS] += 1.0 if first <= place <= first + span * _SEAM_BINS else 0.9
        last = row
    # The seam lies between the last row and the first, give or take the lasers' phases.
    open_arc = (spin[0] - spin[-1] + 2 * _FURTHEST_BACK) % 1
    for place in range(_SEAM_BINS):
        votes[place] *= 2 if (place / _SEAM_BINS - spin[-1] + _FURTHEST_BACK) % 1 < open_arc else 1
    # Among equals, as across a cropped sector, the middle is the safest.
    best = np.argmax(votes)
    back = ahead = 0
    while back < _SEAM_BINS // 2 and votes[(best - back - 1) % _SEAM_BINS] > 0.95 * votes[best]:
        back += 1
    while ahead < _SEAM_BINS // 2 and votes[(best + ahead + 1) % _SEAM_BINS] > 0.95 * votes[best]:
        ahead += 1
    return (best + (ahead - back + 1) / 2) / _SEAM_BINS


@kernel
def _count_laps(azimuth: Floats, is_stray: np.ndarray, seam: float) -> tuple[Integers, Floats]:
    """Each row's lap, and its spin, which runs from the seam to a turn past it."""
    laser, spin = np.empty(len(azimuth), np.int32), np.empty(len(azimuth))
    lap, last = 0, -1.0
    for row in range(len(azimuth)):
        progress = azimuth[row] - seam - np.floor(azimuth[row] - seam)
        if not is_stray[row]:
            if progress > last + 1 - _FURTHEST_BACK and last >= 0:  # back across the seam
                progress -= 1
            else:
                lap += progress < last - _FURTHEST_BACK
                last = progress
        laser[row], spin[row] = lap, seam + progress
    return laser, spin
