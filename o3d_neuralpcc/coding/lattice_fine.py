"""Floats on no lattice: cells of a fine grid for the geometry codec, and the bits that those leave open.

The step is a power of two, and a cell is the truncated magnitude (complemented for a negative sign). So a cell fixes
the sign, the exponent and the leading bits of a float, and the rest is the low end of its mantissa.
"""

import math

import numpy as np

from o3d_neuralpcc.coding import lattice_means
from o3d_neuralpcc.coding.bit_fields import read_bit_fields, write_bit_fields
from o3d_neuralpcc.coding.duplicates import first_rows
from o3d_neuralpcc.coding.floats import apply_corrections, bits_of, from_bits, write_corrections
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.lattice import INDEX_LIMIT, NO_CELL
from o3d_neuralpcc.coding.lattice_search import spread_sample
from o3d_neuralpcc.coding.planes import read_integers, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

EXPONENT_LIMIT = 64
SPACING_PROBES = 21
ROWS_PER_LEVEL = 4
"""An axis gets a table of its values when they recur this often, as depths and flat heights do."""

FLOAT32_POINTS = 0
"""In place of a divisor: the rows are means of float32 points."""


def fine_exponent(positions: np.ndarray) -> int:
    """The power of two that is an eighth to a quarter of the usual distance between neighbours.

    Points then have a cell each, and finer levels would hold only noise.
    """
    probes = spread_sample(positions, SPACING_PROBES).astype(np.float64)
    with np.errstate(invalid="ignore"):
        distances = _nearest_distances(np.array(positions.T, np.float64, order="C"), probes)
    distances = distances[np.isfinite(distances)]
    spacing = float(np.median(distances)) if len(distances) else 1.0
    return max(-EXPONENT_LIMIT, min(EXPONENT_LIMIT, math.frexp(spacing)[1] - 3))


def fine_cells(positions: np.ndarray, exponent: int) -> tuple[np.ndarray, int]:
    """Return the cells, and how many rows got `NO_CELL`."""
    with np.errstate(all="ignore"):
        scaled = np.abs(positions, order="C") * 2.0**-exponent
        cells = scaled.astype(np.int64)
        cells ^= bits_of(positions) >> (8 * positions.itemsize - 1)
        outside = np.unique(np.flatnonzero(~(scaled < INDEX_LIMIT)) // 3)
    cells[outside] = NO_CELL
    return cells, len(outside)


def write_remainder(writer: Writer, positions: np.ndarray, cells: np.ndarray, exponent: int) -> None:
    """Write what the cells leave open: first repeated rows, then means, then the other rows axis by axis."""
    magnitudes = from_bits(bits_of(positions) & _magnitude_mask(positions.dtype), positions.dtype)
    sharing, firsts = _shared_cells(cells)
    repeats = (bits_of(magnitudes[sharing]) == bits_of(magnitudes[firsts])).all(axis=1)
    write_integers(writer, repeats.astype(np.int64))
    floors = _floors(cells, exponent, positions.dtype)
    if repeats.any():
        magnitudes, floors = (np.delete(rows, sharing[repeats], axis=0) for rows in (magnitudes, floors))
    others = _write_means(writer, magnitudes, floors, 2.0**exponent) if positions.dtype == np.float64 else slice(None)
    for axis in range(3):
        _write_axis(writer, magnitudes[others, axis], floors[others, axis], exponent)


def read_remainder(reader: Reader, cells: np.ndarray, exponent: int, dtype: np.dtype) -> np.ndarray:
    """Return the positions."""
    sharing, firsts = _shared_cells(cells)
    repeats = read_integers(reader, len(sharing)) != 0
    floors = _floors(cells, exponent, dtype)
    if repeats.any():
        floors = np.delete(floors, sharing[repeats], axis=0)
    magnitudes = np.empty_like(floors)
    others = _read_means(reader, magnitudes, floors, 2.0**exponent) if dtype == np.float64 else slice(None)
    for axis in range(3):
        magnitudes[others, axis] = from_bits(_read_axis(reader, floors[others, axis], exponent), dtype)
    if repeats.any():
        stored = np.ones(len(cells), bool)
        stored[sharing[repeats]] = False
        source = stored.cumsum() - 1
        source[sharing[repeats]] = source[firsts[repeats]]
        magnitudes = magnitudes.take(source, axis=0)
    return from_bits(bits_of(magnitudes) | (cells >> 63 & ~_magnitude_mask(dtype)), dtype)


def _magnitude_mask(dtype: np.dtype) -> int:
    return (1 << 8 * dtype.itemsize - 1) - 1


def _shared_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose cell occurred before, and where it first did."""
    first = first_rows(cells)[1]
    sharing = np.flatnonzero(first != np.arange(len(cells), dtype=first.dtype))
    return sharing, first[sharing]


def _floors(cells: np.ndarray, exponent: int, dtype: np.dtype) -> np.ndarray:
    """The least magnitude in each cell. It is exact in `dtype`, being one of its values with low bits cleared."""
    return (cells ^ cells >> 63).astype(dtype) * dtype.type(2.0**exponent)


def _write_axis(writer: Writer, magnitudes: np.ndarray, floors: np.ndarray, exponent: int) -> None:
    bits, floor_bits = bits_of(magnitudes).astype(np.int64), bits_of(floors).astype(np.int64)
    ordered = np.sort(bits)
    levels = ordered[np.diff(ordered, prepend=-1) != 0]
    tabled = 0 < len(levels) * ROWS_PER_LEVEL <= len(bits)
    writer.unsigned(len(levels) if tabled else 0)
    if tabled:
        write_integers(writer, levels)
        write_integers(writer, levels.searchsorted(bits) - levels.searchsorted(floor_bits))
        return
    # The cells that touch zero fix no exponent. Code it plus 1, and 0 for zero itself.
    innermost = bits[floor_bits == 0]
    binades = np.where(innermost == 0, 0, (innermost >> np.finfo(floors.dtype).nmant) + 1)
    write_integers(writer, binades)
    known, widths = _known_bits(floors, binades, exponent)
    write_bit_fields(writer, bits - known, widths)


def _read_axis(reader: Reader, floors: np.ndarray, exponent: int) -> np.ndarray:
    floor_bits = bits_of(floors).astype(np.int64)
    levels = read_integers(reader, reader.unsigned(len(floors)))
    if len(levels):
        return levels.take(levels.searchsorted(floor_bits) + read_integers(reader, len(floors)), mode="clip")
    known, widths = _known_bits(floors, read_integers(reader, int(np.count_nonzero(floor_bits == 0))), exponent)
    return known + read_bit_fields(reader, widths)


def _known_bits(floors: np.ndarray, binades: np.ndarray, exponent: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading bits of each magnitude, and the number of bits below them."""
    layout = np.finfo(floors.dtype)
    known = bits_of(floors).astype(np.int64)
    last_place = (known >> layout.nmant) - (layout.maxexp - 1 + layout.nmant)
    widths = (exponent - last_place).clip(0)
    innermost = np.flatnonzero(known == 0)
    known[innermost] = (binades - 1).clip(0) << layout.nmant
    widths[innermost] = np.where(binades == 0, 0, layout.nmant)
    return known, widths


def _write_means(writer: Writer, magnitudes: np.ndarray, floors: np.ndarray, step: float) -> np.ndarray | slice:
    """Write the rows that are means as a count and three sums. Return the other rows."""
    divisor = _find_divisor(magnitudes, step)
    writer.unsigned(divisor is not None)
    if divisor is None:
        return slice(None)
    divisors = _divisors(divisor, floors, step)
    scaled = magnitudes * divisors
    counts = lattice_means.point_counts(scaled)
    least, widths = _sum_ranges(floors, counts, divisors, step)
    sums = np.rint(scaled * counts[:, None]).astype(np.int64)
    counts[np.flatnonzero((sums - least) >> widths) // 3] = 0  # rounding took the mean out of its sum's cell
    rows = np.flatnonzero(counts)
    writer.unsigned(divisor)
    write_integers(writer, counts)
    write_bit_fields(writer, (sums - least).take(rows, axis=0), widths.take(rows, axis=0))
    means = lattice_means.means_of(sums, counts.clip(1), divisors)
    write_corrections(writer, magnitudes.take(rows, axis=0), means.take(rows, axis=0))
    return np.flatnonzero(counts == 0)


def _read_means(reader: Reader, magnitudes: np.ndarray, floors: np.ndarray, step: float) -> np.ndarray | slice:
    if not reader.unsigned(1):
        return slice(None)
    divisor = reader.unsigned(2**32)
    counts = read_integers(reader, len(floors))
    if counts.min() < 0 or counts.max() > lattice_means.MOST_POINTS:
        raise DamagedFileError("the count of a mean is out of range")
    rows = np.flatnonzero(counts)
    floors = floors.take(rows, axis=0)
    divisors = _divisors(divisor, floors, step)
    least, widths = _sum_ranges(floors, counts[rows], divisors, step)
    means = lattice_means.means_of(least + read_bit_fields(reader, widths), counts[rows], divisors)
    apply_corrections(reader, means)
    magnitudes[rows] = means
    return np.flatnonzero(counts == 0)


def _find_divisor(magnitudes: np.ndarray, step: float) -> int | None:
    if (divisor := lattice_means.find_divisor(magnitudes)) is not None:
        return int(divisor)
    sample = lattice_means.telling_sample(magnitudes)
    counts = lattice_means.point_counts(sample * _divisors(FLOAT32_POINTS, sample, step))
    return FLOAT32_POINTS if lattice_means.mostly_means(counts) else None


def _divisors(divisor: int, floors: np.ndarray, step: float) -> np.ndarray | float:
    if divisor != FLOAT32_POINTS:
        return float(divisor)
    # The inverse of float32's last place at this magnitude, built from its bits.
    return ((2 * 1023 + 23 - (bits_of(floors.clip(step)) >> 52)) << 52).view(np.float64)


def _sum_ranges(
    floors: np.ndarray, counts: np.ndarray, divisors: np.ndarray | float, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """The least sum whose mean is in each cell, and the bits that number the sums there."""
    factors = counts[:, None] * divisors
    least = np.ceil(floors * factors).clip(max=INDEX_LIMIT)
    choices = (np.ceil((floors + step) * factors) - least).clip(1, INDEX_LIMIT)
    return least.astype(np.int64), ((bits_of(choices - 1) >> 52) - 1022).clip(0)


@kernel
def _nearest_distances(columns: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """From each probe to the nearest other position."""
    distances = np.empty(len(probes))
    for probe in range(len(probes)):
        x, y, z = probes[probe, 0], probes[probe, 1], probes[probe, 2]
        # Positive floats order as their bits do, and a minimum of integers is vectorised. Less 1, zero comes last.
        nearest = np.float64(np.inf).view(np.uint64) - np.uint64(1)
        for row in range(columns.shape[1]):
            square = (columns[0, row] - x) ** 2 + (columns[1, row] - y) ** 2 + (columns[2, row] - z) ** 2
            nearest = min(nearest, np.float64(square).view(np.uint64) - np.uint64(1))
        distances[probe] = np.sqrt(np.uint64(nearest + np.uint64(1)).view(np.float64))
    return distances
