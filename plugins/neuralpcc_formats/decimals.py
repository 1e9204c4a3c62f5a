"""Writes numbers as text that reads back exactly."""

from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

ROWS_PER_WRITE = 2**14


def row_runs(count: int) -> Iterator[slice]:
    """As many rows at a time as take little memory as words."""
    return (slice(first, first + ROWS_PER_WRITE) for first in range(0, count, ROWS_PER_WRITE))


def write_lines(columns: Iterable[Sequence[str]], file: BinaryIO, separator: str = " ") -> None:
    file.write(("\n".join(map(separator.join, zip(*columns, strict=True))) + "\n").encode())


def words_of(values: np.ndarray) -> list[str]:
    """Decimals that read back as exactly these values, in their dtype."""
    if values.dtype != np.float32:
        return list(map(repr, values.tolist()))
    # Nine digits always do, but 0.1 should not become 0.100000001. The margin covers a reader that goes through double.
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64)
        shortest, decade = exact, np.floor(np.log10(np.abs(exact)))
        for digits in (8, 7, 6):
            unit = 10 ** (decade + 1 - digits)
            rounded = np.round(exact / unit) * unit
            low, high = ((rounded * margin).astype(np.float32) for margin in (1 - 1e-14, 1 + 1e-14))
            shortest = np.where((low == values) & (high == values), rounded, shortest)
    return list(map("%.9g".__mod__, shortest.tolist()))
