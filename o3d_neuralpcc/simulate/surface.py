"""A voxelised coloured surface."""

import numpy as np

from o3d_neuralpcc.cloud import Cloud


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
