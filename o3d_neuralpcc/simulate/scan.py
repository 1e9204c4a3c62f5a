"""A scan like KITTI's."""

import numpy as np

from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.simulate.laser import aim, measure, on_lattice

# Lengths are metres, after the Velodyne HDL-64E on the KITTI car.
ELEVATIONS_DEGREES = (2.0, -24.8)
LASER_HEIGHTS = (0.21, 0.11)
LASER_SIDE_OFFSET = 0.026
RANGE_STEP = 0.002
RANGE_NOISE = 0.012


def simulate_scan(seed: int = 0, lasers: int = 64, firings: int = 1900) -> Cloud:
    """One turn of a LiDAR in a random street, stored as KITTI stores it.

    Points are float32 metres on a millimetre lattice, laser by laser from the top, with an `intensity` from 0 to 0.99.
    Rays that meet nothing and a few drop-outs give no point, so there are fewer than `lasers * firings`.
    """
    elevation = np.radians(np.linspace(*ELEVATIONS_DEGREES, lasers)).repeat(firings)
    height = np.linspace(*LASER_HEIGHTS, lasers).repeat(firings)
    side = (LASER_SIDE_OFFSET * (-1.0) ** np.arange(lasers)).repeat(firings)
    azimuth = np.tile(np.linspace(0, 2 * np.pi, firings, endpoint=False), lasers)
    rays = aim(elevation, azimuth, height, side)
    returns = measure(rays, np.random.default_rng(seed), RANGE_STEP, RANGE_NOISE)
    positions = (rays.origins + rays.directions * returns.ranges).T[returns.returned]
    return Cloud(on_lattice(positions, 1000), {"intensity": returns.intensity[returns.returned]})
