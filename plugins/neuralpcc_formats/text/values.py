"""Gives the columns of a text file their dtypes."""

import contextlib

import numpy as np

from neuralpcc_formats.checks import require_even
from neuralpcc_formats.exact import LARGEST_EXACT_INTEGER, holds_exactly
from neuralpcc_formats.text.cells import number


def is_too_long(numbers: np.ndarray) -> bool:
    """Whether float64 may have rounded an integer."""
    return bool((np.abs(numbers) > LARGEST_EXACT_INTEGER).any())


def as_integers(numbers: np.ndarray) -> np.ndarray:
    """The column in int32 or int64, if that changes nothing."""
    if is_too_long(numbers) or np.signbit(numbers[numbers == 0]).any():
        return numbers
    return next((numbers.astype(dtype) for dtype in (np.int32, np.int64) if holds_exactly(dtype, numbers)), numbers)


def from_words(cells: np.ndarray, decimal: str) -> np.ndarray:
    """Long integers, other numbers, or else text."""
    words = [cell.strip() for cell in cells]
    if all(word.lstrip("+-").isdecimal() for word in words):
        for dtype in (np.int64, np.uint64):
            with contextlib.suppress(ValueError, OverflowError):
                return np.array(list(map(int, words)), dtype)
    if all(number(word, decimal) is not None for word in words):
        return np.array([number(word, decimal) for word in words])
    require_even(np.array(list(map(len, words))), "texts", "characters")
    return np.array(words)


def as_colors(colors: np.ndarray, are_fractions: bool) -> np.ndarray:
    """Whole numbers are levels. If none is above 1, they are fractions where the format or their spelling says so."""
    if colors.dtype.kind == "U" or colors.shape[1:] != (3,):
        return colors
    if (are_fractions or colors.dtype.kind == "f") and not (colors > 1).any():
        return colors.astype(np.float64, copy=False)
    return next((colors.astype(dtype) for dtype in (np.uint8, np.uint16) if holds_exactly(dtype, colors)), colors)
