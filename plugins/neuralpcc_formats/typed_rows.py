"""Reads lines of numbers whose types a header has declared, as in ASCII PLY and PCD."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from neuralpcc_formats.checks import require_size
from neuralpcc_formats.exact import LARGEST_EXACT_INTEGER, equal_after_cast
from o3d_neuralpcc.errors import DamagedFileError

# Older releases read "1.5" as the integer 1.
LOADTXT_IS_STRICT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"
MOST_UNCHECKED_VALUES = 16

Declaration = tuple[str, np.dtype, tuple[int, ...]]
"""A column's name and dtype, and the shape of its values in one row."""


class _BadRow(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = int(row), cause


def filled_lines(data: bytes, offset: int, expected: int) -> list[bytes]:
    lines = list(filter(bytes.strip, data[offset:].splitlines()))
    require_size(expected, len(lines), "rows")
    return lines


@contextlib.contextmanager
def naming_the_line(data: bytes, offset: int, first: int, kind: str) -> Iterator[None]:
    """Around reading rows that start at the `first` of the `filled_lines`."""
    try:
        yield
    except _BadRow as bad:
        filled = [number for number, line in enumerate(data[offset:].splitlines(), 1) if line.strip()]
        number = len(data[:offset].splitlines()) + filled[first + bad.row]
        raise DamagedFileError(f"line {number} ({kind} {bad.row}): {bad.cause}") from None


def read_columns(lines: list[bytes], declarations: Sequence[Declaration]) -> list[np.ndarray]:
    sizes = [math.prod(shape) for _, _, shape in declarations]
    # Each value takes a character at least, which keeps a lying header from sizing the table.
    is_plausible = min(map(len, lines), default=0) >= sum(sizes) if sum(sizes) > MOST_UNCHECKED_VALUES else bool(lines)
    if is_plausible and LOADTXT_IS_STRICT and (columns := _read_literals(lines, declarations)):
        return columns

    numbers, counts = numbers_of(lines)
    check_counts(counts != sum(sizes), np.full(len(lines), sum(sizes)), counts)
    table, first, columns = numbers.reshape(len(lines), sum(sizes)), 0, []
    for (name, dtype, shape), size in zip(declarations, sizes, strict=True):
        place = slice(first, first + size)
        values = _long_integers(lines, place, dtype) if dtype.kind != "f" and dtype.itemsize == 8 else None
        columns.append((cast(table[:, place], dtype, name) if values is None else values).reshape(len(lines), *shape))
        first += size
    return columns


def _read_literals(lines: list[bytes], declarations: Sequence[Declaration]) -> list[np.ndarray] | None:
    """The quick way for the usual case, where every word is a literal of its type."""
    layout = np.dtype([("", dtype, shape) for _, dtype, shape in declarations])
    try:
        rows = np.loadtxt(lines, layout, comments=None, ndmin=1, encoding="latin-1")
    except ValueError:
        return None
    columns = [rows[name] for name in layout.names or ()]
    may_have_overflowed = any(column.dtype == np.float32 and np.isinf(column).any() for column in columns)
    return None if may_have_overflowed or len(rows) != len(lines) else columns


def _long_integers(lines: list[bytes], place: slice, dtype: np.dtype) -> np.ndarray | None:
    """These would be rounded on the way through float64."""
    try:
        return np.array([list(map(int, line.split()[place])) for line in lines], dtype)
    except (ValueError, OverflowError):
        return None


def numbers_of(lines: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """All numbers on the lines as float64, and how many each line has."""
    if not lines:
        return np.empty(0), np.empty(0, np.int64)
    try:
        table = np.loadtxt(lines, comments=None, ndmin=2, encoding="latin-1")
        if len(table) == len(lines):
            return table.ravel(), np.full(len(lines), table.shape[1])
    except ValueError:
        pass  # the lines differ in length, or hold a bad word, which the slow way locates
    numbers: list[float] = []
    ends = []
    for row, line in enumerate(lines):
        try:
            numbers += map(float, line.split())
        except ValueError:
            shown = line[:80].decode(errors="replace")
            raise _BadRow(row, f"expected numbers with decimal points and spaces between, found {shown!r}") from None
        ends.append(len(numbers))
    return np.array(numbers), np.diff(ends, prepend=0)


def check_counts(wrong: np.ndarray, expected: np.ndarray, found: np.ndarray) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise _BadRow(row, f"expected {expected[row]:.0f} values, found {found[row]}")


def cast(numbers: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = numbers.astype(dtype, copy=False)
    if dtype.kind == "f":
        wrong = np.isinf(values)
        wrong[wrong] = np.isfinite(numbers[wrong])
    else:
        wrong = ~equal_after_cast(dtype, numbers)
        if dtype.itemsize == 8:
            wrong |= np.abs(numbers) > LARGEST_EXACT_INTEGER
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0])
        raise _BadRow(place[0], f"{name} is {numbers[place]:.17g}, which cannot be read as {dtype}")
    return values
