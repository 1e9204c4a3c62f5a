"""The body of an ASCII PLY file: one row a line."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from neuralpcc_formats.decimals import row_runs, words_of, write_lines
from neuralpcc_formats.ply.header import TYPES, Column, Element, Header
from neuralpcc_formats.ply.lists import item_mask, padded_rows
from neuralpcc_formats.typed_rows import (
    Declaration,
    cast,
    check_counts,
    filled_lines,
    naming_the_line,
    numbers_of,
    read_columns,
    read_table,
)


def read_body(header: Header, data: bytes, offset: int) -> list[list[Column]]:
    """The columns of each element."""
    filled = [element for element in header.elements if element.count]
    if len(filled) == 1 and (declarations := _scalars(only := filled[0])):
        columns = list(map(Column, read_table(data, offset, only.count, declarations, only.name)))
        return [columns if element is only else _read_rows(element, []) for element in header.elements]

    lines = filled_lines(data, offset, sum(element.count for element in header.elements))
    tables, first = [], 0
    for element in header.elements:
        with naming_the_line(data, offset, first, element.name):
            tables.append(_read_rows(element, lines[first : first + element.count]))
        first += element.count
    return tables


def write_element(element: Element, columns: Sequence[Column], file: BinaryIO) -> None:
    for rows in row_runs(element.count):
        words = []
        for column in columns:
            values = column.values[rows]
            if column.lengths is None:
                words.append(words_of(values))
                continue
            lengths = column.lengths[rows]
            items = words_of(values[item_mask(lengths, values.shape[1])])
            spans = zip(lengths.tolist(), np.cumsum(lengths).tolist(), strict=True)
            words.append([" ".join([str(length), *items[end - length : end]]) for length, end in spans])
        write_lines(words, file)


def _scalars(element: Element) -> list[Declaration]:
    """Its properties, unless one is a list."""
    has_lists = any(each.length_type for each in element.properties)
    return [] if has_lists else [(each.name, TYPES[each.type], ()) for each in element.properties]


def _read_rows(element: Element, lines: list[bytes]) -> list[Column]:
    if declarations := _scalars(element):
        return list(map(Column, read_columns(lines, declarations)))
    numbers, counts = numbers_of(lines)
    starts = np.cumsum(counts) - counts
    used = np.zeros_like(counts)
    columns = []
    for index, each in enumerate(element.properties):
        used += 1
        check_counts(used > counts, used + len(element.properties) - 1 - index, counts)
        values = numbers[starts + used - 1]
        if each.length_type:
            lengths = cast(values, TYPES[each.length_type], f"the length of {each.name}")
            check_counts((values < 0) | (used + values > counts), used + np.abs(values), counts)
            items = padded_rows(numbers, starts + used, lengths.astype(np.int64))
            columns.append(Column(cast(items, TYPES[each.type], each.name), lengths))
            used += lengths.astype(np.int64)
        else:
            columns.append(Column(cast(values, TYPES[each.type], each.name)))
    check_counts(used != counts, used, counts)
    return columns
