"""From a container to a cloud."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud, metadata_of_rows
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.container.file import ContainerReader
from o3d_neuralpcc.container.schema import Chunk, Layout, Stream, checksum_of
from o3d_neuralpcc.contracts import Codec, DecodeJob
from o3d_neuralpcc.errors import DamagedFileError, FormatError
from o3d_neuralpcc.options import Names, chosen_fields, require_taken
from o3d_neuralpcc.pipeline.boxes import overlaps, rows_inside
from o3d_neuralpcc.pipeline.codecs import find_recorded, job_basics, waves
from o3d_neuralpcc.pipeline.geometry import decode_geometry
from o3d_neuralpcc.registry import installed

Fields = dict[str, np.ndarray]


def read_container(
    file: BinaryIO, fields: Names | None, box: np.ndarray | None, workers: Workers, options: Mapping[str, Any]
) -> Cloud:
    """Decode the chunks that reach into the box, and of those the streams that the fields need."""
    registry, container = installed(), ContainerReader(file)
    codecs: list[Codec] = [entry.item for entry in registry.geometry_codecs.entries]
    codecs += [entry.item for entry in registry.attribute_codecs.entries]
    require_taken(options, [name for codec in codecs for name in codec.options], "the codecs")
    layouts = container.header.layouts
    wanted = {name: layouts[name] for name in [POSITIONS, *chosen_fields(fields, list(layouts)[1:])]}
    starts = [0, *itertools.accumulate(entry.count for entry in container.index)]

    def decode(number: int) -> Fields:
        return _ChunkDecoder(container.chunk(number), layouts, workers, options).run(wanted)

    def decode_inside(number: int) -> tuple[np.ndarray, Fields]:
        assert box is not None
        values = decode(number)
        rows = rows_inside(values[POSITIONS], box)
        return starts[number] + rows, {name: field[rows] for name, field in values.items()}

    def decode_into_place(number: int) -> None:
        for name, field in decode(number).items():
            values[name][starts[number] : starts[number + 1]] = field

    metadata = container.metadata
    if box is not None:
        numbers = [number for number, entry in enumerate(container.index) if overlaps(box, entry.bounds)]
        parts = [(np.empty(0, np.int64), _allocate(wanted, 0)), *workers.map(decode_inside, numbers)]
        values = {name: np.concatenate([part[name] for _, part in parts], dtype=wanted[name][0]) for name in wanted}
        metadata = metadata_of_rows(metadata, np.concatenate([rows for rows, _ in parts]), starts[-1])
    elif len(container.index) == 1:
        values = decode(0)
    else:
        values = _allocate(wanted, starts[-1])
        workers.map(decode_into_place, range(len(container.index)))
    return Cloud(values.pop(POSITIONS), values, container.header.lattice, metadata)


def _allocate(layouts: Mapping[str, Layout], count: int) -> Fields:
    try:
        return {name: np.empty((count, *shape), dtype) for name, (dtype, shape) in layouts.items()}
    except MemoryError:
        raise FormatError(f"{count:,} points do not fit in memory; read some with `bounds` or `fields`") from None


class _ChunkDecoder:
    def __init__(self, chunk: Chunk, layouts: Mapping[str, Layout], workers: Workers, options: Mapping[str, Any]):
        self._chunk, self._layouts, self._workers, self._options = chunk, layouts, workers, options
        self._values: Fields = {}
        self._hints: Fields = {}
        self._wants_hints = True

    def run(self, wanted: Collection[str]) -> Fields:
        streams = _needed(self._chunk.streams, wanted)
        self._wants_hints = any(POSITIONS in stream.context for stream in streams)
        for group in waves(streams):
            self._workers.map(self._decode, group)
        return {name: np.require(self._values[name], requirements=["C", "W"]) for name in wanted}

    def _decode(self, stream: Stream) -> None:
        registry, is_geometry = installed(), stream.fields == (POSITIONS,)
        table = registry.geometry_codecs if is_geometry else registry.attribute_codecs
        codec: Any = stream.codec and find_recorded(table, stream.codec)
        coder: Any = stream.entropy_coder and find_recorded(registry.entropy_coders, stream.entropy_coder)
        job = DecodeJob(
            **job_basics(codec or Codec(), self._chunk.count, self._workers, self._options),
            context={name: self._values[name] for name in stream.context},
            hints=self._hints if is_geometry else dict(self._hints) if POSITIONS in stream.context else {},
            wants_hints=self._wants_hints,
            payload=stream.payload,
            models=stream.models,
            entropy_coder=coder.name if coder else None,
            layouts={name: self._layouts[name] for name in stream.fields},
        )
        values = {POSITIONS: decode_geometry(stream, codec, job)} if is_geometry else codec.decode(job)
        expected = {name: (dtype, (job.count, *shape)) for name, (dtype, shape) in job.layouts.items()}
        found = {name: (field.dtype, field.shape) for name, field in values.items()}
        if found != expected or checksum_of(values[name] for name in stream.fields) != stream.checksum:
            names = ", ".join(map(repr, stream.fields))
            raise DamagedFileError(f"the decoded values of {names} in chunk {self._chunk.number} fail their checksum")
        self._values.update(values)


def _needed(streams: Sequence[Stream], wanted: Collection[str]) -> list[Stream]:
    """The streams of the wanted fields, and of their context in turn."""
    names, needed = set(wanted), []
    for stream in reversed(streams):
        if names.intersection(stream.fields):
            names.update(stream.context)
            needed.append(stream)
    return needed[::-1]
