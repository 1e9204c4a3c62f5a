"""Between the labels of a header and the columns of a table."""

import itertools
import math
import re
from collections.abc import Sequence
from urllib.parse import unquote

import numpy as np

from neuralpcc_formats.columns import Table
from neuralpcc_formats.exact import holds_exactly
from neuralpcc_formats.text.cells import Separator, is_number, split

# In lower case, best first. The last two of each are ArcGIS's and ParaView's.
AXIS_NAMES = {
    "x": ("x", "easting", "east", "longitude", "lon", "long", "lng", "point_x", "points:0"),
    "y": ("y", "northing", "north", "latitude", "lat", "point_y", "points:1"),
    "z": ("z", "elevation", "elev", "altitude", "alt", "height", "point_z", "points:2"),
}

_LEAD = re.compile(r"^\s*(?:(?:#+|//)\s*(?:\w+:\s+)?)?")
_UNIT = re.compile(r"\((?:[^()]*)\)$|\[[^\[\]0-9]*\]$")
_INDEXED = re.compile(r"(.*?)((?:\[[0-9]{1,9}\]){1,16})")
# What would start a formula or a comment, end the label, or be taken for an escape or an index.
_SPECIAL = re.compile(r'^[=+\-@/(\[ ]|[,;|"#]|%(?=[0-9a-fA-F]{2})|\[(?=[0-9]+\]$)| $')


def split_labels(line: str, separator: Separator) -> list[str]:
    """Without a comment's mark, and without empty labels at the end."""
    labels: list[str] = []
    for cell in split(_LEAD.sub("", line) if line.lstrip()[:1] in "#/" else line, separator):
        if separator is None and labels and _UNIT.match(cell):
            labels[-1] += f" {cell}"
        else:
            labels.append(cell)
    while labels and not labels[-1]:
        labels.pop()
    return labels


def find_axes(labels: Sequence[str]) -> dict[str, str]:
    """The label of each axis, in any case and with any unit. It is empty unless both x and y have one."""
    plain = {_UNIT.sub("", label).strip().lower(): label for label in reversed(labels)}
    plain |= {label: label for label in labels}
    axes = {axis: plain[name] for axis, names in AXIS_NAMES.items() for name in reversed(names) if name in plain}
    return axes if "x" in axes and "y" in axes else {}


def escaped(name: str, separator: str) -> str:
    """A label that is plain text to a spreadsheet, and one cell to any reader. The escapes are those of URLs."""

    def code(text: str) -> str:
        return "".join(f"%{byte:02X}" for byte in text.encode(errors="surrogatepass"))

    label = _SPECIAL.sub(lambda match: code(match[0]), name)
    label = "".join(each if each.isprintable() and each != separator else code(each) for each in label)
    return code(label[0]) + label[1:] if is_number(label) else label


def unescaped(label: str) -> str:
    try:
        return unquote(label, errors="surrogatepass")
    except UnicodeDecodeError:  # as in "10%ab", which is no escape
        return label


def scalar_labels(label: str, shape: tuple[int, ...]) -> list[str]:
    """A label for each value in a row, as in `covariances[0][2]`."""
    return [label + "".join(f"[{index}]" for index in place) for place in np.ndindex(shape)]


def grouped(table: Table) -> Table:
    """Undo `scalar_labels`, where all of a field's columns stand together and in order."""
    fields: Table = {}
    for stem, run in itertools.groupby(table, lambda label: match[1] if (match := _INDEXED.fullmatch(label)) else None):
        columns = {label: table[label] for label in run}
        if stem and stem not in table and stem not in fields:
            shape = tuple(int(index) + 1 for index in re.findall("[0-9]+", list(columns)[-1][len(stem) :]))
            if math.prod(shape) == len(columns) and scalar_labels(stem, shape) == list(columns):
                values = np.stack(list(columns.values()), axis=1)
                if all(holds_exactly(values.dtype, each) for each in columns.values() if each.dtype.kind != "U"):
                    columns = {stem: values.reshape(len(values), *shape)}
        fields |= columns
    return fields
