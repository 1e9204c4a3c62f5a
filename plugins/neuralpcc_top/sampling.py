"""Samples for the encoder's choices, which are the same on every machine."""

import numpy as np
from numpy.typing import NDArray

_GOLDEN_RATIO = 40503  # in 16 fractional bits


def scattered_rows(count: int, rows: int) -> NDArray[np.int64]:
    """`count` row numbers below `rows`, at uneven gaps so as not to fall in step with a scan's lines."""
    return (np.arange(count) * _GOLDEN_RATIO % 2**16) * rows >> 16
