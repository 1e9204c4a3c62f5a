"""A random street, and where rays meet it. Lengths are metres."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SENSOR_HEIGHT = 1.73
LONGEST_RANGE = 80.0


@dataclass(frozen=True)
class Rays:
    origins: Floats  # (3, N)
    directions: Floats  # (3, N), of unit length


@dataclass(frozen=True)
class _Echo:
    ranges: Floats  # infinite for the rays that miss
    reflectance: float


def trace(rays: Rays, random: np.random.Generator) -> tuple[Floats, Floats]:
    """The range and the reflectance of what each ray meets first: `LONGEST_RANGE` and 0 if it meets nothing."""
    ranges = np.full(rays.origins.shape[1], LONGEST_RANGE)
    reflectance = np.zeros_like(ranges)
    with np.errstate(divide="ignore", invalid="ignore"):  # a ray may be parallel to a surface, or miss it
        for echo in _street(rays, random):
            nearer = (echo.ranges > 0) & (echo.ranges < ranges)
            ranges[nearer] = echo.ranges[nearer]
            reflectance[nearer] = echo.reflectance
    return ranges, reflectance


def _street(rays: Rays, random: np.random.Generator) -> Iterator[_Echo]:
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


def _plane(rays: Rays, height: float, slope: Floats) -> Floats:
    normal = np.append(slope, 1)[:, None]
    return (height - (normal * rays.origins).sum(0)) / (normal * rays.directions).sum(0)


def _box(rays: Rays, corner: tuple[float, ...], opposite: tuple[float, ...]) -> Floats:
    first, second = ((np.array(point)[:, None] - rays.origins) / rays.directions for point in (corner, opposite))
    entry, leaving = np.minimum(first, second).max(0), np.maximum(first, second).min(0)
    return np.where(entry < leaving, entry, np.inf)


def _crossing(rays: Rays, centre: tuple[float, ...], radius: float) -> tuple[Floats, Floats]:
    """Where rays enter and leave a sphere or, for a centre without z, an upright cylinder. NaN where they miss."""
    towards = np.array(centre)[:, None] - rays.origins[: len(centre)]
    directions = rays.directions[: len(centre)]
    speed = (directions**2).sum(0)
    closest = (towards * directions).sum(0) / speed
    half_chord = np.sqrt(closest**2 - ((towards**2).sum(0) - radius**2) / speed)
    return closest - half_chord, closest + half_chord


def _pole(rays: Rays, foot: tuple[float, float], radius: float, top: float) -> Floats:
    entry, _ = _crossing(rays, foot, radius)
    return np.where(rays.origins[2] + entry * rays.directions[2] < top, entry, np.inf)


def _foliage(rays: Rays, centre: tuple[float, ...], radius: float, random: np.random.Generator) -> Floats:
    """A ray meets a leaf at a random depth, or passes through."""
    entry, leaving = _crossing(rays, centre, radius)
    leaf = entry + random.exponential(0.7, entry.size)
    return np.where(leaf < leaving, leaf, np.inf)
