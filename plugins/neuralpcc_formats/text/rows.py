"""Reads the rows of a text file: with NumPy where they are regular, and else line by line."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from neuralpcc_formats.checks import require_size
from neuralpcc_formats.long_decimals import has_long_decimals, read_long_decimals
from neuralpcc_formats.text.cells import (
    INTEGER,
    Separator,
    has_open_quote,
    is_comment,
    is_empty,
    is_number,
    number,
    split,
)
from o3d_neuralpcc.errors import DamagedFileError

LINES_PER_RETRY = 64
MOST_OMITTED_CELLS = 64
"""Of unused columns at the end of a row. They take memory, though no bytes of the file."""


@dataclass(frozen=True)
class Dialect:
    separator: Separator
    decimal: str
    labels: list[str]
    """Of every column, and "" for one that seems unused."""
    free: frozenset[int]
    """The columns that need not be numbers."""
    verbatim: frozenset[int]
    """Those of them that are read as text."""
    has_counts: bool
    is_named: bool
    """Whether a header or the caller gave the labels."""


@dataclass
class Rows:
    """Collects a file's rows."""

    dialect: Dialect
    counts: list[tuple[int, int]]
    """For each line that states a count: the rows before it, and the count."""
    surplus: list[tuple[int, int, list[float]]] = field(default_factory=list)
    """For each row with more values than columns: its number, its line, and those values."""
    words: dict[int, str] = field(default_factory=dict)
    """For each free column that was read as numbers, but has a word: where the first is. The column has NaN there."""
    total: int = 0
    oddities: list[str] = field(default_factory=list)
    """What is wrong with the file but loses nothing."""

    def read(self, blocks: Iterable[list[str]], line: int) -> list[np.ndarray]:
        """The columns, as float64 or str objects. `line` is the number of the first line."""
        kinds = [object if index in self.dialect.verbatim else np.float64 for index in range(len(self.dialect.labels))]
        layout = np.dtype([("", kind) for kind in kinds])
        parts = [np.empty(0, layout)]
        for lines in blocks:
            parts += self._read_block(lines, line, layout)
            line += len(lines)
        self._check_counts()
        return [np.concatenate([part[name] for part in parts]) for name in layout.names or ()]

    def _read_block(self, lines: list[str], line: int, layout: np.dtype) -> list[np.ndarray]:
        if (rows := self._read_regular(lines, layout)) is not None:
            self.total += len(rows)
            return [rows]
        if len(lines) <= LINES_PER_RETRY:
            return [np.array([row for each in enumerate(lines, line) if (row := self._read_line(*each))], layout)]
        runs = ((lines[at : at + LINES_PER_RETRY], line + at) for at in range(0, len(lines), LINES_PER_RETRY))
        return [rows for run in runs for rows in self._read_block(*run, layout)]

    def _read_regular(self, lines: list[str], layout: np.dtype) -> np.ndarray | None:
        dialect = self.dialect
        if not any(map(str.strip, lines)) or (dialect.verbatim and any('"' in each or "#" in each for each in lines)):
            return None
        if dialect.decimal == ",":
            text = "\n".join(lines)
            if "." in text or dialect.separator == "," or any(dialect.labels[index] for index in dialect.verbatim):
                return None
            lines = text.replace(",", ".").split("\n")
        if not dialect.verbatim and has_long_decimals(lines[0]):
            table = read_long_decimals("\n".join(lines), len(dialect.labels), dialect.separator)
            if table is not None:
                return table.view(layout)[:, 0]
        try:
            return np.loadtxt(lines, layout, comments=None, delimiter=dialect.separator, quotechar='"', ndmin=1)
        except ValueError:
            return None

    def _read_line(self, line: int, text: str) -> tuple[float | str, ...]:
        """Empty for a line that is no row."""
        labels, verbatim = self.dialect.labels, self.dialect.verbatim
        cells, width = split(text, self.dialect.separator), len(labels)
        if is_empty(text) or (is_comment(text) and not (0 in verbatim and len(cells) == width)):
            return ()
        if self.dialect.has_counts and (count := stated_count(text)) is not None:
            self.counts.append((self.total, count))
            return ()
        if has_open_quote(text):
            raise DamagedFileError(f"line {line}: a quoted value does not end on its line, as in {text[-80:]!r}")
        while len(cells) > width and not cells[-1]:
            cells.pop()
        if not width - MOST_OMITTED_CELLS <= len(cells) < 2 * width or any(labels[len(cells) :]):
            raise DamagedFileError(f"line {line}: expected {width} values, found {len(cells)} in {text[:80]!r}")
        cells += [""] * (width - len(cells))
        values = [cell if index in verbatim else self._number(cell, index, line) for index, cell in enumerate(cells)]
        if len(values) > width:
            self.surplus.append((self.total, line, list(map(float, values[width:]))))
        self.total += 1
        return tuple(values[:width])

    def _number(self, cell: str, index: int, line: int) -> float:
        value = number(cell, self.dialect.decimal)
        if value is None and index in self.dialect.free and not is_number(cell):
            self.words.setdefault(index, f"line {line} has {cell[:80]!r}")
            return math.nan
        if value is None:
            column = repr(self.dialect.labels[index]) if index < len(self.dialect.labels) else "the end of the row"
            expected = f"a number with the decimal mark {self.dialect.decimal!r}"
            raise DamagedFileError(f"line {line}: expected {expected} for {column}, found {cell[:80]!r}")
        return value

    def _check_counts(self) -> None:
        ends = [first for first, _ in self.counts[1:]] + [self.total]
        for (first, count), end in zip(self.counts, ends, strict=False):
            if end - first <= count:
                require_size(count, end - first, "rows")
            else:
                self.oddities.append(f"it counts {count:,} rows but has {end - first:,}, and all are read")
        if self.surplus:
            (_, line, values), width = self.surplus[0], len(self.dialect.labels)
            cause = f"expected {width} values, found {width + len(values)}"
            if 2 * len(self.surplus) > self.total:
                raise DamagedFileError(f"line {line} and most others: {cause}")
            self.oddities.append(f"line {line}: {cause}; surplus values are kept in numbered columns")


def stated_count(line: str) -> int | None:
    word = line.strip(" \t,;")
    return int(word) if INTEGER.fullmatch(word) else None
