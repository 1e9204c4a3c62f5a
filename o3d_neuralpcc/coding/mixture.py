"""Whole numbers under a mixture of bell curves that a network describes, coded alike on every machine.

A number is found by a search in steps of `LANES` spans, each step one symbol. The first spans are single values around
the likeliest curve, so that most numbers take one step. Every number within the limits can be coded.

A network gives three runs of `CURVES` outputs: each curve's weight and its scale in units, both as powers of 2, and how
many scales it lies above its centre. The centres are the codec's guesses.
"""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.adaptive import bit_length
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

_FIRST_EDGES = np.array([-4 * MOST_VALUES, -277, -21, *range(-5, 6), 21, 277], np.int32)
_WEIGHTS, _INVERSE_SCALES, _MEANS, _EDGES, _SHARES, ROOM = 0, CURVES, LANES, 2 * LANES, 3 * LANES, 4 * LANES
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
    store(mixtures, at + _MEANS, means + 0.5)  # as seen from a value's lower edge
    weights = _lower_twice(logarithms, logarithms)
    likeliest = bit_length(as_bits(weights == largest(weights)) & (1 << CURVES) - 1) - 1
    middle = int32(min(max(lane(means, likeliest), lowest), highest))
    edges = convert(minimum(maximum(load(_FIRST_EDGES, 0) + middle, lowest), highest + 1), np.float32)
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
        edges = convert(minimum(lanes * ((end - start + LANES - 1) // LANES) + start, end), np.float32)
        shares = _shares_below(mixtures, at, edges)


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
