"""The outline of a scan in a stream: its sensor, its columns, and where each laser starts and how long it is."""

import math
from dataclasses import astuple, replace

import numpy as np

from neuralpcc_sweep.scan import Scan
from neuralpcc_sweep.sensor import LASER_TERMS, MOST_LASERS, POSE_TERMS, POWERS, Floats, Frame, Sensor
from o3d_neuralpcc.coding.integers import IntegerStream, read_series, write_series
from o3d_neuralpcc.coding.lattice import COARSEST_STEP, FINEST_STEP
from o3d_neuralpcc.coding.mixture import MOST_VALUES
from o3d_neuralpcc.coding.wire import Reader, Writer, triple
from o3d_neuralpcc.errors import DamagedFileError

_USUAL_FRAME = (0.0, 0.0, 1.0)
_TERM_BITS, _EXPONENT_LIMIT = 62, 300


def storable(scan: Scan) -> Scan | None:
    """The scan as its outline will read back, or None if its steps are beyond what an outline holds."""
    if not _are_steps(scan.sensor.tick, scan.range_step):
        return None
    lasers = np.column_stack([_on_one_step(terms) for terms in scan.sensor.lasers.T])
    return replace(scan, sensor=replace(scan.sensor, lasers=lasers, pose=_on_one_step(scan.sensor.pose)))


def write_outline(head: Writer, stream: IntegerStream, scan: Scan) -> None:
    sensor = scan.sensor
    for number in (len(scan.sizes), len(scan.column_ticks), scan.longest, scan.usual, scan.noise):
        head.unsigned(number)
    for values, usual in zip(astuple(sensor.frame), _USUAL_FRAME, strict=True):
        head.triple(triple(values), usual)
    head.real(sensor.tick)
    head.real(scan.range_step)
    for terms in (*sensor.lasers.T, sensor.pose.ravel()):
        _write_terms(head, stream, terms)
    for values in (scan.sizes, scan.column[scan.sizes.cumsum() - scan.sizes], scan.column_ticks):
        write_series(head, stream, values)


def read_outline(head: Reader, stream: IntegerStream, most_points: int) -> Scan:
    """The ranges are still 0, and so are all columns but each laser's first."""
    lasers, columns, longest = head.unsigned(MOST_LASERS), head.unsigned(most_points), head.unsigned(MOST_VALUES - 1)
    usual, noise = head.unsigned(longest), head.unsigned(2**40)
    frame = Frame(*(np.array(head.triple(usual)) for usual in _USUAL_FRAME))
    tick, range_step = head.real(), head.real()
    terms = np.column_stack([_read_terms(head, stream, lasers) for _ in range(LASER_TERMS)])
    pose = _read_terms(head, stream, POWERS * POSE_TERMS).reshape(POWERS, POSE_TERMS)
    sizes, firsts, column_ticks = (read_series(head, stream, count) for count in (lasers, lasers, columns))
    has_points = lasers > 0 and sizes.min() > 0 and sum(sizes.tolist()) <= most_points
    if not (_are_steps(tick, range_step) and has_points and 0 <= firsts.min() <= firsts.max() < columns):
        raise DamagedFileError("the outline of a sweep is out of range")
    column, ranges = np.zeros((2, sizes.sum()), np.int32)
    column[sizes.cumsum() - sizes] = firsts
    sensor = Sensor(frame, terms, pose, tick)
    return Scan(sensor, sizes, column_ticks, column, np.empty(0, np.int64), range_step, ranges, longest, usual, noise)


def _are_steps(*steps: float) -> bool:
    return all(FINEST_STEP <= step <= COARSEST_STEP for step in steps)


def _on_one_step(terms: Floats) -> Floats:
    """Terms that are stored together may differ in size by more than an integer holds, as lengths and angles do."""
    exponent = max(math.frexp(np.abs(terms).max())[1] - _TERM_BITS, -_EXPONENT_LIMIT)
    return np.ldexp(np.rint(np.ldexp(terms, -exponent)), exponent)


def _write_terms(head: Writer, stream: IntegerStream, terms: Floats) -> None:
    """Multiples of a power of two, which is found again here."""
    ratios = [term.as_integer_ratio() for term in terms.tolist() if term]
    exponent = min(((top & -top).bit_length() - bottom.bit_length() for top, bottom in ratios), default=0)
    head.signed(exponent)
    write_series(head, stream, np.ldexp(terms, -exponent).astype(np.int64))


def _read_terms(head: Reader, stream: IntegerStream, count: int) -> Floats:
    step = math.ldexp(1, min(max(head.signed(), -_EXPONENT_LIMIT), _EXPONENT_LIMIT))
    return read_series(head, stream, count) * step
