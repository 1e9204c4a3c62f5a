"""Encodes and decodes an `echo` stream: the values in use, and each point's rank among them."""

import math
from collections.abc import Mapping

import numpy as np

from neuralpcc_sweep.echo_lists import intensity_beams, laser_order
from neuralpcc_sweep.fit_points import quantile, spread
from neuralpcc_sweep.model import MODELS
from neuralpcc_sweep.scan import NOISE_UNIT, noise_of, unit_of
from neuralpcc_sweep.sensor import Integers
from neuralpcc_sweep.walk import Beams
from o3d_neuralpcc.coding.distributions import rough_entropy
from o3d_neuralpcc.coding.levels import Levels
from o3d_neuralpcc.coding.models import hash_of
from o3d_neuralpcc.coding.planes import read_integers, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import AttributeJob, DecodeJob, Encoded, Job
from o3d_neuralpcc.errors import DamagedFileError, OptionError

_SHARE_LEFT = 0.85  # of the entropy of the steps along a laser, in real scans
_LEAST_BITS_A_POINT = 0.5  # the network has not learnt the fields that cost less, such as labels
_MODELLED_BITS = 6  # of the noise; the network has seen none wider, so the bits below them are stored as they are


def bid(job: AttributeJob) -> float | None:
    (values,) = job.fields.values()
    if not _applies(values.dtype, values.shape[1:], job) or (levels := _levels_of(job)) is None:
        return None
    order, _ = job.notes["order"] = laser_order(job.hints["laser"], job.hints["tick"])
    firsts = spread(job.count - 1)
    counts = np.unique(levels.ranks[order[firsts + 1]] - levels.ranks[order[firsts]], return_counts=True)[1]
    entropy = rough_entropy(counts) / len(firsts)
    return job.count * max(_SHARE_LEFT * entropy, _LEAST_BITS_A_POINT) + 8 * len(levels.to_bytes()) + 256


def encode(job: AttributeJob) -> Encoded:
    ((name, values),) = job.fields.items()
    if not _applies(values.dtype, values.shape[1:], job) or (levels := _levels_of(job)) is None:
        raise OptionError(
            f"echo cannot code {name!r}: it needs recurring numbers, one a point, and a scan that sweep fits"
        )
    model_file = MODELS.chosen(job.options.get("weights"))
    network = MODELS.parse(model_file).intensity
    order, sizes = job.notes.get("order") or laser_order(job.hints["laser"], job.hints["tick"])
    ranks = levels.ranks.take(order)
    usual, noise, payload = int(quantile(ranks[spread(job.count)])), noise_of(ranks), Writer()
    payload.block(levels.to_bytes())
    payload.unsigned(usual)
    payload.unsigned(noise)
    if low_bits := _low_bits(noise):
        write_integers(payload, (ranks & (1 << low_bits) - 1).astype(np.int64))
    beams = _beams(job, ranks >> low_bits, len(levels.values) - 1, usual, noise, order, sizes)
    for data in job.workers.map(lambda strand: strand.encode(network), beams.strands()):
        payload.block(data)
    return Encoded(payload.finish(), models=(hash_of(model_file),))


def decode(job: DecodeJob) -> Mapping[str, np.ndarray]:
    (name, (dtype, shape)), *others = job.layouts.items()
    if others or len(job.models) != 1 or not _applies(dtype, shape, job):
        raise DamagedFileError(f"{name!r} is stored by echo, which needs one number a point and a sweep's lasers")
    network, payload = MODELS.find(job.models[0], job.options.get("weights")).intensity, Reader(job.payload)
    values = Levels.read_values(payload.block(), dtype, job.count)
    usual, noise = payload.unsigned(len(values) - 1), payload.unsigned(2**40)
    order, sizes = laser_order(job.hints["laser"], job.hints["tick"])
    ranks, field = np.zeros(job.count, np.int32), np.empty(job.count, dtype)
    low_bits = _low_bits(noise)
    low = read_integers(payload, job.count) if low_bits else 0
    strands = [
        (strand, payload.block())
        for strand in _beams(job, ranks, len(values) - 1, usual, noise, order, sizes).strands()
    ]
    payload.finish()
    job.workers.map(lambda part: part[0].decode(network, part[1]), strands)
    field[order] = values.take((ranks << low_bits) + low, mode="clip")
    return {name: field.reshape(job.count, *shape)}


def _applies(dtype: np.dtype, shape: tuple[int, ...], job: Job) -> bool:
    return math.prod(shape) == 1 and dtype.kind in "iuf" and dtype.itemsize <= 8 and "sighting" in job.hints


def _levels_of(job: AttributeJob) -> Levels | None:
    if "levels" not in job.notes:
        job.notes["levels"] = Levels.of(next(iter(job.fields.values())))
    return job.notes["levels"]


def _beams(
    job: Job, ranks: Integers, highest: int, usual: int, noise: int, order: np.ndarray, sizes: np.ndarray
) -> Beams:
    """`ranks` lack their low bits, and the three figures after them do not."""
    low_bits, sightings = _low_bits(noise), job.hints["sighting"].take(order, axis=0)
    return intensity_beams(ranks, highest >> low_bits, usual >> low_bits, unit_of(noise >> low_bits), sizes, sightings)


def _low_bits(noise: int) -> int:
    return min(max(int(noise * NOISE_UNIT).bit_length() - _MODELLED_BITS, 0), 16)
