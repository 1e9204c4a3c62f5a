"""The table of colours, by k-means. Only the encoder computes it."""

import numpy as np
from numpy.typing import NDArray

from neuralpcc_nerf.colours import Colours
from o3d_neuralpcc.coding.jit import kernel

SAMPLE_ROWS = 500_000
_GROWTH, _GROWING_ROUNDS, _LAST_ROUNDS, _WHOLE_ROUNDS = 1.1, 8, 60, 4
Table = NDArray[np.uint8]


def fit_table(rgb: Colours, size: int) -> Table:
    """It grows from one entry, by halving those with the most error, and is refined at each size."""
    colours, counts = _distinct(rgb)
    centres = colours[:1]
    while True:
        for _ in range(_GROWING_ROUNDS if len(centres) < size else _LAST_ROUNDS):
            centres, scatters = _refined(colours, counts, centres)
        if len(centres) == size:
            break
        variances, axes = np.linalg.eigh(scatters)
        worst = np.argsort(-variances[:, -1], kind="stable")[
            : min(int(len(centres) * (_GROWTH - 1)) + 1, size - len(centres))
        ]
        nudges = (axes[worst, :, -1] * 0.25).astype(np.float32)
        centres[worst] -= nudges
        centres = np.concatenate([centres, centres[worst] + 2 * nudges])
    for _ in range(_WHOLE_ROUNDS):
        centres, _ = _refined(colours, counts, np.rint(centres))
    return np.rint(centres).clip(0, 255).astype(np.uint8)


def table_error(rgb: Colours, table: Table) -> float:
    """The mean squared error of a channel, if each colour takes its nearest entry."""
    return float(np.square(rgb - table[nearest_entries(rgb, table.astype(np.float32))], dtype=np.float64).mean())


def _distinct(rgb: Colours) -> tuple[Colours, np.ndarray]:
    keys, counts = np.unique(np.rint(rgb).clip(0, 255).astype(np.int32) @ [65536, 256, 1], return_counts=True)
    return (keys[:, None] >> [16, 8, 0] & 255).astype(np.float32), counts


@kernel
def nearest_entries(colours: Colours, centres: Colours) -> NDArray[np.int32]:
    entries, least = np.zeros(len(colours), np.int32), np.full(len(colours), np.inf, np.float32)
    red, green, blue = colours[:, 0].copy(), colours[:, 1].copy(), colours[:, 2].copy()
    for first in range(0, len(colours), 1024):  # a block stays in the cache while every entry is tried on it
        for entry in range(len(centres)):
            its_red, its_green, its_blue = centres[entry]
            for row in range(np.uint64(first), np.uint64(min(first + 1024, len(colours)))):
                r, g, b = red[row] - its_red, green[row] - its_green, blue[row] - its_blue
                square = r * r + g * g + b * b
                entries[row], least[row] = (entry, square) if square < least[row] else (entries[row], least[row])
    return entries


@kernel
def _refined(colours: Colours, counts: np.ndarray, centres: Colours) -> tuple[Colours, np.ndarray]:
    """One round of Lloyd's method, and the scatter around each old centre. An entry that is not used stays."""
    sums, weights, scatters = np.zeros(centres.shape), np.zeros((len(centres), 1)), np.zeros((len(centres), 3, 3))
    for row, entry in enumerate(nearest_entries(colours, centres)):
        weights[entry, 0] += counts[row]
        for channel in range(3):
            weighted = counts[row] * (colours[row, channel] - centres[entry, channel])
            sums[entry, channel] += weighted
            for other in range(channel + 1):
                scatters[entry, channel, other] += weighted * (colours[row, other] - centres[entry, other])
    moved = centres.copy()
    for entry in range(len(centres)):
        for channel in range(3):
            moved[entry, channel] += sums[entry, channel] / max(weights[entry, 0], 1)
    return moved, scatters
