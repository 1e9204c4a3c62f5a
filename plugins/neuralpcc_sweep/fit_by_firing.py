"""Finds the lasers of a scan that is stored firing by firing: each is a peak among the slopes."""

from dataclasses import replace

import numpy as np

from neuralpcc_sweep.fit_adjust import CONES, PLACE, SPEED, Targets, adjust
from neuralpcc_sweep.fit_cones import level_sensor
from neuralpcc_sweep.fit_frame import Pairs
from neuralpcc_sweep.fit_points import FEWEST_LASER_POINTS, NoSweep, Points, by_label, quantile, sharpness, spread, wrap
from neuralpcc_sweep.sensor import HEIGHT, MOST_LASERS, SLOPE, Floats, Frame, Integers, Sensor
from neuralpcc_sweep.trig import bearings
from o3d_neuralpcc.coding.jit import kernel

_CLOCK_ROWS = 256  # at least one firing
_PEAK_BIN, _PEAK_BINS_APART = 2e-4, 6  # radians: lasers are at least 0.07 degrees apart
_CONE_WIDTH = 1e-3  # radians
_NEAREST, _FAR = 0.01, 0.2  # of the usual range. Some drivers put missed returns at the sensor itself.
_LEAST_SHARPNESS, _FULL_SHARPNESS = 1.0, 200.0
_MOST_SEARCHES = 6


def find_lasers(frame: Frame, points: Points, pairs: Pairs, enough: float) -> tuple[Sensor, Points]:
    """Return the sensor, the points that are on a cone with their lasers and rough spins."""
    out = np.sqrt(np.square(points.local[0]) + np.square(points.local[1]))
    reach = quantile(out[spread(len(out))], 0.75)
    spin = _rough_spin(points.local[:2] * ((out > _FAR * reach) / (out + 1e-300)))
    if spin[-1] < spin[0]:
        frame, points, spin = frame.mirrored(), points.mirrored(), -spin
    bare, points = _level_pairs(
        level_sensor(frame, 1, (spin[0] + spin[-1]) / 2), replace(points, spin=spin), pairs, reach
    )
    unknowns = CONES + PLACE + (SPEED if bare.moves else ())
    sensor, laser, miss = replace(bare, lasers=bare.lasers[:0]), np.full(len(points), -1, np.int32), np.inf
    slope, _, distance = points.read_by(bare)
    for search in range(_MOST_SEARCHES):
        unexplained = (laser < 0) & (distance > (_NEAREST if search else _FAR) * reach)
        peaks = _peaks(slope[unexplained])[: MOST_LASERS - len(sensor.lasers)]
        found = bare.lasers.repeat(len(peaks), axis=0)
        found[:, SLOPE] = peaks
        laser = np.where(unexplained, _nearest_peaks(slope, peaks, len(sensor.lasers)), laser)
        last_miss, last_count = miss, len(sensor.lasers)
        sensor = replace(sensor, lasers=np.concatenate([sensor.lasers, found]))
        sample = replace(points, laser=laser)[_each_lasers_share(laser, len(sensor.lasers))]
        sensor, (miss,) = adjust(sensor, sample, unknowns, Targets(keeps_time=True), rounds=8)
        slope, spin, distance = points.read_by(replace(bare, pose=sensor.pose))
        distance[distance < _NEAREST * reach] = np.nan
        sensor, laser = _sift(sensor, slope, distance, laser, reach)
        if len(sensor.lasers) > 2.5 * quantile(pairs[1] - pairs[0], 0.9) + 8:  # far more than a firing has rows
            raise NoSweep
        points = _timed(points, spin, np.where(distance > _FAR * reach, laser, -1))
        is_settled = search and len(sensor.lasers) == last_count and (miss > 0.7 * last_miss or miss < enough)
        if is_settled or np.count_nonzero((laser < 0) & (distance > 0)) < 2 * FEWEST_LASER_POINTS:
            break
    return sensor, replace(points, laser=laser)[laser >= 0]


def _rough_spin(headings: Floats) -> Floats:
    """The mean azimuth of the rows around each one, counted on past a whole turn."""
    starts = np.arange(0, headings.shape[1], _CLOCK_ROWS)
    sums = np.add.reduceat(headings, starts, axis=1)
    seen = sums.any(axis=0)
    azimuths = bearings(sums[0, seen], sums[1, seen])
    steps = wrap(np.diff(azimuths))
    sense = np.sign(quantile(steps))
    steps += sense * (steps * sense < -0.1)  # the way round a cropped sector
    return np.interp(
        np.arange(headings.shape[1]), starts[seen] + _CLOCK_ROWS / 2, np.append(azimuths[0], steps).cumsum()
    )


def _timed(points: Points, azimuth: Floats, laser: Integers) -> Points:
    """With a better clock. Each laser looks ahead or behind, so only the mean of many rows' azimuths tells the time."""
    if abs(points.spin[-1] - points.spin[0]) < 1e-9:
        raise NoSweep
    used = laser >= 0
    ahead = (azimuth - points.spin) * used
    ahead -= (np.bincount(laser + 1, ahead) / np.bincount(laser + 1).clip(1))[laser + 1]
    starts = np.arange(0, len(points), _CLOCK_ROWS)
    lateness = np.add.reduceat(ahead, starts) / np.add.reduceat(used, starts, dtype=np.int64).clip(1)
    return replace(points, spin=points.spin + np.interp(np.arange(len(points)), starts + _CLOCK_ROWS / 2, lateness))


def _level_pairs(sensor: Sensor, points: Points, pairs: Pairs, reach: float) -> tuple[Sensor, Points]:
    """The pose that gives both points of a pair one slope. Pairs can be wrong, so the sharpest cones decide."""
    distances = np.sqrt(np.square(points.local[:, pairs]).sum(axis=0))
    is_far = (distances > _FAR * reach).all(axis=0)
    pairs, depths = pairs[:, is_far], np.abs(1 / distances[0] - 1 / distances[1])[is_far]
    # Pairs across an edge tell the most where coordinates are rounded, and are most often wrong.
    all_ends, edge_ends = pairs.T.ravel(), pairs.T[depths >= quantile(depths, 0.8)].ravel()
    probes = spread(len(points))
    probes = probes[np.square(points.local[:, probes]).sum(axis=0) > (_FAR * reach) ** 2]

    def fitted(start: Sensor, ends: np.ndarray, unknowns: tuple[int, ...]) -> Sensor:
        targets = Targets(groups=np.arange(len(ends)) // 2, keeps_time=True)
        return adjust(start, points[ends], unknowns, targets, rounds=12)[0]

    def sharpest(*sensors: Sensor) -> Sensor:
        return max(sensors, key=lambda trial: sharpness(points[probes].read_by(trial)[0]) / (1.2 if trial.moves else 1))

    if sharpness(points[probes].read_by(sensor)[0]) > _FULL_SHARPNESS:
        return sensor, points
    still = fitted(sensor, all_ends, PLACE)
    moving = fitted(still, all_ends, PLACE + SPEED)
    sensor = sharpest(sensor, still, moving, fitted(still, edge_ends, PLACE), fitted(moving, edge_ends, PLACE + SPEED))
    if sensor.moves:
        _, azimuth, distance = points.read_by(sensor)
        points = _timed(points, azimuth, np.where(distance > _FAR * reach, 0, -1))
        sensor = sharpest(sensor, *(fitted(sensor, ends, PLACE + SPEED) for ends in (all_ends, edge_ends)))
    if sharpness(points[probes].read_by(sensor)[0]) < _LEAST_SHARPNESS:
        raise NoSweep
    return sensor, points


def _nearest_peaks(slope: Floats, peaks: Floats, first_number: int) -> Integers:
    if len(peaks) == 0:
        return np.full(len(slope), -1, np.int32)
    order = peaks.argsort()
    nearest = order[((peaks[order][1:] + peaks[order][:-1]) / 2).searchsorted(slope)]
    return np.where(np.abs(slope - peaks[nearest]) < _CONE_WIDTH, first_number + nearest, -1).astype(np.int32)


def _peaks(slope: Floats) -> Floats:
    """The slopes at which points crowd, the most crowded first."""
    slope = slope[np.abs(slope) < 20]
    rise = slope / (1 + np.sqrt(1 + slope * slope))  # nearly half the angle
    bins = ((rise + 1) * (2 / _PEAK_BIN)).astype(np.int64)
    counts = np.bincount(bins, minlength=int(4 / _PEAK_BIN))
    crowds = np.convolve(counts, [1, 2, 3, 2, 1], "same")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(crowds, _PEAK_BINS_APART), 2 * _PEAK_BINS_APART + 1)
    places = np.flatnonzero(crowds >= 3 * FEWEST_LASER_POINTS)
    around = windows[places]
    places = places[(around.argmax(axis=1) == _PEAK_BINS_APART) & (crowds[places] > 2 * around.min(axis=1) + 6)]
    rise = (places[np.argsort(-crowds[places], kind="stable")] + 0.5) * (_PEAK_BIN / 2) - 1
    return 2 * rise / (1 - rise * rise)


def _each_lasers_share(laser: Integers, count: int) -> np.ndarray:
    """Some rows of every laser, however few it has."""
    if count == 0:
        raise NoSweep
    return np.concatenate([rows[spread(len(rows), 50)] for rows in by_label(laser, count)])


def _sift(sensor: Sensor, slope: Floats, distance: Floats, before: Integers, reach: float) -> tuple[Sensor, Integers]:
    """Give each point its cone, and drop the cones that are left with few. Of two that are one, the first takes all."""
    lasers = sensor.lasers[np.argsort(-np.bincount(before + 1, minlength=len(sensor.lasers) + 1)[1:], kind="stable")]
    laser = _nearest_cones(slope, distance, lasers, reach)
    counts = np.bincount(laser + 1, minlength=len(lasers) + 1)[1:]
    kept = counts >= 2 * FEWEST_LASER_POINTS
    if counts[kept].sum() < 0.1 * len(laser):
        raise NoSweep
    numbers = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int32)
    return replace(sensor, lasers=lasers[kept]), numbers[laser]


@kernel
def _nearest_cones(slope: Floats, distance: Floats, lasers: Floats, reach: float) -> Integers:
    """The first cone that each point is on, or -1. Nearer than `reach`, cones are wider."""
    laser = np.full(len(slope), -1, np.int32)
    for start in range(0, len(slope), 512):
        slopes, found = slope[start : start + 512], laser[start : start + 512]
        inverse, widths = np.empty(len(slopes)), np.empty(len(slopes))
        for row in range(len(slopes)):
            secant_squared = 1 + slopes[row] ** 2
            inverse[row] = np.sqrt(secant_squared) / distance[start + row]
            widths[row] = _CONE_WIDTH * (0.8 + 0.2 * reach * inverse[row]) * secant_squared
        for number in range(len(lasers)):
            cone, height = lasers[number, SLOPE], lasers[number, HEIGHT]
            for row in range(len(slopes)):
                miss = abs(slopes[row] - cone - height * inverse[row])
                if miss < widths[row]:
                    found[row], widths[row] = number, miss - widths[row] / 3
    return laser
