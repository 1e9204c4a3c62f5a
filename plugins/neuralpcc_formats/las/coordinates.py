"""Between positions and the 32-bit integers of a record, and the search for a lattice that gives such integers."""

from collections.abc import Iterator

import numpy as np

from neuralpcc_formats.exact import holds_exactly
from o3d_neuralpcc.cloud import Lattice
from o3d_neuralpcc.pipeline.boxes import bounds_of

INTEGER_LIMIT = 2**31
FLOAT64_STEPS = 2.0**50
FLOAT32_STEPS = 2.0**22
"""Within this many steps of zero, such a float tells a lattice's points apart."""
ROUNDING = 2.0**-51
"""Relative. Two float64 formulas for one point of a lattice, such as k / 1000 and k * 0.001, differ by less."""
DECIMAL_SCALES = [float(f"1e-{digits}") for digits in range(10)]
SAMPLE_ROWS = 1024
BLOCK_ROWS = 2**15


def unpack_positions(integers: np.ndarray, lattice: Lattice, positions: np.ndarray) -> None:
    for axis in range(3):
        column = integers[:, axis].astype(np.float64)
        column *= lattice.scale[axis]
        np.add(column, lattice.offset[axis], out=positions[:, axis], casting="same_kind")


def pack_positions(positions: np.ndarray, lattice: Lattice, narrow: bool, integers: np.ndarray) -> np.ndarray | None:
    """Return the least and greatest coordinates written, or None if the lattice does not hold these positions.

    With `narrow`, a position is the lattice's value rounded to float32.
    """
    bounds = np.empty((2, 3))
    with np.errstate(all="ignore"):
        for axis, (scale, offset) in enumerate(zip(lattice.scale, lattice.offset, strict=True)):
            column = positions[:, axis].astype(np.float64)
            values = column - offset
            values *= 1 / scale
            np.rint(values, out=values)
            least, greatest = values.min(), values.max()
            if not -INTEGER_LIMIT <= least <= greatest < INTEGER_LIMIT:
                return None
            integers[:, axis] = values
            bounds[:, axis] = sorted(end * scale + offset for end in (least, greatest))
            values *= scale
            values += offset
            if narrow:
                if not np.array_equal(values.astype(np.float32), column):
                    return None
            elif not np.array_equal(values, column):
                slack = ROUNDING * max(abs(offset), *np.abs(bounds[:, axis]))
                if np.abs(values - column).max() > slack:
                    return None
    return bounds if not narrow or suits_float32(bounds, lattice) else None


def suits_float32(bounds: np.ndarray, lattice: Lattice) -> bool:
    return bool((np.abs(bounds) < FLOAT32_STEPS * np.abs(lattice.scale)).all())


def suits_float64(lattice: Lattice) -> bool:
    scales = np.abs(lattice.scale)
    return bool(((np.abs(lattice.offset) / FLOAT64_STEPS < scales) & (scales > 1e-100) & (scales < 1e100)).all())


def find_lattice(positions: np.ndarray, declared: Lattice | None, was_narrow: bool) -> tuple[Lattice, bool] | None:
    """A lattice that LAS can hold and that the positions lie on, and whether they are narrowed from it."""
    if len(positions) == 0:
        return declared or Lattice((0.001,) * 3), was_narrow
    if not holds_exactly(np.float64, positions):
        return None
    ways = (was_narrow, not was_narrow) if positions.dtype == np.float32 else (False, True)
    integers = np.empty((BLOCK_ROWS, 3), np.int32)
    parts = [positions[:: 1 + len(positions) // SAMPLE_ROWS]]
    parts += [positions[start : start + BLOCK_ROWS] for start in range(0, len(positions), BLOCK_ROWS)]
    for lattice in filter(suits_float64, _candidates(positions, declared)):
        for narrow in ways:
            if all(pack_positions(part, lattice, narrow, integers[: len(part)]) is not None for part in parts):
                return lattice, narrow
    return None


def _candidates(positions: np.ndarray, declared: Lattice | None) -> Iterator[Lattice]:
    if declared:
        yield declared
    if not np.isfinite(positions).all():
        return
    centre = (bounds_of(positions).astype(np.float64) / 2).sum(axis=0)

    def recentred(lattice: Lattice) -> Iterator[Lattice]:
        """As it is, with a round offset near the points, and with the offset in their middle."""
        yield lattice
        with np.errstate(all="ignore"):
            steps = (centre - lattice.offset) / lattice.scale
            offsets = [np.round(steps, digits) * lattice.scale + lattice.offset for digits in (-6, 0)]
        yield from (Lattice(lattice.scale, tuple(offset)) for offset in offsets if np.isfinite(offset).all())

    if declared:
        yield from recentred(declared)
        if any(declared.offset):  # the points may have been moved by a fraction of a step
            yield Lattice(declared.scale, tuple(positions[0]))
    for scale in DECIMAL_SCALES:
        yield from recentred(Lattice((scale,) * 3))

    from o3d_neuralpcc.pipeline.placement import grid_under

    if grid := grid_under(positions, None):
        yield from recentred(Lattice(tuple(grid.steps), tuple(grid.starts)))  # type: ignore[arg-type]
    # Floats of like magnitude are all multiples of one power of two.
    finest = np.ldexp(1.0, np.frexp(np.ptp(bounds_of(positions).astype(np.float64) / 2, axis=0))[1] - 30)
    if finest.all():
        yield from recentred(Lattice(tuple(finest)))
