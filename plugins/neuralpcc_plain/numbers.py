"""Tables of numbers as tables of small integers: a float is often a lattice point, a mean of some, or one of a few."""

from enum import IntEnum

import numpy as np

from neuralpcc_plain.columns import MOST_COLUMNS, read_columns, write_columns
from o3d_neuralpcc.coding import lattice_means
from o3d_neuralpcc.coding.floats import apply_corrections, bits_of, from_bits, narrowed, write_corrections
from o3d_neuralpcc.coding.lattice import NO_CELL, Grid
from o3d_neuralpcc.coding.lattice_search import find_grid
from o3d_neuralpcc.coding.planes import read_bytes, read_integers, sample_rows, write_bytes, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

VALUES_PER_LEVEL = 4


class Form(IntEnum):
    BYTES = 0
    INTEGERS = 1
    LEVELS = 2
    LATTICE = 3
    MEANS = 4
    WIDENED = 5


def write_numbers(writer: Writer, table: np.ndarray) -> None:
    """Write a C-contiguous table of integers, float32 or float64, in at most a few bytes more than it has."""
    attempt = Writer()
    if table.size:
        _write_smallest_form(attempt, table)
    data = attempt.finish()
    if 0 < len(data) < table.nbytes:
        writer.raw(data)
    else:
        writer.unsigned(Form.BYTES)
        write_bytes(writer, table.astype(table.dtype.newbyteorder("<"), copy=False).tobytes())


def read_numbers(reader: Reader, count: int, width: int, dtype: np.dtype) -> np.ndarray:
    form = reader.unsigned()
    if form == Form.BYTES:
        data = read_bytes(reader, count * width * dtype.itemsize)
        return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype).reshape(count, width)
    if form == Form.INTEGERS:
        return from_bits(read_columns(reader, count, width), dtype)
    if form == Form.LEVELS and (levels := read_integers(reader, reader.unsigned(count * width))).size:
        return from_bits(levels, dtype).take(read_columns(reader, count, width), mode="clip")
    if form == Form.LATTICE and dtype.kind == "f":
        grid = Grid.read(reader)
        table = grid.values_of(read_columns(reader, count, width).reshape(-1, 1), dtype).reshape(count, width)
        apply_corrections(reader, table)
        return table
    if form == Form.MEANS and dtype == np.float64:
        return _read_means(reader, count, width)
    if form == Form.WIDENED and dtype == np.float64:
        with np.errstate(invalid="ignore"):
            return read_numbers(reader, count, width, np.dtype(np.float32)).astype(dtype)
    raise DamagedFileError(f"a field of {dtype} cannot be stored in form {form}")


def _write_smallest_form(writer: Writer, table: np.ndarray) -> None:
    floats = table.dtype.kind == "f"
    if (narrow := narrowed(table)) is not table:
        writer.unsigned(Form.WIDENED)
        _write_smallest_form(writer, narrow)
    elif floats and (grid := find_grid(table.reshape(-1, 1))):
        _write_lattice(writer, table, grid)
    elif (
        table.dtype == np.float64 and table.shape[1] <= MOST_COLUMNS and (divisor := lattice_means.find_divisor(table))
    ):
        _write_means(writer, table, divisor)
    else:
        integers = (bits_of(table) if floats else table).astype(np.int64)
        levels = _few_levels(integers) if table.itemsize > 1 else None
        writer.unsigned(Form.INTEGERS if levels is None else Form.LEVELS)
        if levels is not None:
            writer.unsigned(len(levels))
            write_integers(writer, levels)
        write_columns(writer, integers if levels is None else levels.searchsorted(integers))


def _few_levels(integers: np.ndarray) -> np.ndarray | None:
    """The values in use, if they recur and lie far enough apart that their ranks are shorter."""
    for values in (sample_rows(integers.reshape(-1)), integers.reshape(-1)):
        ordered = np.sort(values)
        levels = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
        span = int(levels[-1]) - int(levels[0])
        if len(levels) * VALUES_PER_LEVEL > len(values) or span < max(256, 8 * len(levels)):
            return None
    return levels


def _write_lattice(writer: Writer, table: np.ndarray, grid: Grid) -> None:
    cells, missing, _ = grid.snap(table.reshape(-1, 1))
    if missing:
        cells[cells == NO_CELL] = 0
    writer.unsigned(Form.LATTICE)
    grid.write(writer)
    write_columns(writer, cells.reshape(table.shape))
    write_corrections(writer, table, grid.values_of(cells, table.dtype).reshape(table.shape))


def _write_means(writer: Writer, table: np.ndarray, divisor: float) -> None:
    sums, counts = lattice_means.sums_and_counts(table, divisor)
    wholes, parts = np.divmod(sums, counts[:, None])
    writer.unsigned(Form.MEANS)
    writer.unsigned(int(divisor))
    write_integers(writer, counts)
    write_columns(writer, wholes)
    # Rows of one count are put together, since their parts share a range.
    write_integers(writer, parts.take(_by_count(counts), axis=0).reshape(-1))
    write_corrections(writer, table, lattice_means.means_of(sums, counts, divisor))


def _read_means(reader: Reader, count: int, width: int) -> np.ndarray:
    divisor = float(max(1, reader.unsigned(2**32)))
    counts = read_integers(reader, count).clip(1, lattice_means.MOST_POINTS)
    sums = read_columns(reader, count, width) * counts[:, None]
    sums[_by_count(counts)] += read_integers(reader, count * width).reshape(count, width)
    table = lattice_means.means_of(sums, counts, divisor)
    apply_corrections(reader, table)
    return table


def _by_count(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.uint16).argsort(kind="stable")
