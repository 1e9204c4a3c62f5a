"""Adaptive coding of the `pattern` codec's integer columns: corrections that are mostly zero, and tables."""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.adaptive import SIGNED_CONTEXTS, Odds, code_bit, code_signed, even_odds, start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.planes import read_integers, read_sparse, write_integers, write_sparse
from o3d_neuralpcc.coding.range_coder import Coder, Words, finish_encoding, words_of
from o3d_neuralpcc.coding.wire import Reader, Writer

Longs = NDArray[np.int64]
Contexts = NDArray[np.uint8]

CONTEXTS = 32
BLOCK_ROWS = 64  # one bit stands for a block of zeros, which is what makes the usual column quick
LARGEST_CODED = 2**31
MOST_WORDS_PER_NUMBER = 24  # 35 bits at the worst odds, 12 bits each, and 32 digits

_ODDS_PER_CONTEXT = 2 + SIGNED_CONTEXTS
_BLOCK_ODDS = CONTEXTS * _ODDS_PER_CONTEXT


def write_column(writer: Writer, values: Longs, contexts: Contexts) -> None:
    """Write numbers that are mostly zero or small, each under a context below `CONTEXTS`."""
    large = values[:0]
    if max(int(values.max()), -int(values.min())) > LARGEST_CODED:
        large = np.where((values > LARGEST_CODED) | (values < -LARGEST_CODED), values, 0)
        values = values - large
    words = np.empty(len(values) + MOST_WORDS_PER_NUMBER * (np.count_nonzero(values) + 1), np.int32)
    writer.block(finish_encoding(_code_column(words, False, even_odds(_BLOCK_ODDS + 1), values, contexts), words))
    write_sparse(writer, large)


def read_column(reader: Reader, contexts: Contexts) -> Longs:
    values = np.zeros(len(contexts), np.int64)
    _code_column(words_of(reader.block()), True, even_odds(_BLOCK_ODDS + 1), values, contexts)
    places, large = read_sparse(reader, len(values))
    values[places] = large
    return values


def write_table(writer: Writer, table: Longs) -> None:
    """Write the first entry, and each difference by its rank among them all, since a clock has few of them."""
    writer.signed(int(table[0]))
    levels, ranks = np.unique(np.diff(table), return_inverse=True)
    writer.unsigned(len(levels))
    if len(levels):
        middle = int(np.sort(ranks)[len(ranks) // 2])
        write_integers(writer, levels)
        writer.unsigned(middle)
        write_column(writer, ranks.astype(np.int64) - middle, np.zeros(len(ranks), np.uint8))


def read_table(reader: Reader, count: int) -> Longs:
    table = np.full(count, reader.signed(), np.int64)
    levels = read_integers(reader, reader.unsigned(count - 1))
    if len(levels):
        ranks = reader.unsigned(len(levels)) + read_column(reader, np.zeros(count - 1, np.uint8))
        table[1:] = levels.take(ranks, mode="clip")
    return table.cumsum()


@kernel
def _code_column(words: Words, decoding: bool, odds: Odds, values: Longs, contexts: Contexts) -> Coder:
    """When decoding, `values` must start as zeros."""
    words, odds, values, contexts = borrow((words, odds, values, contexts))
    coder, changed = start(words, decoding), False
    for block in range(0, len(values), BLOCK_ROWS):
        end, any_bits = min(block + BLOCK_ROWS, len(values)), 0
        for row in range(block, end):
            any_bits |= values[np.uint64(row)]
        coder, busy = code_bit(coder, words, decoding, odds, _BLOCK_ODDS, any_bits != 0)
        for row in range(block, end if busy else block):
            value, first = values[np.uint64(row)], int(contexts[np.uint64(row)]) * _ODDS_PER_CONTEXT
            coder, changed = code_bit(coder, words, decoding, odds, first + changed, value != 0)
            if changed:
                coder, value = code_signed(coder, words, decoding, odds, first + 2, value - (value > 0))
                values[np.uint64(row)] = value + (value >= 0)
    return coder
