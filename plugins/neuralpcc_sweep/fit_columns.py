"""Finds the firings (columns) from the spins of points in laser order, counted in bins."""

from dataclasses import replace

import numpy as np

from neuralpcc_sweep.fit_cones import Cones
from neuralpcc_sweep.fit_lattices import turned_ahead
from neuralpcc_sweep.fit_points import DEGREE, SAMPLE_POINTS, NoSweep, quantile, spread
from neuralpcc_sweep.sensor import Floats, Integers, Sensor
from o3d_neuralpcc.coding.jit import kernel

_BINS_A_FIRING = 16  # where the spins lie on no lattice
_MOST_BINS_A_POINT, _MOST_RETURNS = 200, 4
_WIDEST_PHASE = 20 * DEGREE  # between two lasers
_PROBES = 300  # of each laser
_FAINT = 8  # a column with this many times fewer points than one beside it is noise


def in_columns(cones: Cones, pace: float) -> tuple[Cones, Integers, Floats]:
    """Sort each laser's points by column. Return the cones, the points' columns, and the columns' spins."""
    sensor, laser, spin = cones.sensor, cones.points.laser, cones.readings[1]
    width = sensor.tick or pace / _BINS_A_FIRING
    first, last = np.floor(spin.min() / width) - 1, spin.max() / width
    if not last - first < _MOST_BINS_A_POINT * len(spin):
        raise NoSweep
    bins = ((spin if cones.spin_noise is None else spin + cones.spin_noise) * (1 / width) + (0.5 - first)).astype(
        np.int32
    )
    sizes = np.diff(laser.searchsorted(np.arange(len(sensor.lasers) + 1, dtype=np.int32)))
    if cones.spin_noise is None:
        # The head turns unevenly, and every laser's steps show the same pattern, shifted by how far it looks ahead.
        widest = int(min(_WIDEST_PHASE / width, 2000))
        shifts = _align(
            bins, sizes.cumsum() - sizes, sizes, np.argsort(-sizes, kind="stable"), widest, round(1.1 * pace / width)
        )
        sensor, first = turned_ahead(sensor, shifts * width), first - widest
        bins -= (shifts - widest).repeat(sizes)
        spin -= (shifts * width).repeat(sizes)
    np.maximum(bins, 0, out=bins)
    counts = np.bincount(bins)
    peaks = _peaks(counts, int(0.4 * pace / width), int(pace / width + 1))
    nearest = ((peaks[1:] + peaks[:-1]) / 2).searchsorted(np.arange(len(counts))).astype(np.int32)
    astray = counts[np.abs(peaks[nearest] - np.arange(len(counts))) > 0.3 * pace / width + 1].sum()
    if astray > len(bins) / 4 or len(bins) > _MOST_RETURNS * len(peaks) * len(sizes) or len(peaks) < len(sizes) / 4:
        raise NoSweep
    column, points = nearest.take(bins), replace(cones.points, spin=spin)
    order = _by_column(column, sizes)
    moved = np.flatnonzero(order != np.arange(len(order)))
    for array in (column, points.rows, *points.local, *cones.readings):  # in place, since few rows move as a rule
        array[moved] = array[order[moved]]
    return replace(cones, sensor=sensor, points=points), column, (peaks + first) * width


def whole_columns(column: np.ndarray, sensor: Sensor) -> np.ndarray:
    """The indices of all the points of some columns."""
    count = int(column.max()) + 1
    is_chosen = np.zeros(count, bool)
    is_chosen[spread(count, max(SAMPLE_POINTS // 2, 60 * len(sensor.lasers)) * count // len(column) + 1)] = True
    return np.flatnonzero(is_chosen[column])


def column_spins(readings: Floats, column: Integers, rough: Floats) -> Floats:
    """Each column's mean, in which far points count the most and outliers little."""
    _, spin, distance = readings
    weights, spins = distance, rough
    for _ in range(4):
        totals = np.bincount(column, weights, len(rough)) + 1e-300
        spins = spins + np.bincount(column, weights * (spin - spins[column]), len(rough)) / totals
        misses = np.abs(spin - spins[column]) * distance
        weights = distance / (1 + np.square(misses / (3 * quantile(misses[::16]) + 1e-100)))
    return spins


def _by_column(column: Integers, sizes: np.ndarray) -> np.ndarray:
    keys = np.arange(0, len(sizes) << 32, 1 << 32).repeat(sizes)
    keys += column
    return keys.argsort(kind="stable")


@kernel
def _align(
    bins: Integers, starts: np.ndarray, sizes: np.ndarray, order: np.ndarray, widest: int, pace: int
) -> Integers:
    """A laser fits where its points avoid the bins that the lasers before it stepped over."""
    skipped, shifts = np.zeros(bins.max() + 4 * widest + 1, np.int16), np.zeros(len(order), np.int32)
    clashes = np.empty(2 * widest + 1, np.int32)
    for laser in order:
        own = bins[starts[laser] : starts[laser] + sizes[laser]]
        clashes[:] = 0
        for probe in range(0, len(own), len(own) // _PROBES + 1):
            first = np.uint64(own[probe] + widest)
            for place in range(np.uint64(len(clashes))):
                clashes[place] += skipped[first + place]
        best = widest
        for distance in range(1, widest + 1):
            for place in (widest - distance, widest + distance):
                # Evenly spaced firings fit at any shift, and then a small one is the cheapest to store.
                best = place if clashes[place] < (1.0 if distance <= pace else 0.9) * clashes[best] else best
        shifts[laser] = widest - best
        for index in range(1, len(own)):
            if own[index] - own[index - 1] <= pace:
                for place in range(own[index - 1] + 1, own[index]):
                    skipped[np.uint64(place + widest + best)] += 1
    return shifts


@kernel
def _peaks(counts: np.ndarray, apart: int, beside: int) -> np.ndarray:
    is_peak = counts > 0
    places: np.ndarray = np.flatnonzero(is_peak)
    for place in places:
        for other in range(max(place - beside, 0), min(place + beside + 1, len(counts))):
            is_ahead = counts[other] > counts[place] or (counts[other] == counts[place] and other < place)
            if (is_ahead and abs(other - place) <= apart) or counts[other] > _FAINT * counts[place]:
                is_peak[place] = False
                break
    return np.flatnonzero(is_peak)
