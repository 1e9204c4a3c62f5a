"""The PCD header: its parts, and their text."""

import re
from dataclasses import dataclass

import numpy as np

from neuralpcc_formats.checks import HEADER_TEXT, require_unique
from o3d_neuralpcc.errors import DamagedFileError, FormatError
from o3d_neuralpcc.limits import MOST_FIELDS, require_at_most, require_header_size

ASCII, BINARY, COMPRESSED = "ascii", "binary", "binary_compressed"
PADDING = "_"
NO_VIEWPOINT = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
"""A translation, and a quaternion that starts with w."""
TYPES: dict[str, np.dtype] = {
    code.upper(): np.dtype(f"<{code}") for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
}
"""By TYPE and SIZE."""

_TITLE = "# .PCD v0.7 - Point Cloud Data file format"
_KEYWORDS = ("VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS")
_LAST_LINE = re.compile(rb"^[ \t]*DATA[ \t]+([a-z_]*)[^\n]*(?:\n|\Z)", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    count: int

    @property
    def dtype(self) -> np.dtype:
        return TYPES[self.type]

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.count == 1 else (self.count,)

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize


@dataclass(frozen=True)
class Header:
    encoding: str
    comments: list[str]
    """Whole lines, with their `#`."""
    fields: list[Field]
    width: int
    height: int
    viewpoint: tuple[float, ...]

    @property
    def points(self) -> int:
        return self.width * self.height

    def to_bytes(self) -> bytes:
        columns = [(each.name, each.type[1], each.type[0], each.count) for each in self.fields]
        viewpoint = [repr(value).removesuffix(".0") for value in self.viewpoint]
        values = [["0.7"], *zip(*columns, strict=True), [self.width], [self.height], viewpoint, [self.points]]
        lines = [" ".join([keyword, *map(str, words)]) for keyword, words in zip(_KEYWORDS, values, strict=True)]
        pieces = (piece for comment in self.comments for piece in re.split(r"[\r\n\0]+", comment))
        comments = [piece if piece.startswith("#") else f"# {piece}" for piece in pieces]
        return "\n".join([_TITLE, *comments, *lines, f"DATA {self.encoding}\n"]).encode(*HEADER_TEXT)


def type_of(dtype: np.dtype) -> str:
    return f"{dtype.kind.upper()}{dtype.itemsize}"


def parse_header(data: bytes) -> tuple[Header, int]:
    """Return the header, and the offset of the body."""
    last = _LAST_LINE.search(data)
    if not last:
        raise DamagedFileError(f"it is cut short or not PCD: expected a header up to 'DATA', found {len(data):,} bytes")
    require_header_size(last.start())
    if (encoding := last[1].decode().lower()) not in (ASCII, BINARY, COMPRESSED):
        raise FormatError(f"expected DATA {ASCII}, {BINARY} or {COMPRESSED}, found {last[0][:80]!r}")

    entries: dict[str, list[str]] = {}
    comments = []
    for raw_line in data[: last.start()].splitlines():
        line = raw_line.decode(*HEADER_TEXT).removeprefix("\ufeff").strip()
        if line.startswith("#"):
            comments += [] if line.startswith("# .PCD") else [line]
        elif line:
            first, *words = line.split()
            if (keyword := first.upper().replace("COLUMNS", "FIELDS")) not in _KEYWORDS:
                raise FormatError(f"the header line {line[:80]!r} is not valid PCD")
            entries[keyword] = words
    return Header(encoding, comments, _fields(entries), *_image_size(entries), _viewpoint(entries)), last.end()


def _fields(entries: dict[str, list[str]]) -> list[Field]:
    """As in PCL, a field is one float32 unless the header says otherwise."""
    if not (names := entries.get("FIELDS")):
        raise FormatError("it has no coordinates: the header has no FIELDS")
    require_unique("field", (name for name in names if name != PADDING))
    sizes, counts = _integers(entries, "SIZE", len(names), 4), _integers(entries, "COUNT", len(names), 1)
    kinds = _words(entries, "TYPE", len(names), "F")
    # Old converters wrote a count of 0 for 1.
    fields = [
        Field(name, f"{kind.upper()}{size}", count or 1)
        for name, kind, size, count in zip(names, kinds, sizes, counts, strict=True)
    ]
    for each in fields:
        if each.type not in TYPES:
            raise FormatError(f"the field {each.name!r} has the TYPE and SIZE {each.type!r}, not one of {list(TYPES)}")
    require_at_most(sum(each.count for each in fields), MOST_FIELDS, "values in a point")
    return fields


def _image_size(entries: dict[str, list[str]]) -> tuple[int, int]:
    """POINTS decides, as in Open3D, and is checked against the body."""
    if "WIDTH" not in entries and "POINTS" not in entries:
        raise FormatError("the header has neither POINTS nor WIDTH")
    (width,), (height,) = _integers(entries, "WIDTH", 1, 0), _integers(entries, "HEIGHT", 1, 1)
    (points,) = _integers(entries, "POINTS", 1, width * height)
    return (width, height) if points and points == width * height else (points, 1)


def _viewpoint(entries: dict[str, list[str]]) -> tuple[float, ...]:
    if "VIEWPOINT" not in entries:
        return NO_VIEWPOINT
    try:
        return tuple(map(float, _words(entries, "VIEWPOINT", len(NO_VIEWPOINT), "")))
    except ValueError as error:
        raise FormatError(f"expected numbers after VIEWPOINT: {error}") from None


def _words(entries: dict[str, list[str]], keyword: str, count: int, default: str) -> list[str]:
    words = entries.get(keyword, [default] * count)
    if len(words) != count:
        raise FormatError(f"expected {count} values after {keyword}, found {len(words)}")
    return words


def _integers(entries: dict[str, list[str]], keyword: str, count: int, default: int) -> list[int]:
    words = _words(entries, keyword, count, str(default))
    for word in words:
        if not re.fullmatch("[0-9]{1,40}", word):
            raise FormatError(f"expected a whole number after {keyword}, found {word[:80]!r}")
    return list(map(int, words))
