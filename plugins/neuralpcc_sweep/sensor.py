"""The model of a spinning LiDAR: from its readings to points, and back.

A laser sits at `HEIGHT` on the axis and `SIDE` to the left of it, and points up by `SLOPE` and ahead by `PHASE`.
The head's turn (its spin) is also the clock: the whole sensor's pose is a cubic in spin plus the laser's `DELAY`.
Angles are in turns.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from neuralpcc_sweep.trig import bearing, direction, wrapped
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, kernel, uint64
from o3d_neuralpcc.coding.vectors import LANES, count_true, load

SLOPE, HEIGHT, SIDE, PHASE, RANGE_OFFSET, DELAY = range(LASER_TERMS := 6)
POWERS, POSE_TERMS = 4, 6
MOST_LASERS = 256

Floats = NDArray[np.floating]
Integers = NDArray[np.int32]
Point = tuple[float, float, float]


@dataclass(frozen=True)
class Frame:
    """Roughly where the sensor stands in the file, so that the pose is small and the head spins anticlockwise."""

    centre: Floats = field(default_factory=lambda: np.zeros(3))
    tilt: Floats = field(default_factory=lambda: np.zeros(3))
    """As in `rotated`."""
    signs: Floats = field(default_factory=lambda: np.ones(3))

    def mirrored(self) -> "Frame":
        return Frame(self.centre, self.tilt, self.signs * [1, -1, 1])

    def local(self, positions: np.ndarray) -> Floats:
        """(N, 3) positions as (3, N) in this frame."""
        return _into_frame(np.ascontiguousarray(positions), self.centre, self.tilt, self.signs)


@dataclass(frozen=True)
class Sensor:
    frame: Frame
    lasers: Floats
    """(lasers, `LASER_TERMS`)."""
    pose: Floats = field(default_factory=lambda: np.zeros((POWERS, POSE_TERMS)))
    """For each power of time, a shift and a rotation."""
    tick: float = 0.0
    """The step of the spin's lattice, or 0 if none is known."""
    notch: float = 0.0
    """The step of the ranges' lattice, or 0 if none is known."""

    @property
    def moves(self) -> bool:
        return bool(self.pose[1:].any())

    def read(self, local: Floats, laser: Integers, spin: Floats) -> Floats:
        """The slope, spin and range, as (3, N), of points in the sensor's frame whose spin is roughly known."""
        return _read(local, laser, spin, self.lasers, self.pose)

    def place(self, laser: Integers, spin: Floats, distance: Floats) -> Floats:
        """The (N, 3) positions in the file. A decoder runs this, so it is exact on every machine."""
        frame = self.frame
        return _place(laser, spin, distance, self.lasers, self.pose, frame.centre, frame.tilt, frame.signs)


@inline
def cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def rotated(point: Point, by: Point) -> Point:
    """`by` is the axis times the tangent of half the angle, a form that needs no trigonometry."""
    once = cross(by, point)
    twice, scale = cross(by, once), 2 / (1 + dot(by, by))
    return (
        point[0] + scale * (once[0] + twice[0]),
        point[1] + scale * (once[1] + twice[1]),
        point[2] + scale * (once[2] + twice[2]),
    )


@inline
def on_beam(lasers: Floats, laser: int, slope: float, heading: tuple[float, float], distance: float) -> Point:
    """Where a range takes a beam, before the pose."""
    (cos, sin), side = heading, lasers[laser, SIDE]
    out = (distance + lasers[laser, RANGE_OFFSET]) / np.sqrt(1 + slope * slope)
    return out * cos - side * sin, out * sin + side * cos, lasers[laser, HEIGHT] + slope * out


@inline
def _pose_at(pose: Floats, first: int, time: float) -> Point:
    return _cubic(pose, first, time), _cubic(pose, first + 1, time), _cubic(pose, first + 2, time)


@inline
def _cubic(pose: Floats, term: int, time: float) -> float:
    return pose[0, term] + time * (pose[1, term] + time * (pose[2, term] + time * pose[3, term]))


@inline
def tamed(value: float) -> float:
    """Neither NaN nor, in float32, infinite or denormal: CPUs differ on those."""
    return value if (abs(value) > 1e-30) & (abs(value) < 1e30) else 0.0


@kernel
def _into_frame(positions: np.ndarray, centre: Floats, tilt: Floats, signs: Floats) -> Floats:
    local, back = np.empty((3, len(positions))), (-tilt[0], -tilt[1], -tilt[2])
    flat, is_tilted, (x0, y0, z0) = positions.reshape(-1), tilt.any(), centre
    for row in range(len(positions)):
        moved = flat[3 * row] - x0, flat[3 * row + 1] - y0, flat[3 * row + 2] - z0
        x, y, z = rotated(moved, back) if is_tilted else moved
        local[0, row], local[1, row], local[2, row] = x * signs[0], y * signs[1], z * signs[2]
    return local


@inline
def run_end(laser: Integers, start: int) -> int:
    """Where the run of one laser ends. Within a run its terms are constants, so the loops are vectorised."""
    end = start + 1
    while end + LANES <= len(laser) and laser[uint64(end)] == laser[uint64(start)]:
        if count_true(load(laser, end) == laser[uint64(start)]) < LANES:
            break
        end += LANES
    while end < len(laser) and laser[uint64(end)] == laser[uint64(start)]:
        end += 1
    return end


@kernel
def _read(local: Floats, laser: Integers, spin: Floats, lasers: Floats, pose: Floats) -> Floats:
    readings, end, is_posed = np.empty_like(local), 0, pose.any()
    local, laser, spin, lasers, pose = borrow((local, laser, spin, lasers, pose))
    while end < len(laser):
        start, end = end, run_end(laser, end)
        _, height, side, phase, range_offset, delay = lasers[laser[start]]
        for row in range(uint64(start), uint64(end)):
            x, y, z = local[0, row], local[1, row], local[2, row]
            if is_posed:
                shift, turn = _pose_at(pose, 0, spin[row] + delay), _pose_at(pose, 3, spin[row] + delay)
                x, y, z = rotated((x - shift[0], y - shift[1], z - shift[2]), (-turn[0], -turn[1], -turn[2]))
            out, up = np.sqrt(abs(x * x + y * y - side * side)) + 1e-100, z - height
            readings[0, row] = up / out
            readings[1, row] = spin[row] + wrapped(bearing(out * x + side * y, out * y - side * x) - phase - spin[row])
            readings[2, row] = np.sqrt(out * out + up * up) - range_offset
    return readings


@kernel
def _place(
    laser: Integers,
    spin: Floats,
    distance: Floats,
    lasers: Floats,
    pose: Floats,
    centre: Floats,
    tilt: Floats,
    signs: Floats,
) -> Floats:
    positions, end = np.empty(3 * len(laser)), 0
    laser, spin, distance, lasers, pose = borrow((laser, spin, distance, lasers, pose))
    (x0, y0, z0), (x_sign, y_sign, z_sign), by = centre, signs, (tilt[0], tilt[1], tilt[2])
    while end < len(laser):
        start, end = end, run_end(laser, end)
        number = uint64(laser[start])
        slope, _, _, phase, _, delay = lasers[number]
        for row in range(uint64(start), uint64(end)):
            shift, turn = _pose_at(pose, 0, spin[row] + delay), _pose_at(pose, 3, spin[row] + delay)
            x, y, z = rotated(on_beam(lasers, number, slope, direction(spin[row] + phase), distance[row]), turn)
            x, y, z = rotated(((x + shift[0]) * x_sign, (y + shift[1]) * y_sign, (z + shift[2]) * z_sign), by)
            at = uint64(3) * row
            positions[at], positions[at + uint64(1)] = tamed(x + x0), tamed(y + y0)
            positions[at + uint64(2)] = tamed(z + z0)
    return positions.reshape(-1, 3)
