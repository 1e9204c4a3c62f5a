"""All of a LAS file but its point records: the header, VLRs, padding, and whatever follows the points."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

from neuralpcc_formats.las import SIGNATURE
from neuralpcc_formats.las.header import SIZES, Header
from o3d_neuralpcc.errors import DamagedFileError, FormatError
from o3d_neuralpcc.limits import require_at_most

VLR_PREFIX = struct.Struct("<H16sHH32s")
EVLR_PREFIX = struct.Struct("<H16sHQ32s")
MOST_VLR_BYTES = 2**16 - 1
MOST_VLRS = 2**16


@dataclass(frozen=True)
class Vlr:
    """A variable-length record, or an extended one, with its prefix as it was found."""

    prefix: bytes
    data: bytes

    @staticmethod
    def of(key: tuple[bytes, int], data: bytes, description: bytes) -> "Vlr":
        return Vlr(VLR_PREFIX.pack(0, *key, len(data), description), data)

    @property
    def user(self) -> bytes:
        return until_nul(self.prefix[2:18])

    @property
    def key(self) -> tuple[bytes, int]:
        return self.user, int.from_bytes(self.prefix[18:20], "little")

    @property
    def size(self) -> int:
        return len(self.prefix) + len(self.data)


@dataclass
class Envelope:
    header: Header
    vlrs: list[Vlr]
    padding: bytes
    tail: bytes = b""
    tail_start: int = 0
    """Where the header's pointers take the tail to be."""

    @staticmethod
    def of(head: bytes, tail: bytes = b"") -> "Envelope":
        """From the bytes before and after uncompressed point records."""
        header = Header(head[: Header(head[: SIZES[0]]).size])
        require_at_most(header.vlr_count + header.evlr_count, MOST_VLRS, "VLRs and EVLRs")
        vlrs = _parse(head, header.size, header.vlr_count, VLR_PREFIX)
        if len(vlrs) < header.vlr_count:
            raise DamagedFileError(
                f"expected {header.vlr_count:,} VLRs before the points at byte {len(head):,}, found {len(vlrs):,}"
            )
        return Envelope(header, vlrs, head[header.size + sum(vlr.size for vlr in vlrs) :], tail, header.points_end)

    @property
    def evlrs(self) -> list[Vlr]:
        return _parse(self.tail, self.header.evlr_start - self.tail_start, self.header.evlr_count, EVLR_PREFIX)

    def find(self, key: tuple[bytes, int]) -> list[bytes]:
        return [vlr.data for vlr in self.vlrs + self.evlrs if vlr.key == key]

    def remove(self, is_unwanted: Callable[[Vlr], bool]) -> None:
        header, evlrs = self.header, self.evlrs
        self.vlrs = [vlr for vlr in self.vlrs if not is_unwanted(vlr)]
        start = header.evlr_start - self.tail_start
        kept, waveform_start = [self.tail[:start]], header.waveform_start
        for evlr in evlrs:
            if not is_unwanted(evlr):
                kept += [evlr.prefix, evlr.data]
            else:
                if self._holds(waveform_start) and waveform_start > self.tail_start + start:
                    header.waveform_start -= min(evlr.size, waveform_start - self.tail_start - start)
                header.evlr_count -= 1
            start += evlr.size
        if header.evlr_count < len(evlrs):
            self.tail = b"".join([*kept, self.tail[start:]])
        if evlrs and not header.evlr_count:
            header.evlr_start = 0

    def move_tail(self, start: int) -> None:
        if self._holds(self.header.waveform_start):
            self.header.waveform_start += start - self.tail_start
        if self.header.evlr_count:
            self.header.evlr_start += start - self.tail_start
        self.tail_start = start

    def head(self) -> bytes:
        """The bytes before the points. The header is first made to agree with them."""
        self.header.vlr_count = len(self.vlrs)
        self.header.points_start = len(self.header.data) + sum(vlr.size for vlr in self.vlrs) + len(self.padding)
        return b"".join([self.header.data, *(vlr.prefix + vlr.data for vlr in self.vlrs), self.padding])

    def read_tail(self, file: BinaryIO, start: int) -> None:
        file.seek(start)
        self.tail, self.tail_start = file.read(), start
        header = self.header
        if header.evlr_count and header.evlr_start < start:
            raise DamagedFileError(f"the EVLRs start at byte {header.evlr_start:,}, but the points end at {start:,}")
        if len(evlrs := self.evlrs) < header.evlr_count:
            raise DamagedFileError(
                f"the file is cut short: expected {header.evlr_count:,} EVLRs from byte {header.evlr_start:,}, "
                f"found {len(evlrs):,} in {start + len(self.tail):,} bytes"
            )
        if self._holds(header.waveform_start):
            file.seek(header.waveform_start)
            prefix = file.read(EVLR_PREFIX.size)
            if prefix[2:].startswith(b"LASF_Spec") and len(prefix) == EVLR_PREFIX.size:
                # The prefix is not added, in case a writer has counted it into the length.
                require_size(file, header.waveform_start + EVLR_PREFIX.unpack(prefix)[3])

    @property
    def uncounted_points(self) -> int:
        """The records that the unclaimed bytes seem to be. A writer that is stopped counts none, and cuts the last."""
        count, rest = divmod(len(self._unclaimed), self.header.record_size)
        return count if (not rest or not self.header.count) and self._unclaimed.strip(b"\0") else 0

    def drop_unclaimed(self) -> None:
        size = len(self._unclaimed)
        self.tail, self.tail_start = self.tail[size:], self.tail_start + size

    @property
    def _unclaimed(self) -> bytes:
        """The part of the tail before anything that the header points to."""
        starts = [start for start in (self.header.waveform_start, self.header.evlr_start) if self._holds(start)]
        return self.tail[: min(starts) - self.tail_start] if starts else self.tail

    def _holds(self, pointer: int) -> bool:
        return self.tail_start <= pointer < self.tail_start + len(self.tail)


def read_head(file: BinaryIO) -> Envelope:
    """The envelope of a file, as yet with no tail."""
    file.seek(0)
    start = file.read(SIZES[0])
    if not start.startswith(SIGNATURE):
        raise FormatError(f"a LAS file starts with 'LASF', not {start[:4]!r}")
    require_size(file, SIZES[0])
    header = Header(start)
    header.check_version()
    require_size(file, header.points_start)
    file.seek(0)
    return Envelope.of(file.read(header.points_start))


def require_size(file: BinaryIO, least: int) -> None:
    if (size := file.seek(0, io.SEEK_END)) < least:
        raise DamagedFileError(f"the file is cut short: expected at least {least:,} bytes, found {size:,}")


def until_nul(text: bytes) -> bytes:
    return text.partition(b"\0")[0]


def _parse(data: bytes, start: int, count: int, prefix: struct.Struct) -> list[Vlr]:
    """Up to `count` records, as far as they are whole."""
    records: list[Vlr] = []
    while len(records) < count and start >= 0 and (body := start + prefix.size) <= len(data):
        end = body + prefix.unpack_from(data, start)[3]
        if end > len(data):
            break
        records.append(Vlr(data[start:body], data[body:end]))
        start = end
    return records
