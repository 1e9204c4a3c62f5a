"""Decides what a text file's columns are, and how its numbers are written."""

from collections.abc import Collection, Sequence

from neuralpcc_formats.checks import require_unique, seems_transposed
from neuralpcc_formats.columns import numbered_columns
from neuralpcc_formats.text.cells import DECIMAL_MARKS, count_numbers, is_comment, is_missing, is_number, split
from neuralpcc_formats.text.kinds import XYZ, Kind
from neuralpcc_formats.text.labels import find_axes, split_labels
from neuralpcc_formats.text.opening import Opening
from neuralpcc_formats.text.rows import Dialect, stated_count
from o3d_neuralpcc.errors import FormatError, OptionError

NAMING_ADVICE = "name the columns, as in names='id,x,y,z'"


def find_dialect(
    kind: Kind, opening: Opening, lines: list[str], names: str | Sequence[str] | None, decimal: str | None
) -> Dialect:
    if names is None and opening.labels:
        labels = opening.labels + [""] * sum(
            not _cells(opening, at) for at in range(len(opening.labels), opening.width)
        )
        labels = [label or (_numbered(at) if _cells(opening, at) else "") for at, label in enumerate(labels)]
    else:
        used = [index for index in range(opening.width) if _cells(opening, index)]
        chosen = _implied_names(kind, opening, len(used)) if names is None else _given_names(names, len(used))
        by_index = dict(zip(used, chosen, strict=False))
        labels = [by_index.get(index, "") for index in range(opening.width)] or chosen
    require_unique("column", filter(None, labels))

    is_named, axes = names is not None or bool(opening.labels), find_axes(labels).values()
    free = [at for at, label in enumerate(labels) if label not in axes and (is_named or label in ("", _numbered(at)))]
    verbatim = frozenset(index for index in free if not starts_with_a_number(_cells(opening, index)))
    if decimal not in (None, *DECIMAL_MARKS):
        raise OptionError(f"decimal is '.' or ',', not {decimal!r}")
    decimal = decimal or _decimal_mark(opening, lines, verbatim)
    return Dialect(opening.separator, decimal, labels, verbatim, kind.has_counts)


def starts_with_a_number(cells: Collection[str]) -> bool:
    return is_number(next((cell for cell in cells if not is_missing(cell)), ""))


def _cells(opening: Opening, index: int) -> list[str]:
    """Those of a column that are sampled and not empty."""
    return [cells[index] for cells in opening.sample if index < len(cells) and cells[index]]


def _numbered(index: int) -> str:
    return numbered_columns([index])[0]


def _given_names(given: object, width: int) -> list[str]:
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names)):
        raise OptionError(f"{NAMING_ADVICE}, not {given!r}")
    if not find_axes(names) or width not in (0, len(names)):
        raise OptionError(f"names needs {width} entries, with x and y among them, not {list(names)}")
    return list(names)


def _implied_names(kind: Kind, opening: Opening, width: int) -> list[str]:
    titles = {at: line for at, line in opening.titles.items() if not is_comment(line) and stated_count(line) is None}
    if not width:
        lone_numbers = [line for line in opening.titles.values() if stated_count(line) and not kind.has_counts]
        if shown := [*titles.values(), *lone_numbers]:
            advice = "if it is not UTF-8, set encoding" if "\0" in shown[0] else "no line is a row of numbers"
            raise FormatError(f"it has no coordinates: it starts with {shown[0][:80]!r}, and {advice}")
        return kind.column_names(len(XYZ + kind.layouts[0]) if kind.needs else len(XYZ))

    if seems_transposed(len(opening.sample), width):
        raise FormatError(f"its few rows of {width:,} values seem to have a point in each column: save it transposed")
    if titles:
        index, line = titles.popitem()
        words = list(filter(None, split_labels(line, opening.separator)))
        # Three words above three columns may well be a title, and hardly mean anything but x, y and z.
        is_harmless = opening.separator is None and (width <= len(XYZ) or bool(kind.layouts))
        if len(words) == width and not is_harmless and not count_numbers(words):
            raise FormatError(
                f"it has no coordinates by name: line {index + 1} seems a header, and x and y are not among {words}; "
                f"{NAMING_ADVICE}, or start the line with # if it is a title"
            )
    return kind.column_names(width)


def _decimal_mark(opening: Opening, lines: list[str], verbatim: Collection[int]) -> str:
    """The first number that only one mark can explain decides. 1,234 is not such a number."""

    def numbers(cells: list[str]) -> list[str]:
        return [cell for index, cell in enumerate(cells) if index not in verbatim and ("," in cell or "." in cell)]

    if not any("," in cell for cells in opening.sample for cell in numbers(cells)):
        return "."
    doubt = ""
    for line, text in enumerate(lines[opening.start :], opening.start + 1):
        for cell in () if is_comment(text) else numbers(split(text, opening.separator)):
            marks = [mark for mark in DECIMAL_MARKS if is_number(cell, (mark,))]
            if len(marks) == 1:
                return marks[0]
            doubt = doubt or (f"line {line}: the comma in {cell!r}" if marks and "," in cell else "")
    if doubt:
        raise FormatError(f"{doubt} may mark decimals or thousands; set decimal=',' or decimal='.'")
    return "."
