"""A *patch* is a point and its nearest coded points. Here each lane's patch is gathered, and guessed by kriging."""

from typing import NamedTuple

import numpy as np

from neuralpcc_predictive import kriging, surface
from neuralpcc_predictive.kriging import SYSTEM, TERMS, surprises
from neuralpcc_predictive.lanes import (
    LARGEST,
    dot,
    get,
    get_three,
    less,
    plus,
    put,
    put_each,
    times,
    within,
    within_three,
    zeros,
)
from neuralpcc_predictive.learner import Singles
from neuralpcc_predictive.nearest import NEIGHBOURS, Slots, find_nearest
from neuralpcc_predictive.strand import MOST_CHANNELS, Strand
from neuralpcc_predictive.taps import KEPT_SLOTS, TAPS
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.products import aligned_rows
from o3d_neuralpcc.coding.squares import transpose
from o3d_neuralpcc.coding.vectors import LANES, Vector, magnitude, sqrt

PATCH_FEATURES = 4 * LANES
VALUE_BITS = 20
"""Of the highest value, so that float32 holds the sums of a few."""
# A point's record: its cell; each channel's value, last miss and usual miss around it; and the values' gradient.
PLACE, VALUE, MISS, USUAL_MISS, _GRADIENT = 0, 3, 6, 9, 12
OWN = NEIGHBOURS
"""The rank under which the point's own record is built."""
SMOOTH, ROUGH, STEERED, MODELS = range(4)
# For each model of kriging: its smoothness and noise, and how much it flattens the patch and follows its edges.
_SETTINGS = np.array([[1, 0.01, 0.6, 0], [0.15, 0.12, 0.3, 0], [0.5, 0.01, 0.6, 1.5]], np.float32)
_SPAN_RANKS, _GRADIENT_RANKS = 8, 5


class Patches(NamedTuple):
    """After the first three, each table has a lane's patch in each column."""

    nearest: Slots
    records: Singles
    kept_taps: Singles
    near: Singles
    """The neighbours' records, and the point's."""
    offsets: Singles
    bent_offsets: Singles
    systems: Singles
    alone: Singles
    guided: Singles
    """Each channel's guess by each model, above the nearest value: without the channels before, and with them."""
    unexplained: Singles
    """For each channel, the neighbours' values above the nearest one, less what the channels before account for."""
    moments: Singles
    """Running sums, for the usual slope of each channel on each one before."""
    sizes: Singles
    """Each channel's misses nearby."""
    taps: Singles
    tap_inputs: Singles
    features: Singles
    square: Singles
    """Room to transpose in."""

    @staticmethod
    def of(strand: Strand) -> "Patches":
        nearest = find_nearest(strand.cells)
        records = aligned_rows(len(nearest), LANES, np.float32)
        records[:LANES, VALUE : VALUE + len(strand.highest)] = strand.highest >> 1
        guesses, offsets = MOST_CHANNELS * MODELS, 3 * (NEIGHBOURS + 1)
        rows = {
            "kept_taps": MOST_CHANNELS * min(len(nearest), KEPT_SLOTS),
            "near": (OWN + 1) * LANES,
            "offsets": offsets,
            "bent_offsets": offsets,
            "systems": MODELS * SYSTEM,
            "alone": guesses,
            "guided": guesses,
            "unexplained": MOST_CHANNELS * NEIGHBOURS,
            "moments": 2 * MOST_CHANNELS,
            "sizes": MOST_CHANNELS,
            "taps": TAPS,
            "tap_inputs": TAPS,
            "features": PATCH_FEATURES,
            "square": LANES,
        }
        tables = {name: aligned_rows(count, LANES, np.float32) for name, count in rows.items()}
        return Patches(nearest, records, **tables)


@inline
def field(near: Singles, rank: int, item: int) -> Vector:
    return get(near, rank * LANES + item)


@kernel
def gather(patches: Patches, cells: np.ndarray, step: int) -> None:
    """Fetch the records, and measure the offsets in units of the patch's own size."""
    patches, cells = borrow((patches, cells))
    near, offsets = patches.near, patches.offsets
    for number in range(LANES):
        row = step * LANES + number
        for rank in range(NEIGHBOURS):
            put(near, rank * LANES + number, get(patches.records, patches.nearest[uint64(row + LANES), rank]))
        for axis in range(3):
            near[OWN * LANES + PLACE + axis, number] = cells[uint64(min(row, len(cells) - 1)), axis]
    squares = zeros()
    for rank in range(NEIGHBOURS):
        transpose(near, rank * LANES * LANES, LANES, near, rank * LANES * LANES, LANES)
        offset = less(get_three(near, rank * LANES + PLACE), get_three(near, OWN * LANES + PLACE))
        put_each(offsets, 3 * rank, offset)
        squares += dot(offset, offset) * float32(rank < _SPAN_RANKS)
    per_span = 1 / sqrt(squares * (0.5 / _SPAN_RANKS) + 1)
    for item in range(3 * NEIGHBOURS):
        put(offsets, item, within(get(offsets, item) * per_span, 16))
    _weigh_misses(near, offsets, patches.sizes)


@inline
def _weigh_misses(near: Singles, offsets: Singles, sizes: Singles) -> None:
    weights = zeros()
    weighted = even = usual = (zeros(), zeros(), zeros())
    for rank in range(NEIGHBOURS):
        offset, (first, second, third) = get_three(offsets, 3 * rank), get_three(near, rank * LANES + MISS)
        pull, misses = 1 / (dot(offset, offset) + 0.3), (magnitude(first), magnitude(second), magnitude(third))
        weights, weighted = weights + pull * pull, plus(weighted, times(misses, pull * pull))
        even, usual = plus(even, misses), plus(usual, get_three(near, rank * LANES + USUAL_MISS))
    size = plus(times(weighted, 0.7 / weights), times(even, float32(0.3 / NEIGHBOURS)))
    put_each(sizes, 0, size)
    usual = plus(times(size, float32(0.25)), times(usual, float32(0.75 / NEIGHBOURS)))
    put_each(near, OWN * LANES + USUAL_MISS, within_three(usual, LARGEST))


@kernel
def guess_alone(patches: Patches) -> None:
    patches = borrow(patches)
    near, systems = patches.near, patches.systems
    normal, edges = surface.normal_of(patches.offsets), surface.edges_of(near, _GRADIENT, LANES)
    for model in range(MODELS):
        flattening, steering = _SETTINGS[model, 2], _SETTINGS[model, 3]
        for rank in range(NEIGHBOURS):
            offset = surface.bent(get_three(patches.offsets, 3 * rank), normal, flattening, edges, steering)
            put_each(patches.bent_offsets, 3 * rank, offset)
        for channel in range(MOST_CHANNELS):
            for term in range(TERMS):
                above = field(near, term + 1, VALUE + channel) - field(near, 0, VALUE + channel)
                put(systems, surprises(model, channel) + term, above)
        kriging.solve(systems, model, patches.bent_offsets, _SETTINGS[model, 0], _SETTINGS[model, 1])
        for channel in range(MOST_CHANNELS):
            put(patches.alone, channel * MODELS + model, kriging.guess(systems, model, channel))


@kernel
def guide(patches: Patches, channel: int) -> None:
    """Add to each guess a share of its misses in the channels before, as the neighbours' surprises suggest."""
    patches = borrow(patches)
    near, systems, unexplained = patches.near, patches.systems, patches.unexplained
    for rank in range(NEIGHBOURS):
        above = field(near, rank, VALUE + channel) - field(near, 0, VALUE + channel)
        put(unexplained, channel * NEIGHBOURS + rank, above)
    trust = (get(patches.sizes, channel) * get(patches.sizes, channel) + 0.3) * 40
    for model in range(MODELS):
        guess = get(patches.alone, channel * MODELS + model)
        for known in range(channel):
            product, square = kriging.moments(systems, model, channel, known)
            if model == SMOOTH:
                _add_moments(patches.moments, channel, known, product, square)
            slope = within((product + usual_slope(patches.moments, channel, known) * trust) / (square + trust), 4)
            _take_away(systems, surprises(model, channel), surprises(model, known), TERMS, slope)
            if model == SMOOTH:
                _take_away(unexplained, channel * NEIGHBOURS, known * NEIGHBOURS, NEIGHBOURS, slope)
            above = field(near, OWN, VALUE + known) - field(near, 0, VALUE + known)
            guess += slope * (above - get(patches.guided, known * MODELS + model))
        put(patches.guided, channel * MODELS + model, within(guess, LARGEST))


@inline
def usual_slope(moments: Singles, channel: int, known: int) -> Vector:
    """Of a channel on one before it, in the last patches of each lane."""
    at = 2 * (channel + known - 1)
    return get(moments, at) / (get(moments, at + 1) + 0.01)


@inline
def _add_moments(moments: Singles, channel: int, known: int, product: Vector, square: Vector) -> None:
    at, share = 2 * (channel + known - 1), 1 / (square + 20)
    put(moments, at, within(get(moments, at) * 0.97 + product * share, LARGEST))
    put(moments, at + 1, within(get(moments, at + 1) * 0.97 + square * share, LARGEST))


@inline
def _take_away(table: Singles, at: int, other_at: int, rows: int, share: Vector) -> None:
    for row in range(rows):
        put(table, at + row, within(get(table, at + row) - share * get(table, other_at + row), LARGEST))


@kernel
def keep_records(patches: Patches, step: int) -> None:
    """Once the points' values and misses are in."""
    patches = borrow(patches)
    near, gradient = patches.near, (zeros(), zeros(), zeros())
    for rank in range(_GRADIENT_RANKS):
        offset = get_three(patches.offsets, 3 * rank)
        first, second, third = less(get_three(near, rank * LANES + VALUE), get_three(near, OWN * LANES + VALUE))
        gradient = plus(gradient, times(offset, (first + second + third) / (dot(offset, offset) + 1.1)))
    put_each(near, OWN * LANES + _GRADIENT, within_three(gradient, LARGEST))
    transpose(near, OWN * LANES * LANES, LANES, patches.records, (step + 1) * LANES * LANES, LANES)
