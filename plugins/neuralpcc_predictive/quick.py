"""`effort="fast"`: the scanner's filter and adaptive tables, with no network. It also prices the bids."""

import numpy as np

from neuralpcc_predictive import scanner
from neuralpcc_predictive.pulses import IS_SAME_PULSE, KINDS
from neuralpcc_predictive.strand import HEIGHT_FIRST, MOST_CHANNELS, VALUES, Strand
from o3d_neuralpcc.coding.adaptive import bit_length, start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.integers import INTEGER_CONTEXTS, MOST_INTEGER_WORDS, Tables, code_integer, even_tables
from o3d_neuralpcc.coding.jit import float64, inline, int64, kernel
from o3d_neuralpcc.coding.range_coder import Coder, Words, finish_encoding, words_of

_SIZES = 16
_CONTEXTS = MOST_CHANNELS * KINDS * _SIZES * INTEGER_CONTEXTS


def encode(strand: Strand) -> bytes:
    words = np.empty(MOST_INTEGER_WORDS * strand.values.size, np.int32)
    return finish_encoding(_run(strand, words, False), words)


def decode(strand: Strand, data: bytes) -> None:
    _run(strand, words_of(data), True)


def _run(strand: Strand, words: Words, decoding: bool) -> Coder:
    tables, lasts = even_tables(_CONTEXTS), np.zeros((KINDS, MOST_CHANNELS), np.int64)
    if strand.task == VALUES:
        return _code_values(words, decoding, tables, strand.values, strand.kinds, lasts)
    scanners, follows = scanner.new_scanners(1), strand.task == HEIGHT_FIRST
    return _code_cells(words, decoding, tables, strand.values, strand.kinds, strand.gaps, lasts, scanners, follows)


@inline
def _code(
    coder: Coder, words: Words, decoding: bool, tables: Tables, channel: int, kind: int, size: int, number: int
) -> tuple[Coder, int]:
    """`size` is 16 times the usual one."""
    context = (channel * KINDS + kind) * _SIZES + min(bit_length(size >> 3), _SIZES - 1)
    return code_integer(coder, words, decoding, tables, context * INTEGER_CONTEXTS, number)


@inline
def _followed(size: int, miss: int) -> int:
    return size + ((16 * min(abs(miss) & 2**40 - 1, size + 4) - size) >> 2)


@kernel
def _code_cells(
    words: Words,
    decoding: bool,
    tables: Tables,
    cells: np.ndarray,
    kinds: np.ndarray,
    gaps: np.ndarray,
    lasts: np.ndarray,
    scanners: scanner.Scanners,
    follows_scanner: bool,
) -> Coder:
    words, tables, scanners = borrow((words, tables, scanners))
    coder, x, y, z, level_size, height_size = start(words, decoding), 0, 0, 0, 16, 16
    for row in range(len(cells)):
        kind, gap = kinds[row] % KINDS, float64(gaps[row])
        base = z if kind == IS_SAME_PULSE + 1 or not row else lasts[kind % 8, 2]
        coder, miss = _code(coder, words, decoding, tables, 2, kind, height_size, cells[row, 2] - base)
        rise, z, height_size = float64(base + miss - z), base + miss, _followed(height_size, miss)
        step_x = scanner.expected(scanners, 0, 0, gap, rise) if follows_scanner else 0.0
        step_y = scanner.expected(scanners, 0, 1, gap, rise) if follows_scanner else 0.0
        kind = min(bit_length(_whole(abs(rise))) >> 1, 7) + (kind & IS_SAME_PULSE)
        coder, miss_x = _code(coder, words, decoding, tables, 0, kind, level_size, cells[row, 0] - x - _whole(step_x))
        x, off_x = x + _whole(step_x) + miss_x, _whole(step_x) + miss_x - step_x
        aim_y = _whole(step_y + scanner.following_miss(scanners, 0, off_x))
        size = level_size + 16 * (abs(miss_x) & 2**40 - 1) >> 1
        coder, miss_y = _code(coder, words, decoding, tables, 1, kind & IS_SAME_PULSE, size, cells[row, 1] - y - aim_y)
        y, level_size = y + aim_y + miss_y, _followed(level_size, miss_x)
        if follows_scanner:
            scanner.observe(scanners, 0, gap, rise, off_x, aim_y + miss_y - step_y)
        cells[row, 0], cells[row, 1], cells[row, 2] = x, y, z
        lasts[kinds[row] % 8, 2] = z
    return coder


@inline
def _whole(length: float) -> int:
    return int64(np.rint(min(max(length, -1e15), 1e15)))


@kernel
def _code_values(
    words: Words, decoding: bool, tables: Tables, values: np.ndarray, kinds: np.ndarray, lasts: np.ndarray
) -> Coder:
    """One channel follows the mean of the last values of its kind of return, and several follow the last row."""
    words, tables = borrow((words, tables))
    coder, sizes, is_single = start(words, decoding), np.full((KINDS, MOST_CHANNELS), 16), values.shape[1] == 1
    for row in range(len(values)):
        kind, carried = kinds[row] % 8 if is_single else 0, 0
        for channel in range(values.shape[1]):
            base, size = lasts[kind, channel] + carried, sizes[kind, channel]
            size = size + 16 * (abs(carried) & 2**40 - 1) >> 1 if channel else size
            coder, miss = _code(coder, words, decoding, tables, channel, kind, size, values[row, channel] - base)
            values[row, channel], sizes[kind, channel] = base + miss, _followed(sizes[kind, channel], miss)
            lasts[kind, channel], carried = base + miss - (miss // 3 if is_single else 0), carried + miss
    return coder
