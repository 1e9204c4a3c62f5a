"""What a file of any format may claim. Readers check it before they allocate."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator

import numpy as np

from o3d_neuralpcc.errors import FormatError

MOST_FIELDS = 2**16
MOST_HEADER_BYTES = 2**24
MOST_EMPTY_PLACES = 2**24
"""In an array that takes no bytes, such as one of the shape (N, 0). Work on it may still take a byte for each."""

_MEMORY_ADVICE = "read part of it with `bounds` or `fields`, or in chunks with `open_reader`"


def require_at_most(found: int, most: int, what: str) -> None:
    if found > most:
        raise FormatError(f"expected at most {most:,} {what}, found {found:,}")


def require_header_size(size: int) -> None:
    require_at_most(size, MOST_HEADER_BYTES, "bytes in the header")


def require_memory(count: int, row_bytes: int) -> None:
    """The system may grant more than it has, and kill the process when that is filled."""
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        memory = sys.maxsize
    if count * row_bytes > memory > 0:
        raise FormatError(f"{count:,} points of {row_bytes:,} bytes do not fit in memory; {_MEMORY_ADVICE}")


@contextlib.contextmanager
def within_memory() -> Iterator[None]:
    """Around reading, so that the error is one that names the file."""
    try:
        yield
    except MemoryError:
        raise FormatError(f"it does not fit in memory; {_MEMORY_ADVICE}") from None


def is_possible(dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    """Whether an array may have this layout."""
    places = math.prod(filter(None, shape))
    return places <= MOST_EMPTY_PLACES if 0 in (*shape, dtype.itemsize) else places * dtype.itemsize < 2**48


def has_valid_text(array: np.ndarray) -> bool:
    """NumPy takes any four bytes for a character, and fails when it comes to make a string of them."""
    if array.dtype.names:
        return all(has_valid_text(array[name]) for name in array.dtype.names)
    if array.dtype.kind != "U":
        return True
    return bool(np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4").max(initial=0) <= sys.maxunicode)
