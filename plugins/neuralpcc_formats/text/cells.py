"""Splits a line into cells, and reads a cell as a number."""

import csv
import math
import re

from o3d_neuralpcc.errors import FormatError

Separator = str | None
"""None stands for any run of blanks."""

SEPARATORS: tuple[Separator, ...] = (";", "|", None, "\t", ",")
DECIMAL_MARKS = (".", ",")
COMMENT_MARKS = ("#", "//")
MISSING = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-nan(ind)"))
INTEGER = re.compile(r"[+-]?[0-9]{1,20}")

# Swiss and French spreadsheets group thousands with the last four.
_GROUPING = {mark: f"[{other}'\u2019\u00a0\u202f]" for mark, other in zip(DECIMAL_MARKS, ",.", strict=True)}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:e[+-]?[0-9]+)?|nan|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, grouping in _GROUPING.items()
}


def split(line: str, separator: Separator) -> list[str]:
    if '"' in line:
        spaced = line if separator else line.replace("\t", " ").strip()
        try:
            cells = next(csv.reader([spaced], delimiter=separator or " ", skipinitialspace=True))
        except csv.Error as error:
            raise FormatError(f"the line {line[:80]!r} cannot be split: {error}") from None
    elif separator:
        cells = line.split(separator)
    else:
        return line.partition(" #")[0].split()
    return list(map(str.strip, cells))


def is_empty(line: str) -> bool:
    """A spreadsheet's empty row still has its separators."""
    return not line.strip(' \t,;|"\x1a').strip()


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENT_MARKS)


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str, marks: tuple[str, ...] = DECIMAL_MARKS) -> bool:
    return any(_NUMBERS[mark].fullmatch(cell) for mark in marks)


def count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def number(cell: str, mark: str) -> float | None:
    """NaN for a missing value, and None for what is no number with this decimal mark."""
    if _NUMBERS[mark].fullmatch(cell):
        return float(re.sub(_GROUPING[mark], "", cell).replace(",", "."))
    return math.nan if is_missing(cell) else None
