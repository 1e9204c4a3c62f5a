"""A run of rows that one network codes, in `LANES` stretches side by side, and the room that takes."""

from typing import NamedTuple

import numpy as np

from neuralpcc_predictive.learner import FEATURES, Singles
from neuralpcc_predictive.neighbours import Cells, Grid
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.scanner import Scanners
from o3d_neuralpcc.coding.jit import float32, inline, uint64
from o3d_neuralpcc.coding.vectors import store_each

# What a strand codes. `HEIGHT_FIRST` suits rows in a scanner's order, and `HEIGHT_LAST` any other.
HEIGHT_FIRST, HEIGHT_LAST, VALUES = range(3)
MOST_CHANNELS = 3
NEAREST = 6
"""How many neighbours a value sees."""


class Strand(NamedTuple):
    task: int
    values: np.ndarray
    """(N, channels) int64 from 0 to `highest`. For geometry these are the cells."""
    highest: np.ndarray
    units: Singles
    """Each channel's usual miss."""
    cells: Cells
    shift: int
    kinds: np.ndarray
    classes: np.ndarray
    gaps: Singles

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
    bases: np.ndarray
    """What the guesses and the coded number are relative to."""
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
