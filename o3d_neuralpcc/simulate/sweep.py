"""One turn of any `Sensor`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.simulate.laser import aim, measure, on_lattice
from o3d_neuralpcc.simulate.sensor import Sensor
from o3d_neuralpcc.simulate.street import Floats, Rays

Integers = NDArray[np.int32]

TURN_SECONDS = 0.1
START_SECONDS = 1_635_236_489.369082
FIRING_DUTY = 0.8  # the share of the time between firings over which the lasers go off
SPEED_WAVER = 0.003
FARTHER_RETURN_RATE = 0.08
STRAY_METRES = 0.5

# Firing, laser and return (0, 1, 2), from the one that changes most slowly in the file.
_NESTING = {
    ("by firing", False): (0, 1, 2),
    ("by firing", True): (0, 2, 1),
    ("by laser", False): (1, 0, 2),
    ("by laser", True): (2, 1, 0),
}


@dataclass(frozen=True)
class Truth:
    """Where each row of a sweep came from."""

    laser: Integers
    """As in the `ring` field, but -1 for strays and for the rows of misses."""
    firing: Integers
    second_return: NDArray[np.bool_]


def simulate_sweep(sensor: Sensor, seed: int = 0) -> Cloud:
    """One turn in a random street, with the fields `intensity`, `ring` (from the lowest laser) and `timestamp`."""
    return sweep_with_truth(sensor, seed)[0]


def sweep_with_truth(sensor: Sensor, seed: int = 0) -> tuple[Cloud, Truth]:
    """The cloud of `simulate_sweep`, and what a fit should find in it."""
    random = np.random.default_rng(seed)
    lasers = len(sensor.elevations)
    order = np.array(sensor.firing_order or range(lasers), np.int32)
    firing, place = np.indices((sensor.firings, lasers), np.int32).reshape(2, -1)
    laser = order[place]
    elevation, azimuth_offset, height, side = (
        np.broadcast_to(values, lasers)[laser]
        for values in (sensor.elevations, sensor.azimuth_offsets, sensor.heights, sensor.side_offsets)
    )
    azimuth = _firing_azimuths(sensor, random)[firing] + azimuth_offset
    period = TURN_SECONDS / sensor.firings
    firing_time, delay = firing * period, place * (FIRING_DUTY * period / lasers)
    rays = _carried(aim(np.radians(elevation), np.radians(azimuth), height, side), sensor, firing_time + delay)
    returns = measure(rays, random, sensor.range_step, sensor.range_noise)

    ray, second_return = _stored_rays(sensor)
    kept = (np.abs((azimuth + 180) % 360 - 180) <= sensor.field_of_view / 2)[ray]
    if sensor.misses == "dropped":
        kept &= returns.returned[ray]
    ray, second_return = ray[kept], second_return[kept]
    missed = ~returns.returned[ray]

    farther = second_return & (random.random(len(ray)) < FARTHER_RETURN_RATE)
    beyond = np.round(random.uniform(1, 5, len(ray)) / sensor.range_step) * sensor.range_step
    points = rays.origins[:, ray] + rays.directions[:, ray] * (returns.ranges[ray] + farther * beyond)
    stray = random.random(len(ray)) < sensor.stray_share
    points[:, stray] += random.normal(0, STRAY_METRES, (3, int(stray.sum())))
    positions = _stored_positions(points, sensor)
    positions[missed] = np.nan if sensor.misses == "nan" else 0

    # A driver adds each laser's delay to a clock that counts microseconds.
    timestamp = START_SECONDS + np.round(firing_time, 6) + delay
    fields = {
        "intensity": np.where(missed, np.float32(0), returns.intensity[ray]),
        "ring": laser[ray].astype(np.uint16),
        "timestamp": timestamp[ray],
    }
    truth = Truth(np.where(missed | stray, np.int32(-1), laser[ray]), firing[ray], second_return)
    return Cloud(positions, fields), truth


def _firing_azimuths(sensor: Sensor, random: np.random.Generator) -> Floats:
    """In degrees."""
    turned = np.linspace(0, 2 * np.pi, sensor.firings, endpoint=False)
    if sensor.encoder_step:
        turned = turned + SPEED_WAVER * np.sin(turned + random.uniform(0, 2 * np.pi))
    azimuths = sensor.start_azimuth + np.degrees(-turned if sensor.clockwise else turned)
    return np.round(azimuths / sensor.encoder_step) * sensor.encoder_step if sensor.encoder_step else azimuths


def _carried(rays: Rays, sensor: Sensor, seconds: Floats) -> Rays:
    """The rays of a sensor that drives along an arc, each at its own time."""
    heading = np.radians(sensor.yaw_rate) * seconds
    cos, sin = np.cos(heading), np.sin(heading)
    origins, directions = (
        np.stack([cos * x - sin * y, sin * x + cos * y, z]) for x, y, z in (rays.origins, rays.directions)
    )
    chord = sensor.speed * seconds * np.sinc(heading / (2 * np.pi))
    origins[:2] += chord * np.stack([np.cos(heading / 2), np.sin(heading / 2)])
    return Rays(origins, directions)


def _stored_rays(sensor: Sensor) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """For each row that the file could have: its ray, numbered in firing order, and whether it is a second return."""
    returns = 1 if sensor.dual_returns == "none" else 2
    numbers = np.arange(sensor.firings * len(sensor.elevations) * returns).reshape(sensor.firings, -1, returns)
    stored = numbers.transpose(_NESTING[sensor.storage, sensor.dual_returns == "block"]).reshape(-1)
    return stored // returns, stored % returns > 0


def _stored_positions(points: Floats, sensor: Sensor) -> np.ndarray:
    # Rodrigues' formula, in a form that holds for no rotation too.
    vector = np.radians(sensor.rotation)
    half_turns, cross = np.linalg.norm(vector) / np.pi, np.cross(np.eye(3), vector)
    rotation = np.eye(3) + np.sinc(half_turns) * cross + np.sinc(half_turns / 2) ** 2 / 2 * cross @ cross
    positions = (rotation @ points).T + sensor.shift
    return on_lattice(positions, 1000) if sensor.numbers == "millimetres" else positions.astype(sensor.numbers, "C")
