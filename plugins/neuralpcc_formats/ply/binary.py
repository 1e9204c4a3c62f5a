"""The body of a binary PLY file."""

import struct
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from neuralpcc_formats.checks import require_end
from neuralpcc_formats.ply.header import TYPES, Column, Element, Header
from neuralpcc_formats.ply.lists import item_mask, padded_rows
from o3d_neuralpcc.errors import DamagedFileError


def read_body(header: Header, data: bytes, offset: int) -> list[list[Column]]:
    """The columns of each element. They may be views of `data`, in its byte order."""
    tables = []
    for index, element in enumerate(header.elements):
        _require(data, offset + sum(each.count * _shortest_row(each) for each in header.elements[index:]), header)
        columns, offset = _read_even_rows(header, element, data, offset) or _read_uneven(header, element, data, offset)
        tables.append(columns)
    require_end(data, offset)
    return tables


def write_element(header: Header, element: Element, columns: Sequence[Column], file: BinaryIO) -> None:
    widths = [column.values.shape[1] for column in columns if column.lengths is not None]
    rows = np.empty(element.count, _row_dtype(header, element, widths))
    padding = []
    for index, column in enumerate(columns):
        rows[f"value{index}"] = column.values
        if column.lengths is not None:
            rows[f"length{index}"] = column.lengths
            if (column.lengths < column.values.shape[1]).any():
                padding.append((f"value{index}", ~item_mask(column.lengths, column.values.shape[1])))
    row_bytes = rows.view(np.uint8)
    if padding:
        unused = np.zeros_like(rows)
        for name, mask in padding:
            unused[name].view(f"u{unused[name].itemsize}")[mask] = np.iinfo(f"u{unused[name].itemsize}").max
        row_bytes = row_bytes[unused.view(np.uint8) == 0]
    file.write(row_bytes.data)


def _require(data: bytes, size: int, header: Header) -> None:
    if size > len(data):
        has_lists = any(each.length_type for element in header.elements if element.count for each in element.properties)
        expected = f"{'at least ' if has_lists else ''}{size:,} bytes"
        raise DamagedFileError(f"it is cut short: expected {expected}, found {len(data):,}")


def _shortest_row(element: Element) -> int:
    return sum(TYPES[each.length_type or each.type].itemsize for each in element.properties)


def _row_dtype(header: Header, element: Element, widths: Sequence[int]) -> np.dtype:
    """The layout of a row whose lists have these lengths."""
    remaining = iter(widths)
    fields: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    for index, each in enumerate(element.properties):
        if each.length_type:
            fields.append((f"length{index}", _stored(header, each.length_type), ()))
        fields.append((f"value{index}", _stored(header, each.type), (next(remaining),) if each.length_type else ()))
    return np.dtype(fields)


def _stored(header: Header, type_name: str) -> np.dtype:
    return np.dtype(header.byte_order + TYPES[type_name].str[1:])


def _read_even_rows(header: Header, element: Element, data: bytes, offset: int) -> tuple[list[Column], int] | None:
    """Read all rows at once if their lists are as long as the first row's, as in a mesh of triangles."""
    lengths, _ = _walk_lists(header, element, data, offset, min(element.count, 1))
    widths = lengths.max(axis=0, initial=0).tolist()
    dtype = _row_dtype(header, element, widths)
    end = offset + element.count * dtype.itemsize
    if end > len(data):
        return None
    rows = np.frombuffer(data, dtype, element.count, offset)
    columns = [
        Column(rows[f"value{index}"], rows[f"length{index}"] if each.length_type else None)
        for index, each in enumerate(element.properties)
    ]
    even = all(column.lengths is None or (column.lengths == column.values.shape[1]).all() for column in columns)
    return (columns, end) if even else None


def _read_uneven(header: Header, element: Element, data: bytes, offset: int) -> tuple[list[Column], int]:
    lengths, end = _walk_lists(header, element, data, offset, element.count)
    item_sizes = [TYPES[each.type].itemsize for each in element.properties if each.length_type]
    row_sizes = _shortest_row(element) + lengths @ item_sizes
    cursors = offset + np.cumsum(row_sizes) - row_sizes
    remaining = iter(lengths.T)
    columns = []
    for each in element.properties:
        dtype = _stored(header, each.type)
        at_every_byte: np.ndarray = np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, strides=(1,))
        if each.length_type:
            cursors += TYPES[each.length_type].itemsize
            counts = next(remaining)
            values = padded_rows(at_every_byte, cursors, counts, dtype.itemsize)
            columns.append(Column(values, counts.astype(TYPES[each.length_type])))
            cursors += counts * dtype.itemsize
        else:
            columns.append(Column(at_every_byte[cursors]))
            cursors += dtype.itemsize
    return columns, end


def _walk_lists(header: Header, element: Element, data: bytes, offset: int, rows: int) -> tuple[np.ndarray, int]:
    """Step through `rows` rows. Return their (rows, lists) lengths and the offset after them."""
    steps, scalar_bytes = [], 0
    for each in element.properties:
        if each.length_type:
            code = TYPES[each.length_type].char if TYPES[each.length_type].itemsize < 8 else "q"
            steps.append((scalar_bytes, struct.Struct(header.byte_order + code), TYPES[each.type].itemsize))
            scalar_bytes = 0
        else:
            scalar_bytes += TYPES[each.type].itemsize

    lengths = []
    for row in range(rows):
        for skipped, length_field, item_size in steps:
            offset += skipped + length_field.size
            _require(data, offset, header)
            (length,) = length_field.unpack_from(data, offset - length_field.size)
            if length < 0:
                raise DamagedFileError(f"{element.name} {row} has a list of length {length}")
            lengths.append(length)
            offset += length * item_size
        offset += scalar_bytes
    _require(data, offset, header)
    return np.array(lengths, np.int64).reshape(rows, len(steps)), offset
