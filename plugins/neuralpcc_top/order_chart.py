"""Charts: flat views of a cloud in which the next row lies close to the last one of its scan line.

A cell's spot on a chart is two numbers, along the lines and across them. Only their low 16 bits count, which suits an
azimuth and makes far outliers harmless.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import inline, kernel

PLAN, SPINNING, CAMERA = range(3)
TURN = 1 << 16  # in units of a spot
LIFT_STEPS = 16  # in a cell
MOST_ZOOM = 255
UNIT_ZOOM = 160  # gives a scale of 1
# The rows of an array of spots. A blur is the size of the cell on the chart.
ALONG, ACROSS, BLUR = range(3)
_STRETCH = {PLAN: 1.0, SPINNING: 1.25, CAMERA: 2.0}  # of distances across the lines, which a sensor keeps to
_FARTHEST = np.float32(2**29)

Spots = NDArray[np.int32]


class Chart(NamedTuple):
    """Seen from above, from a spinning sensor at the origin, or from a camera there that looks along z."""

    kind: int
    zoom: int = UNIT_ZOOM  # in quarters of an octave; a spinning sensor's scale is fixed by `TURN`
    lift: int = 0  # of the viewpoint above the origin

    def viewpoint(self, cells: NDArray[np.int64], origin: NDArray[np.int64]) -> NDArray[np.int64]:
        """A plan is centred in the cloud, since its origin may be too far for float32."""
        return cells[len(cells) // 2] if self.kind == PLAN else origin

    def spots(self, cells: NDArray[np.int64], viewpoint: NDArray[np.int64]) -> Spots:
        octaves, quarters = divmod(self.zoom - UNIT_ZOOM, 4)
        scale = TURN / math.tau if self.kind == SPINNING else math.ldexp(1 + quarters / 4, octaves)
        numbers = np.array([scale, scale * _STRETCH[self.kind], self.lift / LIFT_STEPS], np.float32)
        spots = np.empty((3, len(cells)), np.int32)
        _project(cells.reshape(-1), self.kind, tuple(viewpoint.tolist()), numbers, spots)
        return spots


@kernel
def _project(
    cells: NDArray[np.int64], kind: int, viewpoint: tuple[int, ...], numbers: NDArray[np.float32], spots: Spots
) -> None:
    """Float32 in one order. Coordinates are whole sixteenths under 2**54, so nothing is denormal or infinite."""
    along_scale, across_scale, lift, one = numbers[0], numbers[1], numbers[2], np.float32(1)
    for leaf in range(spots.shape[1]):
        x = np.float32(cells[np.uint64(3 * leaf)] - viewpoint[0])
        y = np.float32(cells[np.uint64(3 * leaf + 1)] - viewpoint[1])
        z = np.float32(cells[np.uint64(3 * leaf + 2)] - viewpoint[2]) - lift
        depth = np.sqrt(x * x + y * y) if kind == SPINNING else np.abs(z)
        depth = one if kind == PLAN or depth < one else depth
        spots[ALONG, leaf] = _units((_azimuth(x, y, depth) if kind == SPINNING else x / depth) * along_scale)
        spots[ACROSS, leaf] = _units((z if kind == SPINNING else y) / depth * across_scale)
        spots[BLUR, leaf] = _units(along_scale / depth)


@inline
def _azimuth(x: np.float32, y: np.float32, radius: np.float32) -> np.float32:
    """Close to the angle in radians, from the tangent of its half."""
    tangent = y / (radius + np.abs(x))
    angle = tangent * (np.float32(2) - np.float32(2 - math.pi / 2) * tangent * tangent)
    return angle if x >= 0 else np.float32(math.pi) - angle


@inline
def _units(value: np.float32) -> np.int32:
    return np.int32(_FARTHEST if value > _FARTHEST else -_FARTHEST if value < -_FARTHEST else value)


@inline
def wrapped(units: int) -> int:
    """The short way round."""
    return (units + TURN // 2 & TURN - 1) - TURN // 2
