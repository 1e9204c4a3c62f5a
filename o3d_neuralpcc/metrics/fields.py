"""One field of two clouds, in a form that can be subtracted whatever their dtypes."""

import math
from dataclasses import dataclass

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.metrics.hashes import bytes_of, canonical, row_hashes
from o3d_neuralpcc.options import COLORS

Rows = np.ndarray | slice

_BYTE_WHITE, _WORD_WHITE = 255, 65535
_MOST_BRIGHTENING = 16
"""Colours whose brightest values are within this factor have one white, though one side may overshoot it."""
_BELOW_FLOAT64 = 2**11 - 1
"""The bits of a 64-bit integer that float64 may lack."""


@dataclass(frozen=True)
class Field:
    name: str
    a: np.ndarray
    """(N, values in a row)."""
    b: np.ndarray
    white: float | None = None
    """If it is a colour."""

    @staticmethod
    def of(name: str, a: np.ndarray, b: np.ndarray) -> "Field | None":
        """None if the values cannot be set side by side, as text and numbers cannot."""
        a, b = (values.reshape(len(values), math.prod(values.shape[1:])) for values in (a, b))
        if a.shape[1] != b.shape[1]:
            return None
        if _is_numeric(a) and _is_numeric(b):
            return _colors(a, b) if name == COLORS and a.shape[1] == 3 else Field(name, a, b)
        if a.dtype.kind in "SUMmc" and a.dtype.kind == b.dtype.kind:
            a, b = (values.astype(np.result_type(a, b)) for values in (a, b))
        return Field(name, a, b) if a.dtype == b.dtype else None

    @property
    def is_numeric(self) -> bool:
        return _is_numeric(self.a)

    def errors(self, rows_of_a: Rows, rows_of_b: Rows) -> np.ndarray:
        """B less A, or for positions the distance. Infinite where only one is a number, or where text differs."""
        a, b = self.a[rows_of_a], self.b[rows_of_b]
        if not self.is_numeric:
            return np.where((bytes_of(a) != bytes_of(b)).any(axis=1, keepdims=True), np.inf, 0)
        with np.errstate(invalid="ignore", over="ignore"):
            (a, rest_of_a), (b, rest_of_b) = _in_two_parts(a), _in_two_parts(b)
            errors = (b - a) + (rest_of_b - rest_of_a)
            if (is_odd := np.isnan(errors)).any():
                errors[is_odd] = np.where(canonical(a[is_odd]).view("u8") == canonical(b[is_odd]).view("u8"), 0, np.inf)
            return np.linalg.norm(errors, axis=1, keepdims=True) if self.name == POSITIONS else errors

    def hashes(self) -> tuple[np.ndarray, np.ndarray]:
        """Equal for rows of equal values."""
        dtype = np.result_type(self.a, self.b)
        if dtype.kind == "f":
            dtype = np.dtype(np.float64)  # a longer float has bytes that mean nothing
        with np.errstate(invalid="ignore", over="ignore"):
            a, b = (row_hashes([canonical(side.astype(dtype, copy=False))], len(side)) for side in (self.a, self.b))
        return a, b

    def coordinates(self, rows_of_a: np.ndarray, rows_of_b: np.ndarray) -> np.ndarray:
        """Those rows of A and then of B, as numbers from -1 to 1 that are close where the values are."""
        values = np.concatenate([self.a[rows_of_a], self.b[rows_of_b]])
        if not self.is_numeric:
            return row_hashes([values], len(values))[:, None] / 2.0**64
        with np.errstate(invalid="ignore", over="ignore"):
            values = values.astype(np.float64)
            values -= values.min(axis=0, where=np.isfinite(values), initial=np.inf)
            values /= values.max(where=np.isfinite(values), initial=0) or 1
        return np.nan_to_num(values, nan=-1, posinf=-0.75, neginf=-0.5)


def _is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf"


def _in_two_parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
    """Whose sum is exact in the difference of two, also for times in nanoseconds."""
    if values.dtype.kind == "f" or values.itemsize < 8:
        return values.astype(np.float64, copy=False), 0.0
    rest = values & _BELOW_FLOAT64
    return (values - rest).astype(np.float64), rest.astype(np.float64)


def _colors(a: np.ndarray, b: np.ndarray) -> Field:
    """As they are if white is the same in both, and otherwise from 0 to 255."""
    brightest = [float(side.max(where=np.isfinite(side), initial=0)) for side in (a, b)]
    whites = [*map(_white, (a, b), brightest)]
    if whites[0] == whites[1] or max(brightest) < _MOST_BRIGHTENING * min(brightest):
        return Field(COLORS, a, b, whites[0])
    return Field(COLORS, _levels(a, whites[0]), _levels(b, whites[1]), _BYTE_WHITE)


def _white(colors: np.ndarray, brightest: float) -> int:
    """Many files use 8 of their 16 bits."""
    if colors.dtype.kind == "f" and brightest < 2:  # averaging can leave a float just over 1
        return 1
    return _BYTE_WHITE if brightest <= _BYTE_WHITE else _WORD_WHITE


def _levels(colors: np.ndarray, white: int) -> np.ndarray:
    """A float that is the nearest to some k / 255 stands for k."""
    levels = colors.astype(np.float64) * _BYTE_WHITE / white
    if white != 1:
        return levels
    whole = np.rint(levels)
    return np.where((whole / _BYTE_WHITE).astype(colors.dtype) == colors, whole, levels)
