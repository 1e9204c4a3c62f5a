"""Tracks: where each scan line has got to, and which line the next row continues.

Lines that advance in turn wait in a queue. A row takes a track and sends it to the back, after any that it passes
over: those are lasers with no return. Or the row starts a fresh track. Or it takes the idle track, which is outside
the queue and lies where the sensor puts its missing returns.
"""

import numpy as np
from numpy.typing import NDArray

from neuralpcc_top.order_chart import ACROSS, ALONG, wrapped
from o3d_neuralpcc.coding.adaptive import Odds, code_bit
from o3d_neuralpcc.coding.jit import inline
from o3d_neuralpcc.coding.range_coder import Coder, Words

# A track's fields after ALONG and ACROSS. MISSES has a bit for each recent turn, the latest lowest.
SLOT, MISSES = 2, 3
QUEUE_TRACKS = 256
# How a row came by its track.
WAYS = 4
CONTINUED, RESUMED, FRESH, IDLE = range(WAYS)
TRACK_CONTEXTS = 32 * 2 * WAYS * 3

_IDLE_TRACK = QUEUE_TRACKS
_WISH_FRESH, _WISH_IDLE = -1, -2
_TURNS = 24
_ALL_MISSED = (1 << _TURNS) - 1  # such a track leaves the queue
_ON_TRIAL = _ALL_MISSED ^ 1 << _TURNS - 4  # a fresh track has four turns to prove itself
# In units of a spot: how far a row may be from its track, and what passing over a live track counts as.
_REACH, _TOLL = 160, 26
_MOST_BLUR = 256

Tracks = NDArray[np.int64]
# The front's place, the length, and the idle rows that no passed track has accounted for yet.
Queue = tuple[int, int, int]


def new_tracks() -> Tracks:
    return np.zeros((QUEUE_TRACKS + 1, 4), np.int64)


@inline
def choose_track(
    tracks: Tracks, queue: Queue, along: int, across: int, blur: int, slot: int, repeats: bool, interleaved: bool
) -> int:
    """The encoder's wish for a row: how many tracks to pass over, or a fresh track, or the idle one.

    A row far from every track moves the idle track to itself if it `repeats`, as missing returns do.
    """
    front, length, _ = queue
    wish, least, toll = _WISH_FRESH, _REACH + min(blur, _MOST_BLUR), 0
    for passed in range(length):
        track = (front + passed) % QUEUE_TRACKS
        cost = _distance(tracks, track, along, across) + toll
        if cost < least:
            wish, least = passed, cost
        toll += 0 if tracks[track, MISSES] & 1 else _TOLL
        if toll >= least:
            break
    near_idle = tracks[_IDLE_TRACK, SLOT] == slot or _distance(tracks, _IDLE_TRACK, along, across) < least
    if near_idle or (wish == _WISH_FRESH and repeats):
        return _WISH_IDLE
    return wish if interleaved else 0


@inline
def code_track(
    coder: Coder, words: Words, decoding: bool, odds: Odds, tracks: Tracks, queue: Queue, way: int, step: int, wish: int
) -> tuple[Coder, Queue, int, int]:
    """Return the queue after a row, the way the row came by its track, and the track. `way` is the last row's."""
    front, length, owed = queue
    for passed in range(length):
        misses = tracks[front, MISSES]
        older = (misses & 0xF8 != 0) + (misses & 0xF8 == 0xF8) + (misses & 0xFFF8 == 0xFFF8)
        context = 3 * ((((misses & 7) * 4 + older) * 2 + (owed > 0)) * WAYS + (FRESH if passed else way))
        coder, taken = code_bit(coder, words, decoding, odds, context, wish == passed)
        if taken:
            track = _copy(tracks, front, front + length, misses << 1 & _ALL_MISSED)
            return coder, ((front + 1) % QUEUE_TRACKS, length, 0), RESUMED if misses & 1 else CONTINUED, track
        if passed == 0:
            coder, idle = code_bit(coder, words, decoding, odds, context + 1, wish == _WISH_IDLE)
            if idle:
                return coder, (front, length, owed + 1), IDLE, _IDLE_TRACK
            coder, fresh = code_bit(coder, words, decoding, odds, context + 2, wish == _WISH_FRESH)
            if fresh:
                break
        if misses == _ALL_MISSED and length > 1:
            length -= 1
        else:
            tracks[_copy(tracks, front, front + length, (misses << 1 | 1) & _ALL_MISSED), ALONG] += step
        front, owed = (front + 1) % QUEUE_TRACKS, max(owed - 1, 0)
    track = _copy(tracks, (front + length - 1) % QUEUE_TRACKS, front + length, _ON_TRIAL)
    evicted = 1 if length == QUEUE_TRACKS else 0
    return coder, ((front + evicted) % QUEUE_TRACKS, length + 1 - evicted, 0), FRESH, track


@inline
def _copy(tracks: Tracks, track: int, place: int, misses: int) -> int:
    copy = place % QUEUE_TRACKS
    for field in range(MISSES):
        tracks[copy, field] = tracks[track, field]
    tracks[copy, MISSES] = misses
    return copy


@inline
def _distance(tracks: Tracks, track: int, along: int, across: int) -> int:
    return abs(wrapped(along - tracks[track, ALONG])) + abs(wrapped(across - tracks[track, ACROSS]))
