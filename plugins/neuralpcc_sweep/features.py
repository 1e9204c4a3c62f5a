"""What the networks see of a point's neighbours, and their guesses for its value.

Differences are in units of the scan's noise, so that one network serves every sensor, precision and unit of length.
"""

import numpy as np

from neuralpcc_sweep.wavefront import LAST_NEAREST, NEAREST, NEXT, WINDOW_BEFORE, Lists, Singles
from o3d_neuralpcc.coding.adaptive import bit_length
from o3d_neuralpcc.coding.jit import float32, inline, uint64
from o3d_neuralpcc.coding.layers import Activations, companded
from o3d_neuralpcc.coding.vectors import (
    LANES,
    Vector,
    as_bits,
    convert,
    join,
    lane,
    load,
    load_half,
    magnitude,
    minimum,
    store,
    total,
    where,
)

RANGE_FEATURES, INTENSITY_FEATURES = 4 * LANES, 6 * LANES
# A laser's traits. The first two take a column's angle to a point's, and the next describe it to the network.
PHASE, PARALLAX, SLOPE, FIRST_GAP, SECOND_GAP, PACE, ROUGHNESS = range(TRAITS := 7)

_HALF = LANES // 2
_WINDOW = np.arange(_HALF, dtype=np.float32) - WINDOW_BEFORE  # the angles of a window with no point missing


@inline
def compand(raw: Singles, features: Activations, rows: int) -> None:
    for at in range(0, rows * raw.shape[1], LANES):
        store(features, at, convert(companded(load(raw, at)), np.int16))


@inline
def describe_range(
    lists: Lists, laser: int, traits: Singles, unit: float, raw: Singles, guesses: Singles, row: int
) -> None:
    """Guesses are relative to the laser's last range."""
    ranges, at, first = lists.values, lists.places[laser, NEXT], row * RANGE_FEATURES
    last, per_unit = ranges[at - 1], float32(1) / unit
    earlier, before = load(ranges, at - 1 - LANES) - last, ranges[at - 2] - last
    above, higher = _window(lists, ranges, laser, 0), _window(lists, ranges, laser, 1)
    was_above, was_higher = _by_last_point(lists, ranges, laser, 0), _by_last_point(lists, ranges, laser, 1)
    # Where a surface goes on from laser to laser, the ranges change in proportion.
    trends = join((above - was_above) * _ratio(last, was_above), (higher - was_higher) * _ratio(last, was_higher))
    store(raw, first, (join(load_half(ranges, at - 1 - _HALF), above) - last) * per_unit)
    store(raw, first + LANES, trends * per_unit)
    store(raw, first + 2 * LANES, _angles(lists, laser))

    # Behind an edge, the surface that was last left often comes back.
    jump = float32(8) * unit + float32(6) * min(abs(before), abs(ranges[at - 3] - ranges[at - 2]))
    jumps = as_bits(magnitude(earlier) > jump)
    left = lane(earlier, bit_length(jumps) - 1)
    bend = min(abs(ranges[at - 3] - last - before - before) * per_unit, float32(4))
    traits[laser, ROUGHNESS] += (bend + float32(0.01) - traits[laser, ROUGHNESS]) * float32(1 / 16)
    others = (
        last * per_unit * float32(1 / 256),
        last * per_unit * traits[laser, PACE],
        (unit - float32(0.7)) * float32(4),
        traits[laser, ROUGHNESS] * float32(8),
        traits[laser, SLOPE],
        traits[laser, FIRST_GAP],
        traits[laser, SECOND_GAP],
        (was_above - last) * per_unit,
        (was_higher - last) * per_unit,
        (lane(higher, WINDOW_BEFORE) - last) * per_unit,
        left * per_unit,
        float32(LANES - bit_length(jumps)),
        (ranges[at - 3] - last - before - before) * per_unit,
        (lane(above, WINDOW_BEFORE) - was_above + before) * per_unit,
        lane(total(minimum(magnitude(earlier) * per_unit, 4)), 0) * float32(1 / 4),
        lane(total(where(magnitude(earlier) < jump, earlier, 0)), 0) * per_unit * float32(1 / 4),
    )
    for index, value in enumerate(others):
        raw[row, 3 * LANES + index] = value
    nearest, following = lane(above, WINDOW_BEFORE) - last, lane(above, WINDOW_BEFORE + 1) - last
    for index, value in enumerate((-before, nearest, following, left, lane(trends, WINDOW_BEFORE), before)):
        guesses[row, 2 + index] = value


@inline
def describe_intensity(
    lists: Lists, laser: int, traits: Singles, unit: float, highest: int, raw: Singles, guesses: Singles, row: int
) -> None:
    """Guesses are relative to the laser's last intensity."""
    values, ranges, at, first = lists.values, lists.ranges, lists.places[laser, NEXT], row * INTENSITY_FEATURES
    last, distance, per_unit = values[at - 1], ranges[at], float32(1) / unit
    earlier = load(values, at - 1 - LANES)
    above, higher = _window(lists, values, laser, 0), _window(lists, values, laser, 1)
    store(raw, first, (earlier - last) * per_unit)
    store(raw, first + LANES, (join(above, higher) - last) * per_unit)
    store(raw, first + 2 * LANES, _angles(lists, laser))
    store(raw, first + 3 * LANES, load(ranges, at - _HALF) - distance)
    store(raw, first + 4 * LANES, join(_window(lists, ranges, laser, 0), _window(lists, ranges, laser, 1)) - distance)

    lit = lane(total(minimum(earlier, 1)), 0)  # many sensors give 0 where they have no reading
    mean, share = lane(total(earlier), 0) / max(lit, float32(1)), float32(8) / float32(highest + 1)
    change = min(abs(last - values[at - 2]) * per_unit, float32(8))
    traits[laser, ROUGHNESS] += (change + float32(0.01) - traits[laser, ROUGHNESS]) * float32(1 / 32)
    was_above, nearest = _by_last_point(lists, values, laser, 0), lane(above, WINDOW_BEFORE)
    others = (
        last,
        last * share,
        last * per_unit,
        mean * share,
        mean * per_unit,
        (mean - last) * per_unit,
        float32(LANES) - lit,
        values[at - 2],
        nearest,
        (nearest - was_above) * per_unit,
        unit,
        distance * float32(1 / 256),
        traits[laser, ROUGHNESS] * float32(8),
        traits[laser, SLOPE],
        traits[laser, SLOPE] + float32(4),  # finer where the lasers of a car's sensor meet the road
        traits[laser, FIRST_GAP],
    )
    for index, value in enumerate(others):
        raw[row, 5 * LANES + index] = value
    nearby = (values[at - 2], values[at - 3], nearest, mean, nearest - was_above + last, float32(0))
    for index, value in enumerate(nearby):
        guesses[row, 2 + index] = value - last


@inline
def _window(lists: Lists, values: Singles, laser: int, step: int) -> Vector:
    return load_half(values, lists.places[laser, NEAREST + step] - WINDOW_BEFORE)


@inline
def _by_last_point(lists: Lists, values: Singles, laser: int, step: int) -> float:
    return values[uint64(lists.places[laser, LAST_NEAREST + step])]


@inline
def _ratio(own: float, other: float) -> float:
    return min(own / max(other, float32(1)), float32(4))


@inline
def _angles(lists: Lists, laser: int) -> Vector:
    """How far the laser's last steps, and the window above, are from having a point at every firing."""
    angles, at = lists.angles, lists.places[laser, NEXT]
    steps = load_half(angles, at + 1 - _HALF) - load_half(angles, at - _HALF) - 1
    return join(steps, _window(lists, angles, laser, 0) - angles[at] - load_half(_WINDOW, 0)) * 4
