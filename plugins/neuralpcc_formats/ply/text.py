"""The body of an ASCII PLY file: one row a line."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from neuralpcc_formats.exact import equal_after_cast
from neuralpcc_formats.ply.header import TYPES, Column, Element, Header
from neuralpcc_formats.ply.lists import item_mask, padded_rows
from o3d_neuralpcc.errors import DamagedFileError

ROWS_PER_WRITE = 2**14
LARGEST_EXACT_INTEGER = 2**53 - 1
# Older releases read "1.5" as the integer 1.
LOADTXT_IS_STRICT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"


class _BadRow(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = int(row), cause


def read_body(header: Header, data: bytes, offset: int) -> list[list[Column]]:
    """The columns of each element."""
    all_lines = data[offset:].splitlines()
    lines = list(filter(bytes.strip, all_lines))
    expected = sum(element.count for element in header.elements)
    if len(lines) != expected:
        fault = "cut short" if len(lines) < expected else "longer than its header says"
        raise DamagedFileError(f"it is {fault}: expected {expected:,} rows, found {len(lines):,}")

    tables, first = [], 0
    for element in header.elements:
        rows = lines[first : first + element.count]
        try:
            tables.append(_read_plain_rows(element, rows) or _read_rows(element, rows))
        except _BadRow as bad:
            filled = [number for number, line in enumerate(all_lines, 1) if line.strip()]
            number = len(data[:offset].splitlines()) + filled[first + bad.row]
            raise DamagedFileError(f"line {number} ({element.name} {bad.row}): {bad.cause}") from None
        first += element.count
    return tables


def write_element(element: Element, columns: Sequence[Column], file: BinaryIO) -> None:
    for first in range(0, element.count, ROWS_PER_WRITE):
        rows = slice(first, first + ROWS_PER_WRITE)
        words = []
        for column in columns:
            values = column.values[rows]
            if column.lengths is None:
                words.append(_words(values))
                continue
            lengths = column.lengths[rows]
            items = _words(values[item_mask(lengths, values.shape[1])])
            spans = zip(lengths.tolist(), np.cumsum(lengths).tolist(), strict=True)
            words.append([" ".join([str(length), *items[end - length : end]]) for length, end in spans])
        file.write(("\n".join(map(" ".join, zip(*words, strict=True))) + "\n").encode())


def _words(values: np.ndarray) -> list[str]:
    """Decimals that read back as exactly these values."""
    if values.dtype != np.float32:
        return list(map(repr, values.tolist()))
    # Nine digits always do, but 0.1 should not become 0.100000001. The margin covers a reader that goes through double.
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64)
        shortest, decade = exact, np.floor(np.log10(np.abs(exact)))
        for digits in (8, 7, 6):
            unit = 10 ** (decade + 1 - digits)
            rounded = np.round(exact / unit) * unit
            low, high = ((rounded * margin).astype(np.float32) for margin in (1 - 1e-14, 1 + 1e-14))
            shortest = np.where((low == values) & (high == values), rounded, shortest)
    return list(map("%.9g".__mod__, shortest.tolist()))


def _read_plain_rows(element: Element, lines: list[bytes]) -> list[Column] | None:
    """The quick way for the usual case: no lists, and every word is a literal of its type."""
    if not (lines and LOADTXT_IS_STRICT) or any(each.length_type for each in element.properties):
        return None
    try:
        dtype = np.dtype([("", TYPES[each.type]) for each in element.properties])
        rows = np.loadtxt(lines, dtype, comments=None, ndmin=1, encoding="latin-1")
    except ValueError:
        return None
    columns = [Column(rows[name]) for name in dtype.names or ()]
    may_have_overflowed = any(column.values.dtype == np.float32 and np.isinf(column.values).any() for column in columns)
    return None if may_have_overflowed or len(rows) != len(lines) else columns


def _read_rows(element: Element, lines: list[bytes]) -> list[Column]:
    numbers, ends = _numbers(lines)
    counts = np.diff(ends, prepend=0)
    starts = ends - counts
    used = np.zeros_like(counts)
    columns = []
    for index, each in enumerate(element.properties):
        used += 1
        _check_counts(used > counts, used + len(element.properties) - 1 - index, counts)
        values = numbers[starts + used - 1]
        if each.length_type:
            lengths = _cast(values, each.length_type, f"the length of {each.name}")
            _check_counts((values < 0) | (used + values > counts), used + np.abs(values), counts)
            items = padded_rows(numbers, starts + used, lengths.astype(np.int64))
            columns.append(Column(_cast(items, each.type, each.name), lengths))
            used += lengths.astype(np.int64)
        else:
            columns.append(Column(_cast(values, each.type, each.name)))
    _check_counts(used != counts, used, counts)
    return columns


def _numbers(lines: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """All numbers on the lines as float64, and how many there are up to the end of each line."""
    if not lines:
        return np.empty(0), np.empty(0, np.int64)
    try:
        table = np.loadtxt(lines, comments=None, ndmin=2, encoding="latin-1")
        if len(table) == len(lines):
            return table.ravel(), table.shape[1] * np.arange(1, len(lines) + 1)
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
    return np.array(numbers), np.array(ends)


def _check_counts(wrong: np.ndarray, expected: np.ndarray, found: np.ndarray) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise _BadRow(row, f"expected {expected[row]:.0f} values, found {found[row]}")


def _cast(numbers: np.ndarray, type_name: str, name: str) -> np.ndarray:
    dtype = TYPES[type_name]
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
        raise _BadRow(place[0], f"{name} is {numbers[place]:.17g}, which cannot be read as {type_name}")
    return values
