"""From a cloud to a text file, whose numbers read back exactly in float64."""

import math
import re
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from neuralpcc_formats.bookkeeping import are_names, is_spelling, source_of
from neuralpcc_formats.columns import Spellings, Table, in_source_order, scatter
from neuralpcc_formats.decimals import row_runs, words_of, write_lines
from neuralpcc_formats.exact import holds_exactly
from neuralpcc_formats.text.cells import is_missing, is_number
from neuralpcc_formats.text.kinds import NORMAL, RGB, XYZ, Kind
from neuralpcc_formats.text.labels import escaped, scalar_labels
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.limits import has_valid_text
from o3d_neuralpcc.metadata import metadata_losses
from o3d_neuralpcc.open3d_clouds import unit_colors

USUAL_SPELLINGS: Spellings = {POSITIONS: list(XYZ), "colors": list(RGB), "normals": list(NORMAL)}
FORMULA = re.compile(r"[=+\-@].")


@dataclass(frozen=True)
class Plan:
    table: Table
    has_header: bool
    losses: dict[str, str]


def plan(kind: Kind, cloud: Cloud) -> Plan:
    source = source_of(cloud, kind.name, has_header=bool, order=are_names, spellings={str: is_spelling})
    spellings = USUAL_SPELLINGS | source.get("spellings", {})
    losses = metadata_losses(cloud.metadata)
    if not holds_exactly(np.float64, cloud.positions):
        losses[POSITIONS] = "coordinates in text are read as float64, which would round them"
    for name, values in cloud.attributes.items():
        if name in (*XYZ, *spellings[POSITIONS]):
            losses[name] = "a coordinate has that name"
        elif why := _value_loss(name, values):
            losses[name] = why
    held = {name: values for name, values in cloud.attributes.items() if name not in losses}

    if not source.get("has_header", kind.has_header):
        table, unplaced = _by_position(kind, cloud.positions, held, is_as_source=bool(source))
        if not (unplaced and kind.has_header):
            return Plan(table, False, losses | unplaced)
    table = in_source_order(scatter(Cloud(cloud.positions, held), spellings), source.get("order", []))
    return Plan(table, True, losses)


def write_cloud(kind: Kind, cloud: Cloud, file: BinaryIO) -> None:
    planned = plan(kind, cloud)
    if kind.needs and len(cloud) and not planned.has_header and not set(kind.layouts[0]) <= planned.table.keys():
        raise OptionError(f"a .{kind.name} file needs {kind.needs}, which the cloud lacks; write a .xyz file")
    if kind.has_counts:
        file.write(f"{len(cloud)}\n".encode())
    if planned.has_header:
        axes = source_of(cloud, kind.name, axes={str: str}).get("axes", {})
        labels = (
            [label]
            for name, values in planned.table.items()
            for label in scalar_labels(_label(axes.get(name, name), kind, name in axes), values.shape[1:])
        )
        write_lines(labels, file, kind.separator)
    fields = [values.reshape(len(values), math.prod(values.shape[1:])) for values in planned.table.values()]
    for run in row_runs(len(cloud)):
        write_lines([_cells(column) for values in fields for column in values[run].T], file, kind.separator)


def _label(name: str, kind: Kind, is_axis: bool) -> str:
    """An axis is recognised before escapes are undone, so the space before its unit goes."""
    return escaped(name.replace(" ", "") if is_axis and kind.separator == " " else name, kind.separator)


def _value_loss(name: str, values: np.ndarray) -> str | None:
    if not name or 0 in values.shape[1:]:
        return "a column needs a name, and a value in each row"
    if values.dtype.kind == "U" and values.ndim == 1 and has_valid_text(values):
        texts = list(dict.fromkeys(values.tolist()))
        if not all(text.isprintable() and text == text.strip() and not FORMULA.match(text) for text in texts):
            return "its text would break the table, or be a formula to a spreadsheet"
        are_numbers = texts and all(is_missing(text) or is_number(text) for text in texts)
        return "its text would be read as numbers" if are_numbers else None
    is_number_type = values.dtype.kind in "biuf" and values.itemsize <= 8
    return None if is_number_type else f"it cannot hold {values.dtype} values"


def _by_position(kind: Kind, positions: np.ndarray, held: Table, is_as_source: bool) -> tuple[Table, dict[str, str]]:
    """The widest row that needs no header, and why each other attribute has no place in it."""
    fields = {name: values for name, values in held.items() if values.dtype.kind != "U"}
    reasons = dict.fromkeys(held, f"a .{kind.name} file has no column for it, unlike a .csv file")
    spellings = USUAL_SPELLINGS | ({} if "intensity" in fields else {"intensities": ["intensity"]})  # Open3D's name
    if "colors" in fields and not is_as_source:
        if kind.needs == "colors":
            fields["colors"] = unit_colors(fields["colors"])
        elif kind.has_counts and (fields["colors"].dtype.kind == "f" or not holds_exactly(np.uint8, fields["colors"])):
            reasons["colors"] = "its colours are integers up to 255"
            del fields["colors"]

    columns = {
        name: values for name, values in scatter(Cloud(positions, fields), spellings).items() if values.ndim == 1
    }
    layouts = (kind.column_names(width) for width in range(len(columns), 2, -1))
    names = set(layout := next(each for each in layouts if all(name in columns for name in each)))
    placed = [name for name in fields if name in names or set(spellings.get(name, [name])) <= names - fields.keys()]
    return {name: columns[name] for name in layout}, {name: why for name, why in reasons.items() if name not in placed}


def _cells(values: np.ndarray) -> list[str]:
    if values.dtype.kind == "U":
        return [text if text.isalnum() else '"' + text.replace('"', '""') + '"' for text in values.tolist()]
    # The file cannot say float32, so 0.1 in float32 needs all the digits that it has in float64.
    return words_of(values.astype({"f": np.float64, "b": np.uint8}.get(values.dtype.kind, values.dtype), copy=False))
