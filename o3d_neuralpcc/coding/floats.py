"""Floats as integers. Nothing here depends on whether the CPU flushes denormals to zero."""

import math

import numpy as np

from o3d_neuralpcc.coding.planes import read_sparse, write_sparse
from o3d_neuralpcc.coding.wire import Reader, Writer

SMALLEST_NORMAL_FLOAT32 = 2.0**-126


def bits_of(values: np.ndarray) -> np.ndarray:
    """A view of numbers as signed integers of the same size."""
    return values.view(f"i{values.itemsize}")


def from_bits(bits: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The inverse of `bits_of`, from integers of any size."""
    return bits.astype(f"i{dtype.itemsize}", copy=False).view(dtype)


def narrowed(values: np.ndarray) -> np.ndarray:
    """The float32 array that a float64 array was widened from, or else the array itself."""
    if values.dtype != np.float64:
        return values
    for part in (values[:64], values):  # most arrays fail on their first rows
        with np.errstate(all="ignore"):
            narrow = part.astype(np.float32)
            if not np.array_equal(bits_of(narrow.astype(np.float64)), bits_of(part)):
                return values
    # A CPU that flushes denormals would widen one to zero.
    magnitudes = bits_of(narrow) & 0x7FFFFFFF
    return values if ((magnitudes > 0) & (magnitudes < 1 << 23)).any() else narrow


def write_corrections(writer: Writer, values: np.ndarray, predicted: np.ndarray) -> None:
    """Write how many units in the last place lie between each value and its prediction, which is mostly none."""
    write_sparse(writer, (bits_of(values) - bits_of(predicted)).reshape(-1))


def apply_corrections(reader: Reader, predicted: np.ndarray) -> None:
    """Turn C-contiguous predictions into the values, in place."""
    bits = bits_of(predicted).reshape(-1)
    places, corrections = read_sparse(reader, bits.size)
    bits[places] += corrections.astype(bits.dtype)


def in_order(bits: np.ndarray, size: int) -> np.ndarray:
    """The int64 bits of floats of this size as numbers that rise as the floats do, and back."""
    return bits ^ (bits >> 63 & (1 << 8 * size - 1) - 1)


def number_type(dtype: np.dtype) -> np.dtype:
    """The numbers that values are coded as: themselves, or else the widest integers that they divide into."""
    if dtype.kind in "iu" or dtype in (np.float32, np.float64):
        return dtype
    return np.dtype(f"u{math.gcd(dtype.itemsize, 8)}")


def numbers_a_row(dtype: np.dtype, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * dtype.itemsize // number_type(dtype).itemsize


def as_numbers(values: np.ndarray) -> np.ndarray:
    """A view of a C-contiguous field as a table of its `number_type`."""
    number = number_type(values.dtype)
    return np.ndarray((len(values), values.nbytes // len(values) // number.itemsize), number, values)
