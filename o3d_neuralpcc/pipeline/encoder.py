"""From a cloud to a container."""

import functools
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud, Lattice
from o3d_neuralpcc.container.file import ContainerWriter
from o3d_neuralpcc.container.schema import Header, IndexEntry, Stream, layouts_of, pack_metadata
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.options import Options
from o3d_neuralpcc.pipeline.attributes import AttributeEncoder
from o3d_neuralpcc.pipeline.boxes import bounds_of
from o3d_neuralpcc.pipeline.codecs import Candidates
from o3d_neuralpcc.pipeline.geometry import GeometryEncoder
from o3d_neuralpcc.pipeline.groups import Predecessors, Relay
from o3d_neuralpcc.pipeline.placement import Placement, Rows, place_within, rounded_within, take_rows
from o3d_neuralpcc.pipeline.points import Source
from o3d_neuralpcc.pipeline.rows import batch_size, merged_rows, split

Part = tuple[Cloud, Rows, Placement | None]
"""The rows of a cloud that make one chunk, and the cloud's cells if `precision` has settled them."""


def write_container(
    file: BinaryIO, cloud: Cloud, options: Options, return_order: bool = False, relay: Relay | None = None
) -> np.ndarray | None:
    """Encode a cloud, or with a `relay` a frame. If asked, return the source row of each stored point."""
    candidates = Candidates.of(options)
    cloud, placement, rows = apply_losses(cloud, options)
    header, metadata = Header.of(cloud), pack_metadata(cloud.metadata)
    container = ContainerWriter(file, header, relay.states if relay else None)
    chunks = split(cloud.positions, rows, header, options.keep_order)
    if relay and not _may_join(relay.before, cloud, chunks):
        relay.before = {}
    batch, orders = batch_size(options.workers), [np.empty(0, np.int64)]
    for start in range(0, len(chunks), batch):
        parts = [(cloud, part, placement) for part in chunks[start : start + batch]]
        for part, order in zip(chunks[start:], add_chunks(container, parts, candidates, options, relay), strict=False):
            if return_order:
                source_rows = np.arange(part.start, part.stop) if isinstance(part, slice) else part
                orders.append(source_rows if order is None else source_rows[order])
    container.finish(metadata)
    return np.concatenate(orders) if return_order else None


def add_chunks(
    container: ContainerWriter,
    parts: Sequence[Part],
    candidates: Candidates,
    options: Options,
    relay: Relay | None = None,
) -> list[np.ndarray | None]:
    """Encode chunks side by side. Return for each its row for each stored point, if they moved."""
    results = options.workers.map(
        lambda numbered: _encode_chunk(*numbered, candidates, options, relay), enumerate(parts, container.chunks)
    )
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


def _encode_chunk(
    number: int, part: Part, candidates: Candidates, options: Options, relay: Relay | None
) -> tuple[list[Stream], IndexEntry, np.ndarray | None]:
    """Return the streams, the entry for the index, and the chunk's row for each stored point if they moved."""
    cloud, rows, placement = part
    source, names = Source(cloud.positions, rows, cloud.lattice, placement), list(cloud.attributes)
    geometry_encoder = GeometryEncoder(source, candidates.geometry, options, bool(names))
    upcoming = functools.partial(_upcoming, cloud, number, options, relay)
    attributes = AttributeEncoder(_fields(cloud, names, rows), number, candidates, options, relay, upcoming)

    wanted = geometry_encoder.context(names)
    early = [name for name in names if name in wanted and options.keep_order]
    streams = attributes.encode(early, ())
    geometry = geometry_encoder.encode({name: attributes.values[name] for name in early})
    if geometry.order is not None:
        attributes.values = {name: take_rows(values, geometry.order) for name, values in attributes.values.items()}
    attributes.values[POSITIONS], attributes.hints = geometry.positions, geometry.hints
    late = attributes.encode([name for name in names if name not in early], {*early, POSITIONS})
    attributes.hand_on()
    return [*streams, geometry.stream, *late], IndexEntry(source.count, bounds_of(geometry.positions)), geometry.order


def _fields(cloud: Cloud, names: Sequence[str], rows: Rows) -> dict[str, np.ndarray]:
    return {name: np.ascontiguousarray(take_rows(cloud.attributes[name], rows)) for name in names}


def _may_join(before: Predecessors, cloud: Cloud, chunks: Sequence[Rows]) -> bool:
    """Whether the frame has every stream of the group, and each one's codec accepts it."""
    layouts = layouts_of(cloud)
    return all(number < len(chunks) and stream.matches(layouts) for (number, _), stream in before.items()) and all(
        stream.codec.suits(stream.shared, _fields(cloud, names, chunks[number]))
        for (number, names), stream in before.items()
    )


def _upcoming(
    cloud: Cloud, number: int, options: Options, relay: Relay | None, names: Sequence[str]
) -> Iterator[dict[str, np.ndarray]]:
    """These fields of chunk `number` in the frames to come, up to the first frame that does not match."""
    layouts = layouts_of(cloud)
    for frame in relay.upcoming(bool(relay.before)) if relay else ():
        if any(layouts_of(frame).get(name) != layouts[name] for name in (POSITIONS, *names)):
            return
        bare = Cloud(frame.positions, lattice=frame.lattice)
        rows = apply_losses(bare, options)[2] if options.merge else None
        chunks = split(frame.positions, rows, Header.of(frame), options.keep_order)
        if number >= len(chunks):
            return
        yield _fields(frame, names, chunks[number])
