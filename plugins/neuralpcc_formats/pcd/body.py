"""The points of a PCD file, in its three encodings."""

import struct
from collections.abc import Sequence
from typing import BinaryIO

import lzf
import numpy as np

from neuralpcc_formats.checks import require_end, require_size
from neuralpcc_formats.columns import Table
from neuralpcc_formats.decimals import row_runs, words_of, write_lines
from neuralpcc_formats.pcd.header import ASCII, BINARY, PADDING, Field, Header
from neuralpcc_formats.typed_rows import read_table
from o3d_neuralpcc.errors import DamagedFileError, OptionError

LZF_SIZES = struct.Struct("<II")
"""Compressed, then not."""
# LZF's longest copy is 264 bytes, and takes 3.
MOST_LZF_EXPANSION = 88
MOST_LZF_BYTES = 2**32 - 2**28


def read_body(header: Header, data: bytes, offset: int) -> Table:
    """Each field but the padding. The columns may be views of `data`."""
    fields = header.fields
    if header.encoding == ASCII:
        declarations = [(each.name, each.dtype, each.shape) for each in fields]
        columns = read_table(data, offset, header.points, declarations, "point")
    elif header.encoding == BINARY:
        layout = _row_dtype(fields)
        require_end(data, offset + header.points * layout.itemsize)
        rows = np.frombuffer(data, layout, header.points, offset)
        columns = [rows[name] for name in layout.names or ()]
    else:
        fields, columns = _read_compressed(header, data, offset)
    return {each.name: column for each, column in zip(fields, columns, strict=True) if each.name != PADDING}


def write_body(header: Header, columns: Sequence[np.ndarray], file: BinaryIO) -> None:
    if header.encoding == ASCII:
        for run in row_runs(header.points):
            write_lines([words_of(values) for column in columns for values in np.atleast_2d(column[run].T)], file)
    elif header.encoding == BINARY:
        rows = np.empty(header.points, _row_dtype(header.fields))
        for name, column in zip(rows.dtype.names or (), columns, strict=True):
            rows[name] = column
        file.write(rows.view(np.uint8).data)
    else:
        if (size := _body_size(header.fields, header.points)) > MOST_LZF_BYTES:
            raise OptionError(f"compressed PCD holds {MOST_LZF_BYTES:,} bytes, not {size:,}; set compressed=False")
        plain = b"".join(column.tobytes() for column in columns)
        packed = lzf.compress(plain, size + size // 16 + 64) if size else b""  # noise grows by a 32nd
        file.write(LZF_SIZES.pack(len(packed), size))
        file.write(packed)


def _row_dtype(fields: Sequence[Field]) -> np.dtype:
    return np.dtype([("", each.dtype, each.shape) for each in fields])


def _body_size(fields: Sequence[Field], points: int) -> int:
    return points * sum(each.size for each in fields)


def _read_compressed(header: Header, data: bytes, offset: int) -> tuple[list[Field], list[np.ndarray]]:
    """The fields lie one after another. PCL leaves the padding out, and other programs do not."""
    start, points = offset + LZF_SIZES.size, header.points
    if points and len(data) < start:
        require_size(start, len(data), "bytes or more")
    packed_size, size = LZF_SIZES.unpack(data[offset:start].ljust(LZF_SIZES.size, b"\0"))
    require_end(data, start + packed_size if size or points else min(start + packed_size, len(data)))
    unpadded = [each for each in header.fields if each.name != PADDING]
    fields = unpadded if size == _body_size(unpadded, points) else header.fields
    require_size(_body_size(fields, points), size, "bytes of points")
    if size > MOST_LZF_EXPANSION * packed_size:
        raise DamagedFileError(f"expected {size:,} bytes of points, found {packed_size:,} that cannot expand to them")

    plain = _decompressed(data[start : start + packed_size], size)
    columns, place = [], 0
    for each in fields:
        columns.append(np.frombuffer(plain, each.dtype, points * each.count, place).reshape(points, *each.shape))
        place += points * each.size
    return fields, columns


def _decompressed(packed: bytes, size: int) -> bytes:
    try:
        plain = lzf.decompress(packed, size) if size else b""
    except ValueError:
        plain = None
    if plain is None:
        raise DamagedFileError(f"its compressed data are damaged: they do not expand to the expected {size:,} bytes")
    require_size(size, len(plain), "bytes of points")
    return plain
