"""Metadata as bytes: nested plain values and NumPy arrays, each behind a one-letter tag. Reading runs no code."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError, OptionError
from o3d_neuralpcc.limits import has_valid_text, is_possible

MOST_DEPTH = 32
MOST_DIMENSIONS = 32
MOST_VALUES = 2**20
"""In a header or in the metadata. Each is a Python object, and so far dearer than the byte that stands for it."""

_CONSTANTS = {b"N": None, b"F": False, b"T": True}


class ValueWriter(Writer):
    values = 0


class ValueReader(Reader):
    values = 0


def write_value(writer: ValueWriter, value: Any, depth: int = 0) -> None:
    writer.values += 1
    if writer.values > MOST_VALUES:
        raise OptionError(f"a file holds at most {MOST_VALUES:,} separate values; put long lists into arrays")
    if depth > MOST_DEPTH:
        raise OptionError(f"it nests more than {MOST_DEPTH} deep")
    if isinstance(value, np.ndarray | np.generic):
        writer.raw(b"a" if isinstance(value, np.ndarray) else b"g")
        array = np.asarray(value)
        write_layout(writer, array.dtype, array.shape)
        if not has_valid_text(array):
            raise OptionError("its text is not Unicode")
        writer.raw(array.tobytes())
    elif value is None or isinstance(value, bool):
        writer.raw(next(tag for tag, constant in _CONSTANTS.items() if constant is value))
    elif isinstance(value, int):
        writer.raw(b"i")
        writer.block(value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
    elif isinstance(value, float):
        writer.raw(b"f")
        writer.real(value)
    elif isinstance(value, str):
        writer.raw(b"s")
        writer.text(value)
    elif isinstance(value, bytes | bytearray):
        writer.raw(b"b")
        writer.block(bytes(value))
    elif isinstance(value, list | tuple | Mapping):
        writer.raw(b"l" if isinstance(value, list) else b"t" if isinstance(value, tuple) else b"d")
        writer.unsigned(len(value))
        for item in (part for pair in value.items() for part in pair) if isinstance(value, Mapping) else value:
            write_value(writer, item, depth + 1)
    else:
        raise OptionError(f"a {type(value).__name__} cannot be stored")


def read_value(reader: ValueReader, depth: int = 0) -> Any:
    reader.values += 1
    if reader.values > MOST_VALUES:
        raise DamagedFileError(f"metadata has more than {MOST_VALUES:,} separate values")
    if depth > MOST_DEPTH:
        raise DamagedFileError(f"metadata nests more than {MOST_DEPTH} deep")
    match tag := reader.raw(1):
        case b"N" | b"F" | b"T":
            return _CONSTANTS[tag]
        case b"i":
            return int.from_bytes(reader.block(), "little", signed=True)
        case b"f":
            return reader.real()
        case b"s":
            return reader.text()
        case b"b":
            return reader.block()
        case b"a" | b"g":
            dtype, shape = read_layout(reader, depth)
            array = np.ndarray(shape, dtype, bytearray(reader.raw(math.prod(shape) * dtype.itemsize)))
            if not has_valid_text(array):
                raise DamagedFileError("metadata has text that is not Unicode")
            return array if tag == b"a" else array[()]
        case b"l" | b"t":
            items = [read_value(reader, depth + 1) for _ in range(reader.unsigned(reader.remaining))]
            return items if tag == b"l" else tuple(items)
        case b"d":
            items = [read_value(reader, depth + 1) for _ in range(2 * reader.unsigned(reader.remaining))]
            try:
                return dict(zip(items[::2], items[1::2], strict=True))
            except TypeError:
                raise DamagedFileError("metadata has a key that cannot be one") from None
    raise DamagedFileError(f"metadata has the unknown tag {tag!r}")


def write_layout(writer: ValueWriter, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    """Write a dtype as `.npy` files describe it, and a shape."""
    if dtype.hasobject:
        raise OptionError("an array of objects cannot be stored")
    if not is_possible(dtype, shape):
        raise OptionError(f"an array of {dtype} and the shape {shape} cannot be stored")
    try:
        description = dtype.descr if dtype.names else dtype.str
    except ValueError:
        raise OptionError(f"the dtype {dtype} cannot be stored: its fields overlap or are out of order") from None
    write_value(writer, description)
    writer.unsigned(len(shape))
    for length in shape:
        writer.unsigned(length)


def read_layout(reader: ValueReader, depth: int = 0) -> tuple[np.dtype, tuple[int, ...]]:
    description = read_value(reader, depth + 1)
    shape = tuple(reader.unsigned() for _ in range(reader.unsigned(MOST_DIMENSIONS)))
    try:
        dtype = np.lib.format.descr_to_dtype(description)
    except (TypeError, ValueError, IndexError, KeyError, OverflowError, SyntaxError):
        raise DamagedFileError("an array has an invalid dtype") from None
    if dtype.hasobject or dtype.shape or not is_possible(dtype, shape):
        raise DamagedFileError("an array has an invalid dtype or shape")
    return dtype, shape
