from pathlib import Path

import numpy as np
import pytest

import o3d_neuralpcc as npcc

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"
MATRIX = np.random.default_rng(0).random((20, 7))
XYZ, RGB = MATRIX[:, :3], (MATRIX[:, 3:6] * 255).astype(np.uint8)


def through_reno(source, target):
    npcc.write(target, npcc.decode(npcc.encode(npcc.read(source))))
    return target


@pytest.mark.parametrize(
    ("array", "fields"),
    [
        (XYZ.astype(np.float32), []),
        (np.zeros((0, 4)), ["intensity"]),
        (MATRIX[:, :4], ["intensity"]),
        ((MATRIX[:, :5] * 999).astype(np.int16), ["column_3", "column_4"]),
        (np.rec.fromarrays([RGB[:, 0], *XYZ.T, *RGB.T], names="label,X,Y,Z,r,g,b"), ["label", "colors"]),
        (np.ones(3, [("t", "M8[ns]"), ("xyz", "f4", 3), ("cov", "f8", (3, 3))]), ["t", "cov"]),
    ],
)
def test_npy_survives_reno_byte_for_byte(tmp_path, array, fields):
    np.save(tmp_path / "a.npy", array)
    assert list(npcc.read(tmp_path / "a.npy").attributes) == fields
    assert through_reno(tmp_path / "a.npy", tmp_path / "b.npy").read_bytes() == (tmp_path / "a.npy").read_bytes()


def test_byte_order_and_memory_order_make_no_difference(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(XYZ.astype(">f8")))
    assert np.array_equal(npcc.read(tmp_path / "a.npy").positions, XYZ)


@pytest.mark.parametrize(
    ("arrays", "fields"),
    [
        ({"xyz": XYZ, "rgb": RGB}, ["colors"]),
        ({"arr_0": XYZ}, []),
        ({"arr_0": MATRIX[:, :4]}, ["intensity"]),
        (
            {"labels": RGB[:, 0], "points": MATRIX[:, :4], "pose": np.eye(4), "id": np.array("a")},
            ["labels", "intensity"],
        ),
        ({"x": XYZ[:, 0], "y": XYZ[:, 1], "z": XYZ[:, 2], "faces": np.zeros((20, 3), int)}, []),
    ],
)
def test_npz_survives_reno_with_its_names(tmp_path, arrays, fields):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    cloud = npcc.read(tmp_path / "a.npz")
    assert list(cloud.attributes) == fields
    assert np.array_equal(cloud.positions, XYZ)
    with np.load(through_reno(tmp_path / "a.npz", tmp_path / "b.npz")) as restored:
        assert list(restored) == list(arrays)
        for name, values in arrays.items():
            np.testing.assert_array_equal(restored[name], values, strict=True)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_any_fields_come_back_and_the_content_tells_the_format(tmp_path, suffix):
    attributes = {"colors": RGB, "x": MATRIX[:, 6], "file": RGB[:, :1] > 9, "强度": np.arange(20)}
    npcc.write(tmp_path / f"a.{suffix}", npcc.Cloud(XYZ, attributes))
    cloud = npcc.read((tmp_path / f"a.{suffix}").rename(tmp_path / "nameless"))
    assert np.array_equal(cloud.positions, XYZ)
    assert list(cloud.attributes) == list(attributes)
    for name, values in attributes.items():
        np.testing.assert_array_equal(cloud.attributes[name], values, strict=True)


def test_other_arrays_of_an_archive_are_not_lost_silently(tmp_path):
    np.savez(tmp_path / "a.npz", xyz=XYZ, pose=np.eye(4))
    with pytest.raises(npcc.LossError, match=r"drop.*arrays"):
        npcc.write(tmp_path / "a.npy", npcc.read(tmp_path / "a.npz"))


def test_a_field_name_cannot_be_a_path_in_an_archive(tmp_path):
    with pytest.raises(npcc.LossError, match="drop"):
        npcc.write(tmp_path / "a.npz", npcc.Cloud(XYZ, {"../up": RGB}))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, 2, {}]], object), "pickled"),
        (np.zeros(9), r"\(N, 3\)"),
        (np.zeros((3, 100)), "transposed"),
        (np.zeros(2, [("a", "f4")]), "no coordinates"),
    ],
)
def test_an_array_that_is_no_cloud_is_refused(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", array)
    with pytest.raises(npcc.FormatError, match=rf"a\.npy.*{message}"):
        npcc.read(tmp_path / "a.npy")
    with pytest.raises(npcc.FormatError, match=r"a\.npz"):
        npcc.read(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_a_cut_file_is_an_error(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    npcc.write(path, XYZ)
    data = path.read_bytes()
    for size in (*range(1, len(data), 13), len(data) - 24):
        path.write_bytes(data[:size])
        with pytest.raises(npcc.DamagedFileError, match="cut short") as caught:
            npcc.read(path)
    assert suffix == "npz" or f"expected {len(data)} bytes, found {size}" in str(caught.value)


@pytest.mark.parametrize("path", sorted(CORPUS.rglob("*.npz")), ids=lambda path: path.name)
def test_corpus_archives_have_colours(path):
    cloud = npcc.read(path)
    with np.load(path) as arrays:
        np.testing.assert_array_equal(cloud.positions, arrays["xyz"], strict=True)
        np.testing.assert_array_equal(cloud.attributes["colors"], arrays["rgb"], strict=True)
