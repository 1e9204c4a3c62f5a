"""Adaptive coding steps that run in both directions, so that an encoder and its decoder are one walk.

Each step takes the value to write, which the decoder ignores, and returns the value that the stream holds.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import inline
from o3d_neuralpcc.coding.range_coder import (
    MOST_CHOICES,
    TOTAL,
    WORD_BITS,
    Coder,
    Words,
    decode_bit,
    decode_uniform,
    encode_bit,
    encode_uniform,
    start_decoding,
    start_encoding,
)

NUMBER_CONTEXTS = 32  # one for each length of a number, in bits
SIGNED_CONTEXTS = 1 + NUMBER_CONTEXTS
_SLOWEST_SHIFT = 7
_CHANCE_BITS, _SEEN_BITS = 23, 8
_LEAST_CHANCE = 16  # out of TOTAL
_leading_zeros: Any = numbers.leading_zeros

# For each context, the chance of a 0, and below that how many bits it has seen.
Odds = NDArray[np.int32]


def even_odds(contexts: int) -> Odds:
    return np.full(contexts, 1 << _CHANCE_BITS - 1 + _SEEN_BITS, np.int32)


@inline
def start(words: Words, decoding: bool) -> Coder:
    return start_decoding(words) if decoding else start_encoding()


@inline
def code_bit(coder: Coder, words: Words, decoding: bool, odds: Odds, context: int, bit: bool) -> tuple[Coder, bool]:
    """A bit, under odds that its context learns."""
    state = int(odds[np.uint64(context)])
    chance, seen = state >> _SEEN_BITS, state & (1 << _SEEN_BITS) - 1
    zeros = min(max(chance * TOTAL >> _CHANCE_BITS, _LEAST_CHANCE), TOTAL - _LEAST_CHANCE)
    if decoding:
        coder, bit = decode_bit(coder, words, zeros)
    else:
        coder = encode_bit(coder, words, zeros, bit)
    # Steps of about 1 / seen make the chance a plain mean at first, and a moving one later.
    chance += (0 if bit else (1 << _CHANCE_BITS) - 1) - chance >> bit_length(seen + 1)
    odds[np.uint64(context)] = chance << _SEEN_BITS | min(seen + 1, 1 << _SLOWEST_SHIFT - 1)
    return coder, bit


@inline
def code_choice(coder: Coder, words: Words, decoding: bool, choices: int, choice: int) -> tuple[Coder, int]:
    """One of any number of equally likely choices."""
    known = 0
    while True:
        low_bits = WORD_BITS // 2 if choices > MOST_CHOICES else 0
        coarse_choices, coarse = (choices - 1 >> low_bits) + 1, choice - known >> low_bits
        if decoding:
            coder, coarse = decode_uniform(coder, words, coarse_choices)
        else:
            coder = encode_uniform(coder, words, coarse_choices, coarse)
        known += coarse << low_bits
        if low_bits == 0:
            return coder, known
        choices = min(1 << low_bits, choices - (coarse << low_bits))


@inline
def code_number(coder: Coder, words: Words, decoding: bool, odds: Odds, first: int, number: int) -> tuple[Coder, int]:
    """A number from 1 up: its length in unary, under `NUMBER_CONTEXTS` contexts from `first`, then its digits."""
    digits = 0
    while digits < NUMBER_CONTEXTS:
        coder, longer = code_bit(coder, words, decoding, odds, first + digits, number >> digits > 1)
        if not longer:
            break
        digits += 1
    if digits == 0:
        return coder, 1
    coder, rest = code_choice(coder, words, decoding, 1 << digits, number - (1 << digits))
    return coder, (1 << digits) + rest


@inline
def code_signed(coder: Coder, words: Words, decoding: bool, odds: Odds, first: int, number: int) -> tuple[Coder, int]:
    """A number of either sign, under `SIGNED_CONTEXTS` contexts from `first`."""
    coder, negative = code_bit(coder, words, decoding, odds, first, number < 0)
    coder, size = code_number(coder, words, decoding, odds, first + 1, -number if negative else number + 1)
    return coder, -size if negative else size - 1


@inline
def bit_length(number: int) -> int:
    return 64 - _leading_zeros(np.int64(number))
