"""One cloud as `.reno` records: written in one pass, and read chunk by chunk in any order."""

import re
from dataclasses import replace
from typing import BinaryIO

from o3d_neuralpcc.container import records, schema
from o3d_neuralpcc.container.records import Kind, Record
from o3d_neuralpcc.container.schema import Chunk, Header, IndexEntry
from o3d_neuralpcc.errors import DamagedFileError
from o3d_neuralpcc.files import RandomAccess
from o3d_neuralpcc.limits import within_memory

_RECORD_ORDER = re.compile(rb"HC*M?I")

States = dict[tuple[int, int], bytes]
"""The shared states that a frame's streams bring, by the chunk's number and the stream's place in it."""


class ContainerWriter:
    """Writes to a file that need not be seekable. Given `states`, it puts the streams' states there instead."""

    def __init__(self, file: BinaryIO, header: Header, states: States | None = None) -> None:
        self._file, self._header, self._states = file, header, states
        self._index: list[IndexEntry] = []
        body = header.pack()
        records.write_start(file)
        records.write_record(file, Kind.HEADER, body)

    @property
    def chunks(self) -> int:
        return len(self._index)

    def add(self, streams: list[schema.Stream], entry: IndexEntry) -> None:
        if self._states is not None:
            self._states |= {(self.chunks, place): each.shared for place, each in enumerate(streams) if each.shared}
            streams = [replace(stream, shared=b"") for stream in streams]
        records.write_record(self._file, Kind.CHUNK, Chunk(self.chunks, entry.count, streams).pack(self._header))
        self._index.append(entry)

    def finish(self, packed_metadata: bytes) -> None:
        """The metadata comes last, since a streamed source may know all of it only then."""
        if packed_metadata:
            records.write_record(self._file, Kind.METADATA, packed_metadata)
        records.write_record(self._file, Kind.INDEX, schema.pack_index(self._index))


class ContainerReader:
    """Checks the structure of a seekable file when it is opened, and each chunk when that is read."""

    def __init__(self, file: BinaryIO, states: States | None = None) -> None:
        self._file, self._states = RandomAccess(file), states or {}
        found = list(records.find_records(file))
        if not _RECORD_ORDER.fullmatch(b"".join(record.kind.value for record in found)):
            raise DamagedFileError("the records are out of order")
        index, metadata = found[-1], [record for record in found if record.kind is Kind.METADATA]
        self._chunks = [record for record in found if record.kind is Kind.CHUNK]
        self.header = Header.unpack(self._body(found[0]))
        with within_memory():
            self.metadata = schema.unpack_metadata(self._body(metadata[0])) if metadata else {}
        self.index = schema.unpack_index(self._body(index), self.header)
        if len(self.index) != len(self._chunks):
            raise DamagedFileError(f"expected {len(self.index):,} chunks, found {len(self._chunks):,}")
        self.count = sum(entry.count for entry in self.index)

    def chunk(self, number: int) -> Chunk:
        """Read a chunk. Several threads or forked processes may do so at once."""
        chunk = Chunk.unpack(self._body(self._chunks[number]), self.header)
        if (chunk.number, chunk.count) != (number, self.index[number].count):
            raise DamagedFileError(f"chunk {number} does not match the index")
        streams = [
            replace(stream, shared=self._states[number, place]) if (number, place) in self._states else stream
            for place, stream in enumerate(chunk.streams)
        ]
        return replace(chunk, streams=streams)

    def _body(self, record: Record) -> bytes:
        return records.read_body(self._file, record)
