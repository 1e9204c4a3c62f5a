"""A field of any dtype as a table of int64 that keeps near values near, and back."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from o3d_neuralpcc.coding.floats import apply_corrections, bits_of, from_bits, in_order, narrowed, write_corrections
from o3d_neuralpcc.coding.lattice import NO_CELL, Grid
from o3d_neuralpcc.coding.lattice_search import find_grid
from o3d_neuralpcc.coding.levels import Levels
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError


class Form(IntEnum):
    OWN = 0
    """Integers as they are, and floats counted in order."""
    LEVELS = 1
    """Ranks among the values in use."""
    LATTICE = 2


def whole_numbers(head: Writer, table: np.ndarray, may_rank: bool) -> np.ndarray:
    """`table` has a `number_type`. What takes the result back to it goes into `head`."""
    narrow = narrowed(table)
    head.unsigned(narrow is not table)
    if may_rank and _has_gaps(narrow) and (levels := Levels.of(narrow)) and 4 * len(levels.values) < table.size:
        head.unsigned(Form.LEVELS)
        head.block(levels.to_bytes())
        return levels.ranks.astype(np.int64).reshape(table.shape)
    if narrow.dtype.kind == "f" and (grid := find_grid(narrow.reshape(-1, 1))):
        cells, missing, _ = grid.snap(narrow.reshape(-1, 1))
        cells[cells == NO_CELL if missing else []] = 0
        corrections = Writer()
        write_corrections(corrections, narrow, grid.values_of(cells, narrow.dtype).reshape(table.shape))
        head.unsigned(Form.LATTICE)
        grid.write(head)
        head.block(corrections.finish())
        return cells.reshape(table.shape)
    head.unsigned(Form.OWN)
    return (
        in_order(bits_of(narrow).astype(np.int64), narrow.itemsize)
        if narrow.dtype.kind == "f"
        else narrow.astype(np.int64)
    )


@dataclass(frozen=True)
class Restorer:
    """The way back, as `whole_numbers` wrote it."""

    dtype: np.dtype
    narrow_dtype: np.dtype
    levels: np.ndarray | None = None
    grid: Grid | None = None
    corrections: bytes = b""

    @staticmethod
    def read(head: Reader, dtype: np.dtype, size: int) -> "Restorer":
        narrow = np.dtype(np.float32) if head.unsigned(dtype == np.float64) else dtype
        form = head.unsigned(max(Form))
        if form == Form.LEVELS:
            return Restorer(dtype, narrow, levels=Levels.read_values(head.block(), narrow, size))
        if form == Form.LATTICE and dtype.kind != "f":
            raise DamagedFileError(f"a field of {dtype} cannot be stored on a lattice")
        return Restorer(dtype, narrow, None, Grid.read(head), head.block()) if form else Restorer(dtype, narrow)

    def table_of(self, numbers: np.ndarray) -> np.ndarray:
        if self.levels is not None:
            table = self.levels.take(numbers, mode="clip")
        elif self.grid is not None:
            table = self.grid.values_of(numbers.reshape(-1, 1), self.narrow_dtype).reshape(numbers.shape)
            apply_corrections(Reader(self.corrections), table)
        else:
            bits = in_order(numbers, self.narrow_dtype.itemsize) if self.dtype.kind == "f" else numbers
            table = from_bits(bits, self.narrow_dtype)
        with np.errstate(invalid="ignore"):
            return table.astype(self.dtype, copy=False)


def _has_gaps(table: np.ndarray) -> bool:
    """Whether the values of a sample recur, and mostly have unused ones between them."""
    distinct = np.unique(bits_of(sample_rows(table)))
    is_crowded = table.dtype.kind != "f" and np.count_nonzero(np.diff(distinct) == 1) > 0.9 * len(distinct) - 2
    return not is_crowded and len(distinct) < 0.95 * sample_rows(table).size
