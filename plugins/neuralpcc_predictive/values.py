"""Measurements, such as intensity and colour: up to three columns at a time, from their neighbours in space."""

import math
from collections.abc import Iterator

import numpy as np

from neuralpcc_predictive.model import MODELS
from neuralpcc_predictive.neighbours import Cells, cell_shift
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.strand import MOST_CHANNELS, VALUES, Strand
from neuralpcc_predictive.strands import MOST_VALUE, read_strands, stored_units, usual_units, write_strands
from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.jit import float64, int64, kernel
from o3d_neuralpcc.coding.lattice_search import spread_sample
from o3d_neuralpcc.coding.planes import read_integers, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import DecodeJob, Job
from o3d_neuralpcc.errors import DamagedFileError

_POINTS_A_CELL = 2.5
_MODELLED_BITS = 12  # of a usual step; the bits below them are noise, and are stored as they are
_SPACE_BITS, _EXPONENT_LIMIT = 26, 200


def write_values(head: Writer, job: Job, numbers: np.ndarray, pulses: Pulses) -> tuple[str, ...]:
    """Return the hash of the model, if one was used."""
    strands = value_strands(head, numbers, None if job.is_fast else job.context[POSITIONS], pulses)
    given = MODELS.own(job.options.get("weights"))
    return [write_strands(head, job, strand, given) for strand in strands][-1]


def value_strands(head: Writer, numbers: np.ndarray, positions: np.ndarray | None, pulses: Pulses) -> Iterator[Strand]:
    """Each group of columns, counted from its least value and less any bits of noise. Those go into `head`."""
    cells, shift = numbers, 0
    if positions is not None:
        origin, exponent = _space_of(positions)
        head.triple(origin, 0.0)
        head.signed(exponent)
        cells = _cells_in(positions, origin, exponent)
        shift = cell_shift(cells, 3, _POINTS_A_CELL)
    for columns in _groups(numbers.shape[1]):
        group = numbers.take(columns, axis=1) if numbers.shape[1] > 1 else numbers
        units, least, most = usual_units(group), int(group.min()), int(group.max())
        low_bits = max(int(4 * units.min()).bit_length() - _MODELLED_BITS, ((most - least) // MOST_VALUE).bit_length())
        least, most = least >> low_bits, most >> low_bits
        head.unsigned(low_bits)
        head.signed(least)
        if low_bits:
            write_integers(head, (group & (1 << low_bits) - 1).reshape(-1))
        strand = Strand.of(VALUES, (group >> low_bits if low_bits else group) - least, cells, pulses)
        yield strand._replace(
            highest=np.full(len(columns), most - least), units=stored_units(units / 2**low_bits), shift=shift
        )


def read_values(head: Reader, job: DecodeJob, width: int, pulses: Pulses) -> np.ndarray:
    cells = numbers = np.empty((job.count, width), np.int64)
    if job.models:
        if POSITIONS not in job.context:
            raise DamagedFileError("a field is coded by its neighbours, and has no positions to find them by")
        origin, exponent = head.triple(0.0), min(max(head.signed(), -_EXPONENT_LIMIT), _EXPONENT_LIMIT)
        cells = _cells_in(job.context[POSITIONS], origin, exponent)
    for columns in _groups(width):
        group, low_bits, least = np.zeros((job.count, len(columns)), np.int64), head.unsigned(62), head.signed()
        noise = read_integers(head, group.size).reshape(group.shape) if low_bits else 0
        read_strands(head, job, Strand.of(VALUES, group, cells, pulses))
        numbers[:, columns] = (group + least << low_bits) + noise
    return numbers


def _space_of(positions: np.ndarray) -> tuple[tuple[float, float, float], int]:
    """An origin, and the power of two that takes most of the positions to cells that an int32 holds."""
    sample = np.sort(spread_sample(positions, 512).astype(np.float64), axis=0)
    if len(sample) == 0:
        return (0.0, 0.0, 0.0), 0
    with np.errstate(all="ignore"):
        x, y, z = np.nan_to_num(sample[len(sample) // 2].astype(np.float32)).tolist()
        extent = float(np.nan_to_num(sample[len(sample) * 49 // 50] - sample[len(sample) // 50]).max())
    return (x, y, z), min(max(_SPACE_BITS - math.frexp(extent)[1], -_EXPONENT_LIMIT), _EXPONENT_LIMIT)


def _cells_in(positions: np.ndarray, origin: tuple[float, float, float], exponent: int) -> Cells:
    with np.errstate(invalid="ignore"):
        floats = np.require(
            positions if positions.dtype == np.float32 else positions.astype(np.float64, copy=False),
            requirements=["C", "W"],
        )
    return _cells(floats.reshape(-1), origin, math.ldexp(1, exponent)).reshape(-1, 3)


def _groups(width: int) -> list[list[int]]:
    """Of three columns the middle one goes first: green tells the most of the other colours."""
    groups = [list(range(first, min(first + MOST_CHANNELS, width))) for first in range(0, width, MOST_CHANNELS)]
    return [[group[1], group[0], group[2]] if len(group) == 3 else group for group in groups]


@kernel
def _cells(flat: np.ndarray, origin: tuple[float, float, float], scale: float) -> Cells:
    cells = np.empty(len(flat), np.int64)
    for row in range(len(flat) // 3):
        for axis in range(3):
            value = float64(flat[3 * row + axis])
            cell = ((value if abs(value) > 1e-30 else 0.0) - origin[axis]) * scale
            cells[3 * row + axis] = int64(cell) if abs(cell) < 2.0**29 else 0
    return cells
