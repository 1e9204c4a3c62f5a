"""Finds, in a file's first lines, the titles, the header, the first row and the separator."""

import itertools
from collections import Counter
from dataclasses import dataclass

from neuralpcc_formats.text.cells import (
    SEPARATORS,
    Separator,
    count_numbers,
    is_comment,
    is_empty,
    is_missing,
    is_number,
    split,
)
from neuralpcc_formats.text.labels import find_axes, split_labels
from o3d_neuralpcc.errors import FormatError

SAMPLED_ROWS = 32
MOST_TITLES = 1000


@dataclass(frozen=True)
class Opening:
    titles: dict[int, str]
    """The lines before the first row that are not empty, by index. The header is one of them."""
    start: int
    """The index of the first row."""
    separator: Separator
    sample: list[list[str]]
    """The cells of the first rows."""
    width: int
    """Of most of those."""
    labels: list[str]
    """Of a header that names the coordinates, if there is one."""


def find_opening(lines: list[str]) -> Opening:
    filled = ((index, line) for index, line in enumerate(lines) if not is_empty(line))
    titles: dict[int, str] = {}
    start, header, prose_lines = len(lines), list[str](), 0
    for (index, line), (_, following) in itertools.pairwise(itertools.chain(filled, [(0, "")])):
        if _is_first_row(line, following, header):
            start = index
            break
        titles[index] = line
        if not is_comment(line):
            header, prose_lines = _header_labels(line) or header, prose_lines + 1
        if prose_lines > MOST_TITLES:
            raise FormatError(f"it has no coordinates: none of its first {MOST_TITLES:,} lines is a row")

    rows = (line for line in lines[start:] if not is_empty(line) and not is_comment(line))
    sampled = list(itertools.islice(rows, SAMPLED_ROWS)) or lines[start : start + 1]
    first = next((line for line in sampled if not line.strip().isdecimal()), "")  # a count shows no separator
    separator = _separator(first, list(titles.values()))
    if separator is None and _needs_tabs(sampled):
        separator = "\t"
    sample = [split(line, separator) for line in sampled]
    width = max(
        (widths := Counter(len(cells) for cells in sample if len(cells) > 1)), key=widths.__getitem__, default=0
    )
    for line in reversed(titles.values()):
        labels = _header_labels(line, separator)
        # A comment may just mention x and y.
        if labels and (not is_comment(line) or width in (0, len(labels))):
            return Opening(titles, start, separator, sample, width, labels)
    return Opening(titles, start, separator, sample, width, [])


def _is_first_row(line: str, following: str, header: list[str]) -> bool:
    """A damaged row has to count too, so that it is reported and not skipped as a title."""
    if is_comment(line):
        return False
    separator = _separator(line, [])
    cells = split(line, separator)
    numbers, below = count_numbers(cells), split(following, separator)
    if header:  # only a line of units is skipped
        has_gap = any(cell.startswith("#") or is_missing(cell) for cell in cells if cell)
        return numbers > 0 or has_gap or _has_empty_x(line, header)
    if separator == "," and is_numbering(cells) and all("." in cell for cell in below[-3:]):
        return False
    has_pair = any(all(map(is_number, pair)) for pair in itertools.pairwise(cells))
    if (len(cells) == len(below) or not following) and (has_pair or 2 * numbers > len(cells) > 1):
        return True
    filled = list(filter(None, cells))
    return len(filled) > 1 and all(map(is_number, filled[:2]))


def _has_empty_x(line: str, header: list[str]) -> bool:
    splits = (split(line, separator) for separator in SEPARATORS)
    return any(len(cells) == len(header) and not cells[header.index(find_axes(header)["x"])] for cells in splits)


def is_numbering(cells: list[str]) -> bool:
    """pandas writes 0,1,2 above columns that have no names, after an empty cell for its index."""
    numbers = list(itertools.dropwhile(lambda cell: not cell, cells))
    return len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))


def _needs_tabs(rows: list[str]) -> bool:
    """Whether tabs make an even table with empty cells or several words in a cell, which runs of blanks would shift."""
    by_tabs, by_blanks = ([split(row, separator) for row in rows] for separator in ("\t", None))
    is_even = len(set(map(len, by_tabs))) == 1 and len(by_tabs[0]) > 1
    return is_even and by_tabs != by_blanks and count_numbers(by_tabs[0]) == count_numbers(by_blanks[0])


def _separator(row: str, titles: list[str]) -> Separator:
    """The one that fits a header, and otherwise gives the most numbers and the fewest other cells."""

    def merit(separator: Separator) -> tuple[bool, int, int, bool]:
        cells = split(row, separator)
        numbers = sum(is_number(cell) or is_missing(cell) for cell in cells if cell)
        headers = (split_labels(title, separator) for title in titles)
        fits = numbers + cells.count("") > 1 and any(
            len(labels) == len(cells) and find_axes(labels) for labels in headers
        )
        return fits, numbers, -len(cells), fits and separator is not None

    return max(SEPARATORS, key=merit)


def _header_labels(line: str, first: Separator = None) -> list[str]:
    """A header may have another separator than the rows."""
    candidates = (split_labels(line, separator) for separator in dict.fromkeys((first, *SEPARATORS)))
    return next(filter(find_axes, candidates), [])
