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


@pytest.mark.parametrize("format", ["ply", "pcd", "csv", "txt", "npy", "npz", "las"])
@pytest.mark.parametrize(
    "names", ["Colors", "Normals normal rgb", "Positions xyz", "nx ny nz", "Blue Green Red", "Intensity X"]
)
@pytest.mark.parametrize("standard", [[], ["colors", "normals", "intensity"]])
def test_fields_named_like_standard_ones_are_not_mixed_up(random, tmp_path, format, names, standard):
    is_vector = {"colors", "normals", "normal", "rgb", "positions", "xyz"}
    fields = {
        name: random.integers(1, 256, (9, 3) if name.lower() in is_vector else 9, np.uint8)
        for name in [*names.split(), *standard]
    }
    source = written(npcc.Cloud(random.integers(0, 99, (9, 3)).astype(np.float32), fields), "reno")
    npcc.convert(io.BytesIO(source), target := tmp_path / f"cloud.{format}", verify=True)
    found = npcc.read(target).attributes
    for name in fields if standard else ():
        assert np.array_equal(found[name], fields[name])


def test_las_does_not_round_a_tiny_float32_to_zero():
    with pytest.raises(npcc.LossError, match="precision"):
        written(np.array([[2e-17, 0, 0], [1, 0, 0], [0.9238795, 0, 0]], np.float32), "las")


@pytest.mark.parametrize("format", ["ply", "pcd", "csv", "npy", "npz", "laz"])
@pytest.mark.parametrize("name", ["laspy__extra.laz", "laz-perf__extrabytes.las"])
@pytest.mark.filterwarnings("ignore:the PCD file gets float64")
def test_extra_bytes_named_colors_keep_their_name(corpus, tmp_path, name, format):
    source, target = corpus / "formats/las" / name, tmp_path / f"cloud.{format}"
    npcc.convert(source, target, verify=True)
    assert np.array_equal(npcc.read(target).attributes["Colors"], npcc.read(source).attributes["Colors"])


@pytest.mark.parametrize("format", ["ply", "csv", "npy", "las"])
def test_dropping_metadata_keeps_an_attribute_of_its_name(tmp_path, format):
    cloud = npcc.Cloud(np.eye(3), {"width": np.int32([4, 5, 6])}, metadata={"width": 1, "height": 3})
    source, target = io.BytesIO(written(cloud, "reno")), tmp_path / f"cloud.{format}"
    npcc.convert(source, target, drop=["width", "height"], verify=True)
    assert npcc.read(target).attributes["width"].tolist() == [4, 5, 6]


def test_dropping_an_attribute_keeps_metadata_of_its_name(tmp_path):
    cloud = npcc.Cloud(np.eye(3), {"faces": np.array(["a", "b", "c"])}, metadata={"faces": np.array([[0, 1, 2]])})
    npcc.write(path := tmp_path / "mesh.ply", cloud, drop=["faces"])
    found = npcc.read(path)
    assert (found.attributes, found.metadata["faces"].tolist()) == ({}, [[0, 1, 2]])
