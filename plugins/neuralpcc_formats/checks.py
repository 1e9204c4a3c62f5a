"""What readers ask of a file's bytes: that they are what the header says, and fit in a table."""

import os
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from o3d_neuralpcc.errors import DamagedFileError, FormatError

# Comments come in any encoding, and this carries their bytes through unchanged.
HEADER_TEXT = ("utf-8", "surrogateescape")
# One long list among many short ones must not make a small file fill the memory.
MOST_PADDING_FACTOR = 256
ALWAYS_ALLOWED_ITEMS = 2**24
MOST_COLUMNS_OF_FEW_ROWS = 16


def content(file: BinaryIO) -> bytes:
    """With no size, a buffered file that has been looked into would copy everything twice."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return file.read(size) + file.read()


def require_size(expected: int, found: int, unit: str) -> None:
    if found != expected:
        fault = "cut short" if found < expected else "longer than its header says"
        raise DamagedFileError(f"it is {fault}: expected {expected:,} {unit}, found {found:,}")


def require_end(data: bytes, end: int) -> None:
    """The data reach `end`, and only filling follows: PCL pads its files with zeros."""
    if len(data) < end or data[end:].strip(b" \t\r\n\0"):
        require_size(end, len(data), "bytes")


def require_unique(kind: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise FormatError(f"the header declares the {kind} {name!r} twice")
        seen.add(name)


def require_even(lengths: np.ndarray, kind: str, unit: str) -> None:
    """Before rows of these lengths are padded to the longest."""
    width = int(lengths.max(initial=0))
    if width * len(lengths) > max(ALWAYS_ALLOWED_ITEMS, MOST_PADDING_FACTOR * (int(lengths.sum()) + len(lengths))):
        raise FormatError(f"its {kind} are too uneven for a table: one of {len(lengths):,} has {width:,} {unit}")


def seems_transposed(rows: int, columns: int) -> bool:
    return rows in (3, 4) and columns > MOST_COLUMNS_OF_FEW_ROWS
