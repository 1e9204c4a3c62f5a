"""Fits a sensor to a scan, with nothing known of it. Only the encoder runs this, and a poor fit costs only bits.

The stages: a rough frame, the lasers and their cones, the lattice of the spins, the columns, the lattice of the ranges.
"""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from neuralpcc_sweep import fit_by_firing, fit_by_laser
from neuralpcc_sweep.fit_adjust import NOTCH, TICK, Targets, adjust_with_motion
from neuralpcc_sweep.fit_columns import column_spins, in_columns, whole_columns
from neuralpcc_sweep.fit_cones import Cones, without_strays
from neuralpcc_sweep.fit_firings import fit_to_columns, in_firings
from neuralpcc_sweep.fit_frame import Start
from neuralpcc_sweep.fit_lattices import fit_notch, fit_tick, usual_pace
from neuralpcc_sweep.fit_points import NoSweep, Points, quantile, spread
from neuralpcc_sweep.sensor import RANGE_OFFSET, Floats, Integers, Sensor
from neuralpcc_sweep.trig import TAU

_CLOSE_ENOUGH = 40  # misses this many times below the precision take next to nothing of its error
_CLOSE_RADIANS = 1e-4  # and misses below this angle put no point into a wrong column
_WIDEST_MISS = 0.15  # of the distance between a laser's points: beyond it, these are no cones


@dataclass(frozen=True)
class Fit:
    sensor: Sensor
    """Its lasers are numbered from the highest down."""
    by_firing: bool
    place: Integers
    """Each laser's place in the file or, if that is stored by firing, in a firing."""
    points: Points
    """By laser, and then by column. Strays are left out."""
    column: Integers
    column_spins: Floats
    pace: float
    """The usual turn from one firing to the next."""
    reach: float
    """The usual range."""
    miss: float
    """The usual distance from a point to its laser's cone."""


def fit_scan(starts: Iterable[Start], precision: float = 0.0) -> Fit | None:
    """The first fit that succeeds. It may stop once it is much closer than `precision`."""
    for start in starts:
        count = len(start.rows)
        points = Points(start.rows, start.frame.local(start.positions), np.zeros(count, np.int32), np.zeros(count))
        with np.errstate(all="ignore"), contextlib.suppress(NoSweep):
            if not start.by_firing:
                return _fit(fit_by_laser.find_lasers(start.frame, points), False, 0.0)
            enough = min(
                precision / _CLOSE_ENOUGH,
                _CLOSE_RADIANS * quantile(np.abs(points.local[:2, spread(count)]).max(axis=0)),
            )
            pairs = np.hstack([start.short_pairs, start.long_pairs])
            return _fit(
                [in_firings(*fit_by_firing.find_lasers(start.frame, points, pairs, enough), enough)], True, enough
            )
    return None


def _fit(candidates: Iterable[Cones], by_firing: bool, enough: float) -> Fit:
    sorted_cones = map(without_strays, candidates)
    cones = next(sorted_cones)
    pace = usual_pace(cones.readings[1], cones.points.laser)
    reach = quantile(cones.readings[2, spread(len(cones.points))])
    if not 0 < cones.miss < _WIDEST_MISS * TAU * pace * reach:
        raise NoSweep
    # Where the cones leave the motion in doubt, as in a narrow view, only the true one puts the spins on a lattice.
    for trial in () if cones.needs_no_tick else itertools.chain([cones], sorted_cones):
        if sensor := fit_tick(trial, pace):
            cones = replace(trial, sensor=sensor, readings=trial.points.read_by(sensor))
            break

    cones, column, spins = in_columns(cones, pace)
    if not cones.sensor.tick and not by_firing:
        order = column.argsort(kind="stable")
        sensor, _ = fit_to_columns(cones.sensor, cones.points[order], column[order], enough)
        cones = replace(cones, sensor=sensor, readings=cones.points.read_by(sensor))
    sensor, miss = _finished(fit_notch(cones), cones.points, column, spins, enough)
    if sensor.tick:
        spins = np.rint(spins / cones.sensor.tick) * sensor.tick
    else:
        spins = column_spins(cones.points.read_by(sensor), column, spins)
    return Fit(sensor, by_firing, cones.place, cones.points, column, spins, pace, reach, miss)


def _finished(sensor: Sensor, points: Points, column: Integers, spins: Floats, enough: float) -> tuple[Sensor, float]:
    """Fit everything at once, to the nearest whole ticks and notches."""
    chosen = spread(len(points), 60 * len(sensor.lasers) + 500) if sensor.tick else whole_columns(column, sensor)
    sample, column = points[chosen], column[chosen]
    readings = sample.read_by(sensor)
    ticks = np.rint(readings[1] / sensor.tick) if sensor.tick else column_spins(readings, column, spins)[column]
    notches = np.rint(readings[2] / sensor.notch) if sensor.notch else None
    more = ((TICK,) if sensor.tick else ()) + ((RANGE_OFFSET, NOTCH) if sensor.notch else ())
    sensor, misses = adjust_with_motion(sensor, sample, more, Targets(ticks, notches, enough=enough))
    return sensor, misses[0]
