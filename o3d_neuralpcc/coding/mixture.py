"""Whole numbers under a mixture of bell curves that a network describes, coded alike on every machine.

A number is found by a search in steps of `LANES` spans, each step one symbol. The first spans lie closely around
the likeliest curve, so that most numbers take one step. Every number within the limits can be coded.

A network gives three runs of `CURVES` outputs: each curve's weight and its scale in units, both as powers of 2, and how
many scales it lies above its centre. The centres are the codec's guesses.
"""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.adaptive import bit_length, code_choice
from o3d_neuralpcc.coding.jit import float32, inline, int32, int64, uint64
from o3d_neuralpcc.coding.layers import FRACTION_BITS, ONE, Activations
from o3d_neuralpcc.coding.range_coder import TOTAL, Coder, Words, code_lane
from o3d_neuralpcc.coding.vectors import (
    LANE_NUMBERS,
    LANES,
    Vector,
    as_bits,
    convert,
    count_true,
    lane,
    largest,
    load,
    magnitude,
    maximum,
    minimum,
    reinterpret,
    shuffler,
    store,
    total,
    where,
)

CURVES = LANES // 2
OUTPUTS = 2 * LANES
MOST_VALUES = 2**23
"""Limits lie within this of 0, so that float32 holds every edge between two values."""
MOST_WORDS = 7
POWER_LIMITS = (-12, 20)
FURTHEST_SCALES, TAIL_POWER = 64.0, 8
"""A curve's tail is `1 / (1 + (1 + x / TAIL_POWER) ** TAIL_POWER)`, which is near a logistic's and needs no `exp`."""

_FIRST_EDGES = np.array([0, -277, -21, *range(-5, 6), 21, 277], np.int32)
_WEIGHTS, _INVERSE_SCALES, _MEANS, _EDGES, _SHARES, ROOM = 0, CURVES, LANES, 2 * LANES, 3 * LANES, 4 * LANES
_FLAT_SPAN, _NARROW_SCALE = _MEANS + CURVES, 5.0
_WIDEST_STRIDE, _LOG_OF_TWO = 2**20, 0.6931
_lower_twice, _upper_twice = (shuffler([first + lane % CURVES for lane in range(LANES)]) for first in (0, CURVES))

Mixtures = NDArray[np.float32]
"""A row of `ROOM` for each number that is ready to be coded."""


@inline
def prepare(
    mixtures: Mixtures, row: int, outputs: Activations, centres: Vector, unit: float, lowest: int, highest: int
) -> None:
    """Do all that needs no coder. In a loop of its own over many rows, the CPU overlaps this work."""
    at, outputs_at, is_weight = row * ROOM, row * outputs.shape[1], load(LANE_NUMBERS, 0) < CURVES
    logarithms = convert(load(outputs, outputs_at), np.int32)
    powers = _power_of_two(minimum(maximum(logarithms, POWER_LIMITS[0] * ONE), POWER_LIMITS[1] * ONE))
    scales = _upper_twice(powers, powers) * unit
    means = centres + convert(load(outputs, outputs_at + LANES), np.float32) * (1 / ONE) * scales
    store(mixtures, at + _WEIGHTS, where(is_weight, powers, 1 / scales))
    weights = _lower_twice(logarithms, logarithms)
    # Across a span far shorter than any curve that matters, all values are about equally likely.
    flat_span = largest(where(weights > largest(weights) - 8 * ONE, 0 - scales, -1e30)) * -0.2
    store(mixtures, at + _MEANS, where(is_weight, means + 0.5, flat_span))  # means as seen from a value's lower edge
    likeliest = bit_length(as_bits(weights == largest(weights)) & (1 << CURVES) - 1) - 1
    middle = int32(min(max(lane(means, likeliest), lowest), highest))
    scale = min(lane(scales, likeliest), float32(_WIDEST_STRIDE))
    stride = int32(scale * float32(0.8)) if scale > _NARROW_SCALE else int32(1)
    edges = where(load(LANE_NUMBERS, 0) == 0, lowest, load(_FIRST_EDGES, 0) * stride + middle)
    edges = convert(minimum(maximum(edges, lowest), highest + 1), np.float32)
    store(mixtures, at + _EDGES, edges)
    store(mixtures, at + _SHARES, _shares_below(mixtures, at, edges))


@inline
def code_number(
    coder: Coder, words: Words, decoding: bool, mixtures: Mixtures, row: int, lowest: int, highest: int, number: int
) -> tuple[Coder, int]:
    """Write or read a prepared row's number. What lies beyond a limit counts for the limit itself."""
    at, start, end, share_before, share_to_end = row * ROOM, lowest, highest + 1, float32(0), float32(0)
    for curve in range(CURVES):
        share_to_end += mixtures[uint64(row), _WEIGHTS + curve]
    edges, shares, lanes = load(mixtures, at + _EDGES), load(mixtures, at + _SHARES), load(LANE_NUMBERS, 0)
    while True:
        shares = where(edges > start, where(edges < end, shares, share_to_end), share_before)
        scale = float32(TOTAL - LANES) / (share_to_end - share_before + float32(1e-20))
        bounds = convert((shares - share_before) * scale, np.int32) + lanes
        coder, span = code_lane(coder, words, decoding, bounds, LANES - 1 - count_true(edges > number))
        start, share_before = int64(lane(edges, span)), lane(shares, span)
        if span < LANES - 1:
            end, share_to_end = int64(lane(edges, span + 1)), lane(shares, span + 1)
        if end - start <= 1:
            return coder, min(start, highest)  # only a hostile stream picks an empty span
        if end - start < mixtures[uint64(row), _FLAT_SPAN]:
            coder, choice = code_choice(coder, words, decoding, end - start, number - start)
            return coder, start + choice
        edges = convert(minimum(lanes * ((end - start + LANES - 1) // LANES) + start, end), np.float32)
        shares = _shares_below(mixtures, at, edges)


@inline
def mean_of(mixtures: Mixtures, row: int) -> float:
    """Of a prepared row's curves, by their weights."""
    is_lower = load(LANE_NUMBERS, 0) < CURVES
    weights = where(is_lower, load(mixtures, row * ROOM + _WEIGHTS), 0)
    return lane(total(weights * (load(mixtures, row * ROOM + _MEANS) - 0.5)) / total(weights), 0)


@inline
def shift_gradient(mixtures: Mixtures, row: int, by_offsets: Vector) -> Vector:
    """How a row's cost changes as all its centres move together, given the second half of its `gradients`."""
    return total(by_offsets * load(mixtures, row * ROOM + _INVERSE_SCALES))


@inline
def gradients(
    mixtures: Mixtures, row: int, centres: Vector, lowest: int, highest: int, number: int
) -> tuple[Vector, Vector]:
    """How a prepared row's cost changes with each of its outputs, for a network that learns as it codes."""
    at, is_lower = row * ROOM, load(LANE_NUMBERS, 0) < CURVES
    first, means = load(mixtures, at + _WEIGHTS), load(mixtures, at + _MEANS) - 0.5
    weights, inverse_scales = _lower_twice(first, first), _upper_twice(first, first)
    means, centres = _lower_twice(means, means), _lower_twice(centres, centres)
    # A wide curve's share of one value is lost in rounding, so it is taken over many values, and divided.
    half_width, middle = maximum(inverse_scales * 0.5, 1 / 64), (float32(number) - means) * inverse_scales
    away = middle + where(is_lower, 0 - half_width, half_width)
    away = where(is_lower, away - float32(1e4 * (number == lowest)), away + float32(1e4 * (number == highest)))
    base = minimum(magnitude(away), 1000) * (1 / TAIL_POWER) + 1
    odds = base * base
    odds *= odds
    odds *= odds
    tail = 1 / (odds + 1)
    density = tail * (1 - tail) / base
    # Above the middle a share is counted from the top, where floats are fine enough for it.
    share = where(middle < 0, where(away < 0, tail, 1 - tail), where(away < 0, tail - 1, 0 - tail))
    weights = weights / (total(weights) * 0.5)
    parts = weights * inverse_scales * 0.5 / half_width
    chances = maximum(_across(share) * parts, 0) + 1e-20
    per_chance = 2 / total(chances)
    by_offset = _across(density) * parts * per_chance
    by_scale = _across(density * (away + (means - centres) * inverse_scales)) * parts * per_chance
    by_scale = where(per_chance > 1e15, -1, by_scale)  # far from every curve, the slopes are lost in rounding
    by_logarithms = where(is_lower, weights - chances * per_chance, by_scale) * _LOG_OF_TWO
    return by_logarithms, where(is_lower, by_offset, 0)


@inline
def _across(values: Vector) -> Vector:
    """The upper edge's less the lower edge's, for each curve, twice."""
    return _upper_twice(values, values) - _lower_twice(values, values)


@inline
def _shares_below(mixtures: Mixtures, at: int, edges: Vector) -> Vector:
    """Every step rounds monotonically, so a higher edge never gets a lower share."""
    shares, flat = edges * 0, mixtures.reshape(-1)
    for curve in range(uint64(at), uint64(at + CURVES)):
        away = (edges - flat[curve + uint64(_MEANS)]) * flat[curve + uint64(_INVERSE_SCALES)]
        odds = minimum(magnitude(away), FURTHEST_SCALES) * (1 / TAIL_POWER) + 1
        odds *= odds
        odds *= odds
        tail = flat[curve] / (odds * odds + 1)
        shares += where(away < 0, tail, flat[curve] - tail)
    return shares


@inline
def _power_of_two(exponents: Vector) -> Vector:
    """Of fixed-point exponents, to 0.3%: a parabola for the mantissa."""
    fraction = exponents & (ONE - 1)
    bits = (exponents + 127 * ONE << 23 - FRACTION_BITS) - fraction * (ONE - fraction) * 44
    return reinterpret(bits, np.float32)
