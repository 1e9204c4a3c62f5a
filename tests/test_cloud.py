"""The cloud checks what it is given, and its rows keep their metadata true."""

import numpy as np
import pytest

import o3d_neuralpcc as npcc


def mesh():
    metadata = {
        "faces": np.array([[0, 1, 2, -1], [1, 2, 3, 4], [2, 3, 4, -1]], np.int32),
        "face_attributes": {"material": np.array([7, 8, 9])},
        "elements": {"edge": np.array([[0, 1]])},
        "width": 3,
        "height": 2,
        "crs": "EPSG:32633",
    }
    return npcc.Cloud(np.arange(18.0).reshape(6, 3), {"label": np.arange(6)}, npcc.Lattice(0.5), metadata)


def test_chosen_rows_keep_only_true_metadata():
    part = mesh()[np.arange(6) > 0]
    assert part.attributes["label"].tolist() == [1, 2, 3, 4, 5]
    assert part.lattice == npcc.Lattice((0.5, 0.5, 0.5))
    assert set(part.metadata) == {"faces", "face_attributes", "crs"}
    assert part.metadata["faces"].tolist() == [[0, 1, 2, 3], [1, 2, 3, -1]]
    assert part.metadata["faces"].dtype == np.int32
    assert part.metadata["face_attributes"]["material"].tolist() == [8, 9]


def test_faces_follow_reordered_rows():
    cloud = mesh()
    turned = cloud[::-1]
    assert np.array_equal(turned.positions[turned.metadata["faces"][1]], cloud.positions[cloud.metadata["faces"][1]])


def test_choosing_every_row_keeps_everything():
    assert set(mesh()[np.ones(6, bool)].metadata) == set(mesh().metadata)


@pytest.mark.parametrize(("rows", "count"), [([], 0), (2, 1), ([5, 5, 0], 3), (slice(1, 3), 2)])
def test_rows_can_be_chosen_in_any_usual_way(rows, count):
    assert len(mesh()[rows]) == count


def test_byte_order_becomes_native():
    assert npcc.Cloud(np.ones((2, 3), ">f4")).positions.dtype == np.float32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((4, 2)),), "shape"),
        ((np.zeros((4, 3), complex),), "integers or floats"),
        (([[1, 2, 3], [4]],), "must be an array"),
        ((np.zeros((4, 3)), {"label": np.zeros(3)}), "4 points"),
        ((np.zeros((1, 3)), {"label": [object()]}), "fixed-size"),
        ((np.zeros((1, 3)), {"positions": [1]}), "cannot be named"),
        ((np.zeros((1, 3)), {}, 0.001), "Lattice"),
        ((np.zeros((2, 3)), np.zeros((2, 3))), "attributes must be a dict"),
        ((np.zeros((1, 3)), {}, None, "EPSG:32633"), "metadata must be a dict"),
        ((np.zeros((3, 3)), {}, None, {"faces": [0, 1, 2]}), "faces must be"),
        ((np.zeros((3, 3)), {}, None, {"faces": [[0, 1, 2.5]]}), "faces must be"),
        ((np.zeros((3, 3)), {}, None, {"faces": [[0, 1, 2]], "face_attributes": {"kind": [1, 2]}}), "1 faces"),
    ],
)
def test_invalid_clouds_are_refused(arguments, message):
    with pytest.raises(npcc.OptionError, match=message):
        npcc.Cloud(*arguments)


@pytest.mark.parametrize("scale", [0, np.nan, (1, 2), "fine"])
def test_invalid_lattices_are_refused(scale):
    with pytest.raises(npcc.OptionError):
        npcc.Lattice(scale)
