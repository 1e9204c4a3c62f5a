"""What all simulated LiDARs share: how a laser points, and what it measures."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.simulate.street import LONGEST_RANGE, Floats, Rays, trace

DROP_OUT_RATE = 0.03


@dataclass(frozen=True)
class Returns:
    returned: NDArray[np.bool_]  # false for rays that meet nothing, and for drop-outs
    ranges: Floats
    intensity: NDArray[np.float32]


def aim(elevation: Floats, azimuth: Floats, height: Floats, side: Floats) -> Rays:
    """Each laser sweeps a cone, from its own height and from the left or right of the axis. Angles are radians."""
    cos, sin, level = np.cos(azimuth), np.sin(azimuth), np.cos(elevation)
    return Rays(np.stack([-side * sin, side * cos, height]), np.stack([level * cos, level * sin, np.sin(elevation)]))


def measure(rays: Rays, random: np.random.Generator, range_step: float, range_noise: float) -> Returns:
    """Fire into a random street. Ranges are multiples of `range_step`, and intensities hundredths up to 0.99."""
    street_random, noise_random = random.spawn(2)
    ranges, reflectance = trace(rays, street_random)
    returned = (ranges < LONGEST_RANGE) & (noise_random.random(ranges.size) > DROP_OUT_RATE)
    measured = np.round(noise_random.normal(ranges, range_noise) / range_step) * range_step
    intensity = noise_random.normal(reflectance * (1 - 0.5 * ranges / LONGEST_RANGE), 0.03)
    return Returns(returned, measured, on_lattice(intensity.clip(0, 0.99), 100))


def on_lattice(values: Floats, steps_per_unit: int) -> NDArray[np.float32]:
    # Going through integers leaves no negative zeros.
    return (np.round(values * steps_per_unit).astype(np.int64) / steps_per_unit).astype(np.float32, order="C")
