"""Splits a line into cells, and reads a cell as a number."""

import csv
import math
import re

from o3d_neuralpcc.errors import FormatError

Separator = str | None
"""None stands for any run of blanks."""

SEPARATORS: tuple[Separator, ...] = (";", "|", None, "\t", ",")
DECIMAL_MARKS = (".", ",")
MISSING = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-nan(ind)"))
INTEGER = re.compile(r"[+-]?[0-9]{1,20}")

# A spreadsheet's errors, such as #DIV/0!, are values.
_COMMENT = re.compile(r"\s*(?://|#(?![A-Z/0]+[!?]|N/A|#+[,;\t]))")
_OPEN_QUOTE = re.compile(r'(?:^|[\s,;|])"[^"]*$')
# Swiss and French spreadsheets group thousands with the last four.
_GROUPING = {mark: re.compile(f"[{other}'\u2019\u00a0\u202f]") for mark, other in (".,", ",.")}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:(?:[0-9]+|[1-9][0-9]?[0-9]?(?:{grouping.pattern}[0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity)",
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
    return _COMMENT.match(line) is not None


def has_open_quote(line: str) -> bool:
    return line.count('"') % 2 == 1 and _OPEN_QUOTE.search(line) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str, marks: tuple[str, ...] = DECIMAL_MARKS) -> bool:
    return any(_plain(cell, mark) for mark in marks)


def count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def number(cell: str, mark: str) -> float | None:
    """NaN for a missing value, and None for what is no number with this decimal mark."""
    if plain := _plain(cell, mark):
        return float(plain)
    return math.nan if is_missing(cell) else None


def _plain(cell: str, mark: str) -> str:
    """A number as Python spells it, or ""."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return _GROUPING[mark].sub("", cell).replace(",", ".") if _NUMBERS[mark].fullmatch(cell) else ""
