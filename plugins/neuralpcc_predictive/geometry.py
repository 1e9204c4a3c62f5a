"""Encodes and decodes the cells of a `predictive` stream."""

import numpy as np

from neuralpcc_predictive import quick
from neuralpcc_predictive.model import MODELS
from neuralpcc_predictive.neighbours import Cells, cell_shift
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.spacing import read_rulers, restore_cells, write_rulers
from neuralpcc_predictive.strand import HEIGHT_FIRST, HEIGHT_LAST, Strand
from neuralpcc_predictive.strands import read_strands, stored_units, usual_units, write_strands
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import CELL_LIMIT, DecodeJob, Encoded, GeometryJob

_POINTS_A_CELL = 3.0
_SHARE_LEFT = 0.55  # of what the quick coder takes with no other field to help it
_FOLLOWING_PAYS = 0.97  # a scanner's order shows in a gain of at least this much
_HEADER_BITS = 400


def bid(job: GeometryJob) -> float | None:
    if not MODELS.suit(job.options.get("weights")):
        return None
    sample = write_rulers(Writer(), np.array(sample_rows(job.cells)))
    bits = min(_quick_bits(sample, Pulses.of({}, len(sample)))) * job.count / len(sample)
    return _HEADER_BITS + bits * (1 if job.is_fast else _SHARE_LEFT)


def encode(job: GeometryJob) -> Encoded:
    head = Writer()
    least, strand = cell_strand(write_rulers(head, job.cells), Pulses.of(job.context, job.count), not job.is_fast)
    head.unsigned(strand.task)
    for cell in least.tolist():
        head.signed(cell)
    models = write_strands(head, job, strand, job.options.get("weights"))
    return Encoded(head.finish(), models=models)


def decode(job: DecodeJob) -> Cells:
    head, cells = Reader(job.payload), np.zeros((job.count, 3), np.int64)
    rulers = read_rulers(head)
    task, least = head.unsigned(HEIGHT_LAST), [min(max(head.signed(), -CELL_LIMIT), CELL_LIMIT) for _ in range(3)]
    read_strands(head, job, Strand.of(task, cells, cells, Pulses.of(job.context, job.count)))
    head.finish()
    _move(cells, cells, *least)
    restore_cells(cells, rulers)
    return cells


def cell_strand(cells: Cells, pulses: Pulses, has_network: bool) -> tuple[np.ndarray, Strand]:
    """The least cell, and the cells counted from that."""
    sample_pulses = Pulses(*(np.array(sample_rows(array)) for array in pulses))
    following, plain = _quick_bits(np.array(sample_rows(cells)), sample_pulses)
    least, most = _extent(cells)
    moved = np.empty_like(cells)
    _move(cells, moved, *(-least).tolist())
    strand = Strand.of(HEIGHT_FIRST if following < _FOLLOWING_PAYS * plain else HEIGHT_LAST, moved, moved, pulses)
    if not has_network:
        return least, strand
    units = usual_units(moved)
    units[:2] = units[:2].mean() / (4 if strand.task == HEIGHT_FIRST else 1)
    return least, strand._replace(
        highest=most - least, units=stored_units(units), shift=cell_shift(moved, 2, _POINTS_A_CELL)
    )


def _quick_bits(sample: Cells, pulses: Pulses) -> list[int]:
    """When it follows the scanner, and when it does not."""
    return [8 * len(quick.encode(Strand.of(task, sample, sample, pulses))) for task in (HEIGHT_FIRST, HEIGHT_LAST)]


@kernel
def _extent(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    flat = cells.reshape(-1)
    (x, y, z) = (far_x, far_y, far_z) = flat[0], flat[1], flat[2]
    for row in range(len(cells)):
        x, y, z = min(x, flat[3 * row]), min(y, flat[3 * row + 1]), min(z, flat[3 * row + 2])
        far_x, far_y, far_z = max(far_x, flat[3 * row]), max(far_y, flat[3 * row + 1]), max(far_z, flat[3 * row + 2])
    return np.array([x, y, z]), np.array([far_x, far_y, far_z])


@kernel
def _move(cells: Cells, moved: Cells, x: int, y: int, z: int) -> None:
    for row in range(len(cells)):
        moved[row, 0], moved[row, 1], moved[row, 2] = cells[row, 0] + x, cells[row, 1] + y, cells[row, 2] + z
