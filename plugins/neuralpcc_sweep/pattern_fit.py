"""Finds a delay for each lane and a list of clock readings, so that each value is about one of each added up.

Only the encoder runs this. Values are fixed-point integers, and all arithmetic on them wraps at 64 bits.
"""

from dataclasses import dataclass

import numpy as np

from neuralpcc_sweep.pattern_columns import Longs
from neuralpcc_sweep.pattern_layout import Integers
from o3d_neuralpcc.coding.jit import kernel

SAMPLES_PER_LANE = 31
EXACT_SHARE = 0.95
TICK_PREFERENCE = 0.85
RAREST_READING = 32
"""A reading that this many times fewer rows share than share the commonest one is taken for a mistake in the lanes."""
LONGEST_WALK = 8
MEAN, MIDRANGE = 0, 1


@dataclass(frozen=True)
class Fit:
    delays: Longs
    readings: Longs
    steps: Integers
    """Which of the readings each row has."""


def fit_pattern(values: Longs, lanes: Integers, ticks: Integers, tolerance: int) -> Fit:
    """`tolerance` is how far rounding may have moved apart values that were made from one reading."""
    delays, rounded = _delays(values, lanes, ticks, tolerance)
    clock = values - delays.take(lanes)
    readings = _common_readings(np.sort(clock), tolerance if rounded else 0)
    steps = _nearest(clock, readings)
    if rounded:
        # Rounding errors have sharp bounds, so their extremes place a reading best. A delay has many rows, and its
        # extremes would tell only of the worst readings.
        readings += _usual_errors(values, steps, readings, lanes, delays, tolerance)[MIDRANGE]
        delays += _usual_errors(values, lanes, delays, steps, readings, tolerance)[MEAN]
        readings += _usual_errors(values, steps, readings, lanes, delays, tolerance)[MIDRANGE]
    return Fit(delays, readings, steps)


def _delays(values: Longs, lanes: Integers, ticks: Integers, tolerance: int) -> tuple[Longs, bool]:
    """Each lane's usual difference from the fullest lane, and whether rounding blurs those differences."""
    sample_rows, fullest_rows = _sample_lanes(lanes, int(lanes.max()) + 1)
    sample, marks = values[sample_rows], np.sort(values[fullest_rows])
    by_tick = fullest_rows[ticks[fullest_rows].argsort(kind="stable")]
    # Where lanes count their ticks from different starts, the row of the same firing is the next in value instead.
    partners = (
        values[by_tick.take(ticks[by_tick].searchsorted(ticks[sample_rows]), mode="clip")],
        marks.take(marks.searchsorted(sample, "right") - 1, mode="clip"),
        marks.take(marks.searchsorted(sample), mode="clip"),
    )
    differences = np.sort(sample - np.stack(partners))
    medians = differences[..., SAMPLES_PER_LANE // 2]
    errors = np.abs(differences - medians[..., None])
    close, exact = (errors <= tolerance).sum(-1), (errors == 0).sum(-1)
    # On an even clock any partner fits, but only the same one for all lanes keeps a firing's rows on one reading.
    by_value = close[0].sum() < TICK_PREFERENCE * close.max(0).sum()
    best = (close + exact).argmax(0) * by_value, np.arange(len(sample))
    return medians[best], bool(exact[best].sum() < EXACT_SHARE * close[best].sum())


@kernel
def _sample_lanes(lanes: Integers, lane_count: int) -> tuple[Longs, Longs]:
    """Rows from all along each lane, and all the rows of the fullest lane."""
    starts = np.zeros(lane_count + 1, np.int64)
    for lane in lanes:
        starts[np.uint64(lane + 1)] += 1
    fullest, most = 0, 0
    for lane in range(lane_count):
        if starts[lane + 1] > most:
            fullest, most = lane, starts[lane + 1]
        starts[lane + 1] += starts[lane]
    ends, by_lane = starts.copy(), np.zeros(len(lanes) + 1, np.int64)
    for row in range(len(lanes)):
        lane = np.uint64(lanes[row])
        by_lane[np.uint64(ends[lane])] = row
        ends[lane] += 1
    sample = np.empty((lane_count, SAMPLES_PER_LANE), np.int64)
    for lane in range(lane_count):
        for index in range(SAMPLES_PER_LANE):
            sample[lane, index] = by_lane[starts[lane] + (ends[lane] - starts[lane]) * index // SAMPLES_PER_LANE]
    return sample, by_lane[starts[fullest] : ends[fullest]]


@kernel
def _common_readings(ordered: Longs, tolerance: int) -> Longs:
    """The middles of the groups of sorted values that lie within `tolerance`, without the rare groups."""
    middles, sizes = np.empty(len(ordered), np.int64), np.empty(len(ordered), np.int64)
    groups, first, largest = 0, 0, 0
    for row in range(1, len(ordered) + 1):
        if row == len(ordered) or np.uint64(ordered[row] - ordered[first]) > np.uint64(tolerance):
            middles[groups], sizes[groups] = ordered[(first + row) // 2], row - first
            groups, first, largest = groups + 1, row, max(largest, row - first)
    kept = 0
    for group in range(groups):
        middles[kept] = middles[group]
        kept += sizes[group] * RAREST_READING > largest
    return middles[:kept]


@kernel
def _nearest(clock: Longs, readings: Longs) -> Integers:
    """The index of the nearest of the rising `readings`. It is mostly that of the row before, or next to it."""
    bounds = np.empty(len(readings) - 1, np.int64)  # the last value that belongs to each reading
    for step in range(len(bounds)):
        bounds[step] = readings[step] + np.int64(np.uint64(readings[step + 1] - readings[step]) >> np.uint64(1))
    steps, step = np.empty(len(clock), np.int32), 0
    for row in range(len(clock)):
        value, walked = clock[row], 0
        while step < len(bounds) and value > bounds[np.uint64(step)] and walked < LONGEST_WALK:
            step, walked = step + 1, walked + 1
        while step > 0 and value <= bounds[np.uint64(step - 1)] and walked < LONGEST_WALK:
            step, walked = step - 1, walked + 1
        if walked == LONGEST_WALK:
            step = int(np.searchsorted(bounds, value))
        steps[row] = step
    return steps


@kernel
def _usual_errors(
    values: Longs, keys: Integers, table: Longs, other_keys: Integers, other: Longs, tolerance: int
) -> Longs:
    """The `MEAN` and the `MIDRANGE` of the errors within `tolerance`, over the rows of each entry of `table`."""
    least, most = np.full(len(table), tolerance), np.full(len(table), -tolerance)
    sums, counts = np.zeros(len(table), np.int64), np.zeros(len(table), np.int64)
    for row in range(len(values)):
        key = np.uint64(keys[row])
        error = values[row] - table[key] - other[np.uint64(other_keys[row])]
        if -tolerance <= error <= tolerance:
            least[key], most[key] = min(least[key], error), max(most[key], error)
            sums[key] += error
            counts[key] += 1
    usual = np.empty((2, len(table)), np.int64)
    for entry in range(len(table)):
        usual[MEAN, entry] = (sums[entry] + counts[entry] // 2) // max(counts[entry], 1)
        usual[MIDRANGE, entry] = (least[entry] + most[entry]) // 2
    return usual
