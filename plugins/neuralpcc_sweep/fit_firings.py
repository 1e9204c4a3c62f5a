"""In a scan stored firing by firing: the order in which the lasers fire, and how far ahead each one looks."""

from dataclasses import replace

import numpy as np

from neuralpcc_sweep.fit_adjust import Targets, adjust_with_motion, group_centres
from neuralpcc_sweep.fit_columns import whole_columns
from neuralpcc_sweep.fit_cones import Cones
from neuralpcc_sweep.fit_points import Points, by_label, quantile, spread
from neuralpcc_sweep.sensor import MOST_LASERS, PHASE, Floats, Integers, Sensor
from neuralpcc_sweep.trig import TAU
from o3d_neuralpcc.coding.jit import inline, kernel

_NOISE_MISSES = 8.0
_VOTES = 400  # for each laser's place


def in_firings(sensor: Sensor, points: Points, enough: float) -> Cones:
    """Fit the beams' directions too, since all the points of a firing have one spin."""
    sensor, points, place = _find_phases(sensor, points)
    firing = _firings_of(points.laser, place)
    sensor, (miss, miss_ahead) = fit_to_columns(sensor, points, firing, enough)
    _, spin, distance = readings = points.read_by(sensor)
    # Noise can put a near point closer to another firing than to its own.
    centres = group_centres(spin, distance, firing)
    is_noise = np.abs(centres - spin) * TAU * distance < _NOISE_MISSES * miss
    return Cones(
        sensor,
        points,
        readings,
        miss,
        place,
        np.where(is_noise, centres - spin, 0),
        sensor.moves and miss_ahead < enough,
    )


def fit_to_columns(sensor: Sensor, points: Points, column: np.ndarray, enough: float) -> tuple[Sensor, Floats]:
    """`column` rises."""
    chosen = whole_columns(column, sensor)
    groups = column[chosen].astype(np.int64)
    return adjust_with_motion(sensor, points[chosen], (), Targets(np.zeros(len(groups)), groups=groups, enough=enough))


def _find_phases(sensor: Sensor, points: Points) -> tuple[Sensor, Points, Integers]:
    """Return the sensor with its phases, the points with their spins, and each laser's place in a firing."""
    laser, azimuth = points.laser, points.read_by(sensor)[1]
    rows = by_label(laser, len(sensor.lasers))
    busiest = np.argsort([-len(own) for own in rows], kind="stable")
    voters = np.concatenate([rows[number][spread(len(rows[number]), _VOTES)] for number in busiest])
    place = _cyclic_order(laser, voters, len(rows))
    place = (place - place[laser[0]]) % len(place)
    phases = _phases(azimuth, _firings_of(laser, place), rows, place, busiest[0])
    if first := _first_place(azimuth - phases[laser], place[laser], len(place)):
        place = (place - first) % len(place)
        phases = _phases(azimuth, _firings_of(laser, place), rows, place, busiest[0])
    lasers = sensor.lasers.copy()
    lasers[:, PHASE] = phases = phases - quantile(phases)
    return replace(sensor, lasers=lasers), replace(points, spin=azimuth - phases[laser]), place


def _firings_of(laser: Integers, place: Integers) -> np.ndarray:
    """A firing ends where the places stop rising."""
    return np.append(0, (np.diff(place[laser]) < 0).cumsum())


def _phases(azimuth: Floats, firing: np.ndarray, rows: list[np.ndarray], place: Integers, busiest: int) -> Floats:
    """From one laser on, each is measured against its neighbours in the same firings."""
    phases, spins = np.zeros(len(rows)), np.full(firing[-1] + 1, np.nan)
    in_order = place.argsort()
    for number in (*in_order[place[busiest] :], *in_order[place[busiest] :: -1]):
        own, firings = azimuth[rows[number]], firing[rows[number]]
        if number != busiest:
            ahead = own - spins[firings]
            if np.isnan(ahead).all():  # then later firings must do, and the phase is off by whole ones
                known = np.flatnonzero(~np.isnan(spins))
                ahead = own - spins[known[known.searchsorted(firings).clip(max=len(known) - 1)]]
            phases[number] = quantile(ahead[~np.isnan(ahead)])
        spins[firings] = own - phases[number]
    return phases


def _first_place(spin: Floats, place: Integers, count: int) -> int:
    """The head's angle is read once a firing, so it is least steady across the place where a firing truly starts."""
    steps, crosses = np.diff(spin), np.diff(place) < 0
    pace = quantile(steps[crosses])
    unrest = np.minimum(np.abs(steps - pace * crosses), abs(pace) / 8)

    def across_each_place(weights: Floats) -> Floats:
        changes = np.bincount(place[:-1] + 1, weights, count + 1) - np.bincount(place[1:] + 1, weights, count + 1)
        return changes.cumsum()[:count] + weights[crosses].sum()

    means = across_each_place(unrest) / across_each_place(np.ones(len(steps))).clip(1)
    return int(means.argmax()) if means.max() > 1.3 * means[0] + 1e-4 * abs(pace) else 0


@kernel
def _cyclic_order(laser: Integers, voters: np.ndarray, count: int) -> Integers:
    """Each laser in turn goes between those that are already placed and that stand around its rows in the file."""
    place, votes, placed = np.full(count, -1, np.int32), np.zeros(count), 0
    for index, row in enumerate(voters):
        before, after = _placed_neighbour(laser, place, row, -1), _placed_neighbour(laser, place, row, 1)
        if before >= 0 and after >= 0:
            for step in range((after - before) % placed):
                votes[(before + step) % placed] += 1
        if index + 1 == len(voters) or laser[voters[index + 1]] != laser[row]:
            chosen = np.argmax(votes) + 1 if placed else 0
            for other in range(count):
                place[other] += place[other] >= chosen
            place[laser[row]], placed = chosen, placed + 1
            votes[:] = 0
    return place


@inline
def _placed_neighbour(laser: Integers, place: Integers, row: int, sense: int) -> int:
    for distance in range(1, 2 * MOST_LASERS):
        other = row + sense * distance
        if not 0 <= other < len(laser) or (distance > 1 and laser[other] == laser[row]):
            break
        if place[laser[other]] >= 0:
            return place[laser[other]]
    return -1
