"""A field as a clock reading plus a delay for each lane, and what corrects that to the bit.

A ring number has one reading, so it is all delay. A column number or a packet's time has no delays.
"""

import math

import numpy as np

from neuralpcc_sweep.pattern_columns import (
    CONTEXTS,
    Contexts,
    Longs,
    read_column,
    read_table,
    write_column,
    write_table,
)
from neuralpcc_sweep.pattern_fit import Fit, fit_pattern
from neuralpcc_sweep.pattern_layout import Integers, Layout, find_layout
from neuralpcc_sweep.pattern_steps import read_steps, write_steps
from o3d_neuralpcc.coding.adaptive import bit_length
from o3d_neuralpcc.coding.floats import bits_of, from_bits
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.planes import read_integers, sample_rows, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer

FINE_BITS = 6
"""Floats are modelled to this many bits below the last place of the largest, so that their rounding is foreseen."""
ROUNDING_CONTEXT_BITS = 4
TOLERANCE_ULPS = 3
MOST_EXPONENT = 100  # of the fixed point's unit, either way, so that no prediction is denormal
FIXED_LIMIT = 2.0**61
LEAST_BLANKS = 16

_DIGITS = {np.dtype(np.float32): 24, np.dtype(np.float64): 53}


def write_field(writer: Writer, values: np.ndarray, laser: np.ndarray, tick: np.ndarray) -> None:
    """Write one number for each row, of which at least one has a laser."""
    placed = laser >= 0
    blanks = bits_of(values)[~placed]
    # Some drivers leave all the fields of a miss blank.
    apart = len(blanks) >= LEAST_BLANKS and 2 * np.count_nonzero(blanks == blanks[len(blanks) // 2]) > len(blanks)
    writer.unsigned(int(apart))
    if apart:
        write_integers(writer, blanks.astype(np.int64))
        values, laser, tick = values[placed], laser[placed], tick[placed]
    _write_pattern(writer, values, laser, tick)


def read_field(reader: Reader, dtype: np.dtype, laser: np.ndarray, tick: np.ndarray) -> np.ndarray:
    if not reader.unsigned(1):
        return _read_pattern(reader, dtype, laser, tick)
    placed, values = laser >= 0, np.empty(len(laser), dtype)
    values[~placed] = from_bits(read_integers(reader, int((~placed).sum())), dtype)
    values[placed] = _read_pattern(reader, dtype, laser[placed], tick[placed])
    return values


def _write_pattern(writer: Writer, values: np.ndarray, laser: np.ndarray, tick: np.ndarray) -> None:
    layout = find_layout(laser)
    lanes, ticks = layout.lanes_and_ticks(laser, tick)
    fixed, exponent, tolerance = _fixed_point(values)
    fit = fit_pattern(fixed, lanes, ticks, tolerance)
    predicted, contexts = _predict(fit, lanes, exponent, values.dtype)

    layout.write(writer)
    writer.unsigned(exponent + MOST_EXPONENT)
    write_table(writer, fit.delays)
    writer.unsigned(len(fit.readings) - 1)
    write_table(writer, fit.readings)
    if len(fit.readings) > 1:
        write_steps(writer, fit.steps, ticks)
    write_column(writer, (bits_of(values) - bits_of(predicted)).astype(np.int64, copy=False), contexts)


def _read_pattern(reader: Reader, dtype: np.dtype, laser: np.ndarray, tick: np.ndarray) -> np.ndarray:
    lanes, ticks = Layout.read(reader, len(laser)).lanes_and_ticks(laser, tick)
    exponent = reader.unsigned(2 * MOST_EXPONENT) - MOST_EXPONENT
    delays = read_table(reader, int(lanes.max()) + 1)
    readings = read_table(reader, reader.unsigned(len(lanes) - 1) + 1)
    steps = read_steps(reader, ticks, len(readings)) if len(readings) > 1 else np.zeros_like(lanes)

    values, contexts = _predict(Fit(delays, readings, steps), lanes, exponent, dtype)
    bits = bits_of(values)
    bits += read_column(reader, contexts).astype(bits.dtype, copy=False)
    return values


def _fixed_point(values: np.ndarray) -> tuple[Longs, int, int]:
    """The values as integers, the power of two that is their unit, and the tolerance of a fit in that unit."""
    if values.dtype not in _DIGITS:
        return (bits_of(values) if values.dtype.kind == "f" else values).astype(np.int64), 0, 0
    sample = np.abs(sample_rows(values))
    largest = float(sample.max(initial=0, where=np.isfinite(sample)))
    exponent = min(max(math.frexp(largest)[1] - _DIGITS[values.dtype] - FINE_BITS, -MOST_EXPONENT), MOST_EXPONENT)
    with np.errstate(all="ignore"):  # what has no place here is mended by its correction
        scaled = values * values.dtype.type(2.0**-exponent)
        np.fmin(np.fmax(scaled, -FIXED_LIMIT, out=scaled), FIXED_LIMIT, out=scaled)
    return scaled.astype(np.int64), exponent, TOLERANCE_ULPS << FINE_BITS


def _predict(fit: Fit, lanes: Integers, exponent: int, dtype: np.dtype) -> tuple[np.ndarray, Contexts]:
    """The predicted values, and the context of each one's correction."""
    sums = fit.readings.take(fit.steps)
    sums += fit.delays.take(lanes)
    if dtype not in _DIGITS:
        return from_bits(sums, dtype), np.zeros(len(sums), np.uint8)
    with np.errstate(over="ignore"):
        return (sums * math.ldexp(1, exponent)).astype(dtype, copy=False), _rounding_contexts(sums, _DIGITS[dtype])


@kernel
def _rounding_contexts(sums: Longs, digits: int) -> Contexts:
    """The first bits that rounding drops, which tell if it is a close call, or else how many of those are lacking."""
    contexts = np.empty(len(sums), np.uint8)
    fractions = 1 << ROUNDING_CONTEXT_BITS
    for row in range(len(sums)):
        size = abs(sums[row])
        spare = bit_length(size) - digits - ROUNDING_CONTEXT_BITS
        contexts[row] = size >> spare & fractions - 1 if spare >= 0 else min(fractions - 1 - spare, CONTEXTS - 1)
    return contexts
