"""Finds a lattice of 32-bit integers that holds a cloud's positions."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from neuralpcc_formats.exact import holds_exactly
from neuralpcc_formats.las.scaling import SLACK, Rounding, Scaling
from o3d_neuralpcc.cloud import Lattice
from o3d_neuralpcc.coding.wire import triple
from o3d_neuralpcc.pipeline.boxes import bounds_of

DECIMAL_SCALES = [float(f"1e-{digits}") for digits in range(10)]
SAMPLE_ROWS = 1024
BLOCK_ROWS = 2**15


def find_scaling(positions: np.ndarray, declared: Lattice | None, likeliest: Rounding) -> Scaling | None:
    if len(positions) == 0:
        return Scaling(declared or Lattice(triple(0.001)), likeliest)
    if not holds_exactly(np.float64, positions):
        return None
    ways = [(rounding, 0.0) for rounding in dict.fromkeys([likeliest, *Rounding])]
    if positions.dtype == np.float64:  # only their rounding errors may go
        ways.append((Rounding.NONE, SLACK))
    integers = np.empty((BLOCK_ROWS, 3), np.int32)
    parts = [positions[:: 1 + len(positions) // SAMPLE_ROWS]]
    parts += [positions[start : start + BLOCK_ROWS] for start in range(0, len(positions), BLOCK_ROWS)]
    for lattices in _candidates(positions, declared):
        for (rounding, slack), lattice in itertools.product(ways, lattices):
            scaling = Scaling(lattice, rounding)
            if all(scaling.pack(part, integers[: len(part)], slack) is not None for part in parts):
                return scaling
    return None


def _candidates(positions: np.ndarray, declared: Lattice | None) -> Iterator[list[Lattice]]:
    """Lattices that differ only in their offsets, the likeliest first."""
    if declared:
        yield [declared]
    if not np.isfinite(positions).all():
        return
    half_bounds = bounds_of(positions).astype(np.float64) / 2
    centre = half_bounds.sum(axis=0)

    def with_offsets(scale: Any, offset: Any = 0.0) -> list[Lattice]:
        """The offset given, round ones near the points, and the lattice's own point in their middle."""
        with np.errstate(all="ignore"):
            middle = np.rint((centre - offset) / scale) * scale + offset
            offsets = [offset, np.round(centre, -3), np.round(centre), middle]
        return [Lattice(triple(scale), triple(each)) for each in offsets if np.isfinite(each).all()]

    if declared:  # the points may have been moved out of its reach, or by a fraction of a step
        yield with_offsets(declared.scale, declared.offset) + with_offsets(declared.scale, positions[0].astype(float))
    yield from map(with_offsets, DECIMAL_SCALES)

    from o3d_neuralpcc.pipeline.placement import grid_under

    if grid := grid_under(positions, None):
        yield with_offsets(grid.steps, grid.starts)
    # Floats of like magnitude are all multiples of one power of two.
    if (finest := np.ldexp(1.0, np.frexp(half_bounds[1] - half_bounds[0])[1] - 30)).all():
        yield with_offsets(finest)
