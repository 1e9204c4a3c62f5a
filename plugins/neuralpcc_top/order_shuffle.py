"""Rows in no useful order, as the swaps of a Fisher-Yates shuffle: log2(N!) bits."""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.adaptive import code_choice, start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.range_coder import Coder, Words, finish_encoding, words_of


def shuffle_bits(rows: int) -> int:
    """Close to log2(rows!), by Stirling's formula in integers so that every machine agrees."""
    return rows * ((rows**16).bit_length() - 24) // 16


def encode_shuffle(leaf_of_row: NDArray[np.int32]) -> bytes:
    """The shuffle that turns the sorted rows into these."""
    swaps = np.empty_like(leaf_of_row)
    _find_swaps(leaf_of_row, np.cumsum(np.bincount(leaf_of_row)), np.empty_like(leaf_of_row), swaps)
    words = np.empty(2 * len(swaps), np.int32)
    return finish_encoding(_code_swaps(words, False, swaps), words)


def decode_shuffle(data: bytes, sorted_rows: NDArray[np.int32]) -> NDArray[np.int32]:
    """Shuffle `sorted_rows` in place."""
    _code_swaps(words_of(data), True, sorted_rows)
    return sorted_rows


@kernel
def _find_swaps(
    leaf_of_row: NDArray[np.int32], ends: NDArray[np.int64], place_of_row: NDArray[np.int32], swaps: NDArray[np.int32]
) -> None:
    """Undo the shuffle from its last swap, which sent the last sorted place to its row."""
    for row in range(len(swaps) - 1, -1, -1):
        ends[leaf_of_row[row]] -= 1
        swaps[ends[leaf_of_row[row]]], place_of_row[row] = row, ends[leaf_of_row[row]]
    for place in range(len(swaps) - 1, -1, -1):
        displaced = place_of_row[place]
        place_of_row[swaps[place]], swaps[displaced] = displaced, swaps[place]


@kernel
def _code_swaps(words: Words, decoding: bool, values: NDArray[np.int32]) -> Coder:
    """Write `values`, the swaps, or read the swaps and apply them to `values`."""
    words = borrow(words)
    coder = start(words, decoding)
    for place in range(1, len(values)):
        coder, other = code_choice(coder, words, decoding, place + 1, int(values[place]))
        if decoding:
            values[place], values[other] = values[other], values[place]
    return coder
