"""A field of any dtype as a table of int64 that keeps near values near, and back."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from neuralpcc_predictive import remainders
from o3d_neuralpcc.coding.floats import apply_corrections, bits_of, from_bits, in_order, narrowed, write_corrections
from o3d_neuralpcc.coding.lattice import NO_CELL, Grid
from o3d_neuralpcc.coding.lattice_search import find_grid
from o3d_neuralpcc.coding.levels import Levels
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

MOST_COLUMNS = 64
"""The codec bids for no wider field, and codes one as a single column."""


class Form(IntEnum):
    OWN = 0
    """Integers as they are, and floats counted in order."""
    LEVELS = 1
    """Ranks among the values in use."""
    LATTICE = 2
    MEANS = 3
    FINE = 4
    UNIT = 5
    """The last three leave a remainder in every row."""


def whole_numbers(head: Writer, table: np.ndarray, is_measure: bool) -> np.ndarray:
    """`table` has a `number_type`. What takes the result back to it goes into `head`."""
    narrow = narrowed(table)
    head.unsigned(narrow is not table)
    # Means of colours often take few values, which lie unevenly.
    divisor = remainders.divisor_of_means(narrow) if is_measure and narrow.shape[1] <= MOST_COLUMNS else None
    may_rank = is_measure and not divisor and _has_gaps(narrow)
    if may_rank and (levels := Levels.of(narrow)) and 4 * len(levels.values) < table.size:
        head.unsigned(Form.LEVELS)
        head.block(levels.to_bytes())
        return levels.ranks.astype(np.int64).reshape(table.shape)
    if not divisor and narrow.dtype.kind == "f" and (grid := find_grid(narrow.reshape(-1, 1))):
        cells, missing, _ = grid.snap(narrow.reshape(-1, 1))
        cells[cells == NO_CELL if missing else []] = 0
        corrections = Writer()
        write_corrections(corrections, narrow, grid.values_of(cells, narrow.dtype).reshape(table.shape))
        head.unsigned(Form.LATTICE)
        grid.write(head)
        head.block(corrections.finish())
        return cells.reshape(table.shape)
    if is_measure and narrow.dtype.kind == "f" and (split := _split(rest := Writer(), narrow, divisor)):
        head.unsigned(split[0])
        head.block(rest.finish())
        return split[1]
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
    form: Form
    levels: np.ndarray | None = None
    grid: Grid | None = None
    corrections: bytes = b""
    remainder: bytes = b""

    @staticmethod
    def read(head: Reader, dtype: np.dtype, count: int, width: int) -> "Restorer":
        narrow = np.dtype(np.float32) if head.unsigned(dtype == np.float64) else dtype
        form = Form(head.unsigned(max(Form)))
        if form == Form.OWN:
            return Restorer(dtype, narrow, form)
        if form == Form.LEVELS:
            return Restorer(dtype, narrow, form, levels=Levels.read_values(head.block(), narrow, count * width))
        is_misfit = (form == Form.MEANS and narrow != np.float64) or (form == Form.UNIT and width != 3)
        if dtype.kind != "f" or is_misfit or (form != Form.LATTICE and not 0 < width <= MOST_COLUMNS):
            raise DamagedFileError(f"{width} columns of {dtype} cannot be stored in the form {form.name}")
        if form == Form.LATTICE:
            return Restorer(dtype, narrow, form, grid=Grid.read(head), corrections=head.block())
        return Restorer(dtype, narrow, form, remainder=head.block())

    def table_of(self, numbers: np.ndarray) -> np.ndarray:
        if self.levels is not None:
            table = self.levels.take(numbers, mode="clip")
        elif self.grid is not None:
            table = self.grid.values_of(numbers.reshape(-1, 1), self.narrow_dtype).reshape(numbers.shape)
            apply_corrections(Reader(self.corrections), table)
        elif self.form == Form.MEANS:
            table = remainders.join_means(Reader(self.remainder), numbers)
        elif self.form == Form.FINE:
            table = remainders.join_fine(Reader(self.remainder), numbers, self.narrow_dtype)
        elif self.form == Form.UNIT:
            table = remainders.join_unit(Reader(self.remainder), numbers, self.narrow_dtype)
        else:
            bits = in_order(numbers, self.narrow_dtype.itemsize) if self.dtype.kind == "f" else numbers
            table = from_bits(bits, self.narrow_dtype)
        with np.errstate(invalid="ignore"):
            return table.astype(self.dtype, copy=False)


def _split(rest: Writer, table: np.ndarray, divisor: float | None) -> tuple[Form, np.ndarray] | None:
    """Of floats on no lattice. One column of one sign does better counted in order, which is like its logarithm."""
    if not 0 < table.shape[1] <= MOST_COLUMNS:
        return None
    if divisor:
        return Form.MEANS, remainders.split_means(rest, table, divisor)
    if remainders.are_unit_vectors(table):
        return Form.UNIT, remainders.split_unit(rest, table)
    signs = bits_of(sample_rows(table)) < 0
    if table.shape[1] > 1 or signs.size < 20 * np.count_nonzero(signs) < 19 * signs.size:
        return Form.FINE, remainders.split_fine(rest, table)
    return None


def _has_gaps(table: np.ndarray) -> bool:
    """Whether the values of a sample recur, and mostly have unused ones between them."""
    distinct = np.unique(bits_of(sample_rows(table)))
    is_crowded = table.dtype.kind != "f" and np.count_nonzero(np.diff(distinct) == 1) > 0.9 * len(distinct) - 2
    return not is_crowded and len(distinct) < 0.95 * sample_rows(table).size
