"""An intensity as the network takes it: the rank of each value among those in use, laser by laser."""

import numpy as np

from neuralpcc_sweep.scan import slope_traits
from neuralpcc_sweep.sensor import Integers
from neuralpcc_sweep.walk import Beams
from neuralpcc_sweep.wavefront import Singles


def laser_order(laser: Integers, tick: Integers) -> tuple[np.ndarray, np.ndarray]:
    """The rows by laser and column, and the size of each laser. The rows of no laser come last, as one more."""
    keys = (laser.astype(np.uint16).astype(np.int64) << 32) + tick
    sizes = np.roll(np.bincount(laser + 1), -1)
    return keys.argsort(kind="stable"), sizes[sizes > 0]


def intensity_beams(
    ranks: Integers, highest: int, usual: int, unit: float, sizes: np.ndarray, sightings: Singles
) -> Beams:
    """`ranks` and `sightings` are in laser order."""
    ranges, angles, slopes = np.ascontiguousarray(sightings.T)
    if ranges[-1] == 0 and not ranges[-sizes[-1] :].any():  # rows of no laser have no angle, and follow each other
        angles[-sizes[-1] :] = np.arange(sizes[-1]) - np.float32(2**19)
    laser_slopes = slopes[sizes.cumsum() - 1].astype(np.float64)
    traits = slope_traits(256 * laser_slopes, laser_slopes)
    return Beams(sizes, traits, ranks, highest, usual, unit, angles, ranges=ranges)
