"""What the networks see of a patch, and their guesses. Differences are in units of the misses around the point."""

import numpy as np

from neuralpcc_predictive import kriging, taps
from neuralpcc_predictive.kriging import TERMS
from neuralpcc_predictive.lanes import LARGEST, dot, get, get_three, put, put_each, within, zeros
from neuralpcc_predictive.learner import Singles
from neuralpcc_predictive.nearest import NEIGHBOURS
from neuralpcc_predictive.patches import (
    MISS,
    MODELS,
    OWN,
    PATCH_FEATURES,
    PLACE,
    ROUGH,
    SMOOTH,
    STEERED,
    USUAL_MISS,
    VALUE,
    Patches,
    field,
    gather,
    guess_alone,
    guide,
    keep_records,
    usual_slope,
)
from neuralpcc_predictive.strand import Room, Strand
from o3d_neuralpcc.coding import mixture
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.mixture import CURVES
from o3d_neuralpcc.coding.squares import transpose
from o3d_neuralpcc.coding.vectors import LANES, Vector, convert, magnitude, maximum, minimum, sqrt, where

# Where each run of features starts.
_WHERE, _LIKELY_MISSES, _OTHER_CHANNELS, _GUESSES = 0, 11, 17, 25
_LEVELS, _UNEXPLAINED, _MISSES, _VALUES = 33, 40, 54, 60
_FOLLOWING_SLOPE = 0.25  # colours rise together, and a normal's components do not
_PER_CELL = 2.0**-23
_CLOSE_TERMS, _FILTERED_RANKS, _MOMENTS = 4, 12, 9


@kernel
def describe_patches(strand: Strand, room: Room, patches: Patches, step: int, channel: int) -> None:
    strand, room, patches = borrow((strand, room, patches))
    near, features = patches.near, patches.features
    if channel == 0:
        gather(patches, strand.cells, step)
        guess_alone(patches)
        _describe_place(features, near, patches.offsets, patches.systems, strand.shift)
    guide(patches, channel)
    (smooth, rough, steered), (mean, unit) = get_three(patches.guided, channel * MODELS), _centre(patches, channel)
    per_unit, last_miss = 1 / unit, field(near, 0, MISS + channel)
    _describe_neighbours(features, near, patches.unexplained, patches.alone, channel, mean, per_unit)
    _describe_surprises(features, patches.systems, channel, per_unit)
    if channel == 0:
        _describe_later_channels(features, near, patches.alone, patches.sizes, per_unit)
        likest, unlikeness = field(near, 1, VALUE) - field(near, 0, VALUE), zeros()
        nearest, follower = zeros(), smooth
    else:
        _describe_earlier_channels(features, near, patches.sizes, channel, per_unit)
        likest, unlikeness, nearest, follower = _following_guesses(near, patches.alone, patches.moments, channel)

    taps.inherit(patches.taps, patches.kept_taps, patches.nearest, (step + 1) * LANES, channel)
    others = (smooth - rough) * 2, (steered - mean) * 3, follower - mean, last_miss, unit * 0.3
    _fill_tap_inputs(patches.tap_inputs, near, patches.offsets, features, channel, others, per_unit)
    correction = taps.filtered(patches.taps, patches.tap_inputs) * unit

    alone = get(patches.alone, channel * MODELS + ROUGH)
    _put_scaled(features, _GUESSES, (smooth - mean, rough - mean, magnitude(steered - mean), correction), per_unit * 4)
    apart = likest - mean, nearest - mean, (follower - mean) * 2, alone - mean
    _put_scaled(features, _GUESSES + 4, apart, per_unit)
    bases = _describe_level(features, near, channel, float32(strand.highest[channel]), mean, unit)
    put_each(features, _LEVELS + 4, (unit, get(patches.sizes, channel) * per_unit, unlikeness))

    guesses = mean, mean, smooth, rough, steered, follower, likest, nearest
    for curve in range(CURVES):
        put(patches.square, curve, guesses[curve] + (field(near, 0, VALUE + channel) - convert(bases, np.float32)))
    one, two = get(features, _UNEXPLAINED) * unit * 0.5, get(features, _UNEXPLAINED + 1) * unit * 0.5
    terms = smooth - mean, rough - mean, steered - mean, follower - mean, correction * 2, last_miss * 0.25, one, two
    put_each(patches.square, CURVES, terms)
    transpose(patches.square, 0, LANES, room.guesses, 0, LANES)
    for item in range(0, PATCH_FEATURES, LANES):
        transpose(features, item * LANES, LANES, room.raw, item, PATCH_FEATURES)
    put(room.bases, 0, bases)
    put(room.units, 0, unit * 0.25)


@kernel
def finish_patches(strand: Strand, room: Room, patches: Patches, mixtures: Singles, step: int, channel: int) -> None:
    """Take in a channel's values, once they are coded."""
    strand, room, patches, mixtures = borrow((strand, room, patches, mixtures))
    near, own = patches.near, OWN * LANES
    for number in range(LANES):
        row = min(step * LANES + number, len(strand.values) - 1)
        near[own + VALUE + channel, number] = strand.values[uint64(row), channel]
        near[own + MISS + channel, number] = room.bases[number] + mixture.mean_of(mixtures, number)
    value, (mean, unit) = field(near, OWN, VALUE + channel), _centre(patches, channel)
    put(near, own + MISS + channel, within(value - field(near, OWN, MISS + channel), LARGEST))
    above = value - field(near, 0, VALUE + channel)
    taps.hand_on(
        patches.taps, patches.tap_inputs, (above - mean) / unit, patches.kept_taps, (step + 1) * LANES, channel
    )
    for row in range(channel * NEIGHBOURS, (channel + 1) * NEIGHBOURS):
        put(patches.unexplained, row, get(patches.unexplained, row) - above)
    if channel == strand.values.shape[1] - 1:
        keep_records(patches, step)


@inline
def _centre(patches: Patches, channel: int) -> tuple[Vector, Vector]:
    """The mean of the guesses, and the unit."""
    smooth, rough, steered = get_three(patches.guided, channel * MODELS)
    unit = get(patches.sizes, channel) * 0.6 + field(patches.near, OWN, USUAL_MISS + channel) * 0.4 + 0.5
    return (smooth + rough + steered) * (1 / 3), unit


@inline
def _describe_place(features: Singles, near: Singles, offsets: Singles, systems: Singles, pixel_shift: int) -> None:
    """A pixel's parity tells which of its colours the camera measured, and whether it shares its chroma."""
    x, y, z = get_three(near, OWN * LANES + PLACE)
    put_each(features, _WHERE, (zeros() + 3, x * _PER_CELL, y * _PER_CELL, z * _PER_CELL, *get_three(offsets, 0)))
    column, line = _parity(x, pixel_shift), _parity(y, pixel_shift)
    sureness = kriging.deviation(systems, STEERED) / kriging.deviation(systems, SMOOTH)
    put_each(features, _WHERE + 7, (column * 3, line * 3, column * line * 3, sureness * 2))


@inline
def _describe_neighbours(
    features: Singles, near: Singles, unexplained: Singles, alone: Singles, channel: int, mean: Vector, per_unit: Vector
) -> None:
    for rank in range(_MISSES - _UNEXPLAINED):
        put(features, _UNEXPLAINED + rank, (get(unexplained, channel * NEIGHBOURS + rank) - mean) * per_unit * 0.5)
    for rank in range(_VALUES - _MISSES):
        put(features, _MISSES + rank, field(near, rank, MISS + channel) * per_unit)
    # Nothing explains the first channel, so it has room for the second's values.
    shown = max(channel, 1)
    centre = field(near, 0, VALUE + shown) + (mean if channel else get(alone, shown * MODELS))
    for rank in range(PATCH_FEATURES - _VALUES):
        put(features, _VALUES + rank, (field(near, rank, VALUE + shown) - centre) * per_unit * 0.5)


@inline
def _describe_surprises(features: Singles, systems: Singles, channel: int, per_unit: Vector) -> None:
    for model in range(MODELS):
        close = kriging.likely_miss(systems, model, channel, 0, _CLOSE_TERMS)
        far = kriging.likely_miss(systems, model, channel, _CLOSE_TERMS, TERMS)
        put_each(features, _LIKELY_MISSES + 2 * model, (close * per_unit * 2, far * per_unit * 2))


@inline
def _describe_level(
    features: Singles, near: Singles, channel: int, highest: float, mean: Vector, unit: Vector
) -> Vector:
    """Noise depends on brightness, and values pile up at their limits. Return the whole numbers nearest the guess."""
    value = minimum(maximum(field(near, 0, VALUE + channel) + mean, 0), highest)
    bases = convert(value + 0.5, np.int64)
    chroma = value - (field(near, OWN, VALUE + channel - 1) if channel else value)
    fraction = (value - convert(bases, np.float32)) * 2 / (unit + 0.5)
    limits = 8 * unit / (value + unit) - 8 * unit / (highest - value + unit)
    put_each(features, _LEVELS, (value * (4 / (highest + 1)), chroma * (16 / (highest + 1)), fraction, limits))
    return bases


@inline
def _parity(cells: Vector, shift: int) -> Vector:
    return convert((convert(cells, np.int32) >> shift & 1) * 2 - 1, np.float32) * float32(shift > 0)


@inline
def _describe_later_channels(
    features: Singles, near: Singles, alone: Singles, sizes: Singles, per_unit: Vector
) -> None:
    for other in range(1, 3):
        smooth, rough, steered = get_three(alone, other * MODELS)
        seen = (smooth - rough) * 2, (steered - rough) * 2, field(near, 0, MISS + other), get(sizes, other)
        _put_scaled(features, _OTHER_CHANNELS + 4 * (other - 1), seen, per_unit)


@inline
def _describe_earlier_channels(
    features: Singles, near: Singles, sizes: Singles, channel: int, per_unit: Vector
) -> None:
    for back in range(2):
        known = max(channel - 1 - back, 0)
        miss = field(near, OWN, MISS + known)
        relative = miss / (get(sizes, known) + 0.5)
        seen = miss * per_unit, relative, magnitude(relative), _unlikeness(near, back, channel)
        put_each(features, _OTHER_CHANNELS + 4 * back, seen)


@inline
def _unlikeness(near: Singles, rank: int, channel: int) -> Vector:
    """Of a neighbour to the point, in the channels before."""
    total = zeros()
    for known in range(channel):
        total += magnitude(field(near, OWN, VALUE + known) - field(near, rank, VALUE + known))
    return total


@inline
def _following_guesses(near: Singles, alone: Singles, moments: Singles, channel: int) -> tuple[Vector, ...]:
    """Three that move as the channel before did, if this one tends to. They are exact where a colour repeats.

    They start from the likest neighbour, whose unlikeness comes second, from the nearest, and from the rough guess.
    """
    share = where(usual_slope(moments, channel, 0) > _FOLLOWING_SLOPE, zeros() + 1, 0)
    likest, least = zeros(), zeros() + LARGEST
    for rank in range(NEIGHBOURS):
        unlikeness = _unlikeness(near, rank, channel) + float32(rank / NEIGHBOURS * 3)
        step = field(near, rank, VALUE + channel) - field(near, rank, VALUE + channel - 1) * share
        likest, least = where(unlikeness < least, step, likest), minimum(unlikeness, least)
    known = field(near, OWN, VALUE + channel - 1) * share
    nearest = known - field(near, 0, VALUE + channel - 1) * share
    follower = get(alone, channel * MODELS + ROUGH) + nearest - get(alone, (channel - 1) * MODELS + ROUGH) * share
    return likest + known - field(near, 0, VALUE + channel), least, nearest, follower


@inline
def _fill_tap_inputs(
    inputs: Singles,
    near: Singles,
    offsets: Singles,
    features: Singles,
    channel: int,
    others: tuple[Vector, ...],
    per_unit: Vector,
) -> None:
    """The neighbours' misses by direction, as their first and second moments; `others`; and the other channels."""
    for moment in range(_MOMENTS):
        put(inputs, moment, zeros())
    for rank in range(_FILTERED_RANKS):
        x, y, z = offset = get_three(offsets, 3 * rank)
        pull = 1 / (dot(offset, offset) + 0.1)
        miss = field(near, rank, MISS + channel) * pull * sqrt(pull) * per_unit * 0.5
        powers = x, y, z, x * x, y * y, z * z, x * y * 2, x * z * 2, y * z * 2
        for moment in range(_MOMENTS):
            put(inputs, moment, get(inputs, moment) + miss * powers[moment])
    _put_scaled(inputs, _MOMENTS, others, per_unit)
    put_each(inputs, _MOMENTS + len(others), (get(features, _OTHER_CHANNELS), get(features, _OTHER_CHANNELS + 4)))
    for tap in range(taps.TAPS):
        put(inputs, tap, within(get(inputs, tap), 64))


@inline
def _put_scaled(table: Singles, row: int, vectors: tuple[Vector, ...], scale: Vector) -> None:
    for index in range(len(vectors)):
        put(table, row + index, vectors[index] * scale)
