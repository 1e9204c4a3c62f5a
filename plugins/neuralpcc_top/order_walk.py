"""Rows in the order of acquisition, as a walk over a chart: each row is named by its rank near a prediction."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuralpcc_top.order_chart import ACROSS, ALONG, BLUR, CAMERA, MOST_ZOOM, PLAN, Chart, Spots, wrapped
from neuralpcc_top.order_grid import (
    FAR,
    MARGIN,
    MOST_BANDS,
    WINDOW_SLOTS,
    Grid,
    Window,
    band_at,
    build_grid,
    holds,
    key_after,
    keys_in,
    slot_at,
    slot_with,
    window_at,
)
from neuralpcc_top.order_tracks import (
    CONTINUED,
    QUEUE_TRACKS,
    SLOT,
    TRACK_CONTEXTS,
    WAYS,
    Tracks,
    choose_track,
    code_track,
    new_tracks,
)
from o3d_neuralpcc.coding.adaptive import SIGNED_CONTEXTS, Odds, bit_length, code_bit, code_signed, even_odds, start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.range_coder import Coder, Words, finish_encoding, words_of
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import Vector
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

ONE_LINE, WITH_IDLE, INTERLEAVED = range(3)
MOST_LIFT = 1 << 20
_LEG_ROWS, _MOST_LEGS = 1 << 15, 16  # legs are walked side by side
_ROW_WORDS = 2 * QUEUE_TRACKS  # more than one row can write
_FRACTION_BITS = 8  # of a velocity, and of the running means

# Where each kind of context starts. Distances fall into _SIZES classes, and so does the walk's mood.
_SIZES = 8
_JUMP = TRACK_CONTEXTS
_INSIDE = _JUMP + 3 * SIGNED_CONTEXTS
_REPEAT = _INSIDE + _SIZES**2
_HIT = _REPEAT + 4 * WAYS * _SIZES**2
_CONTEXTS = _HIT + 3 * 2 * _SIZES**3

Pair = tuple[int, int]


class Route(NamedTuple):
    """What the encoder chooses about a walk, and stores."""

    chart: Chart
    lines: int
    bands: int
    step: int  # between rows of a line, typically, in units of a spot
    jitter: int  # an error of prediction below this is taken for noise

    def write(self, writer: Writer) -> None:
        for number in (self.chart.kind, self.chart.zoom, self.chart.lift + MOST_LIFT, *self[1:]):
            writer.unsigned(number)

    @classmethod
    def read(cls, reader: Reader) -> "Route":
        chart = Chart(reader.unsigned(CAMERA), reader.unsigned(MOST_ZOOM), reader.unsigned(2 * MOST_LIFT) - MOST_LIFT)
        lines, bands = reader.unsigned(INTERLEAVED), max(reader.unsigned(MOST_BANDS), 2)
        return cls(chart, lines, bands, reader.unsigned(FAR), reader.unsigned(FAR))


class _Gait(NamedTuple):
    lines: int
    step: int
    jitter: int
    steady: bool  # lines run along the chart's first axis, at a speed that hardly changes
    repeats: bool  # a cell may hold several rows


def encode_walk(
    route: Route, cells: NDArray[np.int64], leaf_of_row: NDArray[np.int32], origin: NDArray[np.int64], workers: Workers
) -> bytes | None:
    """The route and each leg's stream, or None if a leg takes more than a word a row."""
    walker = _Walker(route, cells, len(leaf_of_row), origin)

    def encode_leg(rows: NDArray[np.int32]) -> bytes | None:
        words = np.empty(len(rows) + _ROW_WORDS, np.int32)
        coder, _ = walker.walk(words, False, rows)
        return None if coder is None else finish_encoding(coder, words)

    writer = Writer()
    route.write(writer)
    for stream in workers.map(encode_leg, _legs(np.require(leaf_of_row, requirements=["C", "W"]))):
        if stream is None:
            return None
        writer.block(stream)
    return writer.finish()


def decode_walk(
    reader: Reader, cells: NDArray[np.int64], count: int, origin: NDArray[np.int64], workers: Workers
) -> NDArray[np.int32]:
    walker = _Walker(Route.read(reader), cells, count, origin)
    leaf_of_row = np.empty(count, np.int32)
    legs = [(reader.block(), rows) for rows in _legs(leaf_of_row)]
    reader.finish()
    coders, visits = zip(*workers.map(lambda leg: walker.walk(words_of(leg[0]), True, leg[1]), legs), strict=True)
    if None in coders or not np.bitwise_or.reduce(visits)[MARGIN:-MARGIN].all():
        raise DamagedFileError("the order of the points does not fit their cells")
    return leaf_of_row


def _legs(rows: NDArray[np.int32]) -> list[NDArray[np.int32]]:
    """A power of two of them, which shares out evenly over most machines' cores."""
    return np.array_split(rows, min(1 << (len(rows) // _LEG_ROWS).bit_length(), _MOST_LEGS))


class _Walker:
    """What the legs of a walk share."""

    def __init__(self, route: Route, cells: NDArray[np.int64], count: int, origin: NDArray[np.int64]) -> None:
        self._spots = route.chart.spots(cells, route.chart.viewpoint(cells, origin))
        self._grid = build_grid(self._spots, route.bands)
        self._gait = _Gait(route.lines, route.step, route.jitter, route.chart.kind != PLAN, count > len(cells))

    def walk(self, words: Words, decoding: bool, rows: NDArray[np.int32]) -> tuple[Coder | None, NDArray[np.uint8]]:
        """The coder at the leg's end, unless the walk failed, and the slots visited."""
        visited, odds = np.zeros(len(self._grid.leaf_at), np.uint8), even_odds(_CONTEXTS)
        coder, done = _walk(words, decoding, odds, self._grid, self._spots, self._gait, new_tracks(), visited, rows)
        return coder if done else None, visited


@kernel
def _walk(
    words: Words,
    decoding: bool,
    odds: Odds,
    grid: Grid,
    spots: Spots,
    gait: _Gait,
    tracks: Tracks,
    visited: NDArray[np.uint8],
    rows: NDArray[np.int32],
) -> tuple[Coder, bool]:
    """Write the leaves in `rows`, or read them into it."""
    words, odds, grid, tracks, visited = borrow((words, odds, grid, tracks, visited))
    coder, queue, way, track = start(words, decoding), (0, 1, 0), CONTINUED, 0
    velocity, surprise, repeats, target, wish = (0, 0), 0, (0, 0), 0, 0
    penalty = min(4 * gait.step, FAR) if gait.repeats else FAR  # on the distance of a visited cell
    for row in range(len(rows)):
        step = velocity[0] >> _FRACTION_BITS
        if not decoding:
            if coder[2] > len(rows):
                return coder, False
            leaf = np.uint32(rows[row])
            target = grid.slot_of[leaf]
            if gait.lines != ONE_LINE:
                again = row + 2 < len(rows) and rows[row + 2] == leaf
                along, across, blur = spots[ALONG, leaf] - step, spots[ACROSS, leaf], spots[BLUR, leaf]
                wish = choose_track(tracks, queue, along, across, blur, target, again, gait.lines == INTERLEAVED)
        if gait.lines != ONE_LINE:
            coder, queue, way, track = code_track(coder, words, decoding, odds, tracks, queue, way, step, wish)

        aim = _aim(gait, tracks, track, velocity)
        window = window_at(grid, aim[0], aim[1])
        keys = keys_in(grid, visited, window, aim[0], aim[1], penalty)
        slot, repeated = tracks[track, SLOT], False
        if gait.repeats:
            coder, repeats, repeated = _code_repeat(coder, words, decoding, odds, keys, repeats, way, target == slot)
        if not repeated:
            mood = 3 + way if way != CONTINUED else bit_length(surprise >> _FRACTION_BITS)
            coder, rank, slot = _code_rank(coder, words, decoding, odds, visited, window, keys, mood, target)
            if rank == WINDOW_SLOTS:
                coder, slot = _code_jump(coder, words, decoding, odds, grid, aim, target)
            if way == CONTINUED:
                surprise = _running_mean(surprise, rank > 0, 3)
        if not MARGIN <= slot < len(visited) - MARGIN:
            return coder, False

        visited[np.uint64(slot)] = 1
        if decoding:
            rows[row] = grid.leaf_at[np.uint64(slot)]
        velocity = _advance(gait, grid, tracks, track, slot, velocity, way == CONTINUED)
    return coder, True


@inline
def _aim(gait: _Gait, tracks: Tracks, track: int, velocity: Pair) -> Pair:
    """Short of a whole step, since the next row is the first unvisited cell of its line, however near."""
    eighths = 4 if gait.steady else 7
    return (
        tracks[track, ALONG] + (velocity[0] * eighths >> _FRACTION_BITS + 3),
        tracks[track, ACROSS] + (velocity[1] * eighths >> _FRACTION_BITS + 3),
    )


@inline
def _advance(gait: _Gait, grid: Grid, tracks: Tracks, track: int, slot: int, velocity: Pair, continued: bool) -> Pair:
    """Move the track to the row, or part of the way where the row's error is noise. Return the new velocity."""
    along, across = grid.places[ALONG, np.uint64(slot)], grid.places[ACROSS, np.uint64(slot)]
    moved = wrapped(along - tracks[track, ALONG]), wrapped(across - tracks[track, ACROSS])
    errors = moved[0] - (velocity[0] >> _FRACTION_BITS), moved[1] - (velocity[1] >> _FRACTION_BITS)
    eighths = 5 if continued and abs(errors[0]) + abs(errors[1]) < gait.jitter else 0
    tracks[track, ALONG] = along - (errors[0] * eighths + 4 >> 3)
    tracks[track, ACROSS] = across - (errors[1] * eighths + 4 >> 3)
    tracks[track, SLOT] = slot
    if not continued:
        return velocity
    if gait.steady:
        return _follow(velocity[0], moved[0], 5 * gait.step >> 1, 6), 0
    return _follow(velocity[0], moved[0], gait.step, 3), _follow(velocity[1], moved[1], gait.step, 3)


@inline
def _code_repeat(
    coder: Coder, words: Words, decoding: bool, odds: Odds, keys: Vector, history: Pair, way: int, repeated: bool
) -> tuple[Coder, Pair, bool]:
    """Whether a row stays in its track's cell. `history` is the mean of such bits, and the last two."""
    mean, latest = history
    context = _size(key_after(keys, -1) >> 2) * _SIZES + (mean >> _FRACTION_BITS)
    coder, repeated = code_bit(coder, words, decoding, odds, _REPEAT + (context * 4 + latest) * WAYS + way, repeated)
    return coder, (_running_mean(mean, repeated, 4), (2 * latest + repeated) & 3), repeated


@inline
def _code_rank(
    coder: Coder,
    words: Words,
    decoding: bool,
    odds: Odds,
    visited: NDArray[np.uint8],
    window: Window,
    keys: Vector,
    mood: int,
    target: int,
) -> tuple[Coder, int, int]:
    """Offer the window's slots from the nearest on. Return the rank, `WINDOW_SLOTS` for none, and the slot."""
    key = key_after(keys, -1)
    for rank in range(WINDOW_SLOTS):
        slot, rival = slot_with(window, key), key_after(keys, key)
        context = (min(rank, 2) * 2 + visited[np.uint64(slot)]) * _SIZES + _size(key >> 3)
        context = (context * _SIZES + _size(rival - key >> 1)) * _SIZES + mood
        coder, hit = code_bit(coder, words, decoding, odds, _HIT + context, slot == target)
        if hit:
            return coder, rank, slot
        if rank == 0:
            context = _size(rival >> 3) * _SIZES + mood
            coder, inside = code_bit(coder, words, decoding, odds, _INSIDE + context, holds(window, target))
            if not inside:
                break
        key = rival
    return coder, WINDOW_SLOTS, 0


@inline
def _code_jump(
    coder: Coder, words: Words, decoding: bool, odds: Odds, grid: Grid, aim: Pair, target: int
) -> tuple[Coder, int]:
    """Any slot, as so many bands across from the aim and so many slots along."""
    band = band_at(grid, aim[1])
    coder, bands = code_signed(coder, words, decoding, odds, _JUMP, band_at(grid, grid.places[ACROSS, target]) - band)
    if not 0 <= band + bands < len(grid.starts):
        return coder, 0
    abreast = slot_at(grid, band + bands, aim[0])
    first = _JUMP + (2 if bands else 1) * SIGNED_CONTEXTS
    coder, slots = code_signed(coder, words, decoding, odds, first, target - abreast)
    return coder, abreast + slots


@inline
def _size(key: int) -> int:
    return min(bit_length(key // WINDOW_SLOTS), _SIZES - 1)


@inline
def _running_mean(mean: int, bit: bool, shift: int) -> int:
    """Of bits, where a 1 counts as just under `_SIZES`."""
    return mean + (((_SIZES << _FRACTION_BITS) - 1 if bit else 0) - mean >> shift)


@inline
def _follow(speed: int, moved: int, limit: int, shift: int) -> int:
    return speed + ((max(-limit, min(moved, limit)) << _FRACTION_BITS) - speed >> shift)
