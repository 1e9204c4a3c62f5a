"""What a file holds. For `.reno` this needs no decoding and no plugin."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud, Lattice
from o3d_neuralpcc.container.file import ContainerReader
from o3d_neuralpcc.container.schema import Component, Header, Layout
from o3d_neuralpcc.pipeline.boxes import bounds_of


@dataclass(frozen=True)
class StreamSummary:
    """The streams, over all chunks, that code the same fields in the same way."""

    fields: tuple[str, ...]
    codec: Component | None
    entropy_coder: Component | None
    models: tuple[str, ...]
    size: int = 0
    """In bytes."""


@dataclass(frozen=True)
class Summary:
    format: str
    size: int
    """In bytes."""
    count: int
    fields: Mapping[str, Layout]
    """The dtype and row shape of `positions` and of each attribute."""
    bounds: np.ndarray | None
    lattice: Lattice | None
    metadata: Mapping[str, Any]
    chunks: int = 0
    streams: list[StreamSummary] = field(default_factory=list)


def summarise_container(file: BinaryIO, format: str) -> Summary:
    """Read every record, and so check every checksum but those of the decoded values."""
    container = ContainerReader(file)
    header, index = container.header, container.index
    sizes: dict[StreamSummary, int] = {}
    for number in range(len(index)):
        for stream in container.chunk(number).streams:
            key = StreamSummary(stream.fields, stream.codec, stream.entropy_coder, stream.models)
            sizes[key] = sizes.get(key, 0) + len(stream.side) + len(stream.payload)
    streams = [replace(key, size=size) for key, size in sizes.items()]
    streams.sort(key=lambda stream: POSITIONS not in stream.fields)
    bounds = bounds_of(np.concatenate([entry.bounds for entry in index])) if index else None
    count = sum(entry.count for entry in index)
    return Summary(
        format, container.size, count, header.layouts, bounds, header.lattice, container.metadata, len(index), streams
    )


def summarise_chunks(chunks: Iterable[Cloud], format: str, size: int) -> Summary:
    """Of at least one cloud."""
    count, boxes = 0, []
    for cloud in chunks:
        count += len(cloud)
        boxes += [bounds_of(cloud.positions)] if len(cloud) else []
    bounds = bounds_of(np.concatenate(boxes)) if boxes else None
    return Summary(format, size, count, Header.of(cloud).layouts, bounds, cloud.lattice, cloud.metadata)
