"""The outer layer: a magic number, a version, and records that delimit and check themselves."""

import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import BinaryIO

from o3d_neuralpcc.coding.wire import LONGEST_VARINT_BYTES, Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError, FormatError
from o3d_neuralpcc.files import RandomAccess
from o3d_neuralpcc.limits import require_header_size

MAGIC = b"\x89RENO"
VERSION = 1
START = MAGIC + bytes([VERSION])
CHECKSUM_BYTES = 4


class Kind(bytes, Enum):
    HEADER = b"H"
    METADATA = b"M"
    CHUNK = b"C"
    INDEX = b"I"


@dataclass(frozen=True)
class Record:
    """Where a record lies in its file."""

    kind: Kind
    start: int
    body_start: int
    end: int


def write_start(file: BinaryIO) -> None:
    file.write(START)


def write_record(file: BinaryIO, kind: Kind, body: bytes) -> None:
    prefix = Writer()
    prefix.raw(kind.value)
    prefix.unsigned(len(body))
    for part in (prefix.finish(), body, checksum(prefix.finish(), body)):
        file.write(part)


def find_records(file: BinaryIO) -> Iterator[Record]:
    """Step through a seekable file up to the index, which must end it, without reading the records' bodies."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(len(START))
    if not MAGIC.startswith(head[: len(MAGIC)]):
        raise FormatError("not a .reno file: it does not start with the magic number")
    if head[len(MAGIC) :] not in (b"", bytes([VERSION])):
        raise FormatError(f"the .reno version is {head[-1]}, and this release reads version {VERSION}")
    start = len(START)
    while True:
        _require(start + 2 + CHECKSUM_BYTES, size)
        file.seek(start)
        # The padding ends a length that the end of the file cuts, which is then found too long.
        prefix = Reader(file.read(1 + LONGEST_VARINT_BYTES) + b"\0")
        try:
            kind = Kind(prefix.raw(1))
        except ValueError:
            raise DamagedFileError(f"the record at byte {start:,} is of no known kind") from None
        length = prefix.unsigned()
        record = Record(kind, start, start + prefix.position, start + prefix.position + length + CHECKSUM_BYTES)
        _require(record.end, size)
        if kind is Kind.INDEX and record.end < size:
            raise DamagedFileError(f"data follows the index: expected {record.end:,} bytes, found {size:,}")
        yield record
        if kind is Kind.INDEX:
            return
        start = record.end


def read_body(file: RandomAccess, record: Record) -> bytes:
    body_end = record.end - CHECKSUM_BYTES
    if record.kind is Kind.HEADER:
        require_header_size(body_end - record.body_start)
    prefix, body = file.read(record.start, record.body_start), file.read(record.body_start, body_end)
    if file.read(body_end, record.end) != checksum(prefix, body):
        raise DamagedFileError(f"the {record.kind.name.lower()} at byte {record.start:,} fails its checksum")
    return body


def checksum(prefix: bytes, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(prefix)).to_bytes(CHECKSUM_BYTES, "little")


def _require(end: int, size: int) -> None:
    if end > size:
        raise DamagedFileError(f"the file is cut short: expected at least {end:,} bytes, found {size:,}")
