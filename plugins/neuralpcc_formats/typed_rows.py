"""Reads lines of numbers whose types a header has declared, as in ASCII PLY and PCD."""

import contextlib
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from neuralpcc_formats.checks import require_size
from neuralpcc_formats.exact import LARGEST_EXACT_INTEGER, equal_after_cast
from neuralpcc_formats.long_decimals import has_long_decimals, read_long_decimals
from o3d_neuralpcc.errors import DamagedFileError

# Older releases read "1.5" as the integer 1.
LOADTXT_IS_STRICT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"
LINES_AT_ONCE = 2**11
BLOCK_BYTES = 2**18

Declaration = tuple[str, np.dtype, tuple[int, ...]]
"""A column's name and dtype, and the shape of its values in one row."""


class _BadRow(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = int(row), cause


def read_table(
    data: bytes, offset: int, count: int, declarations: Sequence[Declaration], kind: str
) -> list[np.ndarray]:
    """The columns of `count` rows that fill the rest of the data."""
    if first := re.compile(rb"[!-~][^\r\n]*").search(data, offset):
        (stream := io.BytesIO(data)).seek(offset)
        if columns := _read_literals(stream, first[0], count, declarations):
            return columns
        if columns := _read_blocks(data, offset, count, declarations):
            return columns
    with naming_the_line(data, offset, 0, kind):
        return read_columns(filled_lines(data, offset, count), declarations)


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
    if lines and (columns := _read_literals(lines, lines[0], len(lines), declarations)):
        return columns

    width = _width(declarations)
    numbers, counts = numbers_of(lines)
    check_counts(counts != width, np.full(len(lines), width), counts)
    return _typed_columns(numbers.reshape(len(lines), width), declarations, lines)


def _width(declarations: Sequence[Declaration]) -> int:
    return sum(math.prod(shape) for _, _, shape in declarations)


def _typed_columns(table: np.ndarray, declarations: Sequence[Declaration], lines: list[bytes]) -> list[np.ndarray]:
    """Without the `lines`, an integer that float64 may have rounded makes a bad row."""
    first, columns = 0, []
    for name, dtype, shape in declarations:
        place = slice(first, first + math.prod(shape))
        values = _long_integers(lines, place, dtype) if lines and dtype.kind != "f" and dtype.itemsize == 8 else None
        columns.append((cast(table[:, place], dtype, name) if values is None else values).reshape(len(table), *shape))
        first = place.stop
    return columns


def _read_blocks(data: bytes, offset: int, count: int, declarations: Sequence[Declaration]) -> list[np.ndarray] | None:
    """The quick way for long decimals. It makes no list of lines, which would take several times the file's size."""
    width, parts = _width(declarations), []
    while offset < len(data):
        end = data.find(b"\n", offset + BLOCK_BYTES) + 1 or len(data)
        if (table := read_long_decimals(data[offset:end].strip().decode("latin-1"), width)) is None:
            return None
        try:
            parts.append(list(map(np.ascontiguousarray, _typed_columns(table, declarations, []))))
        except _BadRow:
            return None
        offset = end
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    return columns if columns and len(columns[0]) == count else None


def _read_literals(
    lines: Iterable[bytes], first: bytes, count: int, declarations: Sequence[Declaration]
) -> list[np.ndarray] | None:
    """The quick way for the usual case, where every word is a short literal of its type."""
    if not LOADTXT_IS_STRICT or has_long_decimals(first.decode("latin-1")):
        return None
    layout = np.dtype([("", dtype, shape) for _, dtype, shape in declarations])
    try:
        rows = np.loadtxt(lines, layout, comments=None, ndmin=1, encoding="latin-1")
    except ValueError:
        return None
    columns = [rows[name] for name in layout.names or ()]
    may_have_overflowed = any(column.dtype == np.float32 and np.isinf(column).any() for column in columns)
    return None if may_have_overflowed or len(rows) != count else columns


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
    if (table := _even_table(lines)) is not None:
        return table.ravel(), np.full(len(lines), table.shape[1])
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


def _even_table(lines: list[bytes]) -> np.ndarray | None:
    """None if the lines differ in length, or hold a bad word, which the slow way locates."""
    if has_long_decimals(first := lines[0].decode("latin-1")):
        runs = (b"\n".join(lines[at : at + LINES_AT_ONCE]) for at in range(0, len(lines), LINES_AT_ONCE))
        parts = [read_long_decimals(run.decode("latin-1"), len(first.split())) for run in runs]
        read = [part for part in parts if part is not None]
        return np.concatenate(read) if len(read) == len(parts) else None
    try:
        table = np.loadtxt(lines, comments=None, ndmin=2, encoding="latin-1")
    except ValueError:
        return None
    return table if len(table) == len(lines) else None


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
