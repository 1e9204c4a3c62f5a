"""Rows of any dtype as bytes and as hashes, to find those that are the same."""

import math
from collections.abc import Iterable

import numpy as np

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def canonical(values: np.ndarray) -> np.ndarray:
    """With one kind of zero and one kind of NaN."""
    if values.dtype.kind != "f":
        return values
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(values), np.nan, values + 0).astype(values.dtype, copy=False)


def bytes_of(values: np.ndarray) -> np.ndarray:
    row_bytes = values.itemsize * math.prod(values.shape[1:])
    return np.ndarray((len(values), row_bytes), np.uint8, np.ascontiguousarray(values))


def row_hashes(fields: Iterable[np.ndarray], count: int) -> np.ndarray:
    """64 bits for each row."""
    hashes = np.zeros(count, np.uint64)
    for values in fields:
        rows = bytes_of(values)
        for column in rows.view(f"u{math.gcd(rows.shape[1], 4)}").T:
            hashes += column
            hashes *= _MIXER
            hashes ^= hashes >> np.uint64(32)
    return hashes


def are_permutations(hashes: np.ndarray, others: np.ndarray) -> bool:
    return np.array_equal(np.sort(hashes), np.sort(others))
