"""The spaces in which a measurement's neighbours may lie, and the positions as cells of those."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from neuralpcc_predictive.neighbours import ROW_BITS, ROW_MASK, Cells
from o3d_neuralpcc.coding.jit import float64, inline, int64, kernel
from o3d_neuralpcc.coding.lattice_search import middle_and_extent, spread_sample
from o3d_neuralpcc.coding.wire import Reader, Writer

PIXEL_SHIFT, MOST_PIXELS = 15, 2**14
"""A pixel's size in cells as a power of two, and how many an image has along each side."""
_SPACE_BITS, _EXPONENT_LIMIT, _MOST_CELL = 26, 200, 2.0**29
_DELAY_ROWS = 32
_SWEEP = (500, 369, 286)  # no short step of a lattice is at right angles to it


class Kind(IntEnum):
    ROWS = 0
    """In space, with the rows coded in the file's order. The others are coded in patches."""
    SPACE = 1
    PLAN = 2
    """Seen from above, as for colours from an aerial photograph."""
    PERSPECTIVE = 3
    """Seen from the origin along z, as by a depth camera."""
    IMAGE = 4
    """The rows are pixels, line by line."""


@dataclass(frozen=True)
class View:
    kind: Kind
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    exponent: int = 0
    width: int = 1

    @staticmethod
    def fitted(kind: Kind, positions: np.ndarray) -> "View":
        """With the origin and the power of two that take most of the positions to cells that an int32 holds."""
        places = _projected(_floats(spread_sample(positions, 512)), int(kind))
        middle, extent = middle_and_extent(spread_sample(places, 512))
        x, y, z = middle.astype(np.float32).tolist()
        return View(kind, (x, y, z), _limited(_SPACE_BITS - math.frexp(extent)[1]))

    @staticmethod
    def read(head: Reader) -> "View":
        kind = Kind(head.unsigned(max(Kind)))
        if kind == Kind.IMAGE:
            return View(kind, width=max(head.unsigned(MOST_PIXELS), 1))
        return View(kind, head.triple(0.0), _limited(head.signed()))

    def write(self, head: Writer) -> None:
        head.unsigned(self.kind)
        if self.kind == Kind.IMAGE:
            head.unsigned(self.width)
        else:
            head.triple(self.origin, 0.0)
            head.signed(self.exponent)

    def cells(self, positions: np.ndarray) -> Cells:
        """A coordinate that is far out, or no number, is 0."""
        if self.kind == Kind.IMAGE:
            lines, columns = np.divmod(np.arange(len(positions)), self.width)
            return np.column_stack([columns, lines % MOST_PIXELS, 0 * lines]) << PIXEL_SHIFT
        return _cells(_floats(positions), int(self.kind), self.origin, math.ldexp(1, self.exponent))


def sweep_order(cells: Cells) -> np.ndarray:
    """As a slanted plane meets them. Rows that follow each other then lie far apart, and can be coded at once."""
    keys = _sweep_keys(cells)
    keys.sort()  # keys carry their row, so they are distinct and any sort has one result
    if _delay_repeats(keys):
        keys.sort()
    keys &= ROW_MASK
    return keys


def _limited(exponent: int) -> int:
    return min(max(exponent, -_EXPONENT_LIMIT), _EXPONENT_LIMIT)


def _floats(positions: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.require(positions, np.float32 if positions.dtype == np.float32 else np.float64, ["C", "W"])


@inline
def _project(positions: np.ndarray, row: int, kind: int) -> tuple[float, float, float]:
    x, y, z = _normal(positions[row, 0]), _normal(positions[row, 1]), _normal(positions[row, 2])
    if kind == Kind.PERSPECTIVE:
        return _normal(x / z), _normal(y / z), 0.0
    return x, y, 0.0 if kind == Kind.PLAN else z


@inline
def _normal(value: float) -> float:
    """CPUs differ on denormals."""
    return float64(value) if abs(value) > 1e-30 else 0.0


@kernel
def _projected(positions: np.ndarray, kind: int) -> np.ndarray:
    places = np.empty(positions.shape)
    for row in range(len(positions)):
        places[row, 0], places[row, 1], places[row, 2] = _project(positions, row, kind)
    return places


@kernel
def _cells(positions: np.ndarray, kind: int, origin: tuple[float, float, float], scale: float) -> Cells:
    cells = np.empty(positions.shape, np.int64)
    for row in range(len(positions)):
        place = _project(positions, row, kind)
        for axis in range(3):
            cell = (place[axis] - origin[axis]) * scale
            cells[row, axis] = int64(cell) if abs(cell) < _MOST_CELL else 0
    return cells


@kernel
def _sweep_keys(cells: Cells) -> np.ndarray:
    keys = np.empty(len(cells), np.int64)
    for row in range(len(cells)):
        keys[row] = (
            cells[row, 0] * _SWEEP[0] + cells[row, 1] * _SWEEP[1] + cells[row, 2] * _SWEEP[2] >> 1 << ROW_BITS | row
        )
    return keys


@kernel
def _delay_repeats(keys: np.ndarray) -> bool:
    """Give sorted keys new ranks that put points at one place into different steps. Return whether any moved."""
    last, repeats, any_moved = 0, -1, False
    for rank in range(len(keys)):
        place = keys[rank] >> ROW_BITS
        last, repeats = place, repeats + 1 if place == last else 0
        any_moved |= repeats > 0
        keys[rank] = rank + repeats * _DELAY_ROWS << ROW_BITS | keys[rank] & ROW_MASK
    return any_moved
