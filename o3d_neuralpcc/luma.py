"""Luma and chroma, as ITU-R BT.709 defines them."""

import numpy as np

RED, GREEN, BLUE = 0.2126, 0.7152, 0.0722
TO_LUMA = (
    np.array([[RED, GREEN, BLUE], [-RED, -GREEN, 1 - BLUE], [1 - RED, -GREEN, -BLUE]])
    / np.c_[[1, 2 - 2 * BLUE, 2 - 2 * RED]]
)
"""`rgb @ TO_LUMA.T` is Y, U and V, with U and V about zero."""
