"""Floats on no lattice, as whole numbers that neighbours can predict, and a remainder that they cannot."""

import math

import numpy as np

from o3d_neuralpcc.coding import lattice_fine, lattice_means
from o3d_neuralpcc.coding.floats import apply_corrections, bits_of, from_bits, write_corrections
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.lattice import INDEX_LIMIT
from o3d_neuralpcc.coding.lattice_search import spread_sample
from o3d_neuralpcc.coding.wire import Reader, Writer

_SAMPLE_ROWS = 512
_SPREAD_BITS, _MOST_CELLS = 16, 2**18  # across the usual values, and from the middle one to an outlier
_MOST_CONTEXT = 15
_UNIT_TOLERANCE = 1e-5
# For a unit vector whose longest axis is x, y or z: the other two. These agree along half of a cube's edges.
_OTHER_AXES = np.array([[2, 1], [0, 2], [0, 1]])


def divisor_of_means(table: np.ndarray) -> float | None:
    """Unless the counts all divide the largest, as they do for points of one finer lattice."""
    if table.dtype != np.float64 or table.size == 0 or (divisor := lattice_means.find_divisor(table)) is None:
        return None
    counts = lattice_means.sums_and_counts(spread_sample(table, _SAMPLE_ROWS), divisor)[1]
    return divisor if (counts.max(initial=1) % counts).any() else None


def split_means(rest: Writer, table: np.ndarray, divisor: float) -> np.ndarray:
    """The whole parts of means of a few integers. A mean's count tells much of its fraction and its rounding."""
    sums, counts = lattice_means.sums_and_counts(table, divisor)
    wholes, parts = np.divmod(sums, counts[:, None])
    head, stream, contexts = Writer(), IntegerStream(), _count_contexts(counts, table.shape[1])
    head.unsigned(int(divisor))
    stream.write(counts - 1)
    stream.write(parts, contexts)
    stream.write(bits_of(table) - bits_of(lattice_means.means_of(sums, counts, divisor)), contexts)
    rest.raw(stream.finish_before(head))
    return wholes


def join_means(rest: Reader, wholes: np.ndarray) -> np.ndarray:
    stream, divisor = IntegerStream(rest.block()), float(max(rest.unsigned(2**32), 1))
    counts = stream.read(len(wholes)).clip(0, lattice_means.MOST_POINTS - 1) + 1
    contexts = _count_contexts(counts, wholes.shape[1])
    sums = wholes * counts[:, None] + stream.read(wholes.size, contexts).reshape(wholes.shape)
    means = lattice_means.means_of(sums, counts, divisor)
    return from_bits(bits_of(means) + stream.read(wholes.size, contexts).reshape(wholes.shape), means.dtype)


def split_fine(rest: Writer, table: np.ndarray) -> np.ndarray:
    """The cells of a fine grid. Outliers and NaN count as the middle value, and are corrected."""
    with np.errstate(all="ignore"):
        sample = np.sort(_flushed(spread_sample(table, _SAMPLE_ROWS)).reshape(-1).astype(np.float64))
        low, middle, high = sample[np.array([1, 50, 99]) * len(sample) // 100].tolist() if len(sample) else (0, 0, 0)
        # A grid that is finer than the floats, or than an index can count, would have unused cells.
        last_place = math.frexp(max(-low, high))[1] - min(np.finfo(table.dtype).nmant + 1, 40)
        exponent = max(math.frexp(high - low)[1] - _SPREAD_BITS, last_place, -lattice_fine.EXPONENT_LIMIT)
        exponent = min(exponent, lattice_fine.EXPONENT_LIMIT)
        middle = middle if abs(middle) < INDEX_LIMIT / 2 * 2.0**exponent else 0.0
        usual = np.where(np.abs(table - middle) < _MOST_CELLS * 2.0**exponent, table, table.dtype.type(middle))
    rest.signed(exponent)
    cells = []
    for triple in _triples(usual):
        cells.append(lattice_fine.fine_cells(triple, exponent)[0])
        lattice_fine.write_remainder(rest, triple, cells[-1], exponent)
    write_corrections(rest, table, usual)
    return np.ascontiguousarray(np.hstack(cells)[:, : table.shape[1]])


def join_fine(rest: Reader, cells: np.ndarray, dtype: np.dtype) -> np.ndarray:
    exponent = min(max(rest.signed(), -lattice_fine.EXPONENT_LIMIT), lattice_fine.EXPONENT_LIMIT)
    with np.errstate(all="ignore"):  # hostile cells may overflow, and then fail the checksum
        triples = [lattice_fine.read_remainder(rest, triple, exponent, dtype) for triple in _triples(cells)]
    table = np.ascontiguousarray(np.hstack(triples)[:, : cells.shape[1]])
    apply_corrections(rest, table)
    return table


def are_unit_vectors(table: np.ndarray) -> bool:
    sample = spread_sample(table, _SAMPLE_ROWS)
    if table.shape[1] != 3 or len(sample) == 0:
        return False
    with np.errstate(all="ignore"):
        x, y, z = np.square(sample.astype(np.float64)).T
        units, nonzero = np.count_nonzero(np.abs(x + y + z - 1) < _UNIT_TOLERANCE), np.count_nonzero(x + y + z > 0.01)
    return bool(4 * units > 3 * nonzero)


def split_unit(rest: Writer, table: np.ndarray) -> np.ndarray:
    """The two shorter components' cells, and the face of a cube that the vector points at.

    A vector and its opposite have the same cells, as the signs of estimated normals flip at random.
    """
    bits, rows = bits_of(table), np.arange(len(table))
    axes = (bits & ~_sign_bit(table.dtype)).argmax(axis=1)
    signs = bits[rows, axes] & _sign_bit(table.dtype)
    shorter = from_bits(np.take_along_axis(bits, _OTHER_AXES[axes], axis=1) ^ signs[:, None], table.dtype)
    longest, contexts = _longest(shorter)
    stream = IntegerStream()
    stream.write((bits[rows, axes] ^ signs).astype(np.int64) - longest, contexts)
    rest.raw(stream.finish_before(Writer()))
    return np.column_stack([split_fine(rest, shorter), axes + 3 * (signs != 0)])


def join_unit(rest: Reader, numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    stream, (is_negative, axes) = IntegerStream(rest.block()), np.divmod(numbers[:, 2].clip(0, 5), 3)
    shorter, table = join_fine(rest, numbers[:, :2], dtype), np.empty((len(numbers), 3), dtype)
    bits, (longest, contexts) = bits_of(table), _longest(shorter)
    np.put_along_axis(bits, _OTHER_AXES[axes], bits_of(shorter), axis=1)
    bits[np.arange(len(table)), axes] = (longest + stream.read(len(table), contexts)).astype(bits.dtype)
    bits ^= (is_negative * _sign_bit(dtype)).astype(bits.dtype)[:, None]
    return table


def _longest(shorter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bits of the component that makes the length 1, and a context that sets zero vectors and NaN apart."""
    with np.errstate(invalid="ignore"):
        is_usable = (np.abs(shorter) < 0.75).all(axis=1)
    first, second = _flushed(np.where(is_usable[:, None], shorter, 0)).astype(np.float64).T
    longest = np.sqrt(np.maximum(1 - first * first - second * second, 0.25)).astype(shorter.dtype)
    # A vector that is not usable is mostly NaN, in all three components.
    bits = np.where(is_usable, bits_of(longest), bits_of(shorter[:, 0]) & ~_sign_bit(shorter.dtype))
    return bits.astype(np.int64), np.where(is_usable, 1 + (longest < 1) + (longest < 0.99), 0)


def _flushed(values: np.ndarray) -> np.ndarray:
    """CPUs differ on denormals."""
    return np.where(np.abs(values) > 1e-30, values, 0)


def _sign_bit(dtype: np.dtype) -> int:
    return -1 << 8 * dtype.itemsize - 1


def _count_contexts(counts: np.ndarray, width: int) -> np.ndarray:
    return np.where(counts < 12, counts, 8 + np.frexp(counts)[1]).clip(max=_MOST_CONTEXT).repeat(width)


def _triples(table: np.ndarray) -> list[np.ndarray]:
    """Three columns at a time, with zeros to fill the last."""
    padded = np.pad(table, [(0, 0), (0, -table.shape[1] % 3)])
    return [np.ascontiguousarray(triple) for triple in np.hsplit(padded, padded.shape[1] // 3)]
