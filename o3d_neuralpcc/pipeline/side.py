"""The side data of a geometry stream: the rows that have no cell, and what the other rows' cells leave open."""

import numpy as np

from o3d_neuralpcc.coding import lattice_fine
from o3d_neuralpcc.coding.floats import apply_corrections, bits_of, from_bits, write_corrections
from o3d_neuralpcc.coding.planes import read_integers, read_rising, write_integers, write_rising
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.pipeline.placement import Mode, Scheme

CHECKED_ROWS = 2**14


def write_unplaced(writer: Writer, rows: np.ndarray, positions: np.ndarray) -> None:
    write_rising(writer, rows)
    for column in bits_of(positions).T:
        write_integers(writer, column.astype(np.int64))


def read_unplaced(reader: Reader, count: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    rows = read_rising(reader, count)
    return rows, from_bits(np.column_stack([read_integers(reader, len(rows)) for _ in range(3)]), dtype)


def with_unplaced(placed: np.ndarray, rows: np.ndarray, unplaced: np.ndarray) -> np.ndarray:
    """All rows of a chunk, with the unplaced ones at their rows."""
    if len(rows) == 0:
        return placed
    source = np.ones(len(placed) + len(rows), np.int64)
    source[rows] = 0
    source = source.cumsum() - 1
    source[rows] = np.arange(len(placed), len(source))
    return np.concatenate([placed, unplaced]).take(source, axis=0)


def write_remainder(writer: Writer, scheme: Scheme, cells: np.ndarray, positions: np.ndarray) -> None:
    """For an exact scheme, write what takes the codec's cells to the positions. `cells` still have their low bits."""
    floats = positions.astype(_working_type(scheme), copy=False)
    if scheme.mode == Mode.FINE:
        lattice_fine.write_remainder(writer, floats, cells, scheme.exponent)
        return
    if scheme.low_bits:
        for column in cells.T:
            write_integers(writer, column & (1 << scheme.low_bits) - 1)
    if _needs_no_corrections(scheme, cells, floats):
        cells, floats = cells[:0], floats[:0]
    write_corrections(writer, floats, scheme.grid.values_of(cells, floats.dtype))


def read_positions(reader: Reader, scheme: Scheme, cells: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The positions of the codec's cells."""
    if scheme.mode == Mode.GRID:
        return scheme.grid.values_of(cells, dtype)
    with np.errstate(all="ignore"):  # hostile cells may overflow, and then fail the checksum
        if scheme.mode == Mode.FINE:
            floats = lattice_fine.read_remainder(reader, cells, scheme.exponent, _working_type(scheme))
            return floats.astype(dtype, copy=False)
        if scheme.low_bits:
            cells = cells << scheme.low_bits | np.column_stack([read_integers(reader, len(cells)) for _ in range(3)])
        floats = scheme.grid.values_of(cells, _working_type(scheme))
        apply_corrections(reader, floats)
        return floats.astype(dtype, copy=False)


def _needs_no_corrections(scheme: Scheme, cells: np.ndarray, floats: np.ndarray) -> bool:
    """The usual case, as in every LAS file. Checking in blocks that stay in the cache is several times quicker."""
    blocks = (slice(start, start + CHECKED_ROWS) for start in range(0, len(cells), CHECKED_ROWS))
    return all(
        np.array_equal(bits_of(scheme.grid.values_of(cells[rows], floats.dtype)), bits_of(floats[rows]))
        for rows in blocks
    )


def _working_type(scheme: Scheme) -> np.dtype:
    return np.dtype(np.float32 if scheme.narrow else np.float64)
