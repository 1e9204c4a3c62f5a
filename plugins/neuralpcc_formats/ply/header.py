"""The PLY header: its parts, and their text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from neuralpcc_formats.checks import HEADER_TEXT, require_unique
from o3d_neuralpcc.errors import DamagedFileError, FormatError
from o3d_neuralpcc.limits import MOST_FIELDS, require_at_most, require_header_size

ASCII, LITTLE_ENDIAN, BIG_ENDIAN = "ascii", "binary_little_endian", "binary_big_endian"
CORNER_LISTS = ("vertex_indices", "vertex_index")
# Open3D divides colours by 255 whatever their type, so those of a legacy cloud get 8-bit levels too.
LEVELLED_TYPES = (np.float64,)

CLASSIC_TYPES: dict[str, np.dtype] = {
    "char": np.dtype("int8"),
    "uchar": np.dtype("uint8"),
    "short": np.dtype("int16"),
    "ushort": np.dtype("uint16"),
    "int": np.dtype("int32"),
    "uint": np.dtype("uint32"),
    "float": np.dtype("float32"),
    "double": np.dtype("float64"),
}
# The specification has no 64-bit integers, but some programs write them.
TYPES: dict[str, np.dtype] = CLASSIC_TYPES | {
    dtype.name: dtype for dtype in (*CLASSIC_TYPES.values(), np.dtype("int64"), np.dtype("uint64"))
}

MOST_ELEMENTS = 256
_COMMENT_KEYWORDS = ("comment", "obj_info")


@dataclass(frozen=True)
class Property:
    name: str
    type: str
    length_type: str | None = None
    """The type of a list's length, or None for a scalar."""

    @classmethod
    def parse(cls, declaration: str) -> "Property":
        """From what follows the word `property`."""
        match declaration.split():
            case ["list", length_type, item_type, name] if item_type in TYPES and length_type in TYPES:
                if TYPES[length_type].kind != "f":
                    return cls(name, item_type, length_type)
            case [scalar_type, name] if scalar_type in TYPES:
                return cls(name, scalar_type)
        raise FormatError(f"the property {declaration!r} is not 'TYPE NAME' or 'list TYPE TYPE NAME' with PLY's types")

    def __str__(self) -> str:
        return f"list {self.length_type} {self.type} {self.name}" if self.length_type else f"{self.type} {self.name}"


@dataclass(frozen=True)
class Column:
    """A property's values: (rows,) for a scalar, and (rows, longest) padded with zeros for a list."""

    values: np.ndarray
    lengths: np.ndarray | None = None


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


@dataclass(frozen=True)
class Header:
    encoding: str
    comments: list[str]
    """Whole lines, with their `comment` or `obj_info`."""
    elements: list[Element]

    @property
    def byte_order(self) -> str:
        return ">" if self.encoding == BIG_ENDIAN else "<"

    def to_bytes(self) -> bytes:
        lines = ["ply", f"format {self.encoding} 1.0", *_comment_lines(self.comments)]
        for element in self.elements:
            lines += [f"element {element.name} {element.count}", *(f"property {each}" for each in element.properties)]
        return "\n".join([*lines, "end_header\n"]).encode(*HEADER_TEXT)


def parse_header(data: bytes, start: re.Match[bytes]) -> tuple[Header, int]:
    """Return the header that follows the line `start`, and the offset of the body."""
    # A binary body may begin with a line feed, so a bare carriage return ends a header only if it ended the first line.
    line_end = rb"\r" if start.group().endswith(b"\r") else rb"\r?\n"
    end = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(%b|\Z)" % line_end).search(data)
    if not end:
        raise DamagedFileError(f"it is cut short: expected a header up to 'end_header', found {len(data):,} bytes")
    require_header_size(end.start())

    encoding = None
    comments: list[str] = []
    elements: list[Element] = []
    for raw_line in data[start.end() : end.start()].splitlines():
        line = raw_line.decode(*HEADER_TEXT).lstrip()
        match line.replace("\0", " ").split():
            case []:
                pass
            case [keyword, *_] if keyword in _COMMENT_KEYWORDS:
                comments.append(line)
            case ["format", name, "1.0"] if name in (ASCII, LITTLE_ENDIAN, BIG_ENDIAN):
                encoding = name
            case ["element", name, count] if re.fullmatch("[0-9]{1,18}", count):
                elements.append(Element(name, int(count)))
            case ["property", *declaration] if elements:
                elements[-1].properties.append(Property.parse(" ".join(declaration)))
            case _:
                raise FormatError(f"the header line {line[:80]!r} is not valid PLY")
    if encoding is None:
        raise FormatError("the header has no 'format' line")
    require_at_most(len(elements), MOST_ELEMENTS, "elements")
    require_at_most(sum(len(element.properties) for element in elements), MOST_FIELDS, "properties")
    require_unique("element", (element.name for element in elements))
    for element in elements:
        require_unique(f"{element.name} property", (each.name for each in element.properties))
    return Header(encoding, comments, [element for element in elements if element.properties]), end.end()


def _comment_lines(comments: Iterable[str]) -> Iterator[str]:
    """Whatever the text holds, each of its lines is a comment."""
    for comment in comments:
        for line in re.split(r"[\r\n\0]+", comment):
            yield line if re.split("[ \t]", line)[0] in _COMMENT_KEYWORDS else f"comment {line}"
