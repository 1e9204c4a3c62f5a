"""A run of rows that one network codes, `LANES` rows at a step, and the room that takes."""

from typing import NamedTuple

import numpy as np

from neuralpcc_predictive.learner import Singles
from neuralpcc_predictive.neighbours import Cells, Grid
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.scanner import Scanners
from o3d_neuralpcc.coding.jit import float32, inline, uint64
from o3d_neuralpcc.coding.vectors import LANES, store_each

# What a strand codes. `HEIGHT_FIRST` suits rows in a scanner's order, and `HEIGHT_LAST` any other.
# `VALUES` are a measurement in the file's order, and `PATCHES` one in the order of a sweep through space.
HEIGHT_FIRST, HEIGHT_LAST, VALUES, PATCHES = range(4)
MOST_CHANNELS = 3
FEATURES = 3 * LANES
"""Of every task but `PATCHES`."""
NEAREST = 6
"""How many neighbours a value sees."""


class Strand(NamedTuple):
    task: int
    values: np.ndarray
    """(N, channels) int64 from 0 to `highest`. For geometry these are the cells."""
    highest: np.ndarray
    units: Singles
    """Each channel's usual miss. Patches find their own."""
    cells: Cells
    shift: int
    """The size of the neighbour grid's cells as a power of two. For patches it is a pixel's, or 0."""
    kinds: np.ndarray
    classes: np.ndarray
    gaps: Singles
    batches_a_lesson: int = 4
    """After the first rows, the networks learn from one in so many batches."""

    @staticmethod
    def of(task: int, values: np.ndarray, cells: Cells, pulses: Pulses) -> "Strand":
        """Without what only a network needs."""
        return Strand(task, values, np.empty(0, np.int64), np.empty(0, np.float32), cells, 0, *pulses)

    def rows(self, run: slice) -> "Strand":
        return self._replace(**{name: getattr(self, name)[run] for name in ("values", "cells", *Pulses._fields)})


class Room(NamedTuple):
    """A row for each lane, unless it is the grid."""

    grid: Grid
    scanners: Scanners
    raw: Singles
    """Features before they are companded."""
    guesses: Singles
    """The curves' centres. After them, a patch has terms that the network scales and adds to every centre."""
    bases: np.ndarray
    """What the guesses and the coded number are relative to."""
    units: Singles
    memory: np.ndarray
    """Floats that the features keep from row to row, or from channel to channel."""
    rows: np.ndarray
    """The same for row numbers."""


@inline
def store_scaled(room: Room, lane: int, first: int, features: tuple[float, ...], scale: float) -> None:
    """Write a run of a lane's features, times a scale."""
    store_each(room.raw, lane * FEATURES + first, features)
    for index in range(first, first + len(features)):
        room.raw[uint64(lane), uint64(index)] *= float32(scale)
