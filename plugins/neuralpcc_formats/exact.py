"""Whether a format can hold values exactly."""

import numpy as np
from numpy.typing import DTypeLike

LARGEST_EXACT_INTEGER = 2**53 - 1
"""In float64."""


def equal_after_cast(dtype: DTypeLike, values: np.ndarray) -> np.ndarray:
    """Which values keep their value in `dtype`. NaN equals NaN, and -0 equals 0."""
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        # A comparison alone rounds 64-bit integers, and a cast back alone hides a wrap-around.
        equal = (cast == values) & (cast.astype(values.dtype) == values)
    return equal | (np.isnan(values) & np.isnan(cast)) if values.dtype.kind == "f" else equal


def holds_exactly(dtype: DTypeLike, values: np.ndarray) -> bool:
    return values.dtype == dtype or (values.dtype.kind in "biuf" and bool(equal_after_cast(dtype, values).all()))
