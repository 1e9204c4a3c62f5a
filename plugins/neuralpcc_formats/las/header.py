"""The public header block, kept as bytes so that whatever is not set stays as it was."""

import struct
from typing import Any

from neuralpcc_formats.las import SIGNATURE
from o3d_neuralpcc.cloud import Lattice
from o3d_neuralpcc.errors import DamagedFileError, FormatError, OptionError

SIZES = (227, 227, 227, 235, 375, 393)
"""By minor version."""
COMPRESSION_BITS = 0xC0
STANDARD_TIME_BIT = 0x01
WKT_BIT = 0x10
FIRST_EXTENDED_FORMAT = 6
MOST_LEGACY_POINTS = 2**32 - 1


class _Field:
    """A field of the header. In a version that lacks it, it reads as 0 and is not written."""

    def __init__(self, start: int, code: str, since: int = 0) -> None:
        self._start, self._struct, self._since = start, struct.Struct(f"<{code}"), since

    def __get__(self, header: "Header", owner: type) -> Any:
        if self._since and header.minor < self._since:
            return 0
        values = self._struct.unpack_from(header.data, self._start)
        return values if len(values) > 1 else values[0]

    def __set__(self, header: "Header", value: Any) -> None:
        if not self._since or header.minor >= self._since:
            self._struct.pack_into(header.data, self._start, *(value if isinstance(value, tuple) else (value,)))


class Header:
    global_encoding = _Field(6, "H")
    major = _Field(24, "B")
    minor = _Field(25, "B")
    software = _Field(58, "32s")
    size = _Field(94, "H")
    points_start = _Field(96, "I")
    vlr_count = _Field(100, "I")
    format_byte = _Field(104, "B")
    record_size = _Field(105, "H")
    legacy_count = _Field(107, "I")
    legacy_returns = _Field(111, "5I")
    scale = _Field(131, "3d")
    offset = _Field(155, "3d")
    extents = _Field(179, "6d")
    """The greatest and the least x, then y, then z."""
    waveform_start = _Field(227, "Q", since=3)
    evlr_start = _Field(235, "Q", since=4)
    evlr_count = _Field(243, "I", since=4)
    extended_count = _Field(247, "Q", since=4)
    extended_returns = _Field(255, "15Q", since=4)
    time_extents = _Field(375, "2d", since=5)

    def __init__(self, data: bytes | bytearray) -> None:
        self.data = bytearray(data)

    @staticmethod
    def blank() -> "Header":
        """It has no date, so that the same cloud always gives the same file."""
        header = Header(SIGNATURE.ljust(SIZES[0], b"\0"))
        header.major, header.software = 1, b"o3d_neuralpcc"
        header.upgrade(4)
        return header

    @property
    def point_format(self) -> int:
        return self.format_byte & ~COMPRESSION_BITS

    @property
    def is_compressed(self) -> bool:
        return bool(self.format_byte & COMPRESSION_BITS)

    @property
    def count(self) -> int:
        return self.extended_count or self.legacy_count

    @property
    def points_end(self) -> int:
        """Where the point records end if they are not compressed."""
        return self.points_start + self.count * self.record_size

    @property
    def lattice(self) -> Lattice:
        try:
            return Lattice(self.scale, self.offset)
        except OptionError:
            raise DamagedFileError(f"the header has the scale {self.scale} and the offset {self.offset}") from None

    def upgrade(self, minor: int) -> None:
        """Raise the version to at least this one."""
        if minor > self.minor:
            self.data[SIZES[self.minor] : SIZES[self.minor]] = bytes(SIZES[minor] - SIZES[self.minor])
            self.minor, self.size = minor, len(self.data)

    def check_version(self) -> None:
        if self.major != 1 or self.minor >= len(SIZES):
            raise FormatError(f"LAS {self.major}.{self.minor} is not supported, only 1.0 to 1.{len(SIZES) - 1}")
        if not SIZES[self.minor] <= self.size <= self.points_start:
            raise DamagedFileError(
                f"a LAS 1.{self.minor} header has {SIZES[self.minor]} bytes, but this one claims {self.size:,}, "
                f"with the points at byte {self.points_start:,}"
            )
