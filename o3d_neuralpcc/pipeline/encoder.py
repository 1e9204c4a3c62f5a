"""From a cloud to a container."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud, Lattice
from o3d_neuralpcc.container.file import ContainerWriter
from o3d_neuralpcc.container.schema import Header, IndexEntry, Stream, pack_metadata
from o3d_neuralpcc.contracts import AttributeCodec, AttributeJob, FileFormat, StreamPlan
from o3d_neuralpcc.errors import PluginError
from o3d_neuralpcc.options import Options
from o3d_neuralpcc.pipeline.boxes import bounds_of
from o3d_neuralpcc.pipeline.codecs import LARGEST_EXCESS_BYTES, Candidates, job_basics, stream_of, waves
from o3d_neuralpcc.pipeline.geometry import GeometryEncoder
from o3d_neuralpcc.pipeline.placement import Placement, Rows, place_within, rounded_within, take_rows
from o3d_neuralpcc.pipeline.points import Source
from o3d_neuralpcc.pipeline.rows import batch_size, merged_rows, split

Part = tuple[Cloud, Rows, Placement | None]
"""The rows of a cloud that make one chunk, and the cloud's cells if `precision` has settled them."""


def write_container(file: BinaryIO, cloud: Cloud, options: Options, return_order: bool = False) -> np.ndarray | None:
    """Encode a cloud, and if asked return the source row of each stored point."""
    candidates = Candidates.of(options)
    cloud, placement, rows = apply_losses(cloud, options)
    header, metadata = Header.of(cloud), pack_metadata(cloud.metadata)
    container = ContainerWriter(file, header)
    chunks = split(cloud.positions, rows, header, options.keep_order)
    batch, orders = batch_size(options.workers), [np.empty(0, np.int64)]
    for start in range(0, len(chunks), batch):
        parts = [(cloud, part, placement) for part in chunks[start : start + batch]]
        for part, order in zip(chunks[start:], add_chunks(container, parts, candidates, options), strict=False):
            if return_order:
                source_rows = np.arange(part.start, part.stop) if isinstance(part, slice) else part
                orders.append(source_rows if order is None else source_rows[order])
    container.finish(metadata)
    return np.concatenate(orders) if return_order else None


def add_chunks(
    container: ContainerWriter, parts: Sequence[Part], candidates: Candidates, options: Options
) -> list[np.ndarray | None]:
    """Encode chunks side by side. Return for each its row for each stored point, if they moved."""
    results = options.workers.map(lambda part: _ChunkEncoder(*part, candidates, options).run(), parts)
    for streams, entry, _ in results:
        container.add(streams, entry)
    return [order for _, _, order in results]


def reduced(cloud: Cloud, options: Options, format: FileFormat) -> Cloud:
    """The cloud that `precision` and `merge` leave for a format with no codec, in its dtype if the bound allows."""
    makes_lattice = format.needs_lattice and options.precision is not None and cloud.positions.dtype.kind == "f"
    if makes_lattice:
        cloud = Cloud(cloud.positions.astype(np.float64, copy=False), cloud.attributes, cloud.lattice, cloud.metadata)
    cloud, placement, rows = apply_losses(cloud, options)
    if placement is not None:
        grid = placement.scheme.grid
        positions = grid.values_of(placement.cells, cloud.positions.dtype)
        positions[placement.unplaced()] = cloud.positions[placement.unplaced()]
        if format.position_dtype is not None and options.precision is not None:
            positions = rounded_within(positions, cloud.positions, format.position_dtype, options.precision)
        if makes_lattice:
            cloud.lattice = cloud.lattice or Lattice(grid.scale)
        cloud.positions = positions
    return cloud if rows is None else cloud[rows]


def apply_losses(cloud: Cloud, options: Options) -> tuple[Cloud, Placement | None, np.ndarray | None]:
    """Return the cloud with the lattice and metadata that stay true, the cells of `precision`, and the merged rows."""
    placement, lattice = None, cloud.lattice
    metadata = cloud.metadata if options.keep_order else options.without_row_numbers(cloud.metadata)
    if options.precision is not None:
        placement, lattice = place_within(cloud.positions, lattice, options.precision)
    rows = merged_rows(cloud.positions, placement) if options.merge else None
    return Cloud(cloud.positions, cloud.attributes, lattice, metadata), placement, rows


class _ChunkEncoder:
    """Chooses the codecs for some rows of a cloud, and runs them."""

    def __init__(
        self, cloud: Cloud, rows: Rows, placement: Placement | None, candidates: Candidates, options: Options
    ) -> None:
        source = Source(cloud.positions, rows, cloud.lattice, placement)
        self._count, self._options = source.count, options
        self._geometry = GeometryEncoder(source, candidates.geometry, options, bool(cloud.attributes))
        # Each field's source values until its stream is done, and then its decoded ones.
        self._values = {name: np.ascontiguousarray(take_rows(field, rows)) for name, field in cloud.attributes.items()}
        self._candidates, self._hints = candidates, dict[str, np.ndarray]()
        self._ranked: dict[str, list[AttributeCodec]] = {}
        self._notes: dict[tuple[int, tuple[str, ...]], dict[str, Any]] = {}

    def run(self) -> tuple[list[Stream], IndexEntry, np.ndarray | None]:
        """Return the streams, the entry for the index, and the chunk's row for each stored point if they moved."""
        attributes = list(self._values)
        wanted = self._geometry.context(attributes)
        early = [name for name in attributes if name in wanted and self._options.keep_order]
        streams = self._encode_fields(early, attributes, set())
        geometry = self._geometry.encode({name: self._values[name] for name in early})
        if geometry.order is not None:
            self._values = {name: take_rows(values, geometry.order) for name, values in self._values.items()}
        self._values[POSITIONS], self._hints = geometry.positions, geometry.hints
        late = self._encode_fields([name for name in attributes if name not in early], attributes, {*early, POSITIONS})
        return (
            [*streams, geometry.stream, *late],
            IndexEntry(self._count, bounds_of(geometry.positions)),
            geometry.order,
        )

    def _encode_fields(self, names: Sequence[str], attributes: Sequence[str], done: set[str]) -> list[Stream]:
        """Each stream is given as context only what comes before it."""
        workers, plans = self._options.workers, []
        self._ranked.update(zip(names, workers.map(self._rank, names), strict=True))
        for plan in self._plan(names, attributes):
            plans.append(StreamPlan(tuple(plan.fields), tuple(name for name in plan.context if name in done)))
            done.update(plan.fields)
        return [stream for group in waves(plans) for stream in workers.map(self._encode_attributes, group)]

    def _rank(self, name: str) -> list[AttributeCodec]:
        if name in self._candidates.named:
            return [self._candidates.named[name]]
        jobs = [
            (codec, replace(self._job(codec, StreamPlan((name,))), hints=dict(self._hints)))
            for codec in self._candidates.attributes
        ]
        bids = [(bits, codec) for codec, job in jobs if (bits := codec.bid(job)) is not None]
        if not bids:
            raise PluginError(f"no attribute codec bids for {name!r}; `neuralpcc plugins` shows what is installed")
        return [codec for _, codec in sorted(bids, key=lambda bid: bid[0])]

    def _plan(self, names: Sequence[str], attributes: Sequence[str]) -> Iterator[StreamPlan]:
        for codec in {id(self._ranked[name][0]): self._ranked[name][0] for name in names}.values():
            fields = [name for name in names if self._ranked[name][0] is codec]
            plans = codec.plan(fields, attributes)
            if sorted(name for plan in plans for name in plan.fields) != sorted(fields):
                raise PluginError(f"the attribute codec {codec.name!r} did not plan each of its fields once")
            yield from plans

    def _encode_attributes(self, plan: StreamPlan) -> Stream:
        codec, *others = self._ranked[plan.fields[0]]
        encoded = codec.encode(self._job(codec, plan))
        most_bytes = sum(self._values[name].nbytes for name in plan.fields) + LARGEST_EXCESS_BYTES
        for other in others if len(plan.fields) == 1 else ():
            if len(encoded.payload) > most_bytes:
                codec, plan = other, StreamPlan(plan.fields)
                encoded = codec.encode(self._job(codec, plan))
        self._values.update(encoded.decoded or {})
        return stream_of(plan, codec, encoded, [self._values[name] for name in plan.fields], b"")

    def _job(self, codec: AttributeCodec, plan: StreamPlan) -> AttributeJob:
        return AttributeJob(
            **job_basics(codec, self._count, self._options.workers, self._options.extra),
            context={name: self._values[name] for name in plan.context},
            hints=dict(self._hints) if POSITIONS in plan.context else {},
            notes=self._notes.setdefault((id(codec), plan.fields), {}),
            fields={name: self._values[name] for name in plan.fields},
        )
