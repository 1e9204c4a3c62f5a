"""A lane and a tick for every row, those that the geometry could give to no laser included.

A lane is a laser, or a place in an organised cloud's image, where even a laser that never returned has one.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.wire import Reader, Writer

Integers = NDArray[np.int32]

MOST_IMAGE_LANES = 512
SAMPLE_ROWS = 2048
SAMPLE_STRIDE = 1_000_003  # a prime, so that the sample falls in step with no image
LEAST_AGREEMENT = 0.9


class Arrangement(IntEnum):
    HINTED = 0
    IMAGE_BY_FIRING = 1
    IMAGE_BY_LASER = 2


@dataclass(frozen=True)
class Layout:
    arrangement: int = Arrangement.HINTED
    width: int = 1
    """The rows in each line of the image."""

    def lanes_and_ticks(self, laser: np.ndarray, tick: np.ndarray) -> tuple[Integers, Integers]:
        """A negative tick is unknown."""
        if self.arrangement == Arrangement.HINTED:
            lanes, ticks = laser.astype(np.int32), tick.astype(np.int32)
            if lanes.min() < 0:
                _guess_lanes(lanes, ticks, np.arange(int(lanes.max()) + 1, dtype=np.int32).repeat(2))
            return lanes, ticks
        line, column = np.indices((-(-len(laser) // self.width), self.width), np.int32).reshape(2, -1)[:, : len(laser)]
        return (column, line) if self.arrangement == Arrangement.IMAGE_BY_FIRING else (line, column)

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.arrangement)
        writer.unsigned(self.width - 1)

    @staticmethod
    def read(reader: Reader, count: int) -> "Layout":
        return Layout(reader.unsigned(max(Arrangement)), reader.unsigned(count - 1) + 1)


def find_layout(laser: np.ndarray) -> Layout:
    """The image with the fewest lanes in which each lane holds one laser, if there is one."""
    count = len(laser)
    rows = np.arange(min(count, SAMPLE_ROWS)) * SAMPLE_STRIDE % count
    rows = rows[laser[rows] >= 0]
    lasers = laser[rows].astype(np.int32)
    # Lanes of a few rows would agree by chance.
    lane_counts = np.arange(int(lasers.max(initial=0)) + 1, min(MOST_IMAGE_LANES, len(rows) // 2) + 1)
    for lanes in lane_counts[count % lane_counts == 0].tolist():
        if _agreement(rows % lanes, lasers, lanes) >= LEAST_AGREEMENT:
            return Layout(Arrangement.IMAGE_BY_FIRING, lanes)
        lines = laser.reshape(lanes, -1)
        # Where misses were dropped, lines of equal length nearly fit, but lasers run on past their ends.
        runs_on = np.count_nonzero((lines[1:, 0] == lines[:-1, -1]) & (lines[1:, 0] >= 0)) / lanes
        if min(1 - runs_on, _agreement(rows // lines.shape[1], lasers, lanes)) >= LEAST_AGREEMENT:
            return Layout(Arrangement.IMAGE_BY_LASER, lines.shape[1])
    return Layout()


def _agreement(lanes: np.ndarray, lasers: Integers, lane_count: int) -> float:
    """The share of the rows whose laser is that of one chosen row of their lane."""
    chosen = np.empty(lane_count, np.int32)
    chosen[lanes] = lasers
    return np.count_nonzero(chosen[lanes] == lasers) / len(lasers)


@kernel
def _guess_lanes(lanes: Integers, ticks: Integers, successors: Integers) -> None:
    """Give a row with no laser the one that last followed the lane before it, after its first or its second return."""
    previous, repeated, known = 0, False, False
    for row in range(len(lanes)):
        state = 2 * previous + repeated
        if lanes[row] < 0:
            lanes[row], ticks[row], known = successors[state], -1, False
        else:
            if known:
                successors[state] = lanes[row]
            known = True
        previous, repeated = lanes[row], lanes[row] == previous
