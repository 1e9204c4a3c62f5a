"""What holds alike for every format that can hold any points."""

import io

import numpy as np
import pytest

import o3d_neuralpcc as npcc

SELF_DESCRIBING = ["reno", "ply", "pcd", "npy", "npz"]


def written(cloud, format):
    npcc.write(file := io.BytesIO(), cloud, format=format)
    return file.getvalue()


@pytest.mark.parametrize("format", [*SELF_DESCRIBING, "xyz", "pts", "csv", "txt"])
def test_any_floats_are_held(random, format):
    """The contract tests would let a format refuse them."""
    positions = random.uniform(-0.5, 0.5, (200, 3)).astype(np.float32)
    assert np.array_equal(npcc.read(written(positions, format), format=format).positions, positions)


@pytest.mark.parametrize("format", [*SELF_DESCRIBING, "las", "laz"])
def test_bytes_and_open_files_need_no_name(format):
    data = written(np.eye(3), format)
    for source in (data, io.BytesIO(data)):
        assert np.array_equal(npcc.read(source).positions, np.eye(3))
