"""Made-up clouds for demos and tests: a spinning LiDAR in a street, and a voxelised coloured surface."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.cloud import Cloud

Floats = NDArray[np.float64]

# Lengths are metres, after the Velodyne HDL-64E on the KITTI car.
SENSOR_HEIGHT = 1.73
ELEVATIONS_DEGREES = (2.0, -24.8)
LASER_HEIGHTS = (0.21, 0.11)
LASER_SIDE_OFFSET = 0.026
LONGEST_RANGE = 80.0
RANGE_STEP = 0.002
RANGE_NOISE = 0.012
DROP_OUT_RATE = 0.03


@dataclass(frozen=True)
class _Rays:
    origins: Floats  # (3, N)
    directions: Floats  # (3, N), of unit length


@dataclass(frozen=True)
class _Echo:
    ranges: Floats  # infinite for the rays that miss
    reflectance: float


def simulate_scan(seed: int = 0, lasers: int = 64, firings: int = 1900) -> Cloud:
    """One turn of a LiDAR in a random street, stored as KITTI stores it.

    Points are float32 metres on a millimetre lattice, laser by laser from the top, with an `intensity` from 0 to 0.99.
    Rays that meet nothing and a few drop-outs give no point, so there are fewer than `lasers * firings`.
    """
    street_random, noise_random = np.random.default_rng(seed).spawn(2)
    rays = _fire(lasers, firings)
    ranges = np.full(lasers * firings, LONGEST_RANGE)
    reflectance = np.zeros_like(ranges)
    with np.errstate(divide="ignore", invalid="ignore"):  # a ray may be parallel to a surface, or miss it
        for echo in _street(rays, street_random):
            nearer = (echo.ranges > 0) & (echo.ranges < ranges)
            ranges[nearer] = echo.ranges[nearer]
            reflectance[nearer] = echo.reflectance

    returned = (ranges < LONGEST_RANGE) & (noise_random.random(ranges.size) > DROP_OUT_RATE)
    measured = np.round(noise_random.normal(ranges, RANGE_NOISE) / RANGE_STEP) * RANGE_STEP
    positions = (rays.origins + rays.directions * measured).T[returned]
    intensity = noise_random.normal(reflectance * (1 - 0.5 * ranges / LONGEST_RANGE), 0.03)[returned]
    return Cloud(_on_lattice(positions, 1000), {"intensity": _on_lattice(intensity.clip(0, 0.99), 100)})


def simulate_surface(seed: int = 0, size: int = 128) -> Cloud:
    """A closed, bumpy surface one voxel thick in a cube of `size` voxels, like a scanned body.

    Points are whole float32 numbers, sorted by x, y and z, with uint8 `colors`.
    """
    random = np.random.default_rng(seed)
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    x, y, z = np.meshgrid(axis, axis, axis, indexing="ij", sparse=True)
    bumps = np.zeros((size, size, size), np.float32)
    for along_x, along_y, along_z, phase in random.uniform(-6, 6, (6, 4)).tolist():
        bumps += np.sin(along_x * x + phase) * np.sin(along_y * y + phase) * np.sin(along_z * z + phase)
    solid = np.pad(np.sqrt(x * x + y * y + z * z) < 0.75 + 0.2 * np.tanh(0.5 * bumps), 1)
    buried = np.logical_and.reduce([np.roll(solid, step, axis) for axis in range(3) for step in (-1, 1)])
    voxels = np.argwhere(solid & ~buried) - 1

    shading = 50 * np.sin(voxels @ random.normal(0, 6 / size, (3, 3)))
    stripes = 25 * np.sign(np.sin(voxels @ random.normal(0, 25 / size, (3, 1))))
    colors = random.uniform(90, 160, 3) + shading + stripes + random.normal(0, 2, (len(voxels), 1))
    return Cloud(voxels.astype(np.float32, order="C"), {"colors": colors.clip(0, 255).astype(np.uint8)})


def _on_lattice(values: Floats, steps_per_unit: int) -> NDArray[np.float32]:
    # Going through integers leaves no negative zeros.
    return (np.round(values * steps_per_unit).astype(np.int64) / steps_per_unit).astype(np.float32, order="C")


def _fire(lasers: int, firings: int) -> _Rays:
    """Each laser sweeps a cone, from its own height and from the left or right of the axis."""
    elevation = np.radians(np.linspace(*ELEVATIONS_DEGREES, lasers)).repeat(firings)
    height = np.linspace(*LASER_HEIGHTS, lasers).repeat(firings)
    side = (LASER_SIDE_OFFSET * (-1.0) ** np.arange(lasers)).repeat(firings)
    azimuth = np.tile(np.linspace(0, 2 * np.pi, firings, endpoint=False), lasers)
    cos, sin, level = np.cos(azimuth), np.sin(azimuth), np.cos(elevation)
    return _Rays(np.stack([-side * sin, side * cos, height]), np.stack([level * cos, level * sin, np.sin(elevation)]))


def _street(rays: _Rays, random: np.random.Generator) -> Iterator[_Echo]:
    """The echoes of each thing in a street that runs along x."""
    ground = -SENSOR_HEIGHT
    yield _Echo(_plane(rays, ground, slope=random.normal(0, 0.004, 2)), 0.25)
    for side in (-1, 1):
        kerb = random.uniform(5, 7)
        pavement = (-LONGEST_RANGE, side * kerb, ground - 1), (LONGEST_RANGE, side * 40, ground + 0.12)
        yield _Echo(_box(rays, *pavement), 0.32)
        for start in range(-60, 60, 20):
            front, length, height = random.uniform((kerb + 4, 12, 3), (kerb + 10, 20, 12))
            house = _box(rays, (start, side * front, ground), (start + length, side * (front + 10), height))
            yield _Echo(house, random.uniform(0.2, 0.6))
        for x in random.choice(np.arange(-30, 30, 6), 3, replace=False):
            paint, inner, outer = random.uniform(0.05, 0.7), side * (kerb - 2), side * (kerb - 0.3)
            yield _Echo(_box(rays, (x, inner, ground + 0.2), (x + 4.3, outer, ground + 0.9)), paint)
            yield _Echo(_box(rays, (x + 1, inner + side * 0.1, ground + 0.9), (x + 3.4, outer, ground + 1.5)), 0.05)
        for x in random.uniform(-30, 30, 2):
            yield _Echo(_pole(rays, (x, side * (kerb + 0.5)), radius=0.08, top=4), 0.75)
        for x in random.uniform(-25, 25, 3):
            y, radius = side * (kerb + 2.5), random.uniform(1, 2.2)
            yield _Echo(_pole(rays, (x, y), radius=0.2, top=0.5), 0.3)
            yield _Echo(_foliage(rays, (x, y, 0.5), radius, random), 0.4)


def _plane(rays: _Rays, height: float, slope: Floats) -> Floats:
    normal = np.append(slope, 1)[:, None]
    return (height - (normal * rays.origins).sum(0)) / (normal * rays.directions).sum(0)


def _box(rays: _Rays, corner: tuple[float, ...], opposite: tuple[float, ...]) -> Floats:
    first, second = ((np.array(point)[:, None] - rays.origins) / rays.directions for point in (corner, opposite))
    entry, leaving = np.minimum(first, second).max(0), np.maximum(first, second).min(0)
    return np.where(entry < leaving, entry, np.inf)


def _crossing(rays: _Rays, centre: tuple[float, ...], radius: float) -> tuple[Floats, Floats]:
    """Where rays enter and leave a sphere or, for a centre without z, an upright cylinder. NaN where they miss."""
    towards = np.array(centre)[:, None] - rays.origins[: len(centre)]
    directions = rays.directions[: len(centre)]
    speed = (directions**2).sum(0)
    closest = (towards * directions).sum(0) / speed
    half_chord = np.sqrt(closest**2 - ((towards**2).sum(0) - radius**2) / speed)
    return closest - half_chord, closest + half_chord


def _pole(rays: _Rays, foot: tuple[float, float], radius: float, top: float) -> Floats:
    entry, _ = _crossing(rays, foot, radius)
    return np.where(rays.origins[2] + entry * rays.directions[2] < top, entry, np.inf)


def _foliage(rays: _Rays, centre: tuple[float, ...], radius: float, random: np.random.Generator) -> Floats:
    """A ray meets a leaf at a random depth, or passes through."""
    entry, leaving = _crossing(rays, centre, radius)
    leaf = entry + random.exponential(0.7, entry.size)
    return np.where(leaf < leaving, leaf, np.inf)
