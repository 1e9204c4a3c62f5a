"""Positions of any type and size as whole numbers that float32 holds."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.lattice_search import middle_and_extent, spread_sample
from o3d_neuralpcc.coding.wire import Reader, Writer

EXTENT_BITS = 18
"""Most of a cloud lies within about this power of two of cells."""
_FURTHEST_CELL, _EXPONENT_LIMIT, _CENTRE_BITS = 2**23, 900, 10
Cells = NDArray[np.float32]


@dataclass(frozen=True)
class Space:
    """A cell is `position * 2**exponent`, less `centre` in units of `2**_CENTRE_BITS` cells."""

    exponent: int
    centre: tuple[int, ...]

    @staticmethod
    def around(positions: np.ndarray) -> "Space":
        middle, extent = middle_and_extent(_floats(spread_sample(positions, 1024)))
        exponent = EXTENT_BITS - math.frexp(max(extent, float(np.abs(middle).max()) * 2**-40))[1]
        return Space(exponent, tuple(round(math.ldexp(value, exponent - _CENTRE_BITS)) for value in middle))

    @staticmethod
    def read(reader: Reader) -> "Space":
        exponent = min(max(reader.signed(), -_EXPONENT_LIMIT), _EXPONENT_LIMIT)
        return Space(exponent, (reader.signed(), reader.signed(), reader.signed()))

    def write(self, writer: Writer) -> None:
        for number in (self.exponent, *self.centre):
            writer.signed(number)

    def cells(self, positions: np.ndarray) -> Cells:
        """Rows with NaN stand in a line of their own, so that their colours are coded in the order of the file."""
        with np.errstate(all="ignore"):
            cells = _floats(positions)
            cells *= math.ldexp(1, self.exponent)
            cells -= np.array(self.centre, np.float64) * 2**_CENTRE_BITS
            whole = np.rint(cells, out=cells).clip(-_FURTHEST_CELL, _FURTHEST_CELL, out=cells).astype(np.float32)
        if np.isnan(whole.max()):
            rows = np.flatnonzero(np.isnan(whole).any(axis=1))
            whole[rows] = _FURTHEST_CELL
            whole[rows, 0] = np.arange(len(rows))
        return whole


def _floats(positions: np.ndarray) -> np.ndarray:
    """A float64 copy. Tiny values become 0, as a CPU that flushes denormals would read some of them."""
    with np.errstate(invalid="ignore"):
        floats = positions.astype(np.float64, order="C")
    if positions.dtype.kind == "f":
        floats[np.abs(floats) < 1e-30] = 0
    return floats
