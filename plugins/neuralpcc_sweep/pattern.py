"""The `pattern` codec as the pipeline sees it: which fields it takes, and in which form it stores them."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.floats import bits_of, from_bits, narrowed
from o3d_neuralpcc.coding.planes import integers_size, read_integers, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import AttributeCodec, AttributeJob, DecodeJob, Encoded, StreamPlan
from o3d_neuralpcc.errors import DamagedFileError

MOST_LASERS = 2**15
TRIAL_RUNS = 4
TRIAL_RUN_ROWS = 384  # a few firings of the widest sensors
MOST_REVERSALS = 0.05
"""The share of a laser's steps that may go against the rest, as at the end of a turn or where the laser is wrong."""


class Form(IntEnum):
    WORDS = 0
    PATTERN = 1
    WIDENED_PATTERN = 2


class PatternCodec(AttributeCodec):
    """Rings, timestamps and other fields that follow from a LiDAR's scan pattern, bit for bit."""

    name = "pattern"
    version = 1

    def plan(self, fields: Sequence[str], attributes: Sequence[str]) -> Sequence[StreamPlan]:
        return [StreamPlan((name,), (POSITIONS,)) for name in fields]

    def bid(self, job: AttributeJob) -> float | None:
        (values,) = job.fields.values()
        if not _applies(values.dtype, values.shape[1:], job.hints):
            return None
        if not _runs_one_way(values.reshape(-1), job.hints["laser"]):
            return None
        # The tables are most of the payload, and no sample tells their size.
        encoded = job.notes["encoded"] = self.encode(job)
        return None if encoded.payload[0] == Form.WORDS else 8 * len(encoded.payload)

    def encode(self, job: AttributeJob) -> Encoded:
        if "encoded" in job.notes:
            return job.notes["encoded"]
        (values,) = job.fields.values()
        word, width = _word_layout(values.dtype, values.shape[1:])
        words = np.ndarray((job.count, width), word, values).T.reshape(-1).astype(np.int64)
        if _applies(values.dtype, values.shape[1:], job.hints):
            payload = _encode_pattern(values.reshape(-1), job.hints)
            if len(payload) < integers_size(words):
                return Encoded(payload)
        writer = Writer()
        writer.unsigned(Form.WORDS)
        write_integers(writer, words)
        return Encoded(writer.finish())

    def decode(self, job: DecodeJob) -> Mapping[str, np.ndarray]:
        reader, fields = Reader(job.payload), {}
        for name, (dtype, shape) in job.layouts.items():
            form = reader.unsigned(Form.WIDENED_PATTERN if dtype == np.float64 else Form.PATTERN)
            if form == Form.WORDS:
                word, width = _word_layout(dtype, shape)
                values = from_bits(read_integers(reader, job.count * width), word).reshape(width, job.count).T
            elif _applies(dtype, shape, job.hints):
                from neuralpcc_sweep.pattern_model import read_field

                stored = np.dtype(np.float32) if form == Form.WIDENED_PATTERN else dtype
                with np.errstate(invalid="ignore"):
                    values = read_field(reader, stored, job.hints["laser"], job.hints["tick"]).astype(dtype, copy=False)
            else:
                raise DamagedFileError(f"{name!r} is stored by a scan pattern that the geometry does not give")
            fields[name] = np.ndarray((job.count, *shape), dtype, np.ascontiguousarray(values))
        reader.finish()
        return fields


def _applies(dtype: np.dtype, shape: tuple[int, ...], hints: Mapping[str, np.ndarray]) -> bool:
    """Whether a field has one number a row, and the geometry found lasers."""
    is_number = math.prod(shape) == 1 and dtype.kind in "iufmM" and dtype.itemsize <= 8
    return is_number and "laser" in hints and "tick" in hints and 0 <= hints["laser"].max() < MOST_LASERS


def _runs_one_way(values: np.ndarray, laser: np.ndarray) -> bool:
    """Whether a field varies, yet does not both rise and fall along a laser, as a measurement would."""
    starts = np.arange(TRIAL_RUNS)[:, None] * (len(values) // TRIAL_RUNS)
    rows = (starts + np.arange(min(TRIAL_RUN_ROWS, len(values) // TRIAL_RUNS))).reshape(-1)
    rows = rows[laser[rows].astype(np.int16).argsort(kind="stable")]
    lasers, sample = laser[rows], values[rows]
    along = (lasers[1:] == lasers[:-1]) & (lasers[1:] >= 0) & (rows[1:] - rows[:-1] < TRIAL_RUN_ROWS)
    rises, falls = (np.count_nonzero(along & way(sample[1:], sample[:-1])) for way in (np.greater, np.less))
    if min(rises, falls) > MOST_REVERSALS * np.count_nonzero(along):
        return False
    return bool((bits_of(values) != bits_of(values)[0]).any())


def _encode_pattern(values: np.ndarray, hints: Mapping[str, np.ndarray]) -> bytes:
    from neuralpcc_sweep.pattern_model import write_field

    narrow = narrowed(values)
    writer = Writer()
    writer.unsigned(Form.PATTERN if narrow is values else Form.WIDENED_PATTERN)
    write_field(writer, narrow, hints["laser"], hints["tick"])
    return writer.finish()


def _word_layout(dtype: np.dtype, shape: tuple[int, ...]) -> tuple[np.dtype, int]:
    """The widest integers that a row divides into, and how many."""
    size = math.gcd(dtype.itemsize, 8)
    return np.dtype(f"i{size}"), math.prod(shape) * dtype.itemsize // size
