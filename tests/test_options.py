"""Each option loses what it says and no more, in one chunk and in many."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from o3d_neuralpcc.container.file import ContainerReader
from o3d_neuralpcc.testing import assert_within

pytestmark = pytest.mark.filterwarnings("error")

UTM = np.array([500_000, 5_800_000, 100])


@pytest.fixture
def cloud(random):
    positions = (random.random((1500, 3)) * [30, 10, 1]).round(3).astype(np.float32)
    positions[::97, 1] = np.nan
    return npcc.Cloud(positions, {"row": np.arange(1500), "colors": random.integers(0, 256, (1500, 3), np.uint8)})


@settings(max_examples=200)
@given(
    st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i8", "u8"]).flatmap(lambda t: arrays.arrays(t, (12, 3))),
    st.floats(1e-4, 1e4) | st.floats(1e-40, 1e40) | st.tuples(*[st.floats(1e-3, 1e3)] * 3),
)
def test_no_point_moves_beyond_the_bound(positions, precision):
    assert_within(round_trip(positions, precision=precision, geometry="plain").positions, positions, precision)


@pytest.mark.parametrize("precision", [0.004, 0.016, 0.03, 0.3, 0.7, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shift", [0, UTM])
def test_the_bound_holds_for_ties_and_coarse_floats(precision, dtype, shift, random):
    positions = (random.integers(-80_000, 80_000, (30_000, 3)) / 1000 + shift).astype(dtype)
    assert_within(round_trip(positions, precision=precision, geometry="plain").positions, positions, precision)


def test_the_grid_has_no_offset(random):
    positions = random.normal(size=(100, 3))
    restored = round_trip(positions, precision=0.016, geometry="plain").positions
    assert np.array_equal(restored, np.round(positions / 0.016) * 0.016)


@pytest.mark.parametrize(("precision", "multiple"), [(0.001, 1), (0.035, 3), (0.04, 4), (0.07, 7)])
def test_on_a_lattice_the_step_is_a_multiple_of_its_scale(precision, multiple, random):
    lattice = npcc.Lattice(0.01, UTM + 0.123)
    integers = random.integers(0, 3000, (2000, 3))
    restored = round_trip(npcc.Cloud(integers * 0.01 + lattice.offset, lattice=lattice), precision=precision)
    found = np.rint((restored.positions - lattice.offset) / 0.01)
    assert restored.lattice == lattice
    assert_identical(restored.positions, found * 0.01 + lattice.offset)
    assert np.gcd.reduce(found.astype(int), axis=None) == multiple
    assert np.abs(found - integers).max() <= multiple / 2


def test_a_lattice_that_the_points_have_left_does_not_break_the_bound(random):
    cloud = npcc.Cloud(random.random((500, 3)), lattice=npcc.Lattice(0.1))
    restored = round_trip(cloud, precision=0.01, geometry="plain")
    assert_within(restored.positions, cloud.positions, 0.01)
    assert restored.lattice is None


def test_degrees_need_a_precision_for_each_axis():
    cloud = npcc.Cloud([[13.4, 52.5, 30.0]], metadata={"crs_unit": "degree"})
    with pytest.raises(npcc.OptionError, match="degrees"):
        npcc.encode(cloud, precision=0.01)
    npcc.encode(cloud, precision=(1e-7, 1e-7, 0.01))


def test_merge_keeps_the_first_point_of_each_cell(random):
    cells = random.integers(-10, 11, (500_000, 3))
    cloud = npcc.Cloud(cells + random.uniform(-0.4, 0.4, cells.shape), {"row": np.arange(len(cells))})
    restored = round_trip(cloud, precision=1, merge=True, geometry="plain")
    firsts = np.unique(cells @ [1, 21, 441], return_index=True)[1]
    assert np.array_equal(np.sort(restored.attributes["row"]), np.sort(firsts))


def test_merge_without_precision_joins_only_equal_points():
    positions = [[1, 2, 0.0], [1, 2, -0.0], [1, 2, 1e-300], [np.nan, 0, 0], [np.nan, 0, 0], [1, 2, 0.0]]
    assert sorted(npcc.encode(positions, merge=True, return_order=True)[1]) == [0, 2, 3, 4]


def test_reordering_refuses_to_lose_faces(cloud):
    cloud.metadata.update(faces=np.array([[0, 1, 2]]), width=50, height=30, crs="EPSG:32633")
    with pytest.raises(npcc.LossError, match="--drop faces"):
        npcc.encode(cloud, keep_order=False)
    assert round_trip(cloud, keep_order=False, drop="faces", geometry="plain").metadata == {"crs": "EPSG:32633"}


def test_fields_are_chosen_on_either_side(cloud):
    data = npcc.encode(cloud, geometry="plain")
    assert list(npcc.decode(data, fields=["colors"]).attributes) == ["colors"]
    assert round_trip(cloud, fields=[], geometry="plain").attributes == {}
    with pytest.raises(npcc.OptionError, match=r"no field 'normals'.*row, colors"):
        npcc.decode(data, fields="normals")


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(("bounds", "chunks"), [(((0, 0), (5, 10)), 1), (((50, 0, 0), (60, 1, 1)), 0)])
def test_bounds_decode_only_the_chunks_they_reach(cloud, bounds, chunks, monkeypatch):
    data, read, chunk = npcc.encode(cloud, keep_order=False, geometry="plain"), [], ContainerReader.chunk
    monkeypatch.setattr(ContainerReader, "chunk", lambda self, number: read.append(number) or chunk(self, number))
    restored = npcc.decode(data, bounds=bounds)
    inside = ((cloud.positions[:, :2] >= bounds[0][:2]) & (cloud.positions[:, :2] <= bounds[1][:2])).all(axis=1)
    assert_identical(restored[restored.attributes["row"].argsort()], cloud[inside])
    assert len(read) == chunks


@pytest.mark.usefixtures("small_chunks")
def test_bounds_renumber_faces():
    cloud = npcc.Cloud(np.arange(3000).reshape(-1, 3), metadata={"faces": np.array([[0, 1, 2], [900, 901, 999]])})
    restored = npcc.decode(npcc.encode(cloud, geometry="plain"), bounds=((2700, 0), (9999, 9999)))
    assert restored.metadata["faces"].tolist() == [[0, 1, 99]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": 0}, "precision"),
        ({"precision": np.nan}, "precision"),
        ({"precision": (1, 2)}, "precision"),
        ({"precision": "fine"}, "precision"),
        ({"threads": 0}, "threads"),
        ({"fields": 3}, "fields"),
        ({"codecs": {"normals": "plain"}}, "no field 'normals'"),
        ({"codecs": "plain"}, "codecs"),
        ({"geometry": 3}, "geometry codec"),
        ({"geometry": "absent"}, "'absent'.*installed:.*plain"),
        ({"color": "absent"}, "attribute codec 'absent'"),
        ({"presicion": 0.1}, "'presicion' is not taken"),
        ({"geometry": "plain", "entropy_coder": "range"}, "'entropy_coder' is not taken"),
    ],
)
def test_bad_options_are_named(cloud, options, message):
    with pytest.raises(npcc.Error, match=message):
        npcc.encode(cloud, **options)


@pytest.mark.parametrize("options", [{"bounds": (1, 2)}, {"bounds": ((1, 1), (0, 0))}, {"columns": 4}])
def test_bad_read_options_are_refused(options):
    with pytest.raises(npcc.OptionError, match=next(iter(options))):
        npcc.decode(npcc.encode(np.zeros((0, 3))), **options)
