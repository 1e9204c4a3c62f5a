"""From a text file to a cloud."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO, TextIO

import numpy as np

from neuralpcc_formats.checks import require_unique
from neuralpcc_formats.columns import Table, gather, numbered_columns, unused_name
from neuralpcc_formats.text.cells import INTEGER, is_comment, is_number, split
from neuralpcc_formats.text.dialects import NAMING_ADVICE, find_dialect
from neuralpcc_formats.text.kinds import XYZ, Kind
from neuralpcc_formats.text.labels import find_axes, grouped, unescaped
from neuralpcc_formats.text.opening import Opening, find_opening
from neuralpcc_formats.text.rows import Dialect, Rows, stated_count
from neuralpcc_formats.text.values import as_colors, as_integers, from_words, is_too_long
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.errors import FormatError, OptionError
from o3d_neuralpcc.limits import MOST_FIELDS, require_at_most

BLOCK_CHARACTERS = 2**17
LONGEST_LINE = 2**21


def read_cloud(
    kind: Kind,
    file: BinaryIO,
    name: str,
    names: str | Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Cloud:
    with _decoding(file, encoding) as text:
        blocks = _blocks(text)
        lines = next(blocks, [])
        opening = find_opening(lines)
        if not opening.sample and next(blocks, None):
            raise FormatError(f"it has no coordinates: none of its first {len(lines):,} lines is a row")
        require_at_most(max(opening.width, len(opening.labels)), MOST_FIELDS, "columns")
        dialect = find_dialect(kind, opening, lines, names, decimal)
        table = grouped(_read_table(text, opening, dialect, name))

    axes = find_axes(dialect.labels)
    axis_of = {label: axis for axis, label in axes.items() if axis not in table}
    order = [axis_of.get(label) or unescaped(label) for label in table]
    require_unique("column", order)
    positions, attributes, spellings = gather(dict(zip(order, table.values(), strict=True)))
    if "colors" in attributes:
        attributes["colors"] = as_colors(attributes["colors"], are_fractions=kind.needs == "colors")
    if "normals" in spellings:
        attributes["normals"] = attributes["normals"].astype(np.float64, copy=False)
    source = {"has_header": dialect.is_named, "order": order, "spellings": spellings, "axes": axes}
    source["titles"] = list(opening.titles.values())  # they may be the only record of a CRS or a unit
    return Cloud(positions.astype(np.float64, copy=False), attributes, metadata={kind.name: source})


@contextlib.contextmanager
def _decoding(file: BinaryIO, encoding: str) -> Iterator[TextIO]:
    try:
        text = io.TextIOWrapper(file, encoding, errors="backslashreplace")
    except (LookupError, TypeError) as error:
        raise OptionError(f"encoding={encoding!r} is invalid: {error}") from None
    try:
        yield text
    except UnicodeError as error:
        raise FormatError(f"it cannot be read with encoding={encoding!r}: {error}") from None
    finally:
        text.detach()  # or it would close the caller's file


def _blocks(text: TextIO, skipped: int = 0) -> Iterator[list[str]]:
    """The lines after those skipped, as many at a time as stay in the CPU's cache."""
    text.seek(0)
    for _ in range(skipped):
        text.readline()
    while block := text.read(BLOCK_CHARACTERS):
        lines = block.split("\n")
        if last := lines.pop() + text.readline(LONGEST_LINE + 1):
            if len(last) > LONGEST_LINE:
                raise FormatError(f"a line has more than {LONGEST_LINE:,} characters")
            lines.append(last.removesuffix("\n"))
        yield lines


def _read_table(text: TextIO, opening: Opening, dialect: Dialect, name: str) -> Table:
    def read(verbatim: frozenset[int]) -> tuple[Rows, list[np.ndarray]]:
        stated = [count for count in map(stated_count, opening.titles.values()) if count is not None]
        rows = Rows(replace(dialect, verbatim=verbatim), [(0, count) for count in stated if dialect.has_counts])
        return rows, rows.read(_blocks(text, opening.start), opening.start + 1)

    rows, columns = read(dialect.verbatim)
    axes = find_axes(dialect.labels).values()
    first_row = zip(dialect.labels, opening.sample[0] if opening.sample else [], strict=False)
    whole = {at for at, (label, cell) in enumerate(first_row) if label not in axes and INTEGER.fullmatch(cell)}
    too_long = {index for index in whole - dialect.verbatim if is_too_long(columns[index])}
    oddities = [f"{where}, so {dialect.labels[index]!r} is read as text" for index, where in rows.words.items()]
    if too_long or rows.words:
        rows, columns = read(dialect.verbatim.union(too_long, rows.words))

    table: Table = {}
    for index, (label, values) in enumerate(zip(dialect.labels, columns, strict=True)):
        if index not in rows.dialect.verbatim:
            table[label] = as_integers(values) if index in whole else values
        elif label or any(map(str.strip, values)):
            if not (label or dialect.is_named) and set(axes).intersection(dialect.labels[index:]):
                raise FormatError(f"column {index + 1} is empty at first, and may be a coordinate; {NAMING_ADVICE}")
            label = label or unused_name(numbered_columns([index])[0], dialect.labels)
            table[label] = from_words(values, dialect.decimal) if len(values) else np.empty(0)
    if oddities := oddities + rows.oddities + _doubtful_titles(opening):
        warnings.warn(f"{name or 'the data'}: {'; '.join(oddities[:3])}", stacklevel=2)
    return table | _surplus_columns(rows)


def _doubtful_titles(opening: Opening) -> list[str]:
    titles = {at: split(line, opening.separator) for at, line in opening.titles.items() if not is_comment(line)}
    return [
        f"line {at + 1} is taken for a title, though it may be a point"
        for at, cells in titles.items()
        if sum(is_number(cell) and not INTEGER.fullmatch(cell) for cell in cells) >= len(XYZ)
    ]


def _surplus_columns(rows: Rows) -> Table:
    if not rows.surplus:
        return {}
    labels = rows.dialect.labels
    surplus = np.full((max(len(values) for _, _, values in rows.surplus), rows.total), np.nan)
    for row, _, values in rows.surplus:
        surplus[: len(values), row] = values
    names = [unused_name(each, labels) for each in numbered_columns(range(len(labels), len(labels) + len(surplus)))]
    return dict(zip(names, surplus, strict=True))
