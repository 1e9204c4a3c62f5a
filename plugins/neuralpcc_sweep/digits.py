"""Coordinates as whole numbers: cells of a grid, or floats counted in order. And what a precision leaves of a cloud."""

from dataclasses import dataclass

import numpy as np

from neuralpcc_sweep.fit_points import spread
from neuralpcc_sweep.sensor import Floats
from o3d_neuralpcc.coding.floats import bits_of, from_bits, in_order, narrowed
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.lattice import COARSEST_STEP, FINEST_STEP, NO_CELL, Grid
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import GeometryJob

_FEWEST_GRAINS = 3.0  # a step that is not this many times what the file can tell apart gains nothing on exactness


@dataclass(frozen=True)
class Digits:
    grid: Grid | None
    """With None, the digits count the floats."""
    narrow: bool
    """The work is done in float32, whatever the positions' dtype."""
    step: float = 0.0
    """Of the grid, if that is coarser than the positions."""
    lattice: Grid | None = None
    """What decoded positions are rounded to."""

    @staticmethod
    def exact(job: GeometryJob, floats: np.ndarray) -> "Digits":
        return Digits(job.find_grid(), floats.itemsize < 8)

    @staticmethod
    def within(job: GeometryJob) -> "Digits | None":
        """A grid that keeps the job's precision even after rounding to the dtype, or None if it asks for nearly all."""
        if job.precision is None or job.positions is None or (job.lattice and not job.lattice.usable):
            return None
        lattice, sample = job.lattice, job.positions[spread(job.count)]
        # Points beyond twice the sample's size are rare, and are stored exactly if they have to be.
        grain = max(map(abs, lattice.steps)) if lattice else 2 * float(np.spacing(np.abs(sample).max()))
        step = min(*job.precision, COARSEST_STEP) * (1 - 1e-9)  # with unequal precisions, each of them holds
        if not step >= max(_FEWEST_GRAINS * grain, 2 * FINEST_STEP):
            return None
        return Digits(Grid(scale=(step - grain,) * 3), False, step - grain, lattice)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.narrow else np.float64)

    def of(self, floats: np.ndarray) -> np.ndarray:
        """(N, 3) int64."""
        if self.grid is None:
            return in_order(bits_of(floats).astype(np.int64), floats.itemsize)
        cells, missing, _ = self.grid.snap(floats)
        return np.where(cells == NO_CELL, 0, cells) if missing else cells

    def values_of(self, digits: np.ndarray) -> np.ndarray:
        if self.grid is None:
            return from_bits(in_order(digits, self.dtype.itemsize), self.dtype)
        return self.grid.values_of(digits, self.dtype)

    def settled(self, values: Floats, dtype: np.dtype) -> np.ndarray:
        """As the file holds them."""
        if self.lattice is not None:
            return self.lattice.values_of(self.lattice.snap(values)[0], dtype)
        if dtype.kind != "f":
            return Grid().values_of(Grid().snap(values)[0], dtype)
        return values.astype(dtype, copy=False)

    def write(self, head: Writer) -> None:
        head.unsigned(self.narrow + 2 * bool(self.step))
        for grid in (self.grid, self.lattice):
            head.unsigned(grid is not None)
            if grid is not None:
                grid.write(head)

    @staticmethod
    def read(head: Reader) -> "Digits":
        is_coarse, narrow = divmod(head.unsigned(2), 2)
        grid, lattice = (Grid.read(head) if head.unsigned(1) else None for _ in range(2))
        return Digits(grid, bool(narrow), grid.scale[0] if grid and is_coarse else 0.0, lattice)


def as_floats(positions: np.ndarray) -> np.ndarray:
    """In float32 if that loses nothing, and else in float64."""
    if positions.dtype.kind != "f":
        return positions.astype(np.float64)
    return narrowed(positions) if positions.itemsize >= 4 else positions.astype(np.float32)


@kernel
def rows_beyond(points: np.ndarray, truth: np.ndarray, step: float) -> np.ndarray:
    """The rows that are further from the truth than half a cell's diagonal."""
    is_beyond, flat, flat_truth = np.empty(len(points), np.bool_), points.reshape(-1), truth.reshape(-1)
    for row in range(len(points)):
        square = 0.0
        for axis in range(3):
            square += (np.float64(flat[np.uint64(3 * row + axis)]) - flat_truth[np.uint64(3 * row + axis)]) ** 2
        is_beyond[row] = not square <= 0.75 * step * step
    return np.flatnonzero(is_beyond)
