"""What lies between the model's points and the true ones, digit for digit.

Each coordinate is coded as its distance from the nearest digit to the model's, under adaptive tables. These are chosen
by how large such distances have lately been and, where they are mostly 0, by how near the model is to the next digit.
"""

import math
from dataclasses import dataclass

import numpy as np

from neuralpcc_sweep.digits import Digits
from neuralpcc_sweep.sensor import Floats, Integers
from neuralpcc_sweep.walk import strand_count
from o3d_neuralpcc.coding.adaptive import start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.integers import INTEGER_CONTEXTS, Tables, code_bits, code_integer, code_symbol, even_tables
from o3d_neuralpcc.coding.jit import float32, float64, inline, int64, kernel, uint64
from o3d_neuralpcc.coding.range_coder import Coder, Words, finish_encoding, words_of
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.wire import Reader, Writer

_FOLLOW_RATES = (0.0, 0.25, 0.75)
_MANNERS = 2 * len(_FOLLOW_RATES)  # how fast the model's error is followed, and whether it grows with the range
_ROUNDING_ALONE = 0.3  # in steps of a grid: a model that misses by less has no error to follow
_EXPONENT_LIMIT = 90
_ON_GRID, _SINGLES, _DOUBLES = range(3)
_SIZE_CLASSES, _EDGE_CLASSES = 9, 8
_SHIFTED_CONTEXT = _SIZE_CLASSES * _EDGE_CLASSES
_ZERO_CONTEXT = _SHIFTED_CONTEXT + 2
_TRIAL_POINTS = 600
_MOST_WORDS_A_POINT = 3 * 12


@dataclass(frozen=True)
class Remainder:
    """`digits` and `model` are (N, 3), in an order in which neighbours follow each other."""

    kind: Digits
    digits: np.ndarray
    model: Floats
    ranges: Integers
    usual_range: int

    def write(self, head: Writer, workers: Workers, error: float) -> None:
        """`error` is the model's usual one."""
        exponent, manner = min(max(math.frexp(error)[1], -_EXPONENT_LIMIT), _EXPONENT_LIMIT), 0
        if self.kind.grid is None or error > _ROUNDING_ALONE * abs(self.kind.grid.steps[0]):
            trials = [
                slice(first, first + _TRIAL_POINTS) for first in range(0, len(self.model), len(self.model) // 3 + 1)
            ]
            manner = min(
                range(_MANNERS), key=lambda tried: sum(len(self._encode(run, exponent, tried)) for run in trials)
            )
        elif not self.kind.step:
            exponent -= 3  # the misses were mostly the file's own rounding, which the digits repeat
        head.signed(exponent)
        head.unsigned(manner)
        for data in workers.map(lambda run: self._encode(run, exponent, manner), self._strands()):
            head.block(data)

    def read(self, head: Reader, workers: Workers) -> None:
        """Fill in `digits`."""
        exponent, manner = min(max(head.signed(), -2 * _EXPONENT_LIMIT), _EXPONENT_LIMIT), head.unsigned(_MANNERS - 1)
        strands = [(run, words_of(head.block())) for run in self._strands()]
        workers.map(lambda strand: self._code(*strand, True, exponent, manner), strands)

    def _strands(self) -> list[slice]:
        count, strands = len(self.model), strand_count(len(self.model))
        return [slice(count * strand // strands, count * (strand + 1) // strands) for strand in range(strands)]

    def _encode(self, run: slice, exponent: int, manner: int) -> bytes:
        words = np.empty(_MOST_WORDS_A_POINT * len(self.model[run]), np.int32)
        return finish_encoding(self._code(run, words, False, exponent, manner), words)

    def _code(self, run: slice, words: Words, decoding: bool, exponent: int, manner: int) -> Coder:
        grid, (rate, grows) = self.kind.grid, divmod(manner, 2)
        form = _ON_GRID if grid else _SINGLES if self.kind.narrow else _DOUBLES
        axes = np.array([grid.starts, grid.steps] if grid else [[0.0] * 3, [1.0] * 3])
        tables, growth = even_tables((_ZERO_CONTEXT + 3) * INTEGER_CONTEXTS), 0.9 * grows / (self.usual_range + 1)
        arrays = self.digits[run], self.model[run], self.ranges[run]
        return _code(words, decoding, tables, *arrays, form, axes, 2.0**exponent, growth, _FOLLOW_RATES[rate])


@kernel
def _code(
    words: Words,
    decoding: bool,
    tables: Tables,
    digits: np.ndarray,
    model: Floats,
    ranges: Integers,
    form: int,
    axes: Floats,
    first_error: float,
    growth: float,
    follow_rate: float,
) -> Coder:
    words, tables = borrow((words, tables))
    coder, errors, drifts = start(words, decoding), np.full(3, first_error), np.zeros(3)
    per_step = 1 / axes[1]
    for point in range(uint64(len(ranges))):
        size = 0.1 + growth * ranges[point] if growth else 1.0
        per_size = 1 / size
        for axis in range(3):
            guess, error = model[point, axis] + drifts[axis], errors[axis] * size
            if form == _ON_GRID:
                cells = min(max((guess - axes[0, axis]) * per_step[axis], -(2.0**62)), 2.0**62)
                nearest, fraction, spacing = int64(np.rint(cells)), cells - np.rint(cells), abs(axes[1, axis])
                spread = error * abs(per_step[axis])
            else:
                if abs(guess) < 16 * error + 1e-3 * first_error:
                    # A level laser gives exact zeros, which are very many floats away from any other guess.
                    zero = digits[point, axis] + 2 if -1 <= digits[point, axis] <= 0 else 0
                    coder, zero = code_symbol(
                        coder, words, decoding, tables, (_ZERO_CONTEXT + axis) * INTEGER_CONTEXTS, zero
                    )
                    if zero:
                        digits[point, axis] = zero - 2
                        continue
                nearest, fraction, spacing = _nearest_float(guess, form)
                spread = error / spacing
            sense = 1 if fraction >= 0 else -1
            away = (digits[point, axis] - nearest) * sense
            coder, away = _code_distance(coder, words, decoding, tables, spread, abs(fraction), away)
            digits[point, axis] = nearest + away * sense
            missed = min(abs(float(away)) * spacing, 6 * error + spacing)
            errors[axis] += (missed * per_size - errors[axis]) / 32 + 1e-4 * first_error
            if follow_rate:
                drifts[axis] += follow_rate * sense * ((missed if away > 0 else -missed) - abs(fraction) * spacing)
    return coder


@inline
def _nearest_float(value: float, form: int) -> tuple[int, float, float]:
    """Its count as in `Digits`, how many floats beyond it the value lies, and the floats' spacing there."""
    size = min(abs(value), 1e30) if abs(value) > 1e-30 else 1e-30  # clear of denormals, infinities and NaN
    if form == _SINGLES:
        count, mantissa_bits, rounded = int64(float32(size).view(np.int32)), 23, float64(float32(size))
    else:
        count, mantissa_bits, rounded = float64(size).view(np.int64), 52, size
    spacing = int64((float64(rounded).view(np.int64) >> 52) - mantissa_bits << 52).view(np.float64)
    fraction = (size - rounded) / spacing
    return (count, fraction, spacing) if value >= 0 else (~count, -fraction, spacing)


@inline
def _code_distance(
    coder: Coder, words: Words, decoding: bool, tables: Tables, spread: float, fraction: float, away: int
) -> tuple[Coder, int]:
    """`spread` is the usual distance. The low bits of a long one are noise, and go as they are."""
    half_octaves = (float64(spread).view(np.int64) >> 51) - 2046
    shift = min(max(half_octaves >> 1, 0), 60)
    if shift:
        context = _SHIFTED_CONTEXT + (half_octaves & 1)
    else:
        to_edge = 1021 - (float64(0.5 - fraction).view(np.int64) >> 52)
        context = min(-(half_octaves >> 1), _SIZE_CLASSES - 1) * _EDGE_CLASSES + min(max(to_edge, 0), _EDGE_CLASSES - 1)
    half = 1 << shift >> 1
    coder, high = code_integer(coder, words, decoding, tables, context * INTEGER_CONTEXTS, away + half >> shift)
    coder, low = code_bits(coder, words, decoding, shift, away + half)
    return coder, (high << shift | low) - half
