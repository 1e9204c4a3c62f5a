"""The range coder that codecs share: steps for use inside kernels, and an encoder and a decoder of arrays.

A stream is a fraction written in 24-bit words. A `Coder` holds a 56-bit window on it, so all the arithmetic fits in
int64. Each step takes the coder and returns the next one, which keeps it in registers. A step writes at most one word.
Kernels should `borrow` the arrays that they pass to these steps.
"""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, int64, kernel, uint64
from o3d_neuralpcc.coding.vectors import LANES, Vector, convert, count_true, lane, load

PROBABILITY_BITS = 16
TOTAL = 1 << PROBABILITY_BITS
WORD_BITS = 24
MOST_CHOICES = 1 << WORD_BITS  # of one uniform step
_WINDOW_BITS = 56
_TAIL_BITS = _WINDOW_BITS - WORD_BITS

# The interval's lower end (when decoding, the stream's height above it), the interval's width, and the next word.
Coder = tuple[int, int, int]
Words = NDArray[np.int32]
Cdfs = NDArray[np.uint16]


@inline
def start_encoding() -> Coder:
    return 0, 1 << _WINDOW_BITS, 0


@inline
def encode_symbol(coder: Coder, words: Words, cdfs: Cdfs, row: int, symbol: int) -> Coder:
    """Write `symbol`, whose alphabet has the lower bounds `cdfs[row]` out of `TOTAL`."""
    start, size = _span(cdfs, row, symbol)
    return _write(coder, words, coder[1] >> PROBABILITY_BITS, start, size)


@inline
def encode_bit(coder: Coder, words: Words, zeros: int, bit: bool) -> Coder:
    """Write a bit that is 0 in `zeros` cases out of `TOTAL`."""
    return _write(coder, words, coder[1] >> PROBABILITY_BITS, zeros if bit else 0, TOTAL - zeros if bit else zeros)


@inline
def encode_uniform(coder: Coder, words: Words, choices: int, choice: int) -> Coder:
    """Write one of up to `MOST_CHOICES` equally likely choices."""
    return _write(coder, words, coder[1] // choices, choice, 1)


@inline
def start_decoding(words: Words) -> Coder:
    # The first word holds one byte, so that the window ends on a word's boundary.
    return _word(words, 0) << 2 * WORD_BITS | _word(words, 1) << WORD_BITS | _word(words, 2), 1 << _WINDOW_BITS, 3


@inline
def decode_symbol(coder: Coder, words: Words, cdfs: Cdfs, row: int) -> tuple[Coder, int]:
    """Read a symbol. It lies in the alphabet whatever the words are."""
    height, unit = coder[0], coder[1] >> PROBABILITY_BITS
    if cdfs.shape[1] == LANES:
        symbol = _search_lanes(load(cdfs, row * LANES), unit, height)
    else:
        symbol, left = 0, cdfs.shape[1]
        while left > 1:
            half = left >> 1
            symbol += half if int(cdfs[row, symbol + half]) * unit <= height else 0
            left -= half
    start, size = _span(cdfs, row, symbol)
    return _read(coder, words, unit, start, size), symbol


@inline
def decode_bit(coder: Coder, words: Words, zeros: int) -> tuple[Coder, bool]:
    unit = coder[1] >> PROBABILITY_BITS
    bit = coder[0] >= unit * zeros
    return _read(coder, words, unit, zeros if bit else 0, TOTAL - zeros if bit else zeros), bit


@inline
def decode_uniform(coder: Coder, words: Words, choices: int) -> tuple[Coder, int]:
    """Read a choice. It is below `choices` whatever the words are."""
    unit = coder[1] // choices
    choice = max(0, min(coder[0] // unit, choices - 1))
    return _read(coder, words, unit, choice, 1), choice


@inline
def code_digits(coder: Coder, words: Words, decoding: bool, bits: int, digits: int) -> tuple[Coder, int]:
    """Write or read one of `2**bits` equally likely choices, as the uniform steps do, with one division less."""
    unit = coder[1] >> bits
    if decoding:
        digits = min(int64(uint64(coder[0]) // uint64(unit)) & 2**62 - 1, (1 << bits) - 1)
        return _read(coder, words, unit, digits, 1), digits
    return _write(coder, words, unit, digits, 1), digits


@inline
def code_lane(coder: Coder, words: Words, decoding: bool, bounds: Vector, symbol: int) -> tuple[Coder, int]:
    """Write or read one of `LANES` symbols, whose lower bounds are in an int32 vector."""
    unit = coder[1] >> PROBABILITY_BITS
    if decoding:
        symbol = _search_lanes(bounds, unit, coder[0])
    start = int(lane(bounds, symbol))
    size = (lane(bounds, symbol + 1) - 1 & TOTAL - 1) + 1 - start
    return _read(coder, words, unit, start, size) if decoding else _write(coder, words, unit, start, size), symbol


def finish_encoding(coder: Coder, words: Words) -> bytes:
    """The shortest bytes that, with zeros after them, lie in the coder's interval."""
    low, width, count = (int(part) for part in coder)
    ends = (-(-low >> bits) << bits for bits in range(_WINDOW_BITS, _TAIL_BITS - 1, -8))
    last = next(end for end in ends if end < low + width) >> _TAIL_BITS
    return _carry_into_bytes(np.append(words[:count], np.int32(last))).tobytes().rstrip(b"\0")


def words_of(data: bytes) -> Words:
    """A stream as the decoding steps read it."""
    padded = np.frombuffer(b"".join((b"\0\0", data, b"\0\0")), np.uint8)
    high, middle, low = padded[: len(padded) // 3 * 3].reshape(-1, 3).T.astype(np.int32)
    return np.ascontiguousarray(high << 16 | middle << 8 | low)


class RangeEncoder:
    """One stream being written."""

    def __init__(self) -> None:
        self._coder: Coder = (0, 1 << _WINDOW_BITS, 0)
        self._words: Words = np.empty(0, np.int32)

    def put(self, cdfs: Cdfs, symbols: NDArray[np.uint8]) -> None:
        """Append `symbols[i]` under `cdfs[i]`: strictly rising lower bounds, from 0, out of `TOTAL`."""
        if len(cdfs) != len(symbols):
            raise ValueError(f"{len(symbols)} symbols came with {len(cdfs)} distributions")
        written = self._coder[2]
        if written + len(symbols) > len(self._words):
            self._words = np.concatenate((self._words[:written], np.empty(written + 2 * len(symbols), np.int32)))
        coder = _encode_rows(self._coder, self._words, _checked(cdfs), symbols)
        if coder[1] <= 0:
            raise ValueError("a symbol lies outside its alphabet or has no probability")
        self._coder = coder

    def finish(self) -> bytes:
        return finish_encoding(self._coder, self._words)


class RangeDecoder:
    """One stream being read. Any bytes give symbols: checksums are the container's job."""

    def __init__(self, data: bytes) -> None:
        self._words = words_of(data)
        self._coder: Coder = (0, 0, 0)  # the kernel starts it

    def take(self, cdfs: Cdfs) -> NDArray[np.uint8]:
        """Read one symbol for each row of `cdfs`."""
        symbols = np.empty(len(cdfs), np.uint8)
        self._coder = _decode_rows(self._coder, self._words, _checked(cdfs), symbols)
        return symbols


def _checked(cdfs: Cdfs) -> Cdfs:
    if cdfs.dtype != np.uint16 or cdfs.ndim != 2 or not 1 <= cdfs.shape[1] <= 256:
        raise ValueError(f"distributions must be uint16 rows of 1 to 256 bounds, not {cdfs.dtype} {cdfs.shape}")
    return np.ascontiguousarray(cdfs)


@kernel
def _encode_rows(coder: Coder, words: Words, cdfs: Cdfs, symbols: NDArray[np.uint8]) -> Coder:
    words, cdfs = borrow((words, cdfs))
    for row in range(len(symbols)):
        if symbols[row] >= cdfs.shape[1] or coder[1] <= 0:
            return 0, 0, 0
        coder = encode_symbol(coder, words, cdfs, row, int(symbols[row]))
    return coder


@kernel
def _decode_rows(coder: Coder, words: Words, cdfs: Cdfs, symbols: NDArray[np.uint8]) -> Coder:
    words, cdfs = borrow((words, cdfs))
    if coder[2] == 0:
        coder = start_decoding(words)
    for row in range(len(symbols)):
        coder, symbols[row] = decode_symbol(coder, words, cdfs, row)
    return coder


@kernel
def _carry_into_bytes(words: Words) -> NDArray[np.uint8]:
    data = np.empty(3 * len(words), np.uint8)
    carry = 0
    for index in range(len(words) - 1, -1, -1):
        word = words[index] + carry
        data[3 * index], data[3 * index + 1], data[3 * index + 2] = word >> 16, word >> 8, word
        carry = word >> WORD_BITS
    return data


@inline
def _span(cdfs: Cdfs, row: int, symbol: int) -> tuple[int, int]:
    # Past the last symbol comes the first bound, 0, which is TOTAL in 16 bits: so there is no branch.
    following = symbol + 1 if symbol + 1 < cdfs.shape[1] else 0
    start = int(cdfs[np.uint64(row), np.uint64(symbol)])
    end = (int(cdfs[np.uint64(row), np.uint64(following)]) - 1 & TOTAL - 1) + 1
    return start, end - start


@inline
def _write(coder: Coder, words: Words, unit: int, start: int, size: int) -> Coder:
    low, width, position = coder[0] + unit * start, unit * size, coder[2]
    if width < 1 << _TAIL_BITS:
        words[position] = low >> _TAIL_BITS  # a 25th bit is a carry, which waits for the end of the stream
        return (low & (1 << _TAIL_BITS) - 1) << WORD_BITS, width << WORD_BITS, position + 1
    return low, width, position


@inline
def _read(coder: Coder, words: Words, unit: int, start: int, size: int) -> Coder:
    height, width, position = coder[0] - unit * start, unit * size, coder[2]
    if width < 1 << _TAIL_BITS:
        return height << WORD_BITS | _word(words, position), width << WORD_BITS, position + 1
    return height, width, position


@inline
def _word(words: Words, position: int) -> int:
    return int(words[position]) if position < len(words) else 0


@inline
def _search_lanes(bounds: Vector, unit: int, height: int) -> int:
    return max(LANES - 1 - count_true(convert(bounds, np.int64) * unit > height), 0)
