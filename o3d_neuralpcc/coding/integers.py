"""Symbols and whole numbers under tables that learn as they code. As in `adaptive`, each step runs both ways."""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.adaptive import bit_length, start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.range_coder import TOTAL, Coder, Words, code_digits, code_lane, finish_encoding, words_of
from o3d_neuralpcc.coding.vectors import LANE_NUMBERS, LANES, load, store, where
from o3d_neuralpcc.coding.wire import Reader, Writer

INTEGER_CONTEXTS = 3
"""The contexts that one kind of integer takes: its class, and two for the length of a long one."""
MOST_INTEGER_WORDS = 8
_EXTRA_BITS = 10  # of the bounds as they are kept
_FULL = TOTAL - LANES << _EXTRA_BITS
_MOST_SEEN = 500
_SMALL, _LONG = 8, LANES - 1  # numbers below the first are classes; classes up to the second are lengths
_CLASS_OVER_LENGTH = _SMALL - _SMALL.bit_length()
_FIRST_LONG_LENGTH = _LONG - _CLASS_OVER_LENGTH
_SIZE_CLASSES, _MOST_DIFFERENCES = 4, 2

# For each context the symbols' lower bounds. The first is always 0, so its place counts the symbols seen.
Tables = NDArray[np.int32]


def even_tables(contexts: int) -> Tables:
    return np.tile(LANE_NUMBERS * (_FULL // LANES), contexts)


@inline
def code_symbol(
    coder: Coder, words: Words, decoding: bool, tables: Tables, context: int, symbol: int
) -> tuple[Coder, int]:
    """One of `LANES` symbols."""
    lanes, seen = load(LANE_NUMBERS, 0), int(tables[np.uint64(context * LANES)])
    bounds = load(tables, context * LANES)  # a count is too small to show in a bound
    coder, symbol = code_lane(coder, words, decoding, (bounds >> _EXTRA_BITS) + lanes, symbol)
    # Steps of about 1 / seen make the table a plain mean at first, and a moving one later.
    bounds += where(lanes > symbol, lanes * 0 + _FULL, 0) - bounds >> bit_length(seen + 2) - 1
    store(tables, context * LANES, where(lanes == 0, min(seen + 1, _MOST_SEEN), bounds))
    return coder, symbol


@inline
def code_inheriting(
    coder: Coder, words: Words, decoding: bool, tables: Tables, context: int, parent: int, symbol: int
) -> tuple[Coder, int]:
    """As `code_symbol`, but a context that is new starts from what a broader one has learnt."""
    is_new = tables[np.uint64(context * LANES)] == 0
    coder, symbol = code_symbol(coder, words, decoding, tables, parent if is_new else context, symbol)
    if is_new:
        store(tables, context * LANES, where(load(LANE_NUMBERS, 0) == 0, 3, load(tables, parent * LANES)))
    return coder, symbol


@inline
def class_of(number: int) -> int:
    """The symbol that stands for a number's size, where it is taken as unsigned."""
    return number if 0 <= number < _SMALL else min(bit_length(number) + _CLASS_OVER_LENGTH, _LONG)


@inline
def code_in_class(
    coder: Coder, words: Words, decoding: bool, tables: Tables, context: int, symbol: int, number: int
) -> tuple[Coder, int]:
    """The rest of a number whose class is known."""
    if symbol < _SMALL:
        return coder, symbol
    if symbol == _LONG:
        return _code_long(coder, words, decoding, tables, context, number)
    top = symbol - _CLASS_OVER_LENGTH - 1
    coder, digits = code_digits(coder, words, decoding, top, number & (1 << top) - 1)
    return coder, 1 << top | digits


@inline
def code_integer(
    coder: Coder, words: Words, decoding: bool, tables: Tables, context: int, number: int
) -> tuple[Coder, int]:
    """Any int64, under `INTEGER_CONTEXTS` contexts from `context` on."""
    folded = number << 1 ^ number >> 63
    coder, symbol = code_symbol(coder, words, decoding, tables, context, class_of(folded))
    coder, folded = code_in_class(coder, words, decoding, tables, context, symbol, folded)
    return coder, (folded >> 1 & 2**63 - 1) ^ -(folded & 1)


@inline
def code_bits(coder: Coder, words: Words, decoding: bool, count: int, number: int) -> tuple[Coder, int]:
    """The lowest bits of a number, as they are."""
    known = 0
    while count > 0:
        taken = min(count, 16)
        count -= taken
        coder, part = code_digits(coder, words, decoding, taken, number >> count & (1 << taken) - 1)
        known = known << taken | part
    return coder, known


@kernel
def _code_long(
    coder: Coder, words: Words, decoding: bool, tables: Tables, context: int, number: int
) -> tuple[Coder, int]:
    excess = bit_length(number) - _FIRST_LONG_LENGTH
    coder, high = code_symbol(coder, words, decoding, tables, context + 1, excess >> 2)
    coder, low = code_symbol(coder, words, decoding, tables, context + 2, excess & 3)
    top = min(_FIRST_LONG_LENGTH + 4 * high + low, 64) - 1
    coder, digits = code_bits(coder, words, decoding, top, number)
    return coder, 1 << top | digits


class IntegerStream:
    """Runs of integers in one stream, which is being written or, given `data`, read."""

    def __init__(self, data: bytes | None = None) -> None:
        self.decoding = data is not None
        self.words: Words = np.empty(0, np.int32) if data is None else words_of(data)
        self.coder: Coder = _start(self.words, self.decoding)

    def reserve(self, integers: int) -> None:
        """Make room for a kernel to write this many more."""
        written = self.coder[2]
        if not self.decoding and written + MOST_INTEGER_WORDS * integers >= len(self.words):
            words = np.empty(written + MOST_INTEGER_WORDS * (integers + 4096), np.int32)
            words[:written] = self.words[:written]
            self.words = words

    def write(self, values: object, contexts: np.ndarray | None = None) -> None:
        """A run learns its own tables, by the size of the number before, or else by the small `contexts` given."""
        self._code(np.array(values, np.int64).reshape(-1), contexts)

    def read(self, count: int, contexts: np.ndarray | None = None) -> NDArray[np.int64]:
        """Any data gives some numbers."""
        return self._code(np.zeros(count, np.int64), contexts)

    def write_sparse(self, head: Writer, values: np.ndarray) -> None:
        """Numbers that are mostly zero."""
        places = np.flatnonzero(values != 0)
        self.write_places(head, places)
        self.write(values[places])

    def read_sparse(self, head: Reader, count: int) -> NDArray[np.int64]:
        values = np.zeros(count, np.int64)
        places = self.read_places(head, count)
        values[places] = self.read(len(places))
        return values

    def write_places(self, head: Writer, places: np.ndarray) -> None:
        """Rising indices. How many there are goes into `head`."""
        head.unsigned(len(places))
        self.write(np.diff(places, prepend=-1) - 1)

    def read_places(self, head: Reader, count: int) -> NDArray[np.int64]:
        """Any data gives indices below `count`."""
        return ((self.read(head.unsigned(count)).clip(0, count) + 1).cumsum() - 1).clip(max=count - 1)

    def finish_before(self, head: Writer) -> bytes:
        """This stream as a block, and then all that is in `head`."""
        whole = Writer()
        whole.block(finish_encoding(self.coder, self.words))
        whole.raw(head.finish())
        return whole.finish()

    def _code(self, values: NDArray[np.int64], contexts: np.ndarray | None) -> NDArray[np.int64]:
        self.reserve(len(values))
        given = np.empty(0, np.int64) if contexts is None else contexts.astype(np.int64)
        tables = even_tables((int(given.max()) + 1 if len(given) else _SIZE_CLASSES) * INTEGER_CONTEXTS)
        self.coder = _code_run(self.coder, self.words, self.decoding, tables, values, given)
        return values


@kernel
def _start(words: Words, decoding: bool) -> Coder:
    return start(words, decoding)


@kernel
def _code_run(
    coder: Coder, words: Words, decoding: bool, tables: Tables, values: np.ndarray, contexts: np.ndarray
) -> Coder:
    words, tables, size = borrow(words), borrow(tables), 0
    for index in range(len(values)):
        context = (contexts[index] if len(contexts) else size) * INTEGER_CONTEXTS
        coder, values[index] = code_integer(coder, words, decoding, tables, context, values[index])
        size = min(bit_length(abs(values[index])), _SIZE_CLASSES - 1)
    return coder


def write_series(head: Writer, stream: IntegerStream, values: np.ndarray) -> None:
    """Numbers as they are or as differences, whichever are nearer their median."""
    trials = np.tile(values.astype(np.int64), (_MOST_DIFFERENCES + 1, 1))
    for order in range(1, len(trials)):
        trials[order, 1:] = trials[order - 1, 1:] - trials[order - 1, :-1]
    middles = np.sort(trials)[:, len(values) // 2]
    trials -= middles[:, None]
    best = int(np.frexp(trials)[1].sum(axis=1).argmin())
    head.unsigned(best)
    head.signed(int(middles[best]))
    stream.write(trials[best])


def read_series(head: Reader, stream: IntegerStream, count: int) -> np.ndarray:
    differences, middle = head.unsigned(_MOST_DIFFERENCES), head.signed()
    values = stream.read(count) + middle
    for _ in range(differences):
        values = values.cumsum()
    return values
