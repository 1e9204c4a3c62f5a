"""What a file holds. For `.reno` this needs no decoding, and plugins only to split their streams into parts."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from io import SEEK_END
from typing import Any, BinaryIO

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud, Lattice
from o3d_neuralpcc.container.schema import Component, Header, Layout, Link, Stream
from o3d_neuralpcc.container.stores import CloudStore, StoredFrame, open_store
from o3d_neuralpcc.errors import DamagedFileError, Error
from o3d_neuralpcc.pipeline.boxes import bounds_of
from o3d_neuralpcc.pipeline.codecs import find_recorded
from o3d_neuralpcc.registry import installed

SIDE_INFORMATION = "side information"


@dataclass(frozen=True)
class StreamSummary:
    """The streams, over all chunks and frames, that code the same fields in the same way."""

    fields: tuple[str, ...]
    codec: Component | None
    entropy_coder: Component | None
    models: tuple[str, ...]
    size: int = 0
    """In bytes."""


@dataclass(frozen=True)
class Summary:
    """Of a sequence: over the frames that are not lost, with the first one's lattice and metadata."""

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
    parts: Mapping[str, int] = field(default_factory=dict)
    """The bytes of a `.reno` file: by the parts that codecs name, by field for other streams, and side information."""
    frames: int = 1
    """Lost ones included."""
    groups: list[range] = field(default_factory=list)
    """The frames of each group that shares state."""
    lost: list[int] = field(default_factory=list)
    """The frames that are damaged, or depend on one that is."""
    damage: list[str] = field(default_factory=list)
    is_cut: bool = False


def summarise_container(file: BinaryIO, format: str) -> Summary:
    """Read every record, and so check every checksum but those of the decoded values."""
    store, tally, lost = open_store(file), _Tally(), list[int]()
    for number in store.numbers():
        try:
            frame = store.frame(number)
            if frame.label.follows and (number == 0 or lost[-1:] == [number - 1]):
                lost.append(number)
            else:
                tally.add(frame)
        except DamagedFileError:
            if isinstance(store, CloudStore):
                raise
            lost.append(number)
    size = file.seek(0, SEEK_END)
    streams = [replace(key, size=size) for key, size in tally.streams.items()]
    streams.sort(key=lambda stream: POSITIONS not in stream.fields)
    named = {name: size for name, size in tally.parts.items() if name != SIDE_INFORMATION}
    return Summary(
        format=format,
        size=size,
        count=tally.count,
        fields=tally.fields,
        bounds=bounds_of(np.concatenate(tally.boxes)) if tally.boxes else None,
        lattice=tally.first.container.header.lattice if tally.first else None,
        metadata=tally.first.container.metadata if tally.first else {},
        chunks=len(tally.boxes),
        streams=streams,
        parts={**named, SIDE_INFORMATION: size - sum(named.values())},
        frames=store.count or 0,
        groups=tally.groups,
        lost=lost,
        damage=store.damage,
        is_cut=store.cut is not None,
    )


class _Tally:
    """Sums over frames."""

    def __init__(self) -> None:
        self.first: StoredFrame | None = None
        self.count = 0
        self.fields: dict[str, Layout] = {}
        self.boxes: list[np.ndarray] = []
        self.streams, self.parts = Counter[StreamSummary](), Counter[str]()
        self.groups: list[range] = []

    def add(self, frame: StoredFrame) -> None:
        """A frame that raises adds nothing."""
        container, number = frame.container, frame.label.number
        streams, parts, has_state = Counter[StreamSummary](), Counter[str](), False
        for chunk in map(container.chunk, range(len(container.index))):
            for stream in chunk.streams:
                if stream.link is Link.OPENS and not stream.shared:
                    raise DamagedFileError("the shared state is damaged or missing")
                streams[StreamSummary(stream.fields, stream.codec, stream.entropy_coder, stream.models)] += stream.size
                parts.update(_parts(stream))
                has_state |= bool(stream.link)
        self.streams.update(streams)
        self.parts.update(parts)
        self.first, self.count = self.first or frame, self.count + container.count
        self.fields |= {name: layout for name, layout in container.header.layouts.items() if name not in self.fields}
        self.boxes += [entry.bounds for entry in container.index]
        if has_state:
            start = self.groups.pop().start if frame.label.follows and self.groups else number
            self.groups.append(range(start, number + 1))


def _parts(stream: Stream) -> Mapping[str, int]:
    """As its codec splits it, if that is installed and can."""
    if stream.codec and POSITIONS not in stream.fields:
        with contextlib.suppress(Error):
            if parts := find_recorded(installed().attribute_codecs, stream.codec).parts(stream.shared, stream.payload):
                return parts
    return {", ".join(stream.fields): stream.size}


def summarise_chunks(chunks: Iterable[Cloud], format: str, size: int) -> Summary:
    """Of at least one cloud."""
    count, boxes = 0, []
    for cloud in chunks:
        count += len(cloud)
        boxes += [bounds_of(cloud.positions)] if len(cloud) else []
    bounds = bounds_of(np.concatenate(boxes)) if boxes else None
    return Summary(format, size, count, Header.of(cloud).layouts, bounds, cloud.lattice, cloud.metadata)
