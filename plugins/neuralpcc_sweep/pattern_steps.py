"""Which clock reading each row has, coded by how far the tick has moved since the row before."""

import numpy as np

from neuralpcc_sweep.pattern_columns import CONTEXTS, Contexts, Longs, read_column, write_column
from neuralpcc_sweep.pattern_layout import Integers
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

PACE_BITS = 16
FASTEST_PACE = 4  # readings a tick
LONGEST_MOVE_TICKS = 64  # beyond it may lie the end of a turn, which tells nothing of the pace
UNKNOWN_MOVE = CONTEXTS - 1


def write_steps(writer: Writer, steps: Integers, ticks: Integers) -> None:
    pace = _pace(steps, ticks)
    expected, contexts = _expected_moves(ticks, pace)
    writer.unsigned(pace + (FASTEST_PACE << PACE_BITS))
    write_column(writer, np.diff(steps, prepend=np.int32(0)) - expected, contexts)


def read_steps(reader: Reader, ticks: Integers, readings: int) -> Integers:
    moves, contexts = _expected_moves(
        ticks, reader.unsigned(2 * FASTEST_PACE << PACE_BITS) - (FASTEST_PACE << PACE_BITS)
    )
    moves += read_column(reader, contexts)
    steps = moves.cumsum(out=moves)
    if steps.min() < 0 or steps.max() >= readings:
        raise DamagedFileError(f"a row names a clock reading beyond the {readings:,} stored")
    return steps.astype(np.int32)


@kernel
def _pace(steps: Integers, ticks: Integers) -> int:
    """The mean number of readings a tick, in fixed point. It is negative for a field that falls."""
    stepped, ticked = 0, 0
    for row in range(1, len(steps)):
        move, step = ticks[row] - ticks[row - 1], steps[row] - steps[row - 1]
        known = min(ticks[row], ticks[row - 1]) >= 0
        if known and abs(move) <= LONGEST_MOVE_TICKS and abs(step) <= FASTEST_PACE * abs(move):
            stepped, ticked = stepped + (step if move > 0 else -step), ticked + abs(move)
    return (stepped << PACE_BITS) // max(ticked, 1)


@kernel
def _expected_moves(ticks: Integers, pace: int) -> tuple[Longs, Contexts]:
    """How many readings each row should lie past the row before, and the context in which that is corrected."""
    moves, contexts = np.zeros(len(ticks), np.int64), np.full(len(ticks), UNKNOWN_MOVE, np.uint8)
    for row in range(1, len(ticks)):
        if min(ticks[row], ticks[row - 1]) >= 0:
            move = ticks[row] - ticks[row - 1]
            moves[row] = move * pace + (1 << PACE_BITS - 1) >> PACE_BITS
            contexts[row] = min(abs(move), UNKNOWN_MOVE - 1)
    return moves, contexts
