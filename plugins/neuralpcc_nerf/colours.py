"""Colours of any dtype as red, green and blue from 0 to 255, or as luma and chroma (BT.709)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import float32, kernel
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.luma import BLUE, GREEN, RED, TO_LUMA

_FROM_LUMA = np.array(
    [
        [1, 0, 2 - 2 * RED],
        [1, -BLUE * (2 - 2 * BLUE) / GREEN, -RED * (2 - 2 * RED) / GREEN],
        [1, 2 - 2 * BLUE, 0],
    ]
)
_MOST_BITS = 16

Colours = NDArray[np.float32]


@dataclass(frozen=True)
class Depth:
    """White is `2**bits - 1`. So 1 bit stands for floats up to 1."""

    bits: int

    @staticmethod
    def of(field: np.ndarray) -> "Depth":
        if field.shape[1:] != (3,) or field.dtype.kind not in "uif":
            raise OptionError(f"softmax-nerf takes three numbers a point, not {field.dtype} of the shape {field.shape}")
        # Whole numbers past 1 are levels of 8 bits or more, however dim, and must come back whole.
        are_levels = field.dtype.kind != "f" or (field.max() > 1 and np.array_equal(field, np.rint(field)))
        for depth in map(Depth, range(8 if are_levels else 1, _MOST_BITS + 1)):
            if depth.holds(field):
                return depth
        raise OptionError(f"softmax-nerf takes colours from 0 to 65,535, not from {field.min()} to {field.max()}")

    def holds(self, field: np.ndarray) -> bool:
        """Averaging can leave a float just outside its range."""
        return float(field.min()) >= -1e-3 and float(field.max()) <= 2**self.bits - 1 + 1e-3

    @staticmethod
    def read(reader: Reader) -> "Depth":
        return Depth(max(reader.unsigned(_MOST_BITS), 1))

    def write(self, writer: Writer) -> None:
        writer.unsigned(self.bits)

    def rgb(self, field: np.ndarray) -> Colours:
        return field.astype(np.float32, order="C") * np.float32(255 / (2**self.bits - 1))

    def luma_and_chroma(self, field: np.ndarray) -> Colours:
        return mixed(self.rgb(field), TO_LUMA)

    def field_of(self, colours: Colours, dtype: np.dtype) -> np.ndarray:
        """From luma and chroma. Floats up to 1 become multiples of 1/255, which a file of 8 bits can hold."""
        white = max(2**self.bits - 1, 255)
        most = min(white, np.finfo(dtype).max if dtype.kind == "f" else np.iinfo(dtype).max)
        field = np.rint(mixed(colours, _FROM_LUMA * (white / 255)).clip(0, most)) + np.float32(0)  # no negative zero
        return (field * np.float64(2**self.bits - 1) / 255 if self.bits < 8 else field).astype(dtype)


@kernel
def mixed(colours: Colours, matrix: np.ndarray) -> Colours:
    """`colours @ matrix.T`, in one fixed order."""
    result = np.empty_like(colours)
    for row in range(len(colours)):
        first, second, third = colours[row, 0], colours[row, 1], colours[row, 2]
        for channel in range(3):
            value = first * matrix[channel, 0] + second * matrix[channel, 1] + third * matrix[channel, 2]
            result[row, channel] = float32(value) if abs(value) > 1e-9 else 0
    return result
