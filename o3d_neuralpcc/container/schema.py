"""What the records hold, and the limits on it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import xxhash

from o3d_neuralpcc.cloud import POSITIONS, Cloud, Lattice
from o3d_neuralpcc.coding.planes import read_bytes, write_bytes
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.container.values import ValueReader, ValueWriter, read_layout, read_value, write_layout, write_value
from o3d_neuralpcc.errors import DamagedFileError, OptionError
from o3d_neuralpcc.limits import MOST_FIELDS, MOST_HEADER_BYTES

MOST_CHUNK_ROWS = 2**21
CHUNK_ROWS = 2**19
"""For a cloud that one chunk cannot hold."""
MOST_CHUNK_BYTES = 2**28
"""Of decoded values. It is also the limit on one row."""
MOST_METADATA_BYTES = 2**32
MOST_METADATA_EXPANSION = 256
FREE_METADATA_BYTES = 2**20
"""Beyond this, metadata that would expand further is padded, so that a small file cannot fill the memory."""
MOST_MODELS = 255

Layout = tuple[np.dtype, tuple[int, ...]]


def layouts_of(cloud: Cloud) -> dict[str, Layout]:
    fields = {POSITIONS: cloud.positions, **cloud.attributes}
    return {name: (values.dtype, values.shape[1:]) for name, values in fields.items()}


def row_bytes(layouts: Iterable[Layout]) -> int:
    return sum(dtype.itemsize * math.prod(shape) for dtype, shape in layouts)


@dataclass(frozen=True)
class Header:
    """The dtype and row shape of each field, `positions` first, and the cloud's lattice."""

    layouts: Mapping[str, Layout]
    lattice: Lattice | None

    @staticmethod
    def of(cloud: Cloud) -> "Header":
        header = Header(layouts_of(cloud), cloud.lattice)
        if len(header.layouts) > MOST_FIELDS or header.most_chunk_rows == 0:
            raise OptionError(f"a cloud may have {MOST_FIELDS:,} fields and {MOST_CHUNK_BYTES:,} bytes a point")
        return header

    @property
    def most_chunk_rows(self) -> int:
        return min(MOST_CHUNK_ROWS, MOST_CHUNK_BYTES // row_bytes(self.layouts.values()))

    @property
    def chunk_rows(self) -> int:
        return min(CHUNK_ROWS, self.most_chunk_rows)

    def pack(self) -> bytes:
        writer = ValueWriter()
        (_, (dtype, _)), *attributes = self.layouts.items()
        writer.text(dtype.str[1:])
        writer.unsigned(len(attributes))
        for name, layout in attributes:
            writer.text(name)
            write_layout(writer, *layout)
        if self.lattice is not None:
            writer.triple(self.lattice.scale, 1.0)
            writer.triple(self.lattice.offset, 0.0)
        if len(body := writer.finish()) > MOST_HEADER_BYTES:
            raise OptionError(f"the fields' names and dtypes may take {MOST_HEADER_BYTES:,} bytes, not {len(body):,}")
        return body

    @staticmethod
    def unpack(body: bytes) -> "Header":
        reader = ValueReader(body)
        code = reader.text()
        if code not in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"):
            raise DamagedFileError(f"positions cannot have the dtype {code!r}")
        layouts: dict[str, Layout] = {POSITIONS: (np.dtype(code), (3,))}
        for _ in range(reader.unsigned(MOST_FIELDS - 1)):
            if (name := reader.text()) in layouts:
                raise DamagedFileError(f"the field {name!r} is listed twice")
            layouts[name] = read_layout(reader)
        try:
            lattice = Lattice(reader.triple(1.0), reader.triple(0.0)) if reader.remaining else None
        except OptionError as error:
            raise DamagedFileError(str(error)) from None
        reader.finish()
        return Header(layouts, lattice)


@dataclass(frozen=True)
class Component:
    """A codec or entropy coder, as a file names it."""

    name: str
    version: int


class Link(IntEnum):
    """How an attribute stream is tied to the same stream of other frames."""

    NONE = 0
    OPENS = 1
    """It brings shared state."""
    FOLLOWS = 2
    """It needs the state and the decoded values of the frame before."""


@dataclass(frozen=True)
class Stream:
    """Some fields of one chunk, by one codec."""

    fields: tuple[str, ...]
    context: tuple[str, ...]
    codec: Component | None
    """None for positions that are all in `side`."""
    entropy_coder: Component | None
    models: tuple[str, ...]
    checksum: int
    """Of the decoded values."""
    side: bytes
    """For positions: the grid, and whatever the codec's cells leave open."""
    payload: bytes
    link: Link = Link.NONE
    shared: bytes = b""
    """The state that it brings."""

    @property
    def size(self) -> int:
        return len(self.side) + len(self.shared) + len(self.payload)


@dataclass(frozen=True)
class Chunk:
    """Rows that decode with no other chunk. Each field is in one stream, after the streams of its context."""

    number: int
    count: int
    streams: Sequence[Stream]

    def pack(self, header: Header) -> bytes:
        writer, numbers = Writer(), {name: number for number, name in enumerate(header.layouts)}
        writer.unsigned(self.number)
        writer.unsigned(self.count)
        for stream in self.streams:
            for names in (stream.fields, stream.context):
                writer.unsigned(len(names))
                for name in names:
                    writer.unsigned(numbers[name])
            for component in (stream.codec, stream.entropy_coder):
                writer.text(component.name if component else "")
                if component:
                    writer.unsigned(component.version)
            writer.unsigned(len(stream.models))
            for model in stream.models:
                writer.block(bytes.fromhex(model))
            writer.raw(stream.checksum.to_bytes(4, "little"))
            writer.block(bytes([stream.link]) + stream.shared if stream.link else stream.side)
            writer.block(stream.payload)
        return writer.finish()

    @staticmethod
    def unpack(body: bytes, header: Header) -> "Chunk":
        reader, names = Reader(body), list(header.layouts)

        def read_names() -> tuple[str, ...]:
            return tuple(names[reader.unsigned(len(names) - 1)] for _ in range(reader.unsigned(len(names))))

        def read_component() -> Component | None:
            return Component(name, reader.unsigned()) if (name := reader.text()) else None

        number, count = reader.unsigned(), reader.unsigned(header.most_chunk_rows)
        streams, pending = [], set(names)
        while pending:
            fields, context, codec, entropy_coder = read_names(), read_names(), read_component(), read_component()
            is_valid = fields == (POSITIONS,) or (codec is not None and POSITIONS not in fields)
            if not (is_valid and 0 < len(fields) == len(pending.intersection(fields)) and pending.isdisjoint(context)):
                raise DamagedFileError(f"the streams of chunk {number} do not match the fields")
            pending.difference_update(fields)
            models = tuple(reader.block().hex() for _ in range(reader.unsigned(MOST_MODELS)))
            checksum = int.from_bytes(reader.raw(4), "little")
            side, payload = reader.block(), reader.block()
            link, shared = Link.NONE, b""
            if side and fields != (POSITIONS,):
                if side[0] != Link.OPENS and side != bytes([Link.FOLLOWS]):
                    raise DamagedFileError(f"a stream of chunk {number} has side data of no known kind")
                link, shared, side = Link(side[0]), side[1:], b""
            streams.append(Stream(fields, context, codec, entropy_coder, models, checksum, side, payload, link, shared))
        reader.finish()
        return Chunk(number, count, streams)


@dataclass(frozen=True)
class IndexEntry:
    """A chunk's point count, and its least and greatest decoded coordinates as (2, 3) in the positions' dtype."""

    count: int
    bounds: np.ndarray


def pack_index(entries: Sequence[IndexEntry]) -> bytes:
    writer = Writer()
    for entry in entries:
        writer.unsigned(entry.count)
        writer.raw(entry.bounds.astype(entry.bounds.dtype.newbyteorder("<")).tobytes())
    return writer.finish()


def unpack_index(body: bytes, header: Header) -> list[IndexEntry]:
    reader, entries = Reader(body), []
    dtype, most_rows = header.layouts[POSITIONS][0].newbyteorder("<"), header.most_chunk_rows
    while reader.remaining:
        count = reader.unsigned(most_rows)
        if count == 0:
            raise DamagedFileError("the index lists an empty chunk")
        entries.append(IndexEntry(count, np.frombuffer(reader.raw(6 * dtype.itemsize), dtype).reshape(2, 3)))
    return entries


def pack_metadata(metadata: Mapping[str, Any]) -> bytes:
    """Empty where there is none."""
    if not metadata:
        return b""
    plain = ValueWriter()
    for key, value in metadata.items():
        try:
            if not isinstance(key, str):
                raise OptionError("its key must be text")
            write_value(plain, (key, value))
        except OptionError as error:
            raise OptionError(f"metadata {key!r}: {error}") from None
    data, writer = plain.finish(), Writer()
    if len(data) > MOST_METADATA_BYTES:
        raise OptionError(f"the metadata has {len(data):,} bytes, and the limit is {MOST_METADATA_BYTES:,}")
    writer.unsigned(len(data))
    write_bytes(writer, data)
    return writer.finish().ljust(_least_packed_size(len(data)), b"\0")


def unpack_metadata(body: bytes) -> dict[str, Any]:
    reader = Reader(body)
    size = reader.unsigned(MOST_METADATA_BYTES)
    if len(body) < _least_packed_size(size):
        raise DamagedFileError(f"the metadata claims {size:,} bytes, which its {len(body):,} cannot hold")
    plain = ValueReader(read_bytes(reader, size))
    if len(body) > _least_packed_size(size):  # otherwise the rest is padding
        reader.finish()
    metadata = {}
    while plain.remaining:
        match read_value(plain):
            case (str(key), value):
                metadata[key] = value
            case _:
                raise DamagedFileError("metadata is not a list of names and values")
    try:
        return Cloud(np.empty((0, 3)), metadata=metadata).metadata
    except OptionError as error:
        raise DamagedFileError(f"the metadata is invalid: {error}") from None


def _least_packed_size(size: int) -> int:
    return (size - FREE_METADATA_BYTES) // MOST_METADATA_EXPANSION


def checksum_of(arrays: Iterable[np.ndarray]) -> int:
    """The low 32 bits of XXH3 over the arrays' bytes, row by row."""
    digest = xxhash.xxh3_64()
    for array in arrays:
        digest.update(np.ndarray(array.nbytes, np.uint8, np.ascontiguousarray(array)).data)
    return digest.intdigest() & 0xFFFFFFFF
