"""Puts positions into cells: on the grid that `precision` asks for, on their own lattice, or on a fine grid."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from o3d_neuralpcc.cloud import Lattice
from o3d_neuralpcc.coding import lattice_fine
from o3d_neuralpcc.coding.floats import narrowed
from o3d_neuralpcc.coding.lattice import COARSEST_STEP, FINEST_STEP, NO_CELL, Grid
from o3d_neuralpcc.coding.lattice_search import find_grid, sits_on
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Triple, Writer, triple
from o3d_neuralpcc.errors import DamagedFileError

LARGEST_MULTIPLE = 2.0**40
FEWEST_NOISE_BITS = 4
"""A lattice this many bits finer than the fine grid has its low bits stored as they are."""

CLOSE_ROWS_SHARE = 0.6
"""With this share of a sample near the next row, the median spacing is surely small."""

Rows = slice | np.ndarray


class Mode(IntEnum):
    CODEC = 0
    """The codec quantises, and gives positions."""
    GRID = 1
    """A position is its cell's value on the grid."""
    LATTICE = 2
    """The same, after appending low bits to the cell and before correcting the last place."""
    FINE = 3
    """See `lattice_fine`."""


@dataclass(frozen=True)
class Scheme:
    """How cells become positions again."""

    mode: Mode
    narrow: bool = False
    """The work is done in float32, whatever the positions' dtype."""
    grid: Grid = Grid()  # noqa: RUF009 (it is immutable)
    low_bits: int = 0
    exponent: int = 0

    @property
    def origin(self) -> tuple[int, int, int]:
        x, y, z = (cell >> self.low_bits for cell in self.grid.origin)
        return x, y, z

    def write(self, writer: Writer) -> None:
        writer.unsigned(2 * self.mode + self.narrow)
        if self.mode in (Mode.GRID, Mode.LATTICE):
            self.grid.write(writer)
        if self.mode == Mode.LATTICE:
            writer.unsigned(self.low_bits)
        if self.mode == Mode.FINE:
            writer.signed(self.exponent)

    @staticmethod
    def read(reader: Reader) -> "Scheme":
        mode, narrow = divmod(reader.unsigned(2 * max(Mode) + 1), 2)
        grid = Grid.read(reader) if mode in (Mode.GRID, Mode.LATTICE) else Grid()
        low_bits = reader.unsigned(52) if mode == Mode.LATTICE else 0
        exponent = reader.signed() if mode == Mode.FINE else 0
        if abs(exponent) > lattice_fine.EXPONENT_LIMIT:
            raise DamagedFileError("the fine grid's step is out of range")
        return Scheme(Mode(mode), bool(narrow), grid, low_bits, exponent)


@dataclass(frozen=True)
class Placement:
    """The cell of each row, and `NO_CELL` for rows that are stored as they are."""

    scheme: Scheme
    cells: np.ndarray
    complete: bool
    """If true, every row has a cell."""

    def of_rows(self, rows: Rows) -> "Placement":
        return replace(self, cells=take_rows(self.cells, rows))

    def unplaced(self) -> np.ndarray:
        return np.empty(0, np.int64) if self.complete else np.flatnonzero(self.cells[:, 0] == NO_CELL)


def take_rows(array: np.ndarray, rows: Rows) -> np.ndarray:
    """`array[rows]`, in the quickest way for each layout: `take` copies a strided array whole."""
    if isinstance(rows, slice) or not array.flags.c_contiguous:
        return array[rows]
    return array.take(rows, axis=0)


def place_on(positions: np.ndarray, lattice: Lattice | None, grid: Grid | None) -> Placement:
    """Cells from which, with what `side` stores, the positions return bit for bit. `grid` is from `grid_under`."""
    if positions.dtype.kind != "f":
        return _snapped(Scheme(Mode.GRID), positions)
    if lattice is not None and grid == grid_of(lattice):
        return _snapped(Scheme(Mode.LATTICE, positions.itemsize < 8, grid), positions)
    floats = narrowed(_as_floats(positions))
    narrow = floats.itemsize < 8
    if grid is not None:
        return _snapped(Scheme(Mode.LATTICE, narrow, grid, _noise_bits(floats, max(grid.steps))), floats)
    exponent = lattice_fine.fine_exponent(floats)
    cells, missing = lattice_fine.fine_cells(floats, exponent)
    return Placement(Scheme(Mode.FINE, narrow, exponent=exponent), cells, not missing)


def grid_under(positions: np.ndarray, lattice: Lattice | None) -> Grid | None:
    """The lattice that positions sit on: the one declared, or else one that a search finds."""
    if positions.dtype.kind != "f":
        return Grid()
    if lattice is not None and sits_on(grid := grid_of(lattice), _as_floats(positions)):
        return grid
    return find_grid(narrowed(_as_floats(positions)))


def place_within(positions: np.ndarray, lattice: Lattice | None, precision: Triple) -> tuple[Placement, Lattice | None]:
    """Cells whose values are within half the precision's diagonal, and the lattice if they are still on it."""
    steps = np.clip(precision, FINEST_STEP, COARSEST_STEP)
    if min(precision) < FINEST_STEP:  # no grid is that fine, so no row gets a cell
        return Placement(Scheme(Mode.GRID), np.full(positions.shape, NO_CELL), False), lattice
    if positions.dtype.kind != "f":
        grid = Grid(triple(np.floor(steps).clip(1, LARGEST_MULTIPLE)))
        return _snapped(Scheme(Mode.GRID, grid=grid), positions), lattice
    floats, reach = _as_floats(positions), math.hypot(*steps) / 2
    if lattice is not None and positions.dtype == np.float64 and grid_of(lattice).usable:
        multiples = np.floor(steps / np.abs(lattice.scale) * (1 + 1e-12)).clip(1, LARGEST_MULTIPLE)
        grid = replace(grid_of(lattice), multiple=triple(multiples))
        # On the lattice the bound holds in integers. The slack is for their rounding to float64.
        cells, missing, too_far = grid.snap(floats, reach + 1e-4 * min(*steps, *np.abs(lattice.scale)))
        if too_far is None:
            return Placement(Scheme(Mode.GRID, grid=grid), cells, not missing), lattice

    # Rounding a cell's value to the dtype can take a point in the cell's corner past the bound. Then shrink the step
    # by that rounding. A power of two needs none: its multiples are exact wherever the dtype is finer than the step.
    safe_steps = np.ldexp(0.5, np.frexp(steps)[1])
    shrink = 1.0 if positions.dtype == np.float16 else 0.0
    while True:
        trial = np.maximum(steps * (1 - shrink), safe_steps)
        grid = Grid(scale=triple(trial))
        cells, missing, too_far = grid.snap(floats, math.inf if (trial == safe_steps).all() else reach)
        if too_far is None:
            return Placement(Scheme(Mode.GRID, grid=grid), cells, not missing), None
        del cells  # the next try then reuses the memory, which is quicker than touching new pages
        shrink = max(4 * shrink, float((np.spacing(np.abs(floats[too_far])) / steps).max()), 2.0**-50)


def rounded_within(snapped: np.ndarray, source: np.ndarray, dtype: np.dtype, precision: Triple) -> np.ndarray:
    """`snapped` in a narrower float type, within the bound of `source`. If no values of that type are, `snapped`."""
    if np.can_cast(snapped.dtype, dtype):
        return snapped

    def too_far(values: np.ndarray) -> np.ndarray:
        moves = np.where(np.isfinite(source), values.astype(np.float64) - source, 0)
        return (moves**2).sum(axis=1, keepdims=True) > (math.hypot(*precision) / 2) ** 2

    with np.errstate(all="ignore"):
        rounded, nearest = snapped.astype(dtype), source.astype(dtype)
        # Rounding can take a point in a cell's corner past the bound. One unit in the last place mostly brings it back.
        for nearer in (np.nextafter(rounded, nearest), nearest):
            rounded = np.where(too_far(rounded), nearer, rounded)
        return snapped if too_far(rounded).any() else rounded


def _noise_bits(floats: np.ndarray, step: float) -> int:
    """How many low bits of a lattice's cells lie below the fine grid, if enough do."""
    step_exponent = math.frexp(step)[1]
    with np.errstate(all="ignore"):
        squares = (np.diff(sample_rows(floats), axis=0).astype(np.float64) ** 2).T
    distances = np.sqrt(squares[0] + squares[1] + squares[2])
    # A point's nearest neighbour is no farther than the next row, which spares most scans the search for it.
    least_spacing = math.ldexp(1, step_exponent + FEWEST_NOISE_BITS + 1)
    if np.count_nonzero((distances > 0) & (distances < least_spacing)) > CLOSE_ROWS_SHARE * len(distances):
        return 0
    low_bits = min(lattice_fine.fine_exponent(floats) - step_exponent + 1, 52)
    return low_bits if low_bits >= FEWEST_NOISE_BITS else 0


def grid_of(lattice: Lattice) -> Grid:
    return Grid(scale=lattice.scale, offset=lattice.offset)


def _as_floats(positions: np.ndarray) -> np.ndarray:
    if positions.dtype.kind != "f":
        return positions.astype(np.float64)  # exact for every row that gets a cell
    with np.errstate(invalid="ignore"):
        return positions.astype(np.float32) if positions.dtype == np.float16 else positions


def _snapped(scheme: Scheme, positions: np.ndarray) -> Placement:
    cells, missing, _ = scheme.grid.snap(_as_floats(positions))
    return Placement(scheme, cells, not missing)
