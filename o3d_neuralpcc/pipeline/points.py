"""A chunk's points as each kind of geometry codec takes them: as cells, or as positions for one that quantises.

Each is worked out on demand, so a codec never waits for what only the other kind needs.
"""

from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import Lattice
from o3d_neuralpcc.coding.lattice import Grid
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Writer
from o3d_neuralpcc.contracts import CELL_LIMIT
from o3d_neuralpcc.pipeline import side
from o3d_neuralpcc.pipeline.placement import Mode, Placement, Rows, grid_of, grid_under, place_on, take_rows


class Source:
    """Some `rows` of `positions`, and their `placement` if `precision` has settled it."""

    def __init__(self, positions: np.ndarray, rows: Rows, lattice: Lattice | None, placement: Placement | None) -> None:
        self._all_positions, self._rows, self.lattice = positions, rows, lattice
        self.placement = placement and placement.of_rows(rows)
        self.count, self.dtype = len(positions[rows] if isinstance(rows, slice) else rows), positions.dtype
        self._positions: np.ndarray | None = None
        self._grids: list[Grid | None] = []

    def positions(self, rows: Rows = slice(None)) -> np.ndarray:
        """C-contiguous rows of the chunk. On a grid, a codec of cells needs none."""
        if self._positions is None:
            if not isinstance(rows, slice):
                wanted = rows + self._rows.start if isinstance(self._rows, slice) else self._rows[rows]
                return np.ascontiguousarray(take_rows(self._all_positions, wanted))
            self._positions = np.ascontiguousarray(take_rows(self._all_positions, self._rows))
        return take_rows(self._positions, rows)

    def find_grid(self) -> Grid | None:
        if not self._grids:
            self._grids.append(grid_under(self.positions(), self.lattice))
        return self._grids[0]

    def place(self) -> Placement:
        return self.placement or place_on(self.positions(), self.lattice, self.find_grid())


class Points:
    """The rows that a codec is given. The `unplaced` ones are stored as they are."""

    def __init__(self, source: Source, unplaced: np.ndarray) -> None:
        self._source, self.unplaced, self.count = source, unplaced, source.count - len(unplaced)
        self.placed: Rows = np.delete(np.arange(source.count), unplaced) if len(unplaced) else slice(None)


class Positions(Points):
    """For a codec that quantises."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, source.placement.unplaced() if source.placement else _out_of_range(source.positions()))
        self.job_fields: dict[str, Any] = {
            "cells": np.empty((0, 3), np.int64),
            "origin": (0, 0, 0),
            "positions": source.positions(self.placed),
            "find_grid": source.find_grid,
            "lattice": Grid() if source.dtype.kind != "f" else source.lattice and grid_of(source.lattice),
        }


class Cells(Points):
    """For a codec of cells, which leaves a remainder to be stored unless the cells' values are the positions."""

    def __init__(self, source: Source) -> None:
        placement = source.place()
        super().__init__(source, placement.unplaced())
        self._scheme, self._cells = placement.scheme, take_rows(placement.cells, self.placed)
        coarse_cells = self._cells >> self._scheme.low_bits if self._scheme.low_bits else self._cells
        self.job_fields: dict[str, Any] = {"cells": coarse_cells, "origin": self._scheme.origin}
        self._remainder: bytes | None = None
        self._sampled_bits: float | None = None

    def restore(self, writer: Writer, order: np.ndarray | None) -> np.ndarray:
        """Write what turns the cells, in stored order, into positions, and return those."""
        stored: Rows = slice(None) if order is None else order
        self._scheme.write(writer)
        if self._scheme.mode == Mode.GRID:
            return take_rows(self._scheme.grid.values_of(self._cells, self._source.dtype), stored)
        writer.raw(self._whole_remainder() if order is None else self._remainder_of(order))
        return take_rows(self._source.positions(self.placed), stored)

    def remainder_bits(self, closely: bool) -> float:
        """From a sample, unless it is wanted closely or is known already."""
        if self._scheme.mode == Mode.GRID:
            return 0
        if closely or self._remainder is not None:
            return 8 * len(self._whole_remainder())
        if self._sampled_bits is None:
            rows = sample_rows(np.arange(self.count))
            self._sampled_bits = 8 * len(self._remainder_of(rows)) * self.count / len(rows)
        return self._sampled_bits

    def _whole_remainder(self) -> bytes:
        if self._remainder is None:
            self._remainder = self._remainder_of(slice(None))
        return self._remainder

    def _remainder_of(self, rows: Rows) -> bytes:
        writer, chunk_rows = Writer(), rows if isinstance(self.placed, slice) else self.placed[rows]
        side.write_remainder(writer, self._scheme, take_rows(self._cells, rows), self._source.positions(chunk_rows))
        return writer.finish()


def _out_of_range(positions: np.ndarray) -> np.ndarray:
    """The rows that are not finite, or too far out for a codec's arithmetic."""
    if float(positions.min()) > -CELL_LIMIT and float(positions.max()) < CELL_LIMIT:  # false if there is a NaN
        return np.empty(0, np.int64)
    with np.errstate(invalid="ignore"):
        inside = np.abs(positions, dtype=np.float64) < CELL_LIMIT
    return np.flatnonzero(~(inside[:, 0] & inside[:, 1] & inside[:, 2]))
