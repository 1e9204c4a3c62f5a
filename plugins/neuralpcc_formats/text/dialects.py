"""Decides what a text file's columns are, and how its numbers are written."""

from collections.abc import Collection, Sequence

from neuralpcc_formats.checks import require_unique, seems_transposed
from neuralpcc_formats.columns import numbered_columns
from neuralpcc_formats.text.cells import DECIMAL_MARKS, INTEGER, count_numbers, is_comment, is_missing, is_number, split
from neuralpcc_formats.text.kinds import XYZ, Kind
from neuralpcc_formats.text.labels import find_axes, split_labels
from neuralpcc_formats.text.opening import Opening, is_numbering
from neuralpcc_formats.text.rows import Dialect, stated_count
from o3d_neuralpcc.errors import FormatError, OptionError

NAMING_ADVICE = "name the columns, as in names='id,x,y,z'"


def find_dialect(
    kind: Kind, opening: Opening, lines: list[str], names: str | Sequence[str] | None, decimal: str | None
) -> Dialect:
    _require_rows(kind, opening)
    if names is None and opening.labels:
        labels = opening.labels + [""] * sum(
            not _cells(opening, at) for at in range(len(opening.labels), opening.width)
        )
        labels = [label or (_numbered(at) if _cells(opening, at) else "") for at, label in enumerate(labels)]
    else:
        used = [index for index in range(opening.width) if _cells(opening, index)]
        chosen = _implied_names(kind, opening, used) if names is None else _given_names(names, len(used), opening.width)
        by_index = dict(zip(used if len(chosen) == len(used) else range(opening.width), chosen, strict=False))
        labels = [by_index.get(index, "") for index in range(opening.width)] or chosen
    require_unique("column", filter(None, labels))

    is_named, axes = names is not None or bool(opening.labels), find_axes(labels).values()
    free = [at for at, label in enumerate(labels) if label not in axes and (is_named or label in ("", _numbered(at)))]
    verbatim = frozenset(index for index in free if not starts_with_a_number(_cells(opening, index)))
    if decimal not in (None, *DECIMAL_MARKS):
        raise OptionError(f"decimal is '.' or ',', not {decimal!r}")
    decimal = decimal or _decimal_mark(opening, lines, verbatim)
    return Dialect(opening.separator, decimal, labels, frozenset(free), verbatim, kind.has_counts, is_named)


def starts_with_a_number(cells: Collection[str]) -> bool:
    return is_number(next((cell for cell in cells if not is_missing(cell)), ""))


def _cells(opening: Opening, index: int) -> list[str]:
    """Those of a column that are sampled and not empty."""
    return [cells[index] for cells in opening.sample if index < len(cells) and cells[index]]


def _numbered(index: int) -> str:
    return numbered_columns([index])[0]


def _given_names(given: object, used: int, width: int) -> list[str]:
    """For the columns that seem used, or for all."""
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names)):
        raise OptionError(f"{NAMING_ADVICE}, not {given!r}")
    if not find_axes(names) or (used and len(names) not in (used, width)):
        raise OptionError(f"names needs {used} entries, with x and y among them, not {list(names)}")
    return list(names)


def _prose(opening: Opening) -> dict[int, str]:
    return {at: line for at, line in opening.titles.items() if not is_comment(line) and stated_count(line) is None}


def _require_rows(kind: Kind, opening: Opening) -> None:
    prose = list(_prose(opening).values())
    if prose and prose[0].lower().split()[0] in ("ncols", "nrows"):
        raise FormatError("it has no coordinates: it is an Esri ASCII grid, whose rows are pixels and not points")
    lone_numbers = [line for line in opening.titles.values() if stated_count(line) and not kind.has_counts]
    if not (opening.width or opening.labels) and (shown := prose + lone_numbers):
        raise FormatError(
            f"it has no coordinates: it starts with {shown[0][:80]!r}, and no line is a row of numbers; "
            "if it is not UTF-8, set encoding"
        )


def _implied_names(kind: Kind, opening: Opening, used: list[int]) -> list[str]:
    titles, width = _prose(opening), len(used)
    if not width:
        return kind.column_names(len(XYZ + kind.layouts[0]) if kind.needs else len(XYZ))

    if seems_transposed(len(opening.sample), width):
        raise FormatError(f"its few rows of {width:,} values seem to have a point in each column: save it transposed")
    if titles:
        index, line = titles.popitem()
        words = list(filter(None, split_labels(line, opening.separator)))
        # Three words above three columns may well be a title, and hardly mean anything but x, y and z.
        is_harmless = opening.separator is None and (width <= len(XYZ) or bool(kind.layouts))
        if is_numbering(words) or (len(words) == width and not is_harmless and not count_numbers(words)):
            raise FormatError(
                f"it has no coordinates by name: line {index + 1} seems a header, and x and y are not among {words}; "
                f"{NAMING_ADVICE}, or start the line with # if it is a title"
            )
    columns = [_cells(opening, index) for index in used[:4]]
    if width > len(XYZ) and kind.has_header and _seem_ids(columns):
        raise FormatError(f"its first column seems to number or name the points, and not to be x; {NAMING_ADVICE}")
    if width == 4 and not (kind.layouts or starts_with_a_number(columns[3])):
        return [*XYZ, _numbered(used[3])]
    return kind.column_names(width)


def _seem_ids(columns: list[list[str]]) -> bool:
    """As in a surveyor's file: names or rising whole numbers, and then three columns of decimals."""
    first, *others = columns
    ids = [int(cell) for cell in first if INTEGER.fullmatch(cell)]
    is_counting = len(ids) == len(first) > 1 and ids == sorted(set(ids))
    are_decimals = all(any(is_number(cell) and not INTEGER.fullmatch(cell) for cell in cells) for cells in others)
    return are_decimals and (is_counting or not starts_with_a_number(first))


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
