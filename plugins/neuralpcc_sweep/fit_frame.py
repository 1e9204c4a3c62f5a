"""Finds roughly where the sensor stands, from pairs of points that one laser measured one after the other.

Such a pair has one elevation. Across the edge of an object it also lies on a line through the sensor.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from neuralpcc_sweep.fit_points import FEWEST_POINTS, NoSweep, quantile, sharpness, spread, wrap
from neuralpcc_sweep.sensor import MOST_LASERS, Floats, Frame
from neuralpcc_sweep.trig import bearings
from o3d_neuralpcc.coding.jit import inline, kernel

Pairs = np.ndarray
"""(2, N) rows."""

_PROBES = 400
_PAIRS_A_PROBE, _PATCH_ROWS = 24, 4
_FLANK = 2  # rows to the next point, since a second return may stand between
_SHORTEST_LAG, _LONGEST_LAG = 5, MOST_LASERS + 8
_EDGE_RATIO = 5.0  # of a pair's length, to its neighbours'
_LEVEL = 0.04  # a usual pair's rise over its run, below which the frame is right
_SHARP = 20.0
_ONE_WAY, _MOST_TURNS, _SECTORS = 0.7, 6, 72
_STEEPEST = 0.25
_NARROWEST_VIEW = 0.3  # radians
_CENTRES_TRIED = 48


@dataclass(frozen=True)
class Start:
    """What a fit starts from."""

    positions: np.ndarray
    rows: np.ndarray
    """Of `positions` in the cloud."""
    by_firing: bool
    short_pairs: Pairs
    long_pairs: Pairs
    frame: Frame
    """Its axis points up, but the sense of the spin is left open."""

    @property
    def distinct_share(self) -> float:
        """Of the pairs that were looked at, since a point and its copy make none."""
        return self.short_pairs.shape[1] / (_PATCH_ROWS * min(_PROBES, len(self.rows)))


def find_starts(positions: np.ndarray) -> Iterator[Start]:
    """One for each way in which finite float32 or float64 positions may be a sweep's, the likelier first."""
    rows = _returned_rows(positions)
    if len(rows) < FEWEST_POINTS:
        return
    positions = positions if len(rows) == len(positions) else positions.take(rows, axis=0)
    probes = _FLANK + spread(len(positions) - _PAIRS_A_PROBE - 2 * _FLANK, _PROBES)
    onward = _share_moving_on(positions, probes[::6].copy())
    for by_firing in (False, True) if onward > 0.5 else (True, False) if onward > 0.15 else (True,):
        lags = _firing_lags(positions, probes) if by_firing else np.full(len(probes), _FLANK)
        if by_firing and quantile(lags) <= _SHORTEST_LAG:  # the nearest rows are always the latest
            continue
        short, long = _pairs(positions, probes, lags, not by_firing)
        try:
            with np.errstate(all="ignore"):
                frame = _find_frame(positions, short, long, by_firing)
        except (NoSweep, np.linalg.LinAlgError):
            continue
        yield Start(positions, rows, by_firing, short, long, frame)


def _find_frame(positions: np.ndarray, short: Pairs, long: Pairs, by_firing: bool) -> Frame:
    if short.size == 0:
        raise NoSweep
    # Sharp cones about the file's own axis need no pairs, which are mostly wrong where the rows are out of order.
    if by_firing and sharpness(_unit(positions[spread(len(positions))].astype(np.float64))[:, 2]) > _SHARP:
        return Frame()
    short = short[:, spread(short.shape[1], 1000)]
    ends = positions[short].astype(np.float64)
    frames, rises = [Frame()], [_usual_rise(Frame(), ends)]
    if not rises[0] < _LEVEL:
        centres = [np.zeros(3), np.median(ends[0], axis=0), *_meeting_point(*positions[long].astype(np.float64))]
        frames += [_level_frame(centre, ends) for centre in centres]
        rises += [1.3 * _usual_rise(frame, ends) for frame in frames[1:]]  # the file's own frame is the likeliest
    frame, lag = frames[rises.index(min(rises))], quantile(short[1] - short[0])
    most_laps = _MOST_TURNS if by_firing else 1.2 * MOST_LASERS
    if not (min(rises) < _STEEPEST and _laps(frame, ends, len(positions) / lag) < most_laps):
        raise NoSweep
    return frame


def _laps(frame: Frame, ends: Floats, steps: float) -> float:
    """How often so many steps of a usual pair cross the view. It is infinite unless most pairs turn one way."""
    first, second = (bearings(*frame.local(end)[:2]) for end in ends)
    turns = wrap(second - first)
    step, view = quantile(turns), len(np.unique(np.floor(first * _SECTORS))) / _SECTORS
    return steps * abs(step) / view if np.count_nonzero(turns * step > 0) > _ONE_WAY * len(turns) else np.inf


def _unit(vectors: Floats, axis: int = -1) -> Floats:
    return vectors / (np.sqrt(np.square(vectors).sum(axis, keepdims=True)) + 1e-300)


def _usual_rise(frame: Frame, ends: Floats) -> float:
    first, second = (_unit(frame.local(end), axis=0) for end in ends)
    if not np.ptp(first, axis=1).max() > _NARROWEST_VIEW:  # from far enough away, anything flat is level
        return np.inf
    return quantile(np.abs(_unit(second - first, axis=0)[2]))


def _level_frame(centre: Floats, ends: Floats) -> Frame:
    """The axis is at right angles to the pairs, as they are seen from the centre."""
    first, second = _unit(ends - centre)
    steps, weights = _unit(second - first), np.ones(len(first))
    for slack in (0.3, 0.1, 0.03, 0.03):
        axis = np.linalg.eigh(np.einsum("n,ni,nj->ij", weights, steps, steps))[1][:, 0]
        weights = 1 / (1 + np.square((steps * axis).sum(axis=1) / slack))
    x, y, z = axis = axis if axis[2] >= 0 else -axis
    # A sensor on its side, as in a camera's frame, is taken to look down more than up.
    is_upside_down = z < 0.5 and quantile((first * axis).sum(axis=1)) > 0
    frame = Frame(centre, np.rint(np.array([-y, x, 0]) / (1 + z) * 4096) / 4096)
    return replace(frame, signs=np.array([1.0, 1.0, -1.0])) if is_upside_down else frame


def _meeting_point(first: Floats, second: Floats) -> list[Floats]:
    """Where most of the lines meet, if there are enough."""
    if len(first) < 8:
        return []
    chosen = spread(len(first), 400)
    origin = first[0]  # far from zero, the sums below would lose digits
    points, along = first[chosen] - origin, _unit(second[chosen] - first[chosen])
    across = np.eye(3) - along[:, :, None] * along[:, None, :]
    pulls = np.einsum("nij,nj->ni", across, points)

    def weights_at(centres: Floats) -> Floats:
        away = points - centres[..., None, :]
        squares = np.square(away).sum(axis=-1) + 1e-300
        return 1 / (1 + 400 * (1 - np.square((away * along).sum(axis=-1)) / squares)) ** 2

    def meet(matrices: Floats, pull: Floats) -> Floats:
        return np.linalg.solve(matrices + 1e-9 * np.eye(3), pull[..., None])[..., 0]

    one = spread(len(points), _CENTRES_TRIED)
    other = (one + len(points) // 3 + np.arange(len(one)) ** 2) % len(points)
    centres = meet(across[one] + across[other], pulls[one] + pulls[other])
    centre = centres[weights_at(centres).sum(axis=1).argmax()]
    for _ in range(4):
        weights = weights_at(centre) / (np.square(points - centre).sum(axis=1) + 1e-300)
        weights /= weights.sum()
        centre = meet(np.einsum("n,nij->ij", weights, across), np.einsum("n,ni->i", weights, pulls))
    return [centre.astype(np.float32) + origin]


@inline
def _squared_distance(positions: np.ndarray, row: int, other: int) -> float:
    total = 0.0
    for axis in range(3):
        total += (np.float64(positions[np.uint64(row), axis]) - positions[np.uint64(other), axis]) ** 2
    return total


@kernel
def _share_moving_on(positions: np.ndarray, probes: np.ndarray) -> float:
    """The share of the probes that are nearer to the rows just before them than to those a firing back."""
    onward, counted = 0, 1e-9
    for row in probes:
        least = np.inf
        for lag in range(_SHORTEST_LAG, min(row, _LONGEST_LAG) + 1):
            least = min(least, _squared_distance(positions, row, row - lag))
        if 0 < least < np.inf:
            onward += _squared_distance(positions, row, row - _FLANK) < least
            counted += 1
    return onward / counted


@kernel
def _firing_lags(positions: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """How many rows back the same lasers last fired, judged by a few rows from each probe on."""
    lags = np.zeros(len(probes), np.int64)
    for index, probe in enumerate(probes):
        least = np.inf
        for lag in range(_SHORTEST_LAG, min(probe - _FLANK, _LONGEST_LAG) + 1):
            total = 0.0
            for row in range(probe, probe + _PATCH_ROWS):
                total += _squared_distance(positions, row, row - lag)
                if total >= least:
                    break
            if 0 < total < least:
                lags[index], least = lag, total
    return lags


@kernel
def _pairs(positions: np.ndarray, probes: np.ndarray, lags: np.ndarray, holds: bool) -> tuple[Pairs, Pairs]:
    """Unless a lag always `holds`, it does until a return is missed. Then only a pair between short ones is trusted."""
    pairs, counts = np.empty((2, 2, len(probes) * _PAIRS_A_PROBE), np.int64), np.zeros(2, np.int64)
    for index, probe in enumerate(probes):
        lag = lags[index]
        usual = _squared_distance(positions, probe, probe - lag)
        for row in range(probe, probe + (_PAIRS_A_PROBE if lag else 0)):
            length, is_long = _squared_distance(positions, row, row - lag), False
            if row >= probe + _PATCH_ROWS:
                before = _squared_distance(positions, row - _FLANK, row - _FLANK - lag)
                around = max(before, _squared_distance(positions, row + _FLANK, row + _FLANK - lag))
                is_long = length > _EDGE_RATIO**2 * around and (holds or 0 < around < 2 * _EDGE_RATIO**2 * usual)
            if length > 0 and (is_long or row < probe + _PATCH_ROWS):
                kind = int(is_long)
                pairs[kind, 0, counts[kind]], pairs[kind, 1, counts[kind]] = row - lag, row
                counts[kind] += 1
    return pairs[0, :, : counts[0]], pairs[1, :, : counts[1]]


@kernel
def _returned_rows(positions: np.ndarray) -> np.ndarray:
    """Many drivers write zeros for a missed return."""
    rows, count = np.empty(len(positions), np.int64), 0
    for row in range(len(positions)):
        rows[np.uint64(count)] = row
        count += (positions[row, 0] != 0) | (positions[row, 1] != 0) | (positions[row, 2] != 0)
    return rows[:count]
