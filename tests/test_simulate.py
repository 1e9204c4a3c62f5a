from dataclasses import fields, replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from conftest import assert_identical
from o3d_neuralpcc.simulate import (
    Sensor,
    random_sensor,
    simulate_scan,
    simulate_surface,
    simulate_sweep,
    sweep_with_truth,
)
from o3d_neuralpcc.simulate.sensor import CAMERA_ROTATION

SMALL = Sensor(elevations=(-20, -12, -11, -5), firing_order=(2, 0, 3, 1), firings=200, numbers="float64")


def test_a_scan_is_float32_millimetres_with_intensity():
    scan = simulate_scan()
    assert 100_000 < len(scan) < 64 * 1900
    assert scan.positions.dtype == scan.attributes["intensity"].dtype == np.float32
    millimetres = np.round(scan.positions.astype(np.float64) * 1000)
    assert np.array_equal((millimetres / 1000).astype(np.float32), scan.positions)
    assert 0 <= scan.attributes["intensity"].min() < scan.attributes["intensity"].max() < 1


def test_a_scan_is_stored_laser_by_laser():
    x, y, _ = simulate_scan(lasers=8, firings=500).positions.T
    azimuth = np.unwrap(np.arctan2(y, x))
    assert round((azimuth[-1] - azimuth[0]) / (2 * np.pi)) == 8


def test_the_seed_decides_the_cloud():
    for simulate in (
        lambda seed: simulate_scan(seed, 4, 100),
        lambda seed: simulate_surface(seed, 24),
        lambda seed: simulate_sweep(SMALL, seed),
    ):
        assert np.array_equal(simulate(1).positions, simulate(1).positions)
        assert not np.array_equal(simulate(1).positions, simulate(2).positions)


def test_a_surface_is_closed_and_coloured():
    surface = simulate_surface(size=48)
    assert surface.attributes["colors"].dtype == np.uint8
    assert surface.attributes["colors"].shape == surface.positions.shape
    filled = np.zeros((48, 48, 48), bool)
    filled[tuple(surface.positions.astype(int).T)] = True
    assert filled.sum() == len(surface)
    assert ndimage.binary_fill_holes(filled).sum() > 3 * len(surface)


def distance_to_lattice(values, step):
    return np.abs(values / step - np.round(values / step)) * step


@pytest.mark.parametrize("seed", range(20))
def test_points_lie_on_the_rays_that_the_truth_names(seed):
    sensor = replace(random_sensor(seed), firings=150, speed=0, yaw_rate=0, numbers="float64")
    cloud, truth = sweep_with_truth(sensor, seed)
    laser, firing = truth.laser[truth.laser >= 0], truth.firing[truth.laser >= 0]
    assert np.array_equal(cloud.attributes["ring"][truth.laser >= 0], laser)
    elevation, offset, height, side = (
        np.broadcast_to(values, len(sensor.elevations))[laser]
        for values in (sensor.elevations, sensor.azimuth_offsets, sensor.heights, sensor.side_offsets)
    )
    rotation = Rotation.from_rotvec(sensor.rotation, degrees=True)
    x, y, z = rotation.inv().apply(cloud.positions[truth.laser >= 0] - sensor.shift).T
    ahead = np.sqrt(x * x + y * y - side * side)
    assert np.allclose(np.degrees(np.arctan2(z - height, ahead)), elevation, atol=1e-6)
    assert distance_to_lattice(np.hypot(ahead, z - height), sensor.range_step).max() < 1e-7

    azimuth = np.degrees(np.arctan2(y, x) - np.arctan2(side, ahead)) - offset
    even = sensor.start_azimuth + firing * (-360 if sensor.clockwise else 360) / sensor.firings
    waver = distance_to_lattice(azimuth - even, 360).max()
    assert 0.01 < waver < 0.25 if sensor.encoder_step else waver < 1e-6
    assert not sensor.encoder_step or distance_to_lattice(azimuth, sensor.encoder_step).max() < 1e-6


@pytest.mark.parametrize(
    ("storage", "dual_returns", "lasers", "firings", "seconds"),
    [
        ("by firing", "none", "1010", "0011", "0000"),
        ("by laser", "none", "1100", "0101", "0000"),
        ("by firing", "adjacent", "11001100", "00001111", "01010101"),
        ("by firing", "block", "10101010", "00001111", "00110011"),
        ("by laser", "adjacent", "11110000", "00110011", "01010101"),
        ("by laser", "block", "11001100", "01010101", "00001111"),
    ],
)
def test_rows_are_stored_in_the_order_asked_for(storage, dual_returns, lasers, firings, seconds):
    sensor = Sensor(elevations=(-20, -10), firing_order=(1, 0), firings=2, misses="zero")
    cloud, truth = sweep_with_truth(replace(sensor, storage=storage, dual_returns=dual_returns))
    columns = cloud.attributes["ring"], truth.firing, truth.second_return.astype(int)
    assert ["".join(map(str, column)) for column in columns] == [lasers, firings, seconds]


@pytest.mark.parametrize(("misses", "filler"), [("zero", 0), ("nan", np.nan)])
def test_misses_can_be_kept_as_rows(misses, filler):
    sensor = replace(SMALL, shift=(1, 2, 3))
    cloud, truth = sweep_with_truth(replace(sensor, misses=misses))
    assert len(cloud) == 4 * 200
    assert np.array_equal(np.unique(cloud.positions[truth.laser < 0]), [filler], equal_nan=True)
    assert_identical(cloud[truth.laser >= 0], simulate_sweep(sensor))


def test_most_second_returns_repeat_the_first_and_the_rest_lie_behind():
    cloud = simulate_sweep(replace(SMALL, dual_returns="adjacent"))
    first, second = np.linalg.norm(cloud.positions, axis=1).reshape(-1, 2).T
    assert (second >= first).all()
    assert 0.8 < (second == first).mean() < 0.98


def test_a_moving_sensor_fires_from_along_its_arc():
    cloud, truth = sweep_with_truth(replace(SMALL, speed=20, yaw_rate=25))
    heading, radius = np.radians(25) * truth.firing * 0.1 / 200, 20 / np.radians(25)
    x, y, z = cloud.positions.T
    ahead = np.hypot(x - radius * np.sin(heading), y - radius * (1 - np.cos(heading)))
    slope = np.tan(np.radians(SMALL.elevations))[truth.laser]
    assert np.abs(z / slope - ahead).max() < 0.01  # the lasers' delays are left out
    assert np.abs(z / slope - np.hypot(x, y)).max() > 1


def test_a_camera_sees_a_wedge_along_its_z_axis():
    x, y, z = simulate_sweep(replace(SMALL, field_of_view=80, rotation=CAMERA_ROTATION)).positions.T
    assert 38 < np.degrees(np.abs(np.arctan2(x, z))).max() <= 40
    assert (y > 0).all()


def test_strays_are_the_rows_with_no_laser():
    cloud, truth = sweep_with_truth(replace(SMALL, stray_share=0.1))
    assert np.array_equal((cloud.positions != simulate_sweep(SMALL).positions).any(axis=1), truth.laser < 0)
    assert 0.05 < (truth.laser < 0).mean() < 0.15


@pytest.mark.parametrize(("numbers", "most_error"), [("float32", 4e-6), ("millimetres", 5.1e-4)])
def test_positions_are_rounded_as_asked(numbers, most_error):
    positions = simulate_sweep(replace(SMALL, numbers=numbers)).positions
    assert positions.dtype == np.float32
    assert most_error / 20 < np.abs(positions - simulate_sweep(SMALL).positions).max() < most_error


def test_timestamps_follow_the_firing_and_the_laser():
    cloud, truth = sweep_with_truth(SMALL)
    times = cloud.attributes["timestamp"]
    assert times[0] > 1.6e9
    assert (np.diff(times) > 0).all()
    delays = times - times[0] - truth.firing * 0.1 / 200
    assert max(np.ptp(delays[truth.laser == laser]) for laser in range(4)) < 2e-6


def test_random_sensors_vary_in_every_way_and_keep_their_lasers_apart():
    sensors = [random_sensor(seed) for seed in range(100)]
    assert sensors[0] == random_sensor(0)
    for field in fields(Sensor):
        assert len({getattr(sensor, field.name) for sensor in sensors}) > 1, field.name
    for sensor in sensors:
        assert 8 <= len(sensor.elevations) <= 128
        assert np.diff(sensor.elevations).min() >= 0.15
