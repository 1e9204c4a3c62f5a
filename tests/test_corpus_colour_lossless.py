"""Real colours and normals: round trips, and the sizes that have been reached."""

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical


def checked_bits(cloud, name="colors", **options):
    cloud = npcc.Cloud(cloud.positions, {name: cloud.attributes[name]})
    data = npcc.encode(cloud, geometry="plain", **options)
    assert_identical(npcc.decode(data), cloud)
    return 8 * npcc.info(data).streams[1].size / len(cloud)


@pytest.mark.parametrize(
    ("name", "gpcc_bits", "share"), [("longdress_vox10_1300", 11.5537, 0.793), ("loot_vox10_1200", 6.0610, 0.782)]
)
def test_bodies_are_smaller_than_gpcc(corpus, name, gpcc_bits, share):
    assert checked_bits(npcc.read(corpus / f"colour/test/{name}.npz")) < share * gpcc_bits


@pytest.mark.parametrize(
    ("name", "most_bits"), [("pcl_office1.pcd", 7.0), ("seq_7scenes/frame_000170.npz", 7.8), ("pond.ply", 12.2)]
)
def test_depth_cameras_and_photogrammetry(corpus, name, most_bits):
    assert checked_bits(npcc.read(corpus / "colour/test" / name)) < most_bits


def test_open3d_means_and_normals_are_far_smaller_than_plain(corpus):
    o3d = pytest.importorskip("open3d", exc_type=ImportError)
    room = o3d.io.read_point_cloud(str(corpus / "colour/test/pcl_office1.pcd"), remove_nan_points=True)
    room = room.voxel_down_sample(0.03)
    room.estimate_normals()
    fields = {"colors": room.colors, "normals": room.normals, "singles": np.float32(room.normals)}
    cloud = npcc.Cloud(room.points, fields)
    for name in fields:
        assert checked_bits(cloud, name) < 0.8 * checked_bits(cloud, name, codecs={name: "plain"})
