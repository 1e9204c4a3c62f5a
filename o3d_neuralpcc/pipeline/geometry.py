"""The geometry stream of one chunk, both ways."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.container.schema import Stream, checksum_of
from o3d_neuralpcc.contracts import DecodeJob, GeometryCodec, GeometryJob, StreamPlan
from o3d_neuralpcc.errors import DamagedFileError, PluginError
from o3d_neuralpcc.options import Options
from o3d_neuralpcc.pipeline import side
from o3d_neuralpcc.pipeline.codecs import LARGEST_EXCESS_BYTES, job_basics, stored_bits, stream_of
from o3d_neuralpcc.pipeline.contest import Contest
from o3d_neuralpcc.pipeline.placement import Mode, Scheme, take_rows
from o3d_neuralpcc.pipeline.points import Cells, Positions, Source


@dataclass(frozen=True)
class Geometry:
    """An encoded geometry stream, and what the chunk's other streams need of it."""

    stream: Stream
    positions: np.ndarray
    """As they will decode."""
    order: np.ndarray | None
    hints: dict[str, np.ndarray]


class GeometryEncoder:
    """Encodes a chunk's positions with the named codec, or else with the best of `codecs`."""

    def __init__(self, source: Source, codecs: Sequence[GeometryCodec], options: Options, wants_hints: bool) -> None:
        self._source, self._options, self._wants_hints = source, options, wants_hints
        self._points: dict[bool, Cells | Positions] = {
            quantises: Positions(source) if quantises else Cells(source)
            for quantises in {codec.quantises for codec in codecs}
        }
        self._jobs = {codec.name: self._job(codec) for codec in codecs if self._points[codec.quantises].count}
        able = [codec for codec in codecs if codec.name in self._jobs]
        bidders = able if options.geometry is None else []
        # A method of this object would make a cycle, which keeps the chunk in memory until the next collection.
        side_bits = functools.partial(_remainder_bits, self._points)
        self._contest = Contest([(codec, self._jobs[codec.name]) for codec in bidders], side_bits)
        self._codecs = self._contest.bidders if options.geometry is None else able
        self._wanted: dict[str, Sequence[str]] = {}

    def context(self, attributes: Sequence[str]) -> Sequence[str]:
        """The attributes to code first: those of the lowest bidder that asks for any."""
        self._wanted = {codec.name: codec.context(attributes) for codec in self._codecs}
        return next(filter(None, self._wanted.values()), ())

    def encode(self, context: Mapping[str, np.ndarray]) -> Geometry:
        """The smallest stream, which unless a codec is named never outgrows the raw positions."""
        if self._codecs and self._options.geometry is not None:
            return self._encode_by(self._codecs[0], context)
        best: Geometry | None = None
        bits_to_beat = 8 * (3 * self._source.count * self._source.dtype.itemsize + LARGEST_EXCESS_BYTES)
        for codec in self._contest.runners(lambda: bits_to_beat):  # noqa: B023 (it follows the loop's updates)
            geometry = self._encode_by(codec, context)
            if (bits := stored_bits(geometry.stream)) < bits_to_beat:
                best, bits_to_beat = geometry, bits
        return best or self._store_raw()

    def _store_raw(self) -> Geometry:
        positions, writer = self._source.positions(), Writer()
        side.write_unplaced(writer, np.arange(len(positions)), positions)
        stream = Stream((POSITIONS,), (), None, None, (), checksum_of([positions]), writer.finish(), b"")
        return Geometry(stream, positions, None, {})

    def _encode_by(self, codec: GeometryCodec, context: Mapping[str, np.ndarray]) -> Geometry:
        points = self._points[codec.quantises]
        context = {name: values for name, values in context.items() if name in self._wanted[codec.name]}
        job = replace(
            self._jobs[codec.name], context={name: take_rows(values, points.placed) for name, values in context.items()}
        )
        encoded = codec.encode(job)
        order = encoded.order
        if order is not None and (job.keep_order or len(order) != job.count):
            raise PluginError(f"the geometry codec {codec.name!r} did not keep the points as it was asked to")

        # Rows with no cell stay in place if the others do, and otherwise come last.
        stored_at = points.unplaced if order is None else np.arange(job.count, self._source.count)
        unplaced, writer = self._source.positions(points.unplaced), Writer()
        side.write_unplaced(writer, stored_at, unplaced)
        if isinstance(points, Cells):
            placed = points.restore(writer, order)
        elif encoded.decoded is not None:
            Scheme(Mode.CODEC).write(writer)
            placed = encoded.decoded[POSITIONS]
        else:
            raise PluginError(f"the geometry codec {codec.name!r} quantises, but did not say to what")
        positions = side.with_unplaced(placed, stored_at, unplaced)
        if order is not None and not isinstance(points.placed, slice):
            order = np.concatenate([points.placed[order], points.unplaced])
        stream = stream_of(StreamPlan((POSITIONS,), tuple(context)), codec, encoded, [positions], writer.finish())
        return Geometry(stream, positions, order, _hints_of_all_rows(job.hints, stored_at))

    def _job(self, codec: GeometryCodec) -> GeometryJob:
        points = self._points[codec.quantises]
        return GeometryJob(
            **job_basics(codec, points.count, self._options.workers, self._options.extra),
            **points.job_fields,
            wants_hints=self._wants_hints,
            keep_order=self._options.keep_order,
            precision=self._options.precision,
        )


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
        context = {
            name: np.delete(values, rows, axis=0) if len(rows) else values for name, values in job.context.items()
        }
        result = codec.decode(replace(job, count=count, context=context, origin=scheme.origin))
        if result.shape != (count, 3) or result.dtype != (dtype if scheme.mode == Mode.CODEC else np.int64):
            raise DamagedFileError(f"expected {count:,} points from {codec.name!r}, found {result.dtype}{result.shape}")
        placed = result if scheme.mode == Mode.CODEC else side.read_positions(reader, scheme, result, dtype)
    reader.finish()
    job.hints.update(_hints_of_all_rows(job.hints, rows))
    return side.with_unplaced(placed, rows, unplaced)


def _remainder_bits(kinds: Mapping[bool, Cells | Positions], codec: GeometryCodec, closely: bool) -> float:
    points = kinds[codec.quantises]
    return points.remainder_bits(closely) if isinstance(points, Cells) else 0


def _hints_of_all_rows(hints: Mapping[str, np.ndarray], unplaced_rows: np.ndarray) -> dict[str, np.ndarray]:
    def blanks(values: np.ndarray) -> np.ndarray:
        return np.full((len(unplaced_rows), *values.shape[1:]), -(values.dtype.kind in "iu")).astype(values.dtype)

    return {name: side.with_unplaced(values, unplaced_rows, blanks(values)) for name, values in hints.items()}
