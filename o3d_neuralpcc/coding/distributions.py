"""Turns a network's outputs into the cumulative tables that entropy coders take, alike on every machine."""

import math

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.layers import FRACTION_BITS, ONE, Activations
from o3d_neuralpcc.coding.range_coder import TOTAL
from o3d_neuralpcc.coding.vectors import LANE_NUMBERS, LANES, Vector, convert, largest, load, minimum, shuffler, store

_raise_1, _raise_2, _raise_4, _raise_8 = (shuffler(range(LANES - step, 2 * LANES - step)) for step in (1, 2, 4, 8))
_spread_last = shuffler([LANES - 1] * LANES)


def rough_log2(values: np.ndarray) -> np.ndarray:
    """Within 0.09 of log2, from the floats' exponents and mantissas, since log2's last bit differs between machines."""
    mantissas, exponents = np.frexp(values)
    return exponents + 2 * mantissas - 2


def rough_entropy(counts: np.ndarray) -> float:
    """The bits of all the symbols that were counted, by `rough_log2`."""
    return -math.fsum(counts * rough_log2(counts.clip(1) / counts.sum()))


@kernel
def softmax_cdfs(logits: Activations) -> NDArray[np.uint16]:
    """The lower bounds, out of `TOTAL`, of 16 symbols with (n, 16) logits in base 2. No symbol gets an empty span."""
    cdfs = np.empty(logits.shape, np.uint16)
    for at in range(0, logits.size, LANES):
        store(cdfs, at, convert(softmax_bounds(convert(load(logits, at), np.int32)), np.uint16))
    return cdfs


@inline
def softmax_bounds(logits: Vector) -> Vector:
    """One row of `softmax_cdfs`, from and to int32."""
    weights = power_of_half(largest(logits) - logits)
    ends = _running_sum(weights)
    # The sums stay within 2**23, so float32 holds them, and one IEEE division and product round alike everywhere.
    scale = (TOTAL - LANES) / convert(_spread_last(ends, ends), np.float32)
    return convert(convert(ends - weights, np.float32) * scale, np.int32) + load(LANE_NUMBERS, 0)


@inline
def power_of_half(exponents: Vector) -> Vector:
    """2**19 times 0.5 to these fixed-point powers, to 0.3%: a parabola for the fraction, and a shift for the rest."""
    whole, fraction = exponents >> FRACTION_BITS, exponents & (ONE - 1)
    fall = ((1376 * ONE - 352 * fraction) * fraction) >> FRACTION_BITS
    return (2**19 - fall) >> minimum(whole, 20)


@inline
def _running_sum(values: Vector) -> Vector:
    zeros = values & 0
    values += _raise_1(zeros, values)
    values += _raise_2(zeros, values)
    values += _raise_4(zeros, values)
    return values + _raise_8(zeros, values)
