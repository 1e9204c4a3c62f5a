"""The points that fit no laser, as digits. Most repeat an earlier one, as the rows of missed returns do."""

import numpy as np

from o3d_neuralpcc.coding.adaptive import bit_length
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.integers import (
    INTEGER_CONTEXTS,
    IntegerStream,
    Tables,
    code_integer,
    code_symbol,
    even_tables,
)
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.planes import read_integers, write_integers
from o3d_neuralpcc.coding.range_coder import Coder, Words
from o3d_neuralpcc.coding.wire import Reader, Writer

# A stray's kind: bit 0 says that it follows the last repeated one and not the last one, and bit 1 that it differs.
_FROM_REPEATED, _DIFFERS, _KINDS = 1, 2, 4


def write_strays(head: Writer, stream: IntegerStream, digits: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Of `count` rows in all. Where all are strays, the cloud is another codec's job, and is only stored quickly."""
    if len(rows) < count:
        _code_run(stream, digits, rows)
        return
    for column in digits.T:
        write_integers(head, column)


def read_strays(head: Reader, stream: IntegerStream, rows: np.ndarray, count: int) -> np.ndarray:
    if len(rows) == count:
        return np.column_stack([read_integers(head, count) for _ in range(3)])
    digits = np.zeros((len(rows), 3), np.int64)
    _code_run(stream, digits, rows)
    return digits


def _code_run(stream: IntegerStream, digits: np.ndarray, rows: np.ndarray) -> None:
    stream.reserve(4 * len(digits))
    tables = even_tables((2 * _KINDS + 6) * INTEGER_CONTEXTS)
    stream.coder = _code(stream.coder, stream.words, stream.decoding, tables, digits, rows)


@kernel
def _code(coder: Coder, words: Words, decoding: bool, tables: Tables, digits: np.ndarray, rows: np.ndarray) -> Coder:
    words, tables = borrow((words, tables))
    earlier, kind = np.zeros((2, 3), np.int64), 0
    for index in range(len(digits)):
        context = kind + _KINDS * (index > 0 and rows[index] == rows[index - 1] + 1)
        from_last, from_repeated = _bits_between(digits, index, earlier, 0), _bits_between(digits, index, earlier, 1)
        kind = _FROM_REPEATED * (from_repeated <= from_last) + _DIFFERS * (min(from_last, from_repeated) > 0)
        coder, kind = code_symbol(coder, words, decoding, tables, context * INTEGER_CONTEXTS, kind)
        kind %= _KINDS
        for axis in range(3):
            base, change = earlier[kind & _FROM_REPEATED, axis], 0
            if kind & _DIFFERS:
                context = (2 * _KINDS + 3 * (kind & _FROM_REPEATED) + axis) * INTEGER_CONTEXTS
                coder, change = code_integer(coder, words, decoding, tables, context, digits[index, axis] - base)
            digits[index, axis] = earlier[0, axis] = base + change
            if not kind & _DIFFERS:
                earlier[1, axis] = base
    return coder


@inline
def _bits_between(digits: np.ndarray, index: int, earlier: np.ndarray, which: int) -> int:
    bits = 0
    for axis in range(3):
        bits += bit_length(abs(digits[index, axis] - earlier[which, axis]))
    return bits
