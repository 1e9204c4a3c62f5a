"""From a cloud to a PLY file's elements, laid out as its source was where that still fits."""

import math
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from neuralpcc_formats.bookkeeping import are_names, is_spelling, source_of
from neuralpcc_formats.columns import Spellings, Table, in_source_order, scatter_as_declared
from neuralpcc_formats.exact import holds_exactly
from neuralpcc_formats.levels import LEVELS, with_levels
from neuralpcc_formats.notes import Note, column_loss
from neuralpcc_formats.ply import binary, text
from neuralpcc_formats.ply.header import (
    ASCII,
    BIG_ENDIAN,
    CLASSIC_TYPES,
    CORNER_LISTS,
    LEVELLED_TYPES,
    LITTLE_ENDIAN,
    TYPES,
    Column,
    Element,
    Header,
    Property,
)
from neuralpcc_formats.ply.lists import item_mask, lengths_name
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.metadata import metadata_losses

USUAL_SPELLINGS = {POSITIONS: ["x", "y", "z"], "colors": list(LEVELS), "normals": ["nx", "ny", "nz"]}
# For the dtypes that PLY lacks, by kind.
STAND_IN_TYPES = {"b": ("uchar",), "i": ("int", "double"), "u": ("uint", "double"), "f": ("float", "double")}

Declared = Mapping[str, Property]
Columns = dict[str, tuple[Property, Column]]


def losses(cloud: Cloud) -> dict[str, str]:
    found = metadata_losses(cloud.metadata, held=("faces", "face_attributes", "elements"))
    declared, spellings = _declared(cloud), _spellings(cloud)

    def check(key: str, element: str, name: str, values: np.ndarray) -> None:
        source = declared.get(element, {}).get(name)
        if why := column_loss(name, values, _scalar_type(values, source) is not None, source is not None):
            found[key] = why

    for field, values in {POSITIONS: cloud.positions, **cloud.attributes}.items():
        check(field, "vertex", spellings.get(field, [field])[0], values)
    found |= {name: "a coordinate has that name" for name in spellings[POSITIONS] if name in cloud.attributes}
    for name, values in cloud.metadata.get("face_attributes", {}).items():
        check("face_attributes", "face", name, values)
    elements = cloud.metadata.get("elements", {})
    if not (isinstance(elements, Mapping) and all(map(_is_table, elements.values()))):
        return found | {"elements": "it holds only dicts of arrays, as in {'edge': {'vertex1': array}}"}
    for element, table in elements.items():
        for name, values in table.items():
            check("elements", element, name, values)
        taken = element == "vertex" or (element == "face" and "faces" in cloud.metadata)
        if taken or str(element).split() != [element] or len(set(map(len, table.values()))) != 1:
            found["elements"] = f"a table needs one new word for a name, and columns of one length, unlike {element!r}"
    return found


def write_cloud(cloud: Cloud, file: BinaryIO, ascii: bool | None, big_endian: bool | None) -> None:
    encoding = _encoding(cloud, ascii, big_endian)
    declared = _declared(cloud)
    tables = {"vertex": _vertex_table(cloud, declared.get("vertex", {}))}
    parts: dict[str, Columns] = {}
    if "faces" in cloud.metadata:
        parts["face"] = _corner_column(cloud.metadata["faces"], declared.get("face", {}))
        tables["face"] = cloud.metadata.get("face_attributes", {})
    tables |= cloud.metadata.get("elements", {})

    comments = list(_source(cloud).get("comments", []))
    elements = {name: Element(name, 0, list(properties.values())) for name, properties in declared.items()}
    for name, table in tables.items():
        source = declared.get(name, {})
        lists, scalar_fields = _list_columns(table, source)
        columns, notes = _scalar_columns(name, scalar_fields, source, parts.get(name, {}) | lists)
        parts[name] = in_source_order(columns, list(source))
        count = max(len(column.values) for _, column in columns.values())
        elements[name] = Element(name, count, [each for each, _ in parts[name].values()])
        comments += (note.comment("comment") for note in notes)

    header = Header(encoding, comments, list(elements.values()))
    file.write(header.to_bytes())
    for element in header.elements:
        if element.count:
            body = [column for _, column in parts[element.name].values()]
            if encoding == ASCII:
                text.write_element(element, body, file)
            else:
                binary.write_element(header, element, body, file)


def _is_table(table: object) -> bool:
    return isinstance(table, Mapping) and all(
        isinstance(name, str) and isinstance(values, np.ndarray) and values.ndim for name, values in table.items()
    )


def _encoding(cloud: Cloud, ascii: bool | None, big_endian: bool | None) -> str:
    """What the caller leaves open is as in the source, or else little-endian."""
    if ascii and big_endian:
        raise OptionError("ascii and big_endian exclude each other")
    source = _source(cloud).get("encoding")
    if ascii or (source == ASCII and ascii is None and big_endian is None):
        return ASCII
    return BIG_ENDIAN if big_endian or (source == BIG_ENDIAN and big_endian is None) else LITTLE_ENDIAN


def _source(cloud: Cloud) -> Mapping[str, Any]:
    forms = {"properties": {str: are_names}, "spellings": {str: is_spelling}}
    return source_of(cloud, "ply", encoding=str, comments=are_names, **forms)


def _declared(cloud: Cloud) -> dict[str, Declared]:
    """The properties of each element of the source file."""
    return {
        element: {each.name: each for each in map(Property.parse, declarations)}
        for element, declarations in _source(cloud).get("properties", {}).items()
        if element.split() == [element]
    }


def _spellings(cloud: Cloud) -> Spellings:
    return USUAL_SPELLINGS | _source(cloud).get("spellings", {})


def _vertex_table(cloud: Cloud, declared: Declared) -> Table:
    table = scatter_as_declared(cloud, _spellings(cloud), {name: TYPES[each.type] for name, each in declared.items()})
    had_floats = any(TYPES[declared[name].type].kind == "f" for name in LEVELS if name in declared)
    return table if had_floats else with_levels(table, LEVELLED_TYPES)


def _scalar_type(values: np.ndarray, source: Property | None) -> str | None:
    """The type of these values, or else one that holds them."""
    for name in (*([source.type] if source else []), *CLASSIC_TYPES):
        if TYPES[name] == values.dtype:
            return name
    return next(
        (name for name in STAND_IN_TYPES.get(values.dtype.kind, ()) if holds_exactly(TYPES[name], values)), None
    )


def _scalar_columns(element: str, fields: Table, declared: Declared, lists: Columns) -> tuple[Columns, list[Note]]:
    """`lists`, then a property for each value in a row of each field; and the notes that put the fields together."""
    columns, notes = dict(lists), []
    for name, values in fields.items():
        note = Note.of(element, name, fields, declared, columns)
        type_name = _scalar_type(values, declared.get(name))
        assert type_name, "`losses` has refused such a field"
        if note.scalar_names() != [name] or TYPES[type_name] != values.dtype:
            notes.append(note)
        stored = values.astype(TYPES[type_name], copy=False).reshape(len(values), math.prod(note.shape))
        for each, column in zip(note.scalar_names(), stored.T, strict=True):
            columns[each] = Property(each, type_name), Column(column)
    return columns, notes


def _list_columns(table: Table, declared: Declared) -> tuple[Columns, Table]:
    """The fields that were lists in the source and can be again, and the other fields."""
    columns, others = {}, dict(table)
    for name, source in declared.items():
        values = table.get(name)
        if source.length_type and values is not None and values.ndim == 2 and values.dtype == TYPES[source.type]:
            counts = lengths_name(name, declared)
            lengths = table.get(counts, np.full(len(values), values.shape[1]))
            if _only_padding_follows(lengths, values):
                columns[name] = _list_column(source, values, lengths)
                others = {field: column for field, column in others.items() if field not in (name, counts)}
    return columns, others


def _only_padding_follows(lengths: np.ndarray, values: np.ndarray) -> bool:
    width = values.shape[1]
    valid = lengths.ndim == 1 and lengths.dtype.kind in "iu" and ((lengths >= 0) & (lengths <= width)).all()
    return bool(valid) and not values[~item_mask(lengths, width)].any()


def _corner_column(faces: np.ndarray, declared: Declared) -> Columns:
    sources = (each for each in declared.values() if each.length_type and each.name in CORNER_LISTS)
    source = next(sources, Property(CORNER_LISTS[0], "int", "uchar"))
    return {source.name: _list_column(source, faces.clip(0), (faces >= 0).sum(axis=1))}


def _list_column(source: Property, values: np.ndarray, lengths: np.ndarray) -> tuple[Property, Column]:
    item_type = source.type if holds_exactly(TYPES[source.type], values) else "uint"
    fits = source.length_type and holds_exactly(TYPES[source.length_type], lengths)
    column = Column(values.astype(TYPES[item_type], copy=False), lengths.astype(np.int64))
    return Property(source.name, item_type, source.length_type if fits else "uint"), column
