"""Axes that use only some of their cells: centimetres stored as millimetres, converted feet, or rounded float32.

The cells in use are numbered as the marks of a ruler. Each gap between two of them is a whole number of the ruler's
steps and a correction, which is stored once for the gap, and not for each point.
"""

import numpy as np

from neuralpcc_predictive.neighbours import Cells
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.levels import Levels
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

_STEP_PARTS, _MOST_STEP = 4096, 2**36
_FEWEST_GAPS, _SHORT_GAP_STEPS = 32, 6.5


def write_rulers(head: Writer, cells: Cells) -> Cells:
    """Return the cells, with marks in their place on the axes that have a ruler."""
    marked = cells
    for axis in range(3):
        levels = Levels.of(cells[:, axis], len(cells)) if _step(np.sort(sample_rows(cells[:, axis]))) else None
        step = _step(levels.values) if levels else 0
        head.unsigned(step)
        if levels and step:
            gaps, table, stream = np.diff(levels.values), Writer(), IntegerStream()
            steps = np.rint(gaps * (_STEP_PARTS / step)).clip(1).astype(np.int64)
            stream.write(gaps - _lengths(steps, step))
            table.signed(int(levels.values[0]))
            head.block(stream.finish_before(table))
            marked = cells.copy() if marked is cells else marked
            marked[:, axis] = np.append(0, steps.cumsum()).take(levels.ranks)
    return marked


def read_rulers(head: Reader) -> list[tuple[int, int, bytes]]:
    """The axis, step and table of each."""
    return [(axis, step, head.block()) for axis in range(3) if (step := head.unsigned(_MOST_STEP * _STEP_PARTS))]


def restore_cells(marked: Cells, rulers: list[tuple[int, int, bytes]]) -> None:
    for axis, step, data in rulers:
        table, levels = Reader(data), Levels.of(marked[:, axis], len(marked))
        stream, first = IntegerStream(table.block()), table.signed()
        if levels is None or abs(first) >= 2**62:
            raise DamagedFileError("an axis starts out of range")
        table.finish()
        gaps = _lengths(np.diff(levels.values), step) + stream.read(len(levels.values) - 1)
        marked[:, axis] = np.append(first, gaps).cumsum().take(levels.ranks)


def _lengths(steps: np.ndarray, step: int) -> np.ndarray:
    return np.rint(steps * (step / _STEP_PARTS)).clip(0, 2.0**62).astype(np.int64)


def _step(rising: np.ndarray) -> int:
    """In `_STEP_PARTS` of a cell, or 0 if the short gaps are not near the multiples of any step worth having."""
    gaps = np.diff(rising)
    gaps = np.sort(gaps[gaps > 0])
    if len(gaps) < _FEWEST_GAPS or not 2 <= (least := int(gaps[len(gaps) // 50])) < _MOST_STEP // 2:
        return 0
    single = gaps[(gaps >= least) & (gaps <= least + max(1, least // 4))]
    step = int(single.sum()) / len(single)
    short = gaps[(gaps > step / 2) & (gaps < _SHORT_GAP_STEPS * step)]
    steps = np.rint(short / step).astype(np.int64)
    parts = _STEP_PARTS * int(short.sum()) // int(steps.sum())
    # Gaps that follow no step miss by a quarter of it on average.
    miss = int(np.abs(short - _lengths(steps, parts)).sum()) / len(short)
    return parts if len(short) >= _FEWEST_GAPS and parts / _STEP_PARTS > 1.5 + 6 * miss else 0
