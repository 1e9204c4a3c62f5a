"""Which row of the file each point of a scan is, and which rows are strays.

The points have a plain order, by laser or by firing, and the file's order is stored as runs of that. Where a file keeps
a row for each missed return, the strays are the cells that the points skip.
"""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from neuralpcc_sweep.fit import Fit
from neuralpcc_sweep.scan import Scan
from neuralpcc_sweep.sensor import Integers
from o3d_neuralpcc.coding.integers import IntegerStream, read_series, write_series
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

_MOST_ROWS_A_CELL = 2
_LONG_RUN = 10


class Storage(IntEnum):
    BY_LASER = 0
    BY_FIRING = 1
    BY_RETURN = 2
    """By firing, with all second returns after all first ones."""


def in_plain_order(fit: Fit, count: int) -> tuple[Fit, np.ndarray]:
    """The fit of the same cloud in an order that costs nothing, with the strays last, and the source of each row."""
    points, place = fit.points, fit.place if fit.by_firing else np.arange(len(fit.place), dtype=np.int32)
    plain = np.lexsort((place[points.laser], fit.column)) if fit.by_firing else np.arange(len(points))
    order = np.concatenate([points.rows[plain], sources_of(points.rows, count)[1]])
    return replace(fit, place=place, points=replace(points, rows=sources_of(plain, len(plain))[0])), order


def write_rows(
    head: Writer, stream: IntegerStream, scan: Scan, by_firing: bool, place: Integers, rows: np.ndarray, count: int
) -> np.ndarray:
    """Return the points in their plain order."""
    storages = [Storage.BY_FIRING, Storage.BY_RETURN] if by_firing else [Storage.BY_LASER]
    trials = []
    for storage in storages if by_firing and _is_later_return(scan).any() else storages[:1]:
        plain, cells = _plain_order(scan, storage, place)
        at_row = np.full(count, -1)
        at_row[rows.take(plain)] = np.arange(len(plain))
        own_rows = np.flatnonzero(at_row >= 0)
        sequence = at_row.take(own_rows)
        trials.append((np.flatnonzero(np.diff(sequence) != 1) + 1, storage, plain, cells, sequence))
    breaks, storage, plain, cells, sequence = min(trials, key=lambda trial: len(trial[0]))
    head.unsigned(storage)
    write_series(head, stream, place)
    head.unsigned(len(breaks))
    lengths = np.diff(breaks, prepend=0)
    stream.write(lengths - 1)
    stream.write(np.append(sequence[0], sequence[breaks] - sequence[breaks - 1] - 1), _jump_contexts(lengths))
    if count > len(rows):
        strays, skipped = np.diff(own_rows, prepend=-1) - 1, _skipped(cells, plain, sequence)
        surprises = [np.count_nonzero(strays != skipped * each) for each in range(_MOST_ROWS_A_CELL + 1)]
        head.unsigned(rows_a_cell := surprises.index(min(surprises)))
        stream.write_sparse(head, strays - skipped * rows_a_cell)
    return plain


def read_rows(head: Reader, stream: IntegerStream, scan: Scan, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's row, and the points in their plain order."""
    storage, points = Storage(head.unsigned(max(Storage))), len(scan.ranges)
    place = read_series(head, stream, len(scan.sizes)).argsort(kind="stable").argsort().astype(np.int32)
    plain, cells = _plain_order(scan, storage, place)
    lengths = stream.read(head.unsigned(points - 1)).clip(0, points) + 1
    steps = np.ones(points, np.int64)
    steps[np.append(0, lengths.cumsum()).clip(max=points - 1)] += stream.read(len(lengths) + 1, _jump_contexts(lengths))
    sequence, own_rows = (steps.cumsum() - 1).clip(0, points - 1), np.arange(points)
    if count > points:
        strays = _skipped(cells, plain, sequence) * head.unsigned(_MOST_ROWS_A_CELL) + stream.read_sparse(head, points)
        own_rows += strays.clip(0, count).cumsum()
    rows = np.full(points, count)
    rows[plain.take(sequence)] = own_rows
    if rows.max() >= count:
        raise DamagedFileError("the order of a sweep's points leaves some out")
    return rows, plain


def sources_of(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row its index among the points and then the strays, and the strays' rows."""
    sources = np.full(count, -1)
    sources[rows] = np.arange(len(rows))
    strays = np.flatnonzero(sources < 0)
    sources[strays] = np.arange(len(rows), count)
    return sources, strays


def write_dither(head: Writer, stream: IntegerStream, scan: Scan, plain: np.ndarray) -> None:
    """Some drivers round each laser's angle on its own. The dither then changes at a few places in each firing."""
    is_common = int(np.count_nonzero(scan.dither)) > len(plain) // 20
    head.unsigned(is_common)
    if is_common:
        stream.write(np.diff(scan.dither.take(plain), prepend=0), scan.laser.take(plain))
    else:
        stream.write_sparse(head, scan.dither)


def read_dither(head: Reader, stream: IntegerStream, scan: Scan, plain: np.ndarray) -> np.ndarray:
    if not head.unsigned(1):
        return stream.read_sparse(head, len(plain))
    dither = np.empty(len(plain), np.int64)
    dither[plain] = stream.read(len(plain), scan.laser.take(plain)).cumsum()
    return dither


def _is_later_return(scan: Scan) -> np.ndarray:
    return np.append(False, (np.diff(scan.column) == 0) & (np.diff(scan.laser) == 0))


def _plain_order(scan: Scan, storage: Storage, place: Integers) -> tuple[np.ndarray, np.ndarray]:
    """Also each point's cell, in a file that would have a row for every laser at every firing."""
    places, column = place.astype(np.int64).repeat(scan.sizes), scan.column.astype(np.int64)
    if storage == Storage.BY_LASER:
        cells = places * len(scan.column_ticks) + column
    else:
        cells = (2 * column + _is_later_return(scan) if storage == Storage.BY_RETURN else column) * len(place) + places
    return cells.argsort(kind="stable"), cells


def _skipped(cells: np.ndarray, plain: np.ndarray, sequence: np.ndarray) -> np.ndarray:
    return (np.diff(cells.take(plain.take(sequence)), prepend=-1) - 1).clip(0)


def _jump_contexts(lengths: np.ndarray) -> np.ndarray:
    """The lengths of the runs on both sides of each jump, which tell much of it where a sort has swapped rows."""
    sizes = np.concatenate([[0], lengths.clip(1, _LONG_RUN), [0]])
    return sizes[:-1] * (_LONG_RUN + 1) + sizes[1:]
