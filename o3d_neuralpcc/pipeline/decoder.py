"""From a container to a cloud."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud, depends_on_rows, metadata_of_rows
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.container.file import ContainerReader
from o3d_neuralpcc.container.schema import Chunk, Layout, Link, Stream, checksum_of, row_bytes
from o3d_neuralpcc.contracts import Codec, DecodeJob
from o3d_neuralpcc.errors import DamagedFileError
from o3d_neuralpcc.limits import require_memory
from o3d_neuralpcc.options import Names, chosen_fields, require_taken
from o3d_neuralpcc.pipeline.boxes import overlaps, rows_inside
from o3d_neuralpcc.pipeline.codecs import find_recorded, job_basics, waves
from o3d_neuralpcc.pipeline.geometry import decode_geometry
from o3d_neuralpcc.pipeline.groups import Relay
from o3d_neuralpcc.pipeline.rows import batch_size
from o3d_neuralpcc.registry import installed

Fields = dict[str, np.ndarray]


def require_decoding_options(options: Mapping[str, Any]) -> None:
    codecs: list[Codec] = [entry.item for entry in installed().geometry_codecs.entries]
    codecs += [entry.item for entry in installed().attribute_codecs.entries]
    require_taken(options, [name for codec in codecs for name in codec.options], "the codecs")


def needs_relay(container: ContainerReader, fields: Names | None) -> bool:
    """Whether these fields need any stream with shared state."""
    wanted = _wanted(container, fields)
    chunks = map(container.chunk, range(len(container.index)))
    return any(stream.link for chunk in chunks for stream in _needed(chunk.streams, wanted))


class ContainerDecoder:
    """Decodes the chunks that reach into the box, and of those the streams that the fields need.

    With a `relay` it also decodes every stream with shared state, and hands those on.
    """

    def __init__(
        self,
        container: ContainerReader,
        fields: Names | None,
        box: np.ndarray | None,
        workers: Workers,
        options: Mapping[str, Any],
        relay: Relay | None = None,
    ) -> None:
        require_decoding_options(options)
        self._container, self._box, self._workers, self._options = container, box, workers, options
        self._wanted, self._relay = _wanted(container, fields), relay
        self._starts = [0, *itertools.accumulate(entry.count for entry in container.index)]
        self._numbers = [
            number for number, entry in enumerate(container.index) if box is None or overlaps(box, entry.bounds)
        ]
        self.count, self.is_divisible = self._starts[-1], not depends_on_rows(container.metadata)

    def whole(self) -> Cloud:
        if self._box is not None:
            parts = [self._nothing(), *self._workers.map(self._decode_inside, self._numbers)]
            values = {
                name: np.concatenate([part[name] for part, _ in parts], dtype=dtype)
                for name, (dtype, _) in self._wanted.items()
            }
            return self._cloud(values, np.concatenate([rows for _, rows in parts]))
        if len(self._numbers) == 1:
            return self._cloud(self._decode(0), None)
        values = _allocate(self._wanted, self.count)

        def decode_into_place(number: int) -> None:
            for name, field in self._decode(number).items():
                values[name][self._starts[number] : self._starts[number + 1]] = field

        self._workers.map(decode_into_place, self._numbers)
        return self._cloud(values, None)

    def chunks(self) -> Iterator[tuple[Cloud, int]]:
        batch = batch_size(self._workers)
        for start in range(0, len(self._numbers), batch):
            numbers = self._numbers[start : start + batch]
            parts = self._workers.map(self._decode_part, numbers)
            for number in numbers:
                yield parts.pop(0), self._starts[number + 1]
        yield self._cloud(*self._nothing()), self.count

    def _decode(self, number: int) -> Fields:
        chunk, layouts = self._container.chunk(number), self._container.header.layouts
        return _ChunkDecoder(chunk, layouts, self._workers, self._options, self._relay).run(self._wanted)

    def _decode_part(self, number: int) -> Cloud:
        if self._box is not None:
            return self._cloud(*self._decode_inside(number))
        return self._cloud(
            self._decode(number), None if self.is_divisible else np.arange(*self._starts[number : number + 2])
        )

    def _decode_inside(self, number: int) -> tuple[Fields, np.ndarray]:
        """The values in the box, and their rows in the file."""
        assert self._box is not None
        values = self._decode(number)
        rows = rows_inside(values[POSITIONS], self._box)
        return {name: field[rows] for name, field in values.items()}, self._starts[number] + rows

    def _nothing(self) -> tuple[Fields, np.ndarray]:
        return _allocate(self._wanted, 0), np.empty(0, np.int64)

    def _cloud(self, values: Fields, rows: np.ndarray | None) -> Cloud:
        metadata = self._container.metadata
        metadata = metadata if rows is None else metadata_of_rows(metadata, rows, self.count)
        return Cloud(values.pop(POSITIONS), values, self._container.header.lattice, metadata)


def _wanted(container: ContainerReader, fields: Names | None) -> dict[str, Layout]:
    layouts = container.header.layouts
    return {name: layouts[name] for name in [POSITIONS, *chosen_fields(fields, list(layouts)[1:])]}


def _allocate(layouts: Mapping[str, Layout], count: int) -> Fields:
    require_memory(count, row_bytes(layouts.values()))
    return {name: np.empty((count, *shape), dtype) for name, (dtype, shape) in layouts.items()}


class _ChunkDecoder:
    def __init__(
        self,
        chunk: Chunk,
        layouts: Mapping[str, Layout],
        workers: Workers,
        options: Mapping[str, Any],
        relay: Relay | None,
    ) -> None:
        self._relay = relay
        self._chunk, self._layouts, self._workers, self._options = chunk, layouts, workers, options
        self._values: Fields = {}
        self._hints: Fields = {}
        self._wants_hints = True

    def run(self, wanted: Collection[str]) -> Fields:
        linked = [stream for stream in self._chunk.streams if stream.link and self._relay]
        streams = _needed(self._chunk.streams, [*wanted, *(stream.fields[0] for stream in linked)])
        self._wants_hints = any(POSITIONS in stream.context for stream in streams)
        for group in waves(streams):
            self._workers.map(self._decode, group)
        for stream in linked:
            assert self._relay and stream.codec
            codec = find_recorded(installed().attribute_codecs, stream.codec)
            self._relay.hand_on(self._chunk.number, stream, codec, self._state(stream)[0], self._values)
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
        if stream.link:
            shared, previous = self._state(stream)
            job = replace(job, shared=shared, previous=previous)
        values = {POSITIONS: decode_geometry(stream, codec, job)} if is_geometry else codec.decode(job)
        expected = {name: (dtype, (job.count, *shape)) for name, (dtype, shape) in job.layouts.items()}
        found = {name: (field.dtype, field.shape) for name, field in values.items()}
        if found != expected or checksum_of(values[name] for name in stream.fields) != stream.checksum:
            names = ", ".join(map(repr, stream.fields))
            raise DamagedFileError(f"the decoded values of {names} in chunk {self._chunk.number} fail their checksum")
        self._values.update(values)

    def _state(self, stream: Stream) -> tuple[bytes, Mapping[str, np.ndarray]]:
        """`Job.shared` and `Job.previous` of a linked stream."""
        if stream.link is Link.OPENS and stream.shared:
            return stream.shared, {}
        before = self._relay.before.get((self._chunk.number, stream.fields)) if self._relay else None
        is_same = before and stream.codec and before.codec.name == stream.codec.name and before.matches(self._layouts)
        if stream.link is Link.FOLLOWS and before and is_same:
            return before.shared, before.values
        raise DamagedFileError(f"the shared state of {', '.join(map(repr, stream.fields))} is damaged or missing")


def _needed(streams: Sequence[Stream], wanted: Collection[str]) -> list[Stream]:
    """The streams of the wanted fields, and of their context in turn."""
    names, needed = set(wanted), []
    for stream in reversed(streams):
        if names.intersection(stream.fields):
            names.update(stream.context)
            needed.append(stream)
    return needed[::-1]
