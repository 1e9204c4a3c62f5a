"""A group of a measurement's columns as the strands that code it, and back."""

from collections.abc import Callable, Iterator

import numpy as np

from neuralpcc_predictive.neighbours import Cells, cell_shift
from neuralpcc_predictive.patches import VALUE_BITS
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.strand import PATCHES, VALUES, Strand
from neuralpcc_predictive.strands import MOST_VALUE, stored_units, usual_units
from neuralpcc_predictive.views import PIXEL_SHIFT, Kind, sweep_order
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.planes import read_integers, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer

_POINTS_A_CELL = 2.5
_MODELLED_BITS = 12  # of a usual step; the bits below them are noise, and are stored as they are


def strands_of(head: Writer, group: np.ndarray, kind: Kind, cells: Cells, pulses: Pulses) -> Iterator[Strand]:
    """In patches, one has all the columns. In rows, each column has its own."""
    if kind == Kind.ROWS:
        shift = cell_shift(cells, 3, _POINTS_A_CELL)
        for column in range(group.shape[1]):
            yield row_strand(head, group[:, column : column + 1], cells, pulses)._replace(shift=shift)
        return
    order = sweep_order(cells)
    values, highest, _ = _reduced(head, group.take(order, axis=0), 0, 2**VALUE_BITS - 1)
    yield _patch_strand(values, kind, cells.take(order, axis=0))._replace(highest=highest)


def row_strand(head: Writer, group: np.ndarray, cells: Cells, pulses: Pulses) -> Strand:
    units = usual_units(group)
    noise_bits = int(4 * units.min()).bit_length() - _MODELLED_BITS
    values, highest, low_bits = _reduced(head, np.array(group, order="C"), noise_bits, MOST_VALUE)
    return Strand.of(VALUES, values, cells, pulses)._replace(highest=highest, units=stored_units(units / 2**low_bits))


def read_group(
    head: Reader, width: int, kind: Kind, cells: Cells, pulses: Pulses, fill: Callable[[Strand], None]
) -> np.ndarray:
    """The inverse of `strands_of`. `fill` reads a strand's values."""
    if kind == Kind.ROWS:
        return np.hstack([read_rows(head, 1, cells, pulses, fill) for _ in range(width)])
    order, rows = sweep_order(cells), np.empty(len(cells), np.int64)
    rows[order] = np.arange(len(cells))
    strand = _patch_strand(np.zeros((len(cells), width), np.int64), kind, cells.take(order, axis=0))
    return _restored(head, strand, fill).take(rows, axis=0)


def read_rows(head: Reader, width: int, cells: Cells, pulses: Pulses, fill: Callable[[Strand], None]) -> np.ndarray:
    return _restored(head, Strand.of(VALUES, np.zeros((len(cells), width), np.int64), cells, pulses), fill)


def _patch_strand(values: np.ndarray, kind: Kind, cells: Cells) -> Strand:
    no_pulses = Pulses(np.empty(0, np.uint8), np.empty(0, np.uint8), np.empty(0, np.float32))
    strand = Strand.of(PATCHES, values, cells, no_pulses)
    if kind == Kind.PLAN:  # an aerial survey, where learning from every batch takes an eighth longer for 0.1%
        return strand
    return strand._replace(shift=PIXEL_SHIFT if kind == Kind.IMAGE else 0, batches_a_lesson=1)


def _reduced(head: Writer, values: np.ndarray, noise_bits: int, most_value: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Take low bits and each column's least value off, in place, and write them. Also return what was done."""
    least, most = _extent(values)
    span = max(high - low for low, high in zip(least.tolist(), most.tolist(), strict=True))
    low_bits = max(noise_bits, (span // most_value).bit_length())
    head.unsigned(low_bits)
    for value in (least >> low_bits).tolist():
        head.signed(value)
    if low_bits:
        write_integers(head, (values & (1 << low_bits) - 1).reshape(-1))
        values >>= low_bits
    _add(values, -(least >> low_bits))
    return values, (most >> low_bits) - (least >> low_bits), low_bits


def _restored(head: Reader, strand: Strand, fill: Callable[[Strand], None]) -> np.ndarray:
    values, low_bits = strand.values, head.unsigned(62)
    least = np.array([head.signed() for _ in range(values.shape[1])], np.int64)
    noise = read_integers(head, values.size).reshape(values.shape) if low_bits else 0
    fill(strand)
    _add(values, least)
    return (values << low_bits) + noise if low_bits else values


@kernel
def _extent(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    least, most = np.empty(values.shape[1], np.int64), np.empty(values.shape[1], np.int64)
    for column in range(values.shape[1]):
        low = high = values[0, column]
        for row in range(len(values)):
            low, high = min(low, values[row, column]), max(high, values[row, column])
        least[column], most[column] = low, high
    return least, most


@kernel
def _add(values: np.ndarray, offsets: np.ndarray) -> None:
    """NumPy is slow along a short last axis."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            values[row, column] += offsets[column]
