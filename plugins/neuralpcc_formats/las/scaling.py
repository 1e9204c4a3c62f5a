"""Between positions and the 32-bit integers of a record."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from o3d_neuralpcc.cloud import Lattice

INTEGER_LIMIT = 2**31
FLOAT64_STEPS = 2.0**50
FLOAT32_STEPS = 2.0**22
"""Within this many steps of zero, such a float tells a lattice's points apart."""
SLACK = 2.0**-50
"""Relative to the coordinates. Adding a whole number of steps to a position leaves it this near the lattice."""


class Rounding(Enum):
    """What turns `integer * scale + offset` into the very value that another format had."""

    NONE = "none"
    FLOAT32 = "float32"
    DECIMAL = "decimal"
    """The float64 nearest to a decimal fraction, as text gives it: 3 / 1000 is not always 3 * 0.001."""


@dataclass(frozen=True)
class Scaling:
    lattice: Lattice
    rounding: Rounding = Rounding.NONE

    @property
    def dtype(self) -> type:
        return np.float32 if self.rounding is Rounding.FLOAT32 else np.float64

    def is_reversible(self, positions: np.ndarray) -> bool:
        """Whether the integers can be had back from positions like these."""
        scales, offsets = np.abs(self.lattice.scale), np.array(self.lattice.offset)
        if not ((np.abs(offsets) / FLOAT64_STEPS < scales) & (scales > 1e-100) & (scales < 1e100)).all():
            return False
        if self.rounding is Rounding.DECIMAL:
            divisors = np.rint(1 / scales).clip(1)
            return bool(((1 / divisors == scales) & (np.rint(offsets) == offsets)).all())
        return self.rounding is Rounding.NONE or bool((np.abs(positions) < FLOAT32_STEPS * scales).all())

    def unpack(self, integers: np.ndarray, positions: np.ndarray) -> None:
        for axis in range(3):
            positions[:, axis] = self._scaled(integers[:, axis].astype(np.float64), axis)

    def pack(self, positions: np.ndarray, integers: np.ndarray, slack: float = SLACK) -> np.ndarray | None:
        """Return the least and greatest coordinates written, or None if these positions would not return."""
        bounds = np.empty((2, 3))
        with np.errstate(all="ignore"):
            for axis, (scale, offset) in enumerate(zip(self.lattice.scale, self.lattice.offset, strict=True)):
                column = positions[:, axis].astype(np.float64)
                values = column - offset
                values *= 1 / scale
                np.rint(values, out=values)
                least, greatest = values.min(), values.max()
                if not -INTEGER_LIMIT <= least <= greatest < INTEGER_LIMIT:
                    return None
                integers[:, axis] = values
                bounds[:, axis] = sorted(end * scale + offset for end in (least, greatest))
                values = self._scaled(values, axis)
                reach = slack * max(abs(offset), *np.abs(bounds[:, axis]))
                if not np.array_equal(values, column) and np.abs(values - column).max() > reach:
                    return None
        return bounds if self.is_reversible(bounds) else None

    def _scaled(self, values: np.ndarray, axis: int) -> np.ndarray:
        """In place, where it can."""
        values *= self.lattice.scale[axis]
        values += self.lattice.offset[axis]
        if self.rounding is Rounding.DECIMAL:
            divisor = max(1.0, np.rint(1 / abs(self.lattice.scale[axis])))
            return np.rint(values * divisor) / divisor
        return values.astype(self.dtype, copy=False)
