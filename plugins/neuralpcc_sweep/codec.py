"""Encodes and decodes a `sweep` stream: the scan's outline, rows and ranges, and what the model leaves open."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import partial

import numpy as np

from neuralpcc_sweep.compensation import FINE_PRECISION, compensated, find_compensation
from neuralpcc_sweep.digits import Digits, as_floats, rows_beyond
from neuralpcc_sweep.fit import Fit, fit_scan
from neuralpcc_sweep.fit_frame import Start, find_starts
from neuralpcc_sweep.fit_polish import polished
from neuralpcc_sweep.model import MODELS, Model
from neuralpcc_sweep.outline import read_outline, storable, write_outline
from neuralpcc_sweep.quantise import quantise_closely, quantise_within
from neuralpcc_sweep.remainder import Remainder
from neuralpcc_sweep.rows import in_plain_order, read_dither, read_rows, sources_of, write_dither, write_rows
from neuralpcc_sweep.scan import Scan
from neuralpcc_sweep.sensor import Floats
from neuralpcc_sweep.strays import read_strays, write_strays
from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.floats import apply_corrections, write_corrections
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.models import hash_of
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import DecodeJob, Encoded, GeometryJob, Job
from o3d_neuralpcc.errors import DamagedFileError

_LATTICE_MISSES = 8.0  # a precision under this many of the fit's misses may be as fine as the file's own lattice


class Form(IntEnum):
    STRAYS = 0
    """No sensor fits, so every point is a stray."""
    NUDGED = 1
    """A point is where the model puts it, but for a few that are nudged by whole steps to keep the precision."""
    DIGITS = 2
    """A point is the model's plus a remainder."""
    COMPENSATED = 3
    """A stream of another form holds the scan as it was before it was compensated for motion."""


def starts_of(job: GeometryJob) -> Iterator[Start]:
    """They are found on demand, and once for the bid and the encoder."""
    assert job.positions is not None
    job.notes["starts"], starts = itertools.tee(job.notes.get("starts") or find_starts(as_floats(job.positions)))
    return starts


def encode(job: GeometryJob) -> Encoded:
    assert job.positions is not None
    may_be_compensated = min(job.precision or [0]) < FINE_PRECISION and not job.lattice and not job.find_grid()
    if not (may_be_compensated and (found := find_compensation(floats := as_floats(job.positions)))):
        return _encode(job)
    (motion, grid, rounded), head, kind = found, Writer(), Digits(None, floats.itemsize < 8)
    inner = _encode(replace(job, positions=rounded, precision=None, keep_order=True, find_grid=lambda: grid, notes={}))
    head.unsigned(Form.COMPENSATED)
    kind.write(head)
    head.block(inner.payload)
    for term in motion:
        head.real(term)
    _float_remainder(kind, kind.of(floats), rounded, motion).write(
        head, job.workers, float(np.spacing(floats.dtype.type(4)))
    )
    return Encoded(IntegerStream().finish_before(head), models=inner.models, decoded={POSITIONS: job.positions})


def decode(job: DecodeJob) -> np.ndarray:
    head = Reader(job.payload)
    head.block()
    if head.unsigned(max(Form)) != Form.COMPENSATED:
        return _decode(job)
    kind = Digits.read(head)
    rounded = _decode(replace(job, payload=head.block(), layouts={POSITIONS: (kind.dtype, (3,))}))
    motion, digits = np.array([head.real() for _ in range(6)]), np.zeros(rounded.shape, np.int64)
    _float_remainder(kind, digits, rounded, motion).read(head, job.workers)
    head.finish()
    with np.errstate(all="ignore"):
        return kind.settled(kind.values_of(digits), job.layouts[POSITIONS][0])


def _float_remainder(kind: Digits, digits: np.ndarray, rounded: np.ndarray, motion: Floats) -> Remainder:
    return Remainder(kind, digits, compensated(rounded, motion), np.zeros(len(digits), np.int32), 0)


def _encode(job: GeometryJob) -> Encoded:
    assert job.positions is not None
    model_file, precision = MODELS.chosen(job.options.get("weights")), min(job.precision or [0])
    source, fit, order = job.positions, fit_scan(starts_of(job), precision), None
    if fit is not None and not job.keep_order:
        fit, order = in_plain_order(fit, job.count)
        source = source.take(order, axis=0)
    floats, head, stream = as_floats(source), Writer(), IntegerStream()
    form, kind, scan = _plan(job, floats, fit)
    head.unsigned(form)
    kind.write(head)
    rows, values = np.empty(0, np.int64), np.empty((0, 3), kind.dtype)
    if fit is not None and scan is not None:
        rows = fit.points.rows
        values = _write_scan(
            job, head, stream, MODELS.parse(model_file), form, kind, fit, scan, floats.take(rows, axis=0)
        )

    sources, strays = sources_of(rows, job.count)
    stray_digits = kind.of(floats.take(strays, axis=0))
    write_strays(head, stream, stray_digits, strays, job.count)
    positions = _positions(job, kind, scan, values, stray_digits, sources, source.dtype)
    # Rare faults, such as the sign of a zero or a rounding past the bound, are put right to the bit.
    wanted = source
    if kind.step:
        faulty, wanted = rows_beyond(as_floats(positions), floats, precision), positions.copy()
        wanted[faulty] = source[faulty]
    write_corrections(head, wanted, positions)
    return Encoded(
        stream.finish_before(head), order, (hash_of(model_file),) if scan else (), decoded={POSITIONS: wanted}
    )


def _decode(job: DecodeJob) -> np.ndarray:
    head = Reader(job.payload)
    stream, form, kind = IntegerStream(head.block()), Form(head.unsigned(Form.DIGITS)), Digits.read(head)
    if len(job.models) != (form != Form.STRAYS) or (form == Form.NUDGED and not kind.step):
        raise DamagedFileError("a stream of sweep does not fit its form")
    scan, rows, values = None, np.empty(0, np.int64), np.empty((0, 3), kind.dtype)
    with np.errstate(all="ignore"):  # a hostile sensor may overflow, and then fails the checksum
        if form != Form.STRAYS:
            model = MODELS.find(job.models[0], job.options.get("weights"))
            scan, rows, values = _read_scan(job, head, stream, model, form, kind)
        sources, strays = sources_of(rows, job.count)
        stray_digits = read_strays(head, stream, strays, job.count)
        positions = _positions(job, kind, scan, values, stray_digits, sources, job.layouts[POSITIONS][0])
    apply_corrections(head, positions)
    head.finish()
    return positions


def _plan(job: GeometryJob, floats: np.ndarray, fit: Fit | None) -> tuple[Form, Digits, Scan | None]:
    kind = Digits.within(job)
    if kind and fit and kind.step < _LATTICE_MISSES * fit.miss and (grid := job.find_grid()):
        kind = kind if kind.step > 1.2 * max(grid.steps) else None
    kind = kind or Digits.exact(job, floats)
    if fit is None:
        return Form.STRAYS, kind, None
    near = quantise_within(fit, kind.step) if kind.step else None
    if (scan := storable(near or quantise_closely(polished(fit), kind.step))) is None:
        return Form.STRAYS, kind, None
    return Form.NUDGED if near else Form.DIGITS, kind, scan


def _write_scan(
    job: GeometryJob,
    head: Writer,
    stream: IntegerStream,
    model: Model,
    form: Form,
    kind: Digits,
    fit: Fit,
    scan: Scan,
    truth: np.ndarray,
) -> np.ndarray:
    """Return the points as they will decode, in laser order."""
    write_outline(head, stream, scan)
    for data in _run(job, [partial(strand.encode, model.range) for strand in scan.beams.strands()]):
        head.block(data)
    plain = write_rows(head, stream, scan, fit.by_firing, fit.place, fit.points.rows, job.count)
    write_dither(head, stream, scan, plain)
    placed = scan.place()
    if form == Form.DIGITS:
        digits = kind.of(truth)
        Remainder(kind, digits, placed, scan.ranges, scan.usual).write(head, job.workers, fit.miss)
        return kind.values_of(digits)
    nudged = rows_beyond(placed, truth, kind.step)
    nudges = np.rint((truth[nudged] - placed[nudged]) / kind.step).astype(np.int64)
    stream.write_places(head, nudged)
    stream.write(nudges)
    placed[nudged] += nudges * kind.step
    return placed


def _read_scan(
    job: DecodeJob, head: Reader, stream: IntegerStream, model: Model, form: Form, kind: Digits
) -> tuple[Scan, np.ndarray, np.ndarray]:
    """Also return the points' rows, and the points."""
    scan = read_outline(head, stream, job.count)
    _run(job, [partial(strand.decode, model.range, head.block()) for strand in scan.beams.strands()])
    rows, plain = read_rows(head, stream, scan, job.count)
    scan = replace(scan, dither=read_dither(head, stream, scan, plain))
    placed = scan.place()
    if form == Form.DIGITS:
        digits = np.zeros(placed.shape, np.int64)
        Remainder(kind, digits, placed, scan.ranges, scan.usual).read(head, job.workers)
        return scan, rows, kind.values_of(digits)
    nudged = stream.read_places(head, len(rows))
    placed[nudged] += stream.read(3 * len(nudged)).reshape(-1, 3) * kind.step
    return scan, rows, placed


def _run(job: Job, tasks: Sequence[Callable[[], bytes | None]]) -> list[bytes]:
    return [data or b"" for data in job.workers.map(lambda task: task(), tasks)]


def _positions(
    job: Job,
    kind: Digits,
    scan: Scan | None,
    values: np.ndarray,
    stray_digits: np.ndarray,
    sources: np.ndarray,
    dtype: np.dtype,
) -> np.ndarray:
    """Put the scan's points and the strays into their rows, and leave the hints."""

    def in_rows(of_points: np.ndarray, of_strays: np.ndarray) -> np.ndarray:
        return (np.concatenate([of_points, of_strays]) if len(of_strays) else of_points).take(sources, axis=0)

    if scan is not None and job.wants_hints:
        none = np.full(len(stray_digits), -1, np.int32)
        job.hints["laser"], job.hints["tick"] = in_rows(scan.laser, none), in_rows(scan.column, none)
        job.hints["sighting"] = in_rows(scan.sightings(), np.zeros(stray_digits.shape, np.float32))
    with np.errstate(over="ignore"):
        return in_rows(kind.settled(values, dtype), kind.settled(kind.values_of(stray_digits), dtype))
