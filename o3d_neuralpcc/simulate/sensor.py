"""The ways in which spinning LiDARs, and the files that their drivers write, differ."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

PerLaser = tuple[float, ...] | float
"""One number for each laser, or one for all."""

LEAST_LASER_SPACING_DEGREES = 0.15
CAMERA_ROTATION = (69.28203230275509, -69.28203230275509, 69.28203230275509)
"""To a camera's frame: x to the right, y down, z ahead."""
UTM_SHIFT = (512_345.678, 5_412_345.678, 312.345)


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """A spinning LiDAR, how it is carried, and how its points are stored. Units are metres, degrees and seconds."""

    elevations: tuple[float, ...] = tuple(range(-25, 7))
    """Rising. Lasers are numbered in this order."""
    azimuth_offsets: PerLaser = 0.0
    heights: PerLaser = 0.0
    side_offsets: PerLaser = 0.0
    firing_order: tuple[int, ...] | None = None
    """The order in which lasers fire and are stored. None is from the lowest up."""

    firings: int = 1024
    clockwise: bool = False
    start_azimuth: float = 0.0
    encoder_step: float | None = None
    """With a step, the speed wavers and azimuths are multiples of it. With None, firings are evenly spaced."""
    range_step: float = 0.002
    range_noise: float = 0.012

    storage: Literal["by laser", "by firing"] = "by firing"
    misses: Literal["dropped", "zero", "nan"] = "dropped"
    dual_returns: Literal["none", "adjacent", "block"] = "none"
    """A block repeats each firing or, if stored by laser, the whole sweep. Most second returns equal the first."""
    numbers: Literal["float32", "float64", "millimetres"] = "float32"
    field_of_view: float = 360.0
    """Rows outside this angle about the sensor's x axis are left out."""
    stray_share: float = 0.0
    """The share of the points that are moved off their rays."""

    speed: float = 0.0
    """Along x. Points are compensated for the motion, to the sensor's frame at the start of the turn."""
    yaw_rate: float = 0.0
    rotation: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """From the sensor's frame to the file's, before `shift`: the axis times the angle."""
    shift: tuple[float, float, float] = (0.0, 0.0, 0.0)


def random_sensor(seed: int) -> Sensor:
    """A sensor with a random mix of what real files have. `dataclasses.replace` pins any part of it."""
    random = np.random.default_rng(seed)

    def one_of(*choices: Any) -> Any:
        return choices[random.integers(len(choices))]

    def spread(most: float, count: int) -> tuple[float, ...]:
        return tuple(random.uniform(-most, most, count).tolist())

    lasers = one_of(8, 16, 32, 40, 64, 128, int(random.integers(8, 129)))
    lowest, highest = random.uniform((-30, 2), (-18, 15))
    spare = highest - lowest - LEAST_LASER_SPACING_DEGREES * (lasers - 1)
    gaps = LEAST_LASER_SPACING_DEGREES + spare * random.dirichlet(np.full(lasers - 1, one_of(1.0, 30.0)))
    still, moving = (0.0, 0.0), (random.uniform(0, 25), float(np.degrees(random.uniform(-0.5, 0.5))))
    speed, yaw_rate = one_of(still, still, moving)
    level = centred = (0.0, 0.0, 0.0)
    shift = one_of(centred, centred, centred, spread(3, 3), spread(3, 3), UTM_SHIFT)
    return Sensor(
        elevations=tuple((lowest + np.append(0, gaps.cumsum())).tolist()),
        azimuth_offsets=one_of(0.0, spread(random.uniform(0.5, 6), lasers)),
        heights=one_of(0.0, spread(0.05, lasers)),
        side_offsets=one_of(0.0, spread(0.03, lasers)),
        firing_order=one_of(None, tuple(range(lasers))[::-1], tuple(random.permutation(lasers).tolist())),
        firings=one_of(512, 1024, int(random.integers(600, 2100))),
        clockwise=one_of(False, True),
        start_azimuth=one_of(0.0, random.uniform(0, 360)),
        encoder_step=one_of(None, 0.01, 0.09),
        range_step=one_of(0.001, 0.002, 0.004),
        range_noise=random.uniform(0.005, 0.025),
        storage=one_of("by laser", "by firing"),
        misses=one_of("dropped", "dropped", "zero", "nan"),
        dual_returns=one_of("none", "none", "none", "none", "adjacent", "block"),
        numbers="float64" if shift == UTM_SHIFT else one_of("float32", "float32", "float64", "millimetres"),
        field_of_view=one_of(360.0, 360.0, 360.0, 360.0, 80.0),
        stray_share=one_of(0.0, 0.0, random.uniform(0, 0.02)),
        speed=speed,
        yaw_rate=yaw_rate,
        rotation=one_of(level, level, level, spread(3, 3), spread(3, 3), CAMERA_ROTATION, spread(180, 3)),
        shift=shift,
    )
