"""Grids: the one formula that turns integer cells into coordinates, and the way back."""

import math
from dataclasses import dataclass

import numpy as np

from o3d_neuralpcc.coding.floats import SMALLEST_NORMAL_FLOAT32
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.wire import Reader, Triple, Writer
from o3d_neuralpcc.contracts import CELL_LIMIT
from o3d_neuralpcc.errors import DamagedFileError

NO_CELL = -(2**63)
"""Fills the row of a point that is not finite, or too far out for a cell."""

# Within these limits no step of the formula is denormal or overflows.
FINEST_STEP = 2.0**-100
COARSEST_STEP = 2.0**100
INDEX_LIMIT = CELL_LIMIT / 2

BLOCK_ROWS = 512

ONES = (1.0, 1.0, 1.0)
ZEROS = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Grid:
    """A coordinate is `(cell * multiple + phase) * scale / divisor + offset` in float64, narrowed to its dtype.

    The factors are apart because a lattice is met bit for bit only by the operations that made it.
    """

    multiple: Triple = ONES
    scale: Triple = ONES
    divisor: Triple = ONES
    offset: Triple = ZEROS
    phase: Triple = ZEROS

    @property
    def usable(self) -> bool:
        factors = self.multiple + self.scale + self.divisor + tuple(filter(None, self.offset + self.phase))
        return all(FINEST_STEP <= abs(factor) <= COARSEST_STEP for factor in factors)

    @property
    def steps(self) -> list[float]:
        return [self.multiple[axis] * self.scale[axis] / self.divisor[axis] for axis in range(3)]

    @property
    def starts(self) -> list[float]:
        """The coordinates of cell 0."""
        return [self.phase[axis] * self.scale[axis] / self.divisor[axis] + self.offset[axis] for axis in range(3)]

    @property
    def origin(self) -> tuple[int, int, int]:
        """The cell where the coordinates are 0."""
        cells = (-start / step for start, step in zip(self.starts, self.steps, strict=True))
        x, y, z = (round(max(-INDEX_LIMIT, min(INDEX_LIMIT, cell))) for cell in cells)
        return x, y, z

    def snap(self, values: np.ndarray, reach: float = math.inf) -> tuple[np.ndarray, int, int | None]:
        """Return the nearest cells of (N, 1) or (N, 3) floats, and how many rows got `NO_CELL`.

        The third result is None, or the first row that `values_of` would move beyond `reach`. The work stops there.
        """
        cells = np.empty(values.shape, np.int64)
        width = values.shape[1]
        axes = zip(self.starts[:width], self.steps, self.multiple, strict=False)
        inverses = tuple((start, 1 / step, INDEX_LIMIT / multiple) for start, step, multiple in axes)
        missing, too_far = _snap(_readable(values), self._formula(width), inverses, reach * reach, cells)
        return cells, missing, too_far if too_far >= 0 else None

    def values_of(self, cells: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The coordinates of (N, 1) or (N, 3) cells, clamped to the range of `dtype`."""
        values = np.empty(cells.shape, np.float32 if dtype == np.float32 else np.float64)
        _values(_readable(np.ascontiguousarray(cells)), self._formula(cells.shape[1]), values)
        if values.dtype == dtype:
            return values
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        return values.clip(max(float(limits.min), -CELL_LIMIT), min(float(limits.max), CELL_LIMIT)).astype(dtype)

    def write(self, writer: Writer) -> None:
        for factor in (self.multiple, self.scale, self.divisor):
            writer.triple(factor, 1.0)
        for term in (self.offset, self.phase):
            writer.triple(term, 0.0)

    @staticmethod
    def read(reader: Reader) -> "Grid":
        grid = Grid(*(reader.triple(usual) for usual in (1.0, 1.0, 1.0, 0.0, 0.0)))
        if not grid.usable:
            raise DamagedFileError("a grid's step or offset is out of range")
        return grid

    def _formula(self, width: int) -> tuple[tuple[float, ...], ...]:
        """As tuples, whose length Numba knows, so that it unrolls the loops over the axes."""
        return tuple(zip(self.multiple, self.scale, self.divisor, self.offset, self.phase, strict=True))[:width]


def _readable(array: np.ndarray) -> np.ndarray:
    """A view that Numba types in as few ways as possible, since each way compiles anew."""
    view = array.copy() if array.flags.fnc or not array.flags.aligned else array.view()
    view.flags.writeable = False
    return view


@inline
def _value(cell: float, formula: tuple[float, ...], like: np.ndarray) -> float:
    multiple, scale, divisor, offset, phase = formula
    value = (cell * multiple + phase) * scale
    if divisor != 1.0:
        value /= divisor
    value += offset
    if like.itemsize == 4:  # CPUs differ on narrowing to a denormal
        return np.float64(np.float32(value)) if abs(value) >= SMALLEST_NORMAL_FLOAT32 else 0.0
    return value


@kernel
def _snap(
    values: np.ndarray,
    formulas: tuple[tuple[float, ...], ...],
    inverses: tuple[tuple[float, ...], ...],
    squared_reach: float,
    cells: np.ndarray,
) -> tuple[int, int]:
    # The rows may be strided. Each block is copied first, so that the loop with the arithmetic is vectorised.
    width, missing = len(formulas), 0
    block, squares = np.empty(width * BLOCK_ROWS), np.empty(BLOCK_ROWS)
    for start in range(0, len(values), BLOCK_ROWS):
        source, target = values[start : start + BLOCK_ROWS], cells[start : start + BLOCK_ROWS].reshape(-1)
        for row in range(len(source)):
            for axis in range(width):
                block[np.uint64(width * row + axis)] = source[np.uint64(row), axis]
        unusual = 0
        for row in range(len(source)):
            square = 0.0
            for axis in range(width):
                place = np.uint64(width * row + axis)
                zero, cells_per_unit, limit = inverses[axis]
                cell = np.rint((block[place] - zero) * cells_per_unit)
                inside = abs(cell) < limit  # false for NaN
                target[place] = np.int64(cell if inside else 0.0)
                square += (_value(cell, formulas[axis], values) - block[place]) ** 2 if inside else np.nan
            squares[row] = square
            unusual += not square <= squared_reach
        for row in range(len(source) if unusual else 0):
            if squares[row] > squared_reach:
                return missing, start + row
            if np.isnan(squares[row]):
                missing += 1
                target[width * row : width * (row + 1)] = NO_CELL
    return missing, -1


@kernel
def _values(cells: np.ndarray, formulas: tuple[tuple[float, ...], ...], values: np.ndarray) -> None:
    flat_cells, flat_values, width = cells.reshape(-1), values.reshape(-1), len(formulas)
    for row in range(len(cells)):
        for axis in range(width):
            place = np.uint64(width * row + axis)
            flat_values[place] = _value(np.float64(flat_cells[place]), formulas[axis], values)
