"""From clouds that arrive one after another to a container, with only a few chunks in memory."""

from collections.abc import Mapping
from typing import Any, BinaryIO

from o3d_neuralpcc.cloud import Cloud, joined
from o3d_neuralpcc.container.file import ContainerWriter
from o3d_neuralpcc.container.schema import Header, pack_metadata
from o3d_neuralpcc.options import Options
from o3d_neuralpcc.pipeline.codecs import Candidates
from o3d_neuralpcc.pipeline.encoder import Part, add_chunks, apply_losses
from o3d_neuralpcc.pipeline.rows import batch_size


class StreamEncoder:
    """Deals the rows into the chunks that `write_container` would make of them all, however they arrive."""

    def __init__(self, file: BinaryIO, options: Options) -> None:
        self._file, self._options, self._candidates = file, options, Candidates.of(options)
        self._container: ContainerWriter | None = None
        self._chunks: list[list[Cloud]] = []
        self._room = 0
        """The rows that the last chunk lacks."""

    def write(self, cloud: Cloud) -> None:
        chunk_rows = Header.of(cloud).chunk_rows
        while len(cloud):
            if not self._room:
                self._chunks.append([])
                self._room = chunk_rows
            piece, cloud = cloud[: self._room], cloud[self._room :]
            self._chunks[-1].append(piece)
            self._room -= len(piece)
            if not self._room and len(self._chunks) == batch_size(self._options.workers):
                self._encode()

    def finish(self, metadata: Mapping[str, Any]) -> None:
        self._encode()
        assert self._container is not None
        self._container.finish(pack_metadata(metadata))

    def _encode(self) -> None:
        parts, self._chunks = self._options.workers.map(self._part, self._chunks), []
        self._container = self._container or ContainerWriter(self._file, Header.of(parts[0][0]))
        add_chunks(self._container, parts, self._candidates, self._options)

    def _part(self, pieces: list[Cloud]) -> Part:
        cloud, placement, rows = apply_losses(joined(pieces), self._options)
        return cloud, slice(0, len(cloud)) if rows is None else rows, placement
