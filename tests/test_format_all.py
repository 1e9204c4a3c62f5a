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
def test_a_depth_image_one_metre_across_is_exact(random, format):
    pixels = np.indices((12, 16)).reshape(2, -1).T / 16 - 0.5
    depths = random.uniform(0.5, 1, (len(pixels), 1))
    positions = np.float32(np.hstack([pixels * depths, depths]))
    assert np.array_equal(npcc.read(written(positions, format), format=format).positions, positions)


@pytest.mark.parametrize("format", [*SELF_DESCRIBING, "las", "bin", "xyzi", "csv", "txt"])
@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_tiny_clouds_keep_their_fields_and_repeats(format, count):
    table = np.float32([[1, 2, 3, 4], [5, 6, 7, 8], [0, 0, 0, 0], [9, 8, 7, 6], [1, 2, 3, 4]])[:count]
    cloud = npcc.Cloud(table[:, :3], {"intensity": table[:, 3].astype(np.uint16)})
    found = npcc.read(written(cloud, format), format=format)
    assert np.array_equal(np.column_stack([found.positions, found.attributes["intensity"]]), table)


@pytest.mark.parametrize("format", [*SELF_DESCRIBING, "las", "laz"])
def test_bytes_and_open_files_need_no_name(format):
    data = written(np.eye(3), format)
    for source in (data, io.BytesIO(data)):
        assert np.array_equal(npcc.read(source).positions, np.eye(3))


@pytest.mark.parametrize("name", ["扫描.PLY", "扫描.PCD", "扫描.XYZ", "扫描.Csv"])
def test_any_name_works_and_an_open_file_stays_open(tmp_path, name):
    npcc.write(tmp_path / name, np.eye(3))
    with (tmp_path / name).open("rb") as file:
        assert np.array_equal(npcc.read(file).positions, np.eye(3))
        assert not file.closed
