"""A whole `.reno` file: written in one pass, and read chunk by chunk in any order."""

import threading
from collections.abc import Mapping
from typing import Any, BinaryIO

from o3d_neuralpcc.container import records, schema
from o3d_neuralpcc.container.records import Kind, Record
from o3d_neuralpcc.container.schema import Chunk, Header, IndexEntry
from o3d_neuralpcc.errors import DamagedFileError


class ContainerWriter:
    """Writes to a file that need not be seekable."""

    def __init__(self, file: BinaryIO, header: Header, metadata: Mapping[str, Any]) -> None:
        self._file, self._header = file, header
        self._index: list[IndexEntry] = []
        opening = [(Kind.HEADER, header.pack())]
        if metadata:
            opening.append((Kind.METADATA, schema.pack_metadata(metadata)))
        records.write_start(file)
        for kind, body in opening:
            records.write_record(file, kind, body)

    def add(self, streams: list[schema.Stream], entry: IndexEntry) -> None:
        records.write_record(self._file, Kind.CHUNK, Chunk(len(self._index), entry.count, streams).pack(self._header))
        self._index.append(entry)

    def finish(self) -> None:
        records.write_record(self._file, Kind.INDEX, schema.pack_index(self._index))


class ContainerReader:
    """Checks the structure of a seekable file when it is opened, and each chunk when that is read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        *opening, index = records.find_records(file)
        self.size = index.end
        self._chunks = [record for record in opening if record.kind is Kind.CHUNK]
        kinds = [record.kind for record in opening[: len(opening) - len(self._chunks)]]
        if kinds not in ([Kind.HEADER], [Kind.HEADER, Kind.METADATA]):
            raise DamagedFileError("the records are out of order")
        self.header = Header.unpack(self._body(opening[0]))
        self.metadata = schema.unpack_metadata(self._body(opening[1])) if Kind.METADATA in kinds else {}
        self.index = schema.unpack_index(self._body(index), self.header)
        if len(self.index) != len(self._chunks):
            raise DamagedFileError(f"expected {len(self.index):,} chunks, found {len(self._chunks):,}")

    def chunk(self, number: int) -> Chunk:
        """Read a chunk. Several threads may do so at once."""
        chunk = Chunk.unpack(self._body(self._chunks[number]), self.header)
        if (chunk.number, chunk.count) != (number, self.index[number].count):
            raise DamagedFileError(f"chunk {number} does not match the index")
        return chunk

    def _body(self, record: Record) -> bytes:
        with self._lock:
            return records.read_body(self._file, record)
