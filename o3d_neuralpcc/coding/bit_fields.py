"""Integers packed end to end, each in a number of bits that both sides know."""

import numpy as np

from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.wire import Reader, Writer


def write_bit_fields(writer: Writer, values: np.ndarray, widths: np.ndarray) -> None:
    """Write int64 `values`, each below 2 to the power of its width (0 to 63), the lowest bits first."""
    size = (int(widths.sum()) + 7) // 8
    words = np.zeros(size // 8 + 2, np.uint64)
    _pack(values.astype(np.uint64).reshape(-1), widths.astype(np.uint8).reshape(-1), words)
    writer.raw(words.astype("<u8", copy=False).view(np.uint8)[:size].tobytes())


def read_bit_fields(reader: Reader, widths: np.ndarray) -> np.ndarray:
    flat_widths = widths.clip(0, 63).astype(np.uint8).reshape(-1)
    data = reader.raw((int(flat_widths.sum()) + 7) // 8)
    words = np.frombuffer(data + bytes(16 - len(data) % 8), "<u8").astype(np.uint64)
    values = np.empty(widths.size, np.uint64)
    _unpack(words, flat_widths, values)
    return values.view(np.int64).reshape(widths.shape)


@kernel
def _pack(values: np.ndarray, widths: np.ndarray, words: np.ndarray) -> None:
    position = 0
    for index in range(len(values)):
        word, shift = position >> 6, np.uint64(position & 63)
        words[word] |= values[index] << shift
        words[word + 1] = values[index] >> np.uint64(1) >> (np.uint64(63) - shift)  # a shift by 64 is undefined
        position += widths[index]


@kernel
def _unpack(words: np.ndarray, widths: np.ndarray, values: np.ndarray) -> None:
    position = 0
    for index in range(len(values)):
        word, shift = position >> 6, np.uint64(position & 63)
        window = words[word] >> shift | words[word + 1] << np.uint64(1) << (np.uint64(63) - shift)
        values[index] = window & ((np.uint64(1) << widths[index]) - np.uint64(1))
        position += widths[index]
