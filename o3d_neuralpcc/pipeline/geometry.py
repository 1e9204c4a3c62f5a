"""The geometry stream of one chunk, both ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.container.schema import Stream, checksum_of
from o3d_neuralpcc.contracts import DecodeJob, GeometryCodec, GeometryJob, StreamPlan
from o3d_neuralpcc.errors import DamagedFileError, PluginError
from o3d_neuralpcc.options import Options
from o3d_neuralpcc.pipeline import side
from o3d_neuralpcc.pipeline.codecs import LARGEST_EXCESS_BYTES, job_basics, stream_of
from o3d_neuralpcc.pipeline.placement import Mode, Placement, Rows, Scheme, take_rows


@dataclass(frozen=True)
class Geometry:
    """An encoded geometry stream, and what the chunk's other streams need of it."""

    stream: Stream
    positions: np.ndarray
    """As they will decode."""
    order: np.ndarray | None
    hints: dict[str, np.ndarray]


class GeometryEncoder:
    """Encodes some `rows` of `positions`, given their placement."""

    def __init__(self, positions: np.ndarray, rows: Rows, placement: Placement, options: Options) -> None:
        self._all_positions, self._rows, self._options = positions, rows, options
        self._scheme, self._count = placement.scheme, len(placement.cells)
        self._unplaced = placement.unplaced()
        self._placed: Rows = np.delete(np.arange(self._count), self._unplaced) if len(self._unplaced) else slice(None)
        self._cells = take_rows(placement.cells, self._placed)
        self._coarse_cells = self._cells >> self._scheme.low_bits if self._scheme.low_bits else self._cells
        self._notes: dict[str, dict[str, Any]] = {}

    def rank(self, codecs: Sequence[GeometryCodec]) -> list[GeometryCodec]:
        """The named codec, or else those that bid, the best first."""
        if self._options.geometry is not None or len(self._cells) == 0:
            return list(codecs)
        bids = [(bits, codec) for codec in codecs if (bits := codec.bid(self._job(codec, {}))) is not None]
        if len({codec.quantises for _, codec in bids}) > 1:  # only a codec of cells leaves a remainder to pay for
            remainder = Writer()
            self._restore(remainder, None)
            bids = [(bits + (0 if codec.quantises else 8 * len(remainder.finish())), codec) for bits, codec in bids]
        return [codec for _, codec in sorted(bids, key=lambda bid: bid[0])]

    def encode(self, ranked: Sequence[GeometryCodec], context: Mapping[str, np.ndarray]) -> Geometry:
        """Use the first codec that does not outgrow the raw positions. `context` is what the first one asked for."""
        most_bytes = 3 * self._count * self._all_positions.itemsize + LARGEST_EXCESS_BYTES
        for codec in ranked if len(self._cells) else ():
            geometry = self._encode_by(codec, context if codec is ranked[0] else {})
            if self._options.geometry is not None or len(geometry.stream.side + geometry.stream.payload) <= most_bytes:
                return geometry
        positions, writer = self._positions(), Writer()
        side.write_unplaced(writer, np.arange(self._count), positions)
        stream = Stream((POSITIONS,), (), None, None, (), checksum_of([positions]), writer.finish(), b"")
        return Geometry(stream, positions, None, {})

    def _encode_by(self, codec: GeometryCodec, context: Mapping[str, np.ndarray]) -> Geometry:
        job = self._job(codec, {name: take_rows(values, self._placed) for name, values in context.items()})
        encoded = codec.encode(job)
        order = encoded.order
        if order is not None and (job.keep_order or len(order) != job.count):
            raise PluginError(f"the geometry codec {codec.name!r} did not keep the points as it was asked to")

        # Rows with no cell stay in place if the others do, and otherwise come last.
        stored_at = self._unplaced if order is None else np.arange(job.count, self._count)
        unplaced, writer = self._positions(self._unplaced), Writer()
        side.write_unplaced(writer, stored_at, unplaced)
        if not codec.quantises:
            placed = self._restore(writer, order)
        elif encoded.decoded is not None:
            Scheme(Mode.CODEC).write(writer)
            placed = encoded.decoded[POSITIONS]
        else:
            raise PluginError(f"the geometry codec {codec.name!r} quantises, but did not say to what")
        positions = side.with_unplaced(placed, stored_at, unplaced)
        if order is not None and not isinstance(self._placed, slice):
            order = np.concatenate([self._placed[order], self._unplaced])
        stream = stream_of(StreamPlan((POSITIONS,), tuple(context)), codec, encoded, [positions], writer.finish())
        return Geometry(stream, positions, order, {} if len(unplaced) else job.hints)

    def _restore(self, writer: Writer, order: np.ndarray | None) -> np.ndarray:
        """Write what turns the cells, in stored order, into positions, and return those."""
        stored: Rows = slice(None) if order is None else order
        self._scheme.write(writer)
        if self._scheme.mode == Mode.GRID:
            return take_rows(self._scheme.grid.values_of(self._cells, self._all_positions.dtype), stored)
        positions = take_rows(np.ascontiguousarray(self._positions(self._placed)), stored)
        side.write_remainder(writer, self._scheme, take_rows(self._cells, stored), positions)
        return positions

    def _job(self, codec: GeometryCodec, context: Mapping[str, np.ndarray]) -> GeometryJob:
        return GeometryJob(
            **job_basics(codec, len(self._cells), self._options.workers, self._options.extra),
            context=context,
            cells=self._coarse_cells,
            origin=self._scheme.origin,
            keep_order=self._options.keep_order,
            positions=self._positions(self._placed) if codec.quantises else None,
            precision=self._options.precision,
            notes=self._notes.setdefault(codec.name, {}),
        )

    def _positions(self, rows: Rows = slice(None)) -> np.ndarray:
        """Rows of the chunk, gathered only on demand: on a grid nothing needs them."""
        if isinstance(self._rows, slice):
            return take_rows(self._all_positions[self._rows], rows)
        return take_rows(self._all_positions, self._rows[rows])


def decode_geometry(stream: Stream, codec: GeometryCodec | None, job: DecodeJob) -> np.ndarray:
    """Return a chunk's positions. The codec's hints are left in `job.hints`."""
    reader, dtype = Reader(stream.side), job.layouts[POSITIONS][0]
    rows, unplaced = side.read_unplaced(reader, job.count, dtype)
    count = job.count - len(rows)
    if (codec is None) != (count == 0):
        raise DamagedFileError("the geometry stream does not cover the chunk's points")
    placed = unplaced[:0]
    if codec is not None:
        scheme = Scheme.read(reader)
        context = {name: np.delete(values, rows, axis=0) for name, values in job.context.items()}
        result = codec.decode(replace(job, count=count, context=context, origin=scheme.origin))
        if result.shape != (count, 3) or result.dtype != (dtype if scheme.mode == Mode.CODEC else np.int64):
            raise DamagedFileError(f"expected {count:,} points from {codec.name!r}, found {result.dtype}{result.shape}")
        placed = result if scheme.mode == Mode.CODEC else side.read_positions(reader, scheme, result, dtype)
    reader.finish()
    if len(rows):
        job.hints.clear()
    return side.with_unplaced(placed, rows, unplaced)
