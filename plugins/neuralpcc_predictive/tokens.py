"""Columns whose values, or whose steps, recur: returns, flags, classes and clocks. They need no network.

The commonest values are a dictionary's tokens, coded under tables that are chosen by the tokens before and by the kind
of return. Any other value is a difference from one of the last rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from neuralpcc_predictive.pulses import IS_SAME_PULSE, KINDS
from o3d_neuralpcc.coding.adaptive import bit_length
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.integers import (
    INTEGER_CONTEXTS,
    IntegerStream,
    Tables,
    class_of,
    code_in_class,
    code_inheriting,
    code_integer,
    code_symbol,
    even_tables,
)
from o3d_neuralpcc.coding.jit import inline, kernel, uint64
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.range_coder import Coder, Words
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.coding.wire import Reader, Writer

_RARE, _NOVEL = LANES - 2, LANES - 1  # symbols: a token further down the dictionary, and none
_MOST_TOKENS, _SLOTS, _DICTIONARY_ROWS = 1000, 4096, 20_000
_ORDERS, _LONGEST_ORDER = (2, 1, 7), 12
_HASHED_CONTEXTS = 2048
_PARENTS = _HASHED_CONTEXTS
_RARE_TOKENS = _PARENTS + KINDS * LANES
_LAGS = _RARE_TOKENS + LANES * INTEGER_CONTEXTS
_DIFFERENCES = _LAGS + LANES
_LENGTHS = 16
_LAG_BITS = 7  # what a row further back must save, or chance alone would make the lags random and dear
_CONTEXTS = _DIFFERENCES + _LENGTHS * INTEGER_CONTEXTS
_MIXER = 0x61C8864680B583EB


@dataclass(frozen=True)
class Tokens:
    are_steps: bool
    dictionary: np.ndarray
    order: int
    """How many tokens back the context reaches."""

    @staticmethod
    def best(column: np.ndarray, kinds: np.ndarray, is_thorough: bool) -> tuple["Tokens", float]:
        """Also its bits a row, on a sample."""
        sample, sample_kinds = np.array(sample_rows(column)), np.array(sample_rows(kinds))
        rows = np.arange(1, len(column), len(column) // _DICTIONARY_ROWS // 2 * 2 + 1)
        ways = [_commonest(False, column[rows]), _commonest(True, column[rows] - column[rows - 1])]
        if not is_thorough:
            ways = [max(ways, key=lambda way: way[1])]
        costs = [(way._bits(sample, sample_kinds), way) for way, _ in ways]
        best = min(costs, key=lambda cost: cost[0])[1]
        others = [replace(best, order=order) for order in _ORDERS[1:] if is_thorough]
        bits, best = min(
            [*costs, *((way._bits(sample, sample_kinds), way) for way in others)], key=lambda cost: cost[0]
        )
        return best, bits / len(sample)

    def write(self, head: Writer, stream: IntegerStream, column: np.ndarray, kinds: np.ndarray) -> None:
        for number in (self.are_steps, self.order, len(self.dictionary)):
            head.unsigned(number)
        stream.write(np.diff(self.dictionary, prepend=0))
        self._code(stream, column, kinds)

    @staticmethod
    def read(head: Reader, stream: IntegerStream, kinds: np.ndarray) -> np.ndarray:
        are_steps, order, size = bool(head.unsigned(1)), head.unsigned(_LONGEST_ORDER), head.unsigned(_MOST_TOKENS)
        column = np.zeros(len(kinds), np.int64)
        Tokens(are_steps, stream.read(size).cumsum(), order)._code(stream, column, kinds)
        return column

    def _bits(self, column: np.ndarray, kinds: np.ndarray) -> float:
        stream = IntegerStream()
        self._code(stream, column, kinds)
        return 8 * len(stream.finish_before(Writer()))

    def _code(self, stream: IntegerStream, column: np.ndarray, kinds: np.ndarray) -> None:
        stream.reserve(2 * len(column))
        dictionary, history_mask = np.append(self.dictionary, 0), (1 << 4 * self.order) - 1
        stream.coder = _code(
            stream.coder,
            stream.words,
            stream.decoding,
            even_tables(_CONTEXTS),
            column,
            kinds,
            dictionary,
            self.are_steps,
            history_mask,
        )


def _commonest(are_steps: bool, values: np.ndarray) -> tuple[Tokens, int]:
    """Also how many of the values the first few tokens cover."""
    ordered = np.sort(values)
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))[: len(ordered)]
    counts = np.diff(firsts, append=len(ordered))
    kept = np.flatnonzero(counts >= 3)
    kept = kept[np.argsort(-counts[kept], kind="stable")[:_MOST_TOKENS]]
    return Tokens(are_steps, ordered[firsts[kept]], _ORDERS[0]), int(counts[kept[:_RARE]].sum()) - len(kept)


@kernel
def _code(
    coder: Coder,
    words: Words,
    decoding: bool,
    tables: Tables,
    column: np.ndarray,
    kinds: np.ndarray,
    dictionary: np.ndarray,
    are_steps: bool,
    history_mask: int,
) -> Coder:
    """The dictionary ends in a spare entry."""
    words, tables, column, dictionary = borrow((words, tables, column, dictionary))
    slots, size = np.full(_SLOTS, -1, np.int16), len(dictionary) - 1
    for token in range(size):
        slots[_slot(slots, dictionary, dictionary[token])] = token
    history = last = lag = length = 0
    for row in range(len(column)):
        base, kind = last if are_steps else 0, kinds[row] % KINDS
        token = -1 if decoding else slots[_slot(slots, dictionary, column[row] - base)]
        context = ((history & history_mask) * KINDS + kind + 1) * _MIXER >> 40 & _HASHED_CONTEXTS - 1
        parent, symbol = _PARENTS + kind * LANES + history % LANES, _NOVEL if token < 0 else min(token, _RARE)
        coder, symbol = code_inheriting(coder, words, decoding, tables, context, parent, symbol)
        if symbol < _RARE:
            last = base + dictionary[min(symbol, size)]
        elif symbol == _RARE:
            context = _RARE_TOKENS + history % LANES * INTEGER_CONTEXTS
            coder, group = code_symbol(coder, words, decoding, tables, context, class_of(token - _RARE))
            coder, rank = code_in_class(coder, words, decoding, tables, context, group, token - _RARE)
            last = base + dictionary[min(_RARE + (rank & 2**20 - 1), size)]
        else:
            coder, lag = code_symbol(
                coder, words, decoding, tables, _LAGS + lag, 0 if decoding else _nearest_lag(column, row)
            )
            base, context = column[row - 1 - lag] if row > lag else 0, _DIFFERENCES + length * INTEGER_CONTEXTS
            coder, change = code_integer(coder, words, decoding, tables, context, column[row] - base)
            last, length = base + change, min(bit_length(abs(change)) >> 1, _LENGTHS - 1)
        column[row] = last
        if not (are_steps and kind & IS_SAME_PULSE):  # a clock's rhythm runs from pulse to pulse
            history = history << 4 | symbol
    return coder


@inline
def _slot(slots: np.ndarray, dictionary: np.ndarray, value: int) -> int:
    slot = value * _MIXER >> 44 & _SLOTS - 1
    while slots[uint64(slot)] >= 0 and dictionary[uint64(slots[uint64(slot)])] != value:
        slot = slot + 1 & _SLOTS - 1
    return slot


@inline
def _nearest_lag(column: np.ndarray, row: int) -> int:
    """Where several scan lines are interleaved, a row follows on from one a little way back."""
    best, least = 0, 99
    for lag in range(min(LANES, row)):
        bits = bit_length(abs(column[uint64(row)] - column[uint64(row - 1 - lag)])) + (_LAG_BITS if lag else 0)
        best, least = (lag, bits) if bits < least else (best, least)
    return best
