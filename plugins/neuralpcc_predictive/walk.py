"""The one walk that encodes, decodes and trains: describe, predict, code, and learn from what was coded."""

import numpy as np

from neuralpcc_predictive import features_geometry, features_values
from neuralpcc_predictive.features_patch import describe_patches, finish_patches
from neuralpcc_predictive.learner import BATCH_ROWS, Network, Singles, forward, learn
from neuralpcc_predictive.neighbours import empty_grid
from neuralpcc_predictive.patches import PATCH_FEATURES, Patches
from neuralpcc_predictive.pulses import IS_LAST, IS_SAME_PULSE
from neuralpcc_predictive.scanner import new_scanners
from neuralpcc_predictive.strand import FEATURES, HEIGHT_FIRST, PATCHES, VALUES, Room, Strand
from o3d_neuralpcc.coding import mixture
from o3d_neuralpcc.coding.adaptive import start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.integers import INTEGER_CONTEXTS, MOST_INTEGER_WORDS, Tables, code_integer, even_tables
from o3d_neuralpcc.coding.jit import float32, inline, kernel
from o3d_neuralpcc.coding.layers import ONE, companded
from o3d_neuralpcc.coding.products import aligned_rows
from o3d_neuralpcc.coding.range_coder import Coder, Words, finish_encoding, words_of
from o3d_neuralpcc.coding.vectors import (
    LANE_NUMBERS,
    LANES,
    convert,
    load,
    maximum,
    minimum,
    spread,
    store,
    store_each,
    total,
    where,
)

_FURTHEST = mixture.MOST_VALUES - 2  # from the base; a value beyond it is finished as a plain integer
_FIRST_RATE, _LAST_RATE, _RATE_BATCHES = 0.0025, 0.0006, 150.0
_EAGER_BATCHES = 260  # which are all learnt from
_STEEPEST, _FREE_OUTPUT = 4.0, 5.0


def encode(strand: Strand, weights: Singles) -> tuple[bytes, Singles]:
    """Also return the weights as they end up."""
    words = np.empty((mixture.MOST_WORDS + MOST_INTEGER_WORDS) * strand.values.size, np.int32)
    coder, learnt = _run(strand, weights, words, False)
    return finish_encoding(coder, words), learnt


def decode(strand: Strand, weights: Singles, data: bytes) -> None:
    """Fill in the values. Any data gives some, within their limits."""
    _run(strand, weights, words_of(data), True)


def _run(strand: Strand, weights: Singles, words: Words, decoding: bool) -> tuple[Coder, Singles]:
    patches = Patches.of(strand) if strand.task == PATCHES else None  # with None, their kernels are not compiled
    room = Room(
        empty_grid(0 if patches else len(strand.values)),
        new_scanners(LANES),
        aligned_rows(LANES, PATCH_FEATURES if patches else FEATURES, np.float32),
        aligned_rows(LANES, LANES, np.float32),
        np.zeros(LANES, np.int64),
        np.zeros(LANES, np.float32),
        np.zeros((LANES, 32)),
        np.zeros((LANES, 24), np.int64),
    )
    network = Network.of(weights)
    outputs = aligned_rows(LANES, mixture.OUTPUTS, np.float32), aligned_rows(LANES, mixture.OUTPUTS, np.int16)
    mixtures, tables = aligned_rows(LANES, mixture.ROOM, np.float32), even_tables(INTEGER_CONTEXTS)
    return _walk(strand, room, patches, network, *outputs, mixtures, tables, words, decoding), network.weights


@kernel
def _walk(
    strand: Strand,
    room: Room,
    patches: Patches | None,
    network: Network,
    outputs: Singles,
    whole_outputs: np.ndarray,
    mixtures: Singles,
    tables: Tables,
    words: Words,
    decoding: bool,
) -> Coder:
    strand, room, network, outputs, whole_outputs, mixtures = borrow(
        (strand, room, network, outputs, whole_outputs, mixtures)
    )
    count, channels = strand.values.shape
    # Patches take rows that follow each other. Other tasks give each lane a stretch of rows, whose odd length keeps the
    # lanes out of each other's cache lines.
    steps = -(-count // LANES) | (patches is None)
    step_rows, lane_rows = (1, steps) if patches is None else (LANES, 1)
    coder, lessons = start(words, decoding), 0
    for step in range(steps):
        batch, first_row = divmod(step * LANES, BATCH_ROWS)
        lanes = min(-(-(count - step * step_rows) // lane_rows), LANES)
        is_lesson = batch < _EAGER_BATCHES or batch % strand.batches_a_lesson == 0
        for turn in range(channels):
            channel = (turn + 2) % 3 if strand.task == HEIGHT_FIRST else turn
            if patches is None:
                _describe(strand, room, step, steps, lanes, turn, channel)
            else:
                describe_patches(strand, room, patches, step, channel)
            at = (turn * BATCH_ROWS + first_row) * room.raw.shape[1]
            for item in range(0, room.raw.size, LANES):
                store(network.features, at + item, convert(companded(load(room.raw, item)), np.float32) * (1 / ONE))
            forward(network, turn, first_row, outputs)
            for item in range(0, outputs.size, LANES):
                store(whole_outputs, item, convert(minimum(maximum(load(outputs, item), -31), 31) * ONE, np.int16))
            errors_at = (turn * BATCH_ROWS + first_row) * mixture.OUTPUTS if is_lesson else -1
            coder = _code(
                coder,
                words,
                decoding,
                strand,
                room,
                whole_outputs,
                mixtures,
                tables,
                network.errors,
                errors_at,
                step * step_rows,
                lane_rows,
                lanes,
                channel,
            )
            if patches is not None:
                finish_patches(strand, room, patches, mixtures, step, channel)
        if patches is None:
            _finish(strand, room, step, steps, lanes)
        if is_lesson and first_row + LANES == BATCH_ROWS:
            lessons += 1
            now = _LAST_RATE + (_FIRST_RATE - _LAST_RATE) / (1 + lessons / _RATE_BATCHES)
            for turn in range(channels):
                learn(network, turn, float32(now * min(lessons / 4, 1)), float32(max(1 / lessons, 0.01)))
    return coder


@kernel
def _describe(strand: Strand, room: Room, step: int, steps: int, lanes: int, turn: int, channel: int) -> None:
    strand, room = borrow(strand), borrow(room)
    store(room.units, 0, spread(strand.units[channel]))
    for lane in range(lanes):
        first = lane * steps
        row = first + step
        if turn == 0:
            _describe_pulse(strand, room, lane, row)
        if strand.task == VALUES:
            features_values.start_value(strand, room, lane, row, first)
            features_values.describe_value(strand, room, lane, row, first)
            continue
        if turn == 0:
            features_geometry.start_point(strand, room, lane, row, first)
        if channel == 2:
            features_geometry.describe_height(strand, room, lane, row, first)
        else:
            features_geometry.describe_level(strand, room, lane, row, first, channel)


@inline
def _describe_pulse(strand: Strand, room: Room, lane: int, row: int) -> None:
    """The features that all channels share."""
    kind, last, following = (
        strand.kinds[row],
        strand.kinds[max(row - 1, 0)],
        strand.kinds[min(row + 1, len(strand.kinds) - 1)],
    )
    shared = (
        3.0,
        3.0 * (kind % 4),
        3.0 * (kind & IS_LAST > 0),
        3.0 * (kind & IS_SAME_PULSE > 0),
        3.0 * (last % 4),
        3.0 * (last & IS_LAST > 0),
        3.0 * (strand.kinds[max(row - 2, 0)] % 8 == IS_LAST),
        3.0 * (following % 8 == IS_LAST),
        3.0 * (following & IS_LAST > 0),
        float(strand.gaps[row]),
        3.0 * (strand.gaps[row] == 1),
        float(strand.gaps[max(row - 1, 0)]),
    )
    store_each(room.raw, lane * FEATURES, shared)


@kernel
def _code(
    coder: Coder,
    words: Words,
    decoding: bool,
    strand: Strand,
    room: Room,
    outputs: np.ndarray,
    mixtures: Singles,
    tables: Tables,
    errors: Singles,
    errors_at: int,
    first_row: int,
    lane_rows: int,
    lanes: int,
    channel: int,
) -> Coder:
    strand, (room, words, outputs, mixtures, tables) = borrow(strand), borrow((room, words, outputs, mixtures, tables))
    top, is_centre = strand.highest[channel], load(LANE_NUMBERS, 0) < mixture.CURVES
    for lane in range(lanes):
        inside = min(max(room.bases[lane], 0), top)
        guesses = load(room.guesses, lane * LANES)
        if strand.task == PATCHES:
            gates = convert(load(outputs, (2 * lane + 1) * LANES), np.float32) * (1 / ONE)
            guesses += where(is_centre, total(where(is_centre, 0, guesses * gates)), 0)
        else:
            guesses += float32(room.bases[lane] - inside)
        store(room.guesses, lane * LANES, minimum(maximum(guesses, -_FURTHEST), _FURTHEST))
        room.bases[lane] = inside
        lowest, highest = max(-inside, -_FURTHEST), min(top - inside, _FURTHEST)
        mixture.prepare(mixtures, lane, outputs, load(room.guesses, lane * LANES), room.units[lane], lowest, highest)
    for lane in range(lanes):
        base, row = room.bases[lane], first_row + lane * lane_rows
        lowest, highest, change = max(-base, -_FURTHEST), min(top - base, _FURTHEST), strand.values[row, channel] - base
        coder, near = mixture.code_number(
            coder, words, decoding, mixtures, lane, lowest, highest, min(max(change, lowest), highest)
        )
        beyond = 0
        if abs(near) == _FURTHEST:
            coder, beyond = code_integer(coder, words, decoding, tables, 0, change - near)
        strand.values[row, channel] = min(max(base + near + beyond, 0), top)
    for lane in range(LANES if errors_at >= 0 else 0):
        base, row = room.bases[lane], first_row + min(lane, lanes - 1) * lane_rows
        lowest, highest = max(-base, -_FURTHEST), min(top - base, _FURTHEST)
        near = min(max(strand.values[row, channel] - base, lowest), highest)
        guesses = load(room.guesses, lane * LANES)
        by_logarithms, by_offsets = mixture.gradients(mixtures, lane, guesses, lowest, highest, near)
        if strand.task == PATCHES:
            by_offsets = where(is_centre, by_offsets, mixture.shift_gradient(mixtures, lane, by_offsets) * guesses)
        for half, gradient in enumerate((by_logarithms, by_offsets)):
            # An output that strays far out would take its curve out of use for good.
            output = convert(load(outputs, (2 * lane + half) * LANES), np.float32) * (1 / ONE)
            gradient += (output - minimum(maximum(output, -_FREE_OUTPUT), _FREE_OUTPUT + 6 * (1 - half))) * 0.02
            # Adding and taking away 1 leaves nothing so small that a product of it could be denormal.
            gradient = minimum(maximum(gradient, -_STEEPEST), _STEEPEST) + 1 - 1
            store(
                errors, errors_at + (2 * lane + half) * LANES, gradient if lane < lanes else load(room.guesses, 0) * 0
            )
    return coder


@kernel
def _finish(strand: Strand, room: Room, step: int, steps: int, lanes: int) -> None:
    strand, room = borrow(strand), borrow(room)
    for lane in range(lanes):
        if strand.task == VALUES:
            features_values.finish_value(strand, room, lane, lane * steps + step)
        else:
            features_geometry.finish_point(strand, room, lane, lane * steps + step, lane * steps)
