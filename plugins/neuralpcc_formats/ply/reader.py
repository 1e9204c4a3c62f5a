"""From a PLY file's elements to a cloud."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from neuralpcc_formats.columns import Table, gather
from neuralpcc_formats.levels import without_levels
from neuralpcc_formats.notes import Note, restored
from neuralpcc_formats.ply import binary, text
from neuralpcc_formats.ply.header import ASCII, CORNER_LISTS, LEVELLED_TYPES, Column, Element, parse_header
from neuralpcc_formats.ply.lists import item_mask, lengths_name
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.errors import DamagedFileError, FormatError


def read_cloud(data: bytes, start: re.Match[bytes]) -> Cloud:
    header, offset = parse_header(data, start)
    body = (text if header.encoding == ASCII else binary).read_body(header, data, offset)
    notes = [note for note in map(Note.parse, header.comments) if note]

    metadata: dict[str, Any] = {}
    vertices = None
    for element, columns in zip(header.elements, body, strict=True):
        corners = _corner_list(element)
        table = restored(_table(element, columns, corners), (note for note in notes if note.element == element.name))
        if element.name == "vertex":
            vertices = without_levels(table, LEVELLED_TYPES)
        elif element.count and corners is not None:
            metadata["faces"] = _faces(columns[corners])
            if table:
                metadata["face_attributes"] = _owned(table)
        elif element.count:
            metadata.setdefault("elements", {})[element.name] = _owned(table)
    if vertices is None:
        raise FormatError("it has no coordinates: the header declares no 'vertex' element")

    positions, attributes, spellings = gather(vertices)
    metadata["ply"] = {
        "encoding": header.encoding,
        "comments": [comment for comment in header.comments if not Note.parse(comment)],
        "properties": {element.name: [str(each) for each in element.properties] for element in header.elements},
        "spellings": spellings,
    }
    return Cloud(positions, attributes, metadata=metadata)


def _corner_list(element: Element) -> int | None:
    """Which property lists the corners, if this is the element of faces."""
    found = (index for index, each in enumerate(element.properties) if each.length_type and each.name in CORNER_LISTS)
    return next(found, None) if element.name == "face" else None


def _table(element: Element, columns: Sequence[Column], skipped: int | None) -> Table:
    """Each column under its name. A list whose length varies brings a second column with the lengths."""
    table, names = {}, {each.name for each in element.properties}
    for index, (each, column) in enumerate(zip(element.properties, columns, strict=True)):
        if index != skipped:
            table[each.name] = column.values
            if column.lengths is not None and (column.lengths != column.values.shape[1]).any():
                table[lengths_name(each.name, names)] = column.lengths
    return table


def _faces(corners: Column) -> np.ndarray:
    assert corners.lengths is not None
    if corners.values.dtype.kind == "f" or corners.values.min(initial=0) < 0:
        raise DamagedFileError("the corners of its faces are not all vertex numbers")
    faces = corners.values.astype(np.int32 if corners.values.max(initial=0) < 2**31 else np.int64)
    faces[~item_mask(corners.lengths, faces.shape[1])] = -1
    return faces


def _owned(table: Table) -> Table:
    return {name: values.astype(values.dtype.newbyteorder("=")) for name, values in table.items()}
