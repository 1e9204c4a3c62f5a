import numpy as np
from scipy import ndimage

from o3d_neuralpcc.simulate import simulate_scan, simulate_surface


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
    for simulate in (lambda seed: simulate_scan(seed, 4, 100), lambda seed: simulate_surface(seed, 24)):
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
