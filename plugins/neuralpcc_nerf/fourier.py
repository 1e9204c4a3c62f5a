"""Fourier features of positions, `[cos(2 pi B x), sin(2 pi B x)]`, in integers."""

import hashlib

import numpy as np

from neuralpcc_nerf.space import EXTENT_BITS, Cells
from o3d_neuralpcc.coding.jit import int64, kernel
from o3d_neuralpcc.coding.layers import ONE, Activations

_TURN_BITS, _TABLE_BITS = 32, 10
UNROUNDED_SINES = ONE * np.sin(np.arange(2**_TABLE_BITS) * (2 * np.pi / 2**_TABLE_BITS))
_SINES = np.rint(UNROUNDED_SINES).astype(np.int16)  # none is near a tie, so libm's last bit does not show
_BYTES_A_NUMBER, _THEIR_DEVIATION = 12, 256


def frequency_matrix(count: int, bandwidth: int, seed: int) -> np.ndarray:
    """B, in parts of a turn for each cell. Its entries are near Gaussian, of `bandwidth` turns across the cloud.

    They are sums of a hash's bytes, since a library's random numbers may change with its version.
    """
    digest = hashlib.shake_128(seed.to_bytes(8, "little")).digest(count * 3 * _BYTES_A_NUMBER)
    sums = np.frombuffer(digest, np.uint8).reshape(count, 3, _BYTES_A_NUMBER).sum(axis=2, dtype=np.int64)
    return (sums - 255 * _BYTES_A_NUMBER // 2) * (bandwidth * 2 ** (_TURN_BITS - EXTENT_BITS) // _THEIR_DEVIATION)


@kernel
def fourier_features(cells: Cells, matrix: np.ndarray) -> Activations:
    features, last = np.empty((len(cells), 2 * len(matrix)), np.int16), len(_SINES) - 1
    for row in range(len(cells)):
        x, y, z = int64(cells[row, 0]), int64(cells[row, 1]), int64(cells[row, 2])
        for number in range(len(matrix)):
            phase = matrix[number, 0] * x + matrix[number, 1] * y + matrix[number, 2] * z >> _TURN_BITS - _TABLE_BITS
            features[row, 2 * number] = _SINES[phase + len(_SINES) // 4 & last]
            features[row, 2 * number + 1] = _SINES[phase & last]
    return features
