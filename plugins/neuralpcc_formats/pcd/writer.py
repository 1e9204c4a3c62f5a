"""From a cloud to a PCD file's fields, laid out as its source was where that still fits."""

import contextlib
import math
import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, BinaryIO

import numpy as np

from neuralpcc_formats.bookkeeping import are_names, is_spelling, source_of
from neuralpcc_formats.columns import Spellings, Table, in_source_order, scatter_as_declared
from neuralpcc_formats.exact import holds_exactly
from neuralpcc_formats.levels import LEVELS, with_levels
from neuralpcc_formats.notes import Note, column_loss
from neuralpcc_formats.pcd.body import write_body
from neuralpcc_formats.pcd.header import (
    ASCII,
    BINARY,
    COMPRESSED,
    NO_VIEWPOINT,
    PADDING,
    TYPES,
    Field,
    Header,
    type_of,
)
from neuralpcc_formats.pcd.packing import LEVELLED_TYPES, are_bytes, is_packed, packed
from o3d_neuralpcc.cloud import POSITIONS, ROW_LAYOUT, Cloud
from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.limits import MOST_FIELDS
from o3d_neuralpcc.metadata import metadata_losses

USUAL_SPELLINGS = {POSITIONS: ["x", "y", "z"], "colors": list(LEVELS), "normals": ["normal_x", "normal_y", "normal_z"]}
STAND_IN_TYPES = {"B1": "U1", "F2": "F4"}
DOUBLES_WARNING = (
    "the PCD file gets float64 coordinates, since float32 would round them, and `o3d.io` reads those as zeros; "
    "`npcc.io` and `o3d.t.io` read them, and all three read ASCII"
)

Declared = Mapping[str, np.dtype]


def losses(cloud: Cloud) -> dict[str, str]:
    found = metadata_losses(cloud.metadata, held=(*ROW_LAYOUT, "viewpoint"))
    if _image_size(cloud) is None:
        found |= {key: "width times height is not the number of points" for key in ROW_LAYOUT if key in cloud.metadata}
    if _viewpoint(cloud) is None:
        found["viewpoint"] = "a viewpoint is seven numbers: a translation, and a quaternion that starts with w"
    declared, room = _declared(cloud), MOST_FIELDS - 4  # the coordinates, and packed levels
    coordinates = _spellings(cloud)[POSITIONS]
    for name, values in cloud.attributes.items():
        size = math.prod(values.shape[1:])
        has_type = values.dtype.kind in "biuf" and _stored_type(values) in TYPES
        if why := column_loss(name, values, has_type, name in declared):
            found[name] = why
        elif name in coordinates:
            found[name] = "a coordinate has that name"
        elif size > room:
            found[name] = f"a point has at most {MOST_FIELDS:,} values"
        else:
            room -= size
    return found


def write_cloud(cloud: Cloud, file: BinaryIO, ascii: bool | None = None, compressed: bool | None = None) -> None:
    source, declared, spellings = _source(cloud), _declared(cloud), _spellings(cloud)
    encoding = _encoding(source.get("encoding"), ascii, compressed)
    table = scatter_as_declared(cloud, spellings, declared)
    columns: Table = {}
    if "colors" in cloud.attributes and not any(name in declared or name in cloud.attributes for name in LEVELS):
        table = with_levels(table, LEVELLED_TYPES)
        if are_bytes(table, LEVELS):
            name, colors, table = packed(table, declared, source.get("spare_byte", 0), encoding == ASCII)
            columns[name] = colors

    comments, floats = list(source.get("comments", [])), _fitting_float32(table, spellings, declared)
    for name, values in table.items():
        note = Note.of("point", name, table, declared, {PADDING, *columns})
        size, dtype = math.prod(note.shape), TYPES["F4" if name in floats else _stored_type(values)]
        stored = values.astype(dtype, copy=False).reshape((len(values), size) if size > 1 else len(values))
        if (note.stem, stored.dtype, stored.shape) != (name, values.dtype, values.shape) or is_packed(name, stored):
            comments.append(note.comment("#"))
        columns[note.stem] = stored

    columns = in_source_order(columns, [*declared] or spellings[POSITIONS])
    x = spellings[POSITIONS][0]
    if encoding != ASCII and x in columns and columns[x].dtype == np.float64 and x not in declared:
        warnings.warn(DOUBLES_WARNING, stacklevel=2)
    fields = [Field(name, type_of(values.dtype), math.prod(values.shape[1:])) for name, values in columns.items()]
    width, height = _image_size(cloud) or (len(cloud), 1)
    header = Header(encoding, comments, fields, width, height, _viewpoint(cloud) or NO_VIEWPOINT)
    file.write(header.to_bytes())
    write_body(header, list(columns.values()), file)


def _encoding(source: str | None, ascii: bool | None, compressed: bool | None) -> str:
    """What the caller leaves open is as in the source, or else binary."""
    if ascii and compressed:
        raise OptionError("ascii and compressed exclude each other")
    if ascii or (source == ASCII and ascii is None and not compressed):
        return ASCII
    return COMPRESSED if compressed or (source == COMPRESSED and compressed is None) else BINARY


def _source(cloud: Cloud) -> Mapping[str, Any]:
    forms = {"types": {str: str}, "spellings": {str: is_spelling}}
    return source_of(cloud, "pcd", encoding=str, comments=are_names, spare_byte=range(256), **forms)


def _declared(cloud: Cloud) -> Declared:
    """The fields of the source file."""
    types = _source(cloud).get("types", {})
    return {name: TYPES[code] for name, code in types.items() if name.split() == [name] and code in TYPES}


def _spellings(cloud: Cloud) -> Spellings:
    return USUAL_SPELLINGS | _source(cloud).get("spellings", {})


def _stored_type(values: np.ndarray) -> str:
    return STAND_IN_TYPES.get(type_of(values.dtype), type_of(values.dtype))


def _fitting_float32(table: Table, spellings: Spellings, declared: Declared) -> list[str]:
    """PCL and Open3D expect coordinates and normals in float32, so those that it holds are stored so."""
    fitting = []
    for names in (spellings[POSITIONS], spellings["normals"]):
        is_free = all(name in table and declared.get(name, TYPES["F4"]) == np.float32 for name in names)
        if is_free and all(holds_exactly(np.float32, table[name]) for name in names):
            fitting += names
    return fitting


def _image_size(cloud: Cloud) -> tuple[int, int] | None:
    width, height = (cloud.metadata.get(key) for key in ROW_LAYOUT)
    if isinstance(width, Integral) and isinstance(height, Integral) and int(width) * int(height) == len(cloud):
        return abs(int(width)), abs(int(height))
    return None


def _viewpoint(cloud: Cloud) -> tuple[float, ...] | None:
    pose = cloud.metadata.get("viewpoint", NO_VIEWPOINT)
    values = pose.tolist() if isinstance(pose, np.ndarray) else pose
    is_pose = isinstance(values, list | tuple) and len(values) == len(NO_VIEWPOINT)
    with contextlib.suppress(OverflowError):
        return tuple(map(float, values)) if is_pose and all(isinstance(each, Real) for each in values) else None
    return None
