"""Writes and reads a table of numbers, as strands on threads of their own."""

from collections.abc import Callable

import numpy as np

from neuralpcc_predictive import quick, walk
from neuralpcc_predictive.model import MODELS, weights_for
from neuralpcc_predictive.neighbours import MOST_SHIFT
from neuralpcc_predictive.patches import VALUE_BITS
from neuralpcc_predictive.strand import PATCHES, Strand
from o3d_neuralpcc.coding.models import hash_of
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import DecodeJob, Job
from o3d_neuralpcc.errors import DamagedFileError

MOST_VALUE = 2**62
_STRAND_ROWS, _FEWEST_SHARED_ROWS = 150_000, 20_000  # a strand learns alone, so a short one costs more bits
_UNIT_PARTS, _LEAST_UNIT = 4, 3


def usual_units(values: np.ndarray) -> np.ndarray:
    """A quarter of each channel's usual step from row to row."""
    steps = np.sort(np.abs(np.diff(sample_rows(values), axis=0, prepend=values[:1])), axis=0)
    return steps[len(steps) // 2].clip(0, 2**40) / 4


def stored_units(units: np.ndarray) -> np.ndarray:
    return (np.rint(units * _UNIT_PARTS).clip(_LEAST_UNIT) / _UNIT_PARTS).astype(np.float32)


def write_strands(head: Writer, job: Job, whole: Strand, given: object) -> tuple[str, ...]:
    """`given` names a model, or is None for the shipped one. Return the hash of the model, if one was used."""
    if job.is_fast:
        for block in job.workers.map(quick.encode, _split(whole)):
            head.block(block)
        return ()
    model_file = MODELS.chosen(given)
    for number in (*whole.highest, *(() if whole.task == PATCHES else (whole.shift, *whole.units * _UNIT_PARTS))):
        head.unsigned(int(number))
    weights = weights_for(MODELS.parse(model_file), whole)
    for block, _ in job.workers.map(
        lambda part: walk.encode(part, weights), _split(whole) if whole.highest.any() else []
    ):
        head.block(block)
    return (hash_of(model_file),)


def read_strands(head: Reader, job: DecodeJob, whole: Strand) -> None:
    """Fill in the values, which start as zeros."""
    decode: Callable[[Strand, bytes], None] = quick.decode
    if job.models:
        whole = _read_limits(head, whole)
        if not whole.highest.any():
            return
        weights = weights_for(MODELS.find(job.models[0], job.options.get("weights")), whole)

        def decode(part: Strand, data: bytes) -> None:
            walk.decode(part, weights, data)

    job.workers.map(lambda pair: decode(*pair), [(part, head.block()) for part in _split(whole)])


def _read_limits(head: Reader, whole: Strand) -> Strand:
    channels, most = range(whole.values.shape[1]), 2**VALUE_BITS if whole.task == PATCHES else MOST_VALUE
    whole = whole._replace(highest=np.array([head.unsigned(most) for _ in channels]))
    if whole.task == PATCHES:
        return whole
    shift, units = head.unsigned(MOST_SHIFT), np.array([head.unsigned(2**42) for _ in channels])
    if units.min() < _LEAST_UNIT:
        raise DamagedFileError("a channel's unit is out of range")
    return whole._replace(shift=shift, units=(units / _UNIT_PARTS).astype(np.float32))


def _split(whole: Strand) -> list[Strand]:
    rows = len(whole.values)
    count = max(rows // _STRAND_ROWS // 2 * 2, 1 + (rows >= _FEWEST_SHARED_ROWS))
    return [whole.rows(slice(rows * part // count, rows * (part + 1) // count)) for part in range(count)]
