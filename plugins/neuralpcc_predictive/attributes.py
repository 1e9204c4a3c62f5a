"""Encodes and decodes the fields of a `predictive` stream: by tokens where values recur, else by their neighbours."""

import math
from collections.abc import Mapping
from enum import IntEnum
from itertools import pairwise

import numpy as np

from neuralpcc_predictive import RETURNS, TIME
from neuralpcc_predictive.numbers import MOST_COLUMNS, Restorer, whole_numbers
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.strand import MOST_CHANNELS
from neuralpcc_predictive.tokens import Tokens
from neuralpcc_predictive.values import read_values, write_values
from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.distributions import rough_entropy
from o3d_neuralpcc.coding.floats import as_numbers
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import AttributeJob, DecodeJob, Encoded

_PACKED_COLOURS = ("rgb", "rgba")
_FEWEST_CHANGES = 0.002  # of the rows; a field that changes less is cheaper as runs
_MEASURED_BITS = 1.2  # a row, by tokens; a field that costs more is taken for a measurement
_HEADER_BITS, _PRICED_COLUMNS = 160, 4
_SHARE_LEFT, _SHARE_LEFT_BY_PATCHES = 0.8, 0.5
_SHARE_LEFT_OF_TIMES = 0.6  # a step does not show how near a time is to one a few rows back


class Method(IntEnum):
    TOKENS = 0
    VALUES = 1
    PAIRS = 2
    """Tokens for two fields of bytes at once."""


def bid(job: AttributeJob) -> float | None:
    ((name, field),) = job.fields.items()
    sample = table_of(name, np.array(sample_rows(field)))
    if not 0 < sample.shape[1] <= MOST_COLUMNS:
        return None
    changes = np.count_nonzero(sample[1:] != sample[:-1])
    if name in RETURNS and changes:
        return 0  # the two go together, and every other field gains from them
    if changes < _FEWEST_CHANGES * sample.size:
        return None
    columns = whole_numbers(head := Writer(), sample, name != TIME).T
    remainder = Restorer.read(Reader(head.finish()), sample.dtype, *sample.shape).remainder
    priced = columns[:_PRICED_COLUMNS]
    later = (min(_rough_bits(column), _rough_bits(column - before)) for before, column in pairwise(priced))
    bits = math.fsum([_rough_bits(priced[0]), *later]) * len(columns) / len(priced)
    has_patches = len(columns) > 1 and not job.is_fast
    share = _SHARE_LEFT_OF_TIMES if name == TIME else _SHARE_LEFT_BY_PATCHES if has_patches else _SHARE_LEFT
    # A scan's own codecs know its lasers, and so do better than this one, wherever they bid.
    bits *= 1.2 if "laser" in job.hints else share
    return _HEADER_BITS * len(priced) + job.count * (bits + 8 * len(remainder) / len(sample))


def table_of(name: str, field: np.ndarray) -> np.ndarray:
    """A view of a C-contiguous field's numbers. PCL packs a colour's four bytes into one."""
    is_packed = name in _PACKED_COLOURS and field.nbytes == 4 * len(field)
    return np.ndarray((len(field), 4), np.uint8, field) if is_packed else as_numbers(field)


def _rough_bits(column: np.ndarray) -> float:
    """The entropy of the values or of the steps or, where those seldom recur, what the steps' sizes suggest."""
    steps, entropies = column[1:] - column[:-1], [_step_bits(column) + 2]
    for values in (column, steps):
        counts = np.unique(values, return_counts=True)[1]
        if 8 * len(counts) < len(values):
            entropies.append(rough_entropy(counts) / len(values))
    return min(entropies)


def _step_bits(column: np.ndarray) -> float:
    return float(np.frexp(column[1:] - column[:-1])[1].sum()) / len(column)


def encode(job: AttributeJob) -> Encoded:
    head, stream, pulses = Writer(), IntegerStream(), Pulses.of(job.context, job.count)
    tables = [
        whole_numbers(head, table_of(name, field), name not in (TIME, *RETURNS)) for name, field in job.fields.items()
    ]
    numbers, is_thorough = tables[0] if len(tables) == 1 else np.hstack(tables), not job.is_fast
    is_pair = len(tables) == numbers.shape[1] == 2 and not (numbers >> 8).any()
    columns, kinds = _columns(numbers[:, :1] << 8 | numbers[:, 1:] if is_pair else numbers, pulses)
    first = Tokens.best(columns[0], kinds, is_thorough) if columns else None
    # Only the fields that are coded after the geometry have the positions. A clock or a class is no measurement.
    may_measure = len(columns) == numbers.shape[1] and POSITIONS in job.context
    costs = (
        first[1] if first and not index else Tokens.best(column, kinds, False)[1]
        for index, column in enumerate(columns[:MOST_CHANNELS])
    )
    if may_measure and any(map(is_measured, columns, costs)):
        head.unsigned(Method.VALUES)
        models = write_values(head, job, numbers, pulses)
        return Encoded(stream.finish_before(head), models=models)
    head.unsigned(Method.PAIRS if is_pair else Method.TOKENS)
    for index, column in enumerate(columns):
        tokens, _ = first if first and index == 0 else Tokens.best(column, kinds, is_thorough)
        tokens.write(head, stream, column, kinds)
    return Encoded(stream.finish_before(head))


def decode(job: DecodeJob) -> Mapping[str, np.ndarray]:
    head = Reader(job.payload)
    stream, pulses = IntegerStream(head.block()), Pulses.of(job.context, job.count)
    blanks = [table_of(name, np.empty((1, *shape), dtype)) for name, (dtype, shape) in job.layouts.items()]
    widths = [blank.shape[1] for blank in blanks]
    restorers = [Restorer.read(head, blank.dtype, job.count, blank.shape[1]) for blank in blanks]
    method, width = head.unsigned(max(Method)), sum(widths)
    if method == Method.PAIRS and width == 2:
        pairs = Tokens.read(head, stream, pulses.kinds)
        numbers = np.column_stack([pairs >> 8, pairs & 255])
    elif not 0 < width <= MOST_COLUMNS:
        numbers = Tokens.read(head, stream, np.zeros(job.count * width, np.uint8)) if width else np.empty(0, np.int64)
    elif method == Method.VALUES:
        numbers = read_values(head, job, width, pulses)
    else:
        numbers = np.column_stack([Tokens.read(head, stream, pulses.kinds) for _ in range(width)])
    head.finish()
    tables = np.split(numbers.reshape(job.count, width), np.cumsum(widths[:-1], dtype=int), axis=1)
    return {
        name: np.ndarray((job.count, *shape), dtype, np.ascontiguousarray(restorer.table_of(table)))
        for (name, (dtype, shape)), restorer, table in zip(job.layouts.items(), restorers, tables, strict=True)
    }


def is_measured(column: np.ndarray, token_bits: float) -> bool:
    """Tokens cost much, and not far less than the steps' sizes suggest, as they do for a clock."""
    return token_bits > max(_MEASURED_BITS, 0.8 * _step_bits(sample_rows(column)))


def _columns(numbers: np.ndarray, pulses: Pulses) -> tuple[list[np.ndarray], np.ndarray]:
    """Also the kind of return that goes with each of a column's entries."""
    if numbers.shape[1] > MOST_COLUMNS:
        return [numbers.reshape(-1)], np.zeros(numbers.size, np.uint8)
    return [np.ascontiguousarray(column) for column in numbers.T], pulses.kinds
