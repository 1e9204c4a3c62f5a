"""Between a file's named columns and a cloud's fields, which have Open3D's names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from neuralpcc_formats.exact import holds_exactly
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.errors import FormatError

Table = dict[str, np.ndarray]
Spellings = dict[str, list[str]]
"""The columns that make up each field, for the fields that are not simply the column of the same name."""

# In lower case, best first. Several names are scalar columns, and one name is a column that holds the whole field.
# A column with exactly the field's name comes before them all.
KNOWN_SPELLINGS = {
    POSITIONS: ("x y z", "positions", "xyz", "points", "vertices", "coords", "coord", "pos", "x y"),
    "colors": ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b", "colors", "rgb", "color"),
    "normals": ("nx ny nz", "normal_x normal_y normal_z", "normals", "normal"),
    "intensity": ("intensity", "scalar_intensity"),
}


def gather(table: Table) -> tuple[np.ndarray, Table, Spellings]:
    """Make positions and attributes of a table's columns, and say how the table spelled them."""
    spellings = {field: names for field in KNOWN_SPELLINGS if (names := _find_columns(field, table))}
    if POSITIONS not in spellings:
        raise FormatError(f"it has no coordinates: x, y and z are not among {list(table)}")
    if POSITIONS in table and spellings[POSITIONS] != [POSITIONS]:
        spellings[unused_name(POSITIONS, table)] = [POSITIONS]

    field_of = {name: field for field, names in spellings.items() for name in names}
    fields = dict.fromkeys(field_of.get(name, name) for name in table)
    attributes = {field: _join(table, spellings.get(field, [field])) for field in fields}
    positions = attributes.pop(POSITIONS)
    if positions.shape[1] == 2:
        positions = np.pad(positions, ((0, 0), (0, 1)))
        spellings[POSITIONS].append(unused_name("z", table))
    return positions, attributes, {field: names for field, names in spellings.items() if names != [field]}


def scatter(cloud: Cloud, spellings: Spellings) -> Table:
    """Undo `gather`. A field keeps its own name if its spelling does not fit, is taken, or is outranked by another."""
    table: Table = {}
    for field, values in {POSITIONS: cloud.positions, **cloud.attributes}.items():
        names = spellings.get(field, [field])
        taken = any(name in table or name in cloud.attributes for name in names)
        if taken or (len(names) > 1 and values.shape[1:] != (len(names),)):
            names = [field]
        table.update(zip(names, values.T if len(names) > 1 else [values], strict=True))
    for field in KNOWN_SPELLINGS:
        is_spelled = field in spellings and (field == POSITIONS or field in cloud.attributes)
        if is_spelled and field not in table and not set(_find_columns(field, table)) <= set(spellings[field]):
            return scatter(cloud, spellings | {field: [field]})
    return table


def scatter_as_declared(cloud: Cloud, spellings: Spellings, declared: Mapping[str, np.dtype]) -> Table:
    """`scatter`, and the columns that were widened to share a field get their own types back."""
    table = scatter(cloud, spellings)
    for names in spellings.values():
        dtypes = {name: declared[name] for name in names if name in declared and name in table}
        for name, dtype in dtypes.items():
            if table[name].dtype == np.result_type(*dtypes.values()) and holds_exactly(dtype, table[name]):
                table[name] = table[name].astype(dtype, copy=False)
    return table


def in_source_order(table: Mapping[str, Any], order: Sequence[str]) -> dict[str, Any]:
    """The entries that `order` names, in that order, and then the others."""
    return {name: table[name] for name in order if name in table} | dict(table)


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def numbered_columns(numbers: Iterable[int]) -> list[str]:
    """Attribute names for columns that the file does not name. x is column 0."""
    return [f"column_{number}" for number in numbers]


def _find_columns(field: str, table: Table) -> list[str]:
    by_lower_case = {name.lower(): name for name in reversed(table)} | {name: name for name in table}
    if field in table and (field != POSITIONS or _is_numeric(table[field], (3,))):
        return [field]
    for spelling in KNOWN_SPELLINGS[field]:
        names = [by_lower_case.get(name, "") for name in spelling.split()]
        row_shape = (3,) if len(names) == 1 and field != "intensity" else ()
        if all(name and _is_numeric(table[name], row_shape) for name in names):
            return names
    return []


def _is_numeric(column: np.ndarray, row_shape: tuple[int, ...]) -> bool:
    return column.dtype.kind in "iuf" and column.ndim > 0 and column.shape[1:] == row_shape


def _join(table: Table, names: Sequence[str]) -> np.ndarray:
    """One array that owns its values, in a dtype that holds those of every column."""
    columns = [table[name] for name in names]
    if len(columns) == 1:
        return np.require(columns[0], requirements=["C", "A", "W"])
    dtype = np.result_type(*columns)
    if len({column.shape for column in columns}) > 1 or not all(holds_exactly(dtype, column) for column in columns):
        raise FormatError(f"no one array can hold the columns {list(names)}, whose types or lengths differ")
    return np.stack(columns, axis=1, dtype=dtype)
