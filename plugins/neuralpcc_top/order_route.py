"""The encoder's choice of a route, from a small sample of the rows.

Only integers, sorted values and IEEE arithmetic decide, so every machine makes the same choice.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuralpcc_top.order_chart import (
    ACROSS,
    ALONG,
    BLUR,
    CAMERA,
    LIFT_STEPS,
    MOST_ZOOM,
    PLAN,
    SPINNING,
    TURN,
    UNIT_ZOOM,
    Chart,
    Spots,
)
from neuralpcc_top.order_grid import FAR, MARGIN, MOST_BANDS
from neuralpcc_top.order_tracks import QUEUE_TRACKS
from neuralpcc_top.order_walk import INTERLEAVED, MOST_LIFT, ONE_LINE, WITH_IDLE, Route
from neuralpcc_top.sampling import scattered_rows

_FEWEST_ROWS = 64
_PROBES, _PROBE_STEPS = 256, 8  # short runs of rows
_LONG_PROBES = 32  # runs as long as the queue of tracks
_PROBE_ZOOM = {PLAN: UNIT_ZOOM, SPINNING: UNIT_ZOOM, CAMERA: UNIT_ZOOM + 4 * 16}
_STEP_UNITS = {PLAN: 56, CAMERA: 32}  # what the zoom makes of a typical step
_NARROWEST_VIEW = TURN // 32  # a sensor at the origin sees more than this, in either of its charts


class _Survey(NamedTuple):
    """The sample on one chart, in units of a spot."""

    chart: Chart
    width: int  # along the lines, outliers aside
    height: int
    step: float
    blur: int
    unevenness: float  # of the speed from place to place: on a sensor's own chart there is hardly any


def choose_route(cells: NDArray[np.int64], leaf_of_row: NDArray[np.int32], origin: NDArray[np.int64]) -> Route | None:
    """A route that suits the rows, or None if they seem shuffled."""
    if len(leaf_of_row) < _FEWEST_ROWS:
        return None
    probes, lines = _without_pile(_runs(leaf_of_row, _PROBES, _PROBE_STEPS + 1))
    sample = cells[probes.reshape(-1)]
    plan, spinning, camera = (_survey(Chart(kind, zoom), sample, cells, origin) for kind, zoom in _PROBE_ZOOM.items())

    if spinning.width > _NARROWEST_VIEW and (step := _interleaved_step(spinning, cells, leaf_of_row, origin)):
        return _route(spinning._replace(step=step), INTERLEAVED, len(cells))
    crowded = len(leaf_of_row) > 4 * len(cells)  # a shuffle would tell apart the rows of one cell
    if _is_scattered(sample) and not crowded:
        return None
    sensors = [spinning] if spinning.width > _NARROWEST_VIEW else []
    if camera.width > _NARROWEST_VIEW and _is_ahead(sample - origin):
        sensors.append(camera)
    best = min([plan._replace(unevenness=plan.unevenness / 2), *sensors], key=lambda survey: survey.unevenness)
    if best is spinning:
        best = best._replace(chart=Chart(SPINNING, lift=_lift(sample - origin)))
    return _route(best, lines, len(cells))


def _runs(leaf_of_row: NDArray[np.int32], count: int, length: int) -> NDArray[np.int32]:
    """Runs of rows from all over the cloud."""
    length = min(length, len(leaf_of_row))
    firsts = scattered_rows(count, len(leaf_of_row) - length)
    return leaf_of_row[firsts[:, None] + np.arange(length)]


def _without_pile(probes: NDArray[np.int32]) -> tuple[NDArray[np.int32], int]:
    """Leave out the probes that end in a cell where missing returns pile up, if there is one."""
    leaves, counts = np.unique(probes[:, 0], return_counts=True)
    if counts.max() < _PROBES // 32:
        return probes, ONE_LINE
    clear = (probes[:, ::_PROBE_STEPS] != leaves[counts.argmax()]).all(axis=1)
    return probes[clear] if clear.any() else probes, WITH_IDLE


def _survey(chart: Chart, sample: NDArray[np.int64], cells: NDArray[np.int64], origin: NDArray[np.int64]) -> _Survey:
    spots = chart.spots(sample, chart.viewpoint(cells, origin)).reshape(3, -1, _PROBE_STEPS + 1)
    firsts = spots[:, :, 0]
    slow, usual, fast = _quantiles(_distances(firsts, spots[:, :, -1]), 25, 50, 75)
    (left, right), (low, high) = _quantiles(firsts[ALONG], 10, 90), _quantiles(firsts[ACROSS], 10, 90)
    (blur,) = _quantiles(firsts[BLUR], 50)
    return _Survey(
        chart, right - left + 1, high - low + 1, max(usual, 1) / _PROBE_STEPS, blur, (fast - slow) / (slow + 1)
    )


def _interleaved_step(
    spinning: _Survey, cells: NDArray[np.int64], leaf_of_row: NDArray[np.int32], origin: NDArray[np.int64]
) -> int:
    """The step of lines that advance in turn, where an earlier row is far nearer than the last one; or else 0."""
    if spinning.step < TURN // 720:  # under half a degree, the last row is near enough
        return 0
    probes = _runs(leaf_of_row, _LONG_PROBES, QUEUE_TRACKS)
    spots = spinning.chart.spots(cells[probes.reshape(-1)], origin).reshape(3, *probes.shape)
    distances = _distances(spots[:, :, :-1], spots[:, :, -1:])
    (last,), (nearest,) = _quantiles(distances[:, -1], 75), _quantiles(distances.min(axis=1), 75)
    by_chance = 8 * QUEUE_TRACKS * nearest**2 > spinning.width * spinning.height
    few, usual, many = _quantiles(distances[:, ::-1].argmin(axis=1), 25, 50, 75)  # rows between two of one line
    return 0 if by_chance or 2 * nearest >= last or few < 3 or many > 3 * usual else max(nearest, 32)


def _is_scattered(sample: NDArray[np.int64]) -> bool:
    """Whether most rows are about as far from the next as from any other."""
    firsts, seconds = sample[:: _PROBE_STEPS + 1], sample[1 :: _PROBE_STEPS + 1]
    (near,) = _quantiles(np.abs(firsts - seconds).sum(axis=1), 35)
    (anywhere,) = _quantiles(np.abs(firsts - np.roll(firsts, 1, axis=0)).sum(axis=1), 35)
    return 8 * near > anywhere


def _is_ahead(sample: NDArray[np.int64]) -> bool:
    """Whether a camera at the origin could see most of it."""
    x, y, z = np.abs(sample).T
    return 2 * int(np.count_nonzero(np.maximum(x, y) <= z)) > len(sample)


def _lift(sample: NDArray[np.int64]) -> int:
    """Where the ray through two rows of one laser meets the axis, in the median over the jumps in range."""
    x, y, z = sample.T.reshape(3, -1, _PROBE_STEPS + 1).astype(np.float64)
    radius = np.sqrt(x * x + y * y)
    before, after = radius[:, :-1], radius[:, 1:]
    jumps = (8 * np.abs(after - before) > before) & (before * after > 0)
    heights = (z[:, :-1] * after - z[:, 1:] * before)[jumps] / (after - before)[jumps]
    return _quantiles(np.clip(LIFT_STEPS * heights, -MOST_LIFT, MOST_LIFT), 50)[0] if len(heights) > 8 else 0


def _route(survey: _Survey, lines: int, leaves: int) -> Route:
    chart, scale = survey.chart, 1.0
    if chart.kind != SPINNING:
        # A typical step sets the zoom, within reason of the cloud's fitting into one turn.
        wanted = _STEP_UNITS[chart.kind] / survey.step
        scale = max(min(wanted, 0.75 * TURN / max(survey.width, survey.height)), wanted / 4)
        mantissa, octaves = math.frexp(scale)
        chart = chart._replace(zoom=min(max(chart.zoom + 4 * octaves + int(8 * mantissa) - 8, 0), MOST_ZOOM))
    step = min(math.ceil(survey.step * scale), FAR)
    jitter = min(int(4 * survey.blur * scale) + (0 if chart.kind == PLAN else step), FAR)
    # So many bands make a window about square.
    bands = math.isqrt(leaves * survey.height // (MARGIN * survey.width))
    return Route(chart, lines, max(2, min(bands, leaves // MARGIN, MOST_BANDS)), step, jitter)


def _distances(spots: Spots, others: Spots) -> NDArray[np.int64]:
    return np.abs(spots[:BLUR] - others[:BLUR]).sum(axis=0, dtype=np.int64)


def _quantiles(values: NDArray[Any], *percents: int) -> list[int]:
    ranked = np.sort(values)
    return [int(ranked[len(ranked) * percent // 100]) for percent in percents]
