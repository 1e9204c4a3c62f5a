"""With no options nothing is lost, and the structure behind floats is not paid for."""

import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from o3d_neuralpcc.container.file import ContainerReader
from o3d_neuralpcc.pipeline.placement import Mode
from o3d_neuralpcc.pipeline.points import Source

pytestmark = pytest.mark.filterwarnings("error")


def place_exactly(positions, lattice):
    return Source(positions, slice(0, len(positions)), lattice, None).place()


POSITION_TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def side_bits(positions, lattice=None):
    """The bits per point that geometry costs besides the codec's cells, having checked the round trip."""
    data = npcc.encode(npcc.Cloud(positions, lattice=lattice), geometry="plain")
    assert_identical(npcc.decode(data).positions, positions)
    return 8 * len(ContainerReader(io.BytesIO(data)).chunk(0).streams[0].side) / len(positions)


def field_bits(values):
    cloud = npcc.Cloud(np.zeros((len(values), 3), np.int8), {"field": values})
    data = npcc.encode(cloud, geometry="plain", codecs={"field": "plain"})
    assert_identical(npcc.decode(data), cloud)
    return 8 * npcc.info(data).streams[1].size / len(values)


def random_bits(random, shape, dtype):
    dtype = np.dtype(dtype)
    return np.frombuffer(random.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def wavy_sheet(random, count=6000):
    x, y = random.uniform(-4, 4, (2, count))
    return np.column_stack([x, y, np.sin(x) + y / 3])


def voxel_means(points, values, voxel):
    """What Open3D's `voxel_down_sample` computes."""
    _, voxels, counts = np.unique(points // voxel, axis=0, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), 3))
    np.add.at(sums, voxels.reshape(-1), values)
    return sums / counts[:, None]


@settings(max_examples=150)
@given(st.sampled_from(POSITION_TYPES).flatmap(lambda t: arrays.arrays(t, st.tuples(st.integers(0, 40), st.just(3)))))
def test_any_positions_return(positions):
    assert_identical(round_trip(positions, geometry="plain").positions, positions)


@settings(max_examples=150)
@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.byte_string_dtypes() | arrays.unicode_string_dtypes() | arrays.array_dtypes(),
        arrays.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=9),
    )
)
def test_any_attribute_returns(values):
    cloud = npcc.Cloud(np.zeros((len(values), 3)), {"field": values})
    assert_identical(round_trip(cloud, geometry="plain"), cloud)


@pytest.mark.parametrize("dtype", POSITION_TYPES)
def test_noise_is_not_much_larger_than_raw(dtype, random):
    cloud = npcc.Cloud(random_bits(random, (3000, 3), dtype), {"noise": random_bits(random, (3000, 2), dtype)})
    data = npcc.encode(cloud)
    assert_identical(npcc.decode(data), cloud)
    assert len(data) < 5 * 3000 * np.dtype(dtype).itemsize + 300


def test_arrays_of_any_layout_are_accepted(random):
    table = random.normal(size=(50, 4)).astype(np.float32)
    expected = npcc.Cloud(table[:, :3], {"intensity": table[:, 3]})
    unaligned = np.frombuffer(b"\0" + table.tobytes(), np.float32, offset=1).reshape(50, 4)
    for layout in (table, np.asfortranarray(table), table.astype(">f4"), unaligned, table[::-1].copy()[::-1]):
        restored = round_trip(layout, geometry="plain")
        assert_identical(restored, expected)
        assert restored.positions.flags.writeable
        assert restored.attributes["intensity"].flags.writeable


@pytest.mark.parametrize(
    "to_floats",
    [
        lambda k: (k / 1000).astype(np.float32),
        lambda k: (k / 1000).astype(np.float32).astype(np.float64),
        lambda k: k.astype(np.float32) * np.float32(0.001),
        lambda k: k * 0.001,
        lambda k: k / 500,
        lambda k: k / 256,
        lambda k: np.where(k % 50 == 0, -0.0, k / 1000),
        lambda k: k / 1000 * [1, 1, 0] + [0, 0, 1.23456789012],
    ],
)
def test_lattices_are_found(to_floats, random):
    positions = to_floats(np.rint(wavy_sheet(random) * 1000))
    assert place_exactly(positions, None).scheme.mode == Mode.LATTICE
    assert side_bits(positions) < 6  # at most the low bits that are noise, and no mantissa


def test_voxel_centres_get_neighbouring_cells(random):
    voxels = np.rint(wavy_sheet(random) * 20)
    centres = (voxels * 50 + 25) / 1000
    assert np.array_equal(place_exactly(centres, None).cells, voxels)
    assert side_bits(centres) < 0.1


def test_a_lattice_of_any_step_and_offset_is_found(random):
    assert side_bits((np.rint(wavy_sheet(random) * 50) + 0.5) * 0.0173 + [3.21, -8.7, 0.4]) < 20


def test_a_declared_lattice_costs_nothing_and_returns(random):
    lattice = npcc.Lattice((0.01, 0.01, 0.001), (500000.123, 5800000.456, -7.0))
    positions = np.rint(wavy_sheet(random) * 1000) * lattice.scale + lattice.offset
    assert side_bits(positions, lattice) < 0.1
    assert round_trip(npcc.Cloud(positions, lattice=lattice), geometry="plain").lattice == lattice
    side_bits(positions + random.normal(size=positions.shape), lattice)


def test_noise_levels_of_a_fine_lattice_stay_out_of_the_cells(random):
    positions = wavy_sheet(random).round(6)
    assert place_exactly(positions, None).scheme.low_bits >= 10
    side_bits(positions)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_off_a_lattice_each_point_has_a_cell_and_no_bit_is_wasted(dtype, random):
    positions = (wavy_sheet(random) + 12).astype(dtype)
    placement = place_exactly(positions, None)
    step = 2.0**placement.scheme.exponent
    assert 0.002 < step < 0.02  # neighbours are about 0.06 apart
    assert len(np.unique(placement.cells, axis=0)) > 0.98 * len(positions)
    assert side_bits(positions) < np.log2(step / np.spacing(positions)).sum(axis=1).mean() + 0.2


def test_repeated_rows_and_flat_axes_are_not_paid_for(random):
    positions = wavy_sheet(random)
    whole = side_bits(positions)
    assert side_bits(np.concatenate([positions, positions[:3000]])) < 0.7 * whole
    assert side_bits(positions * [1, 1, 0] + [0, 0, np.pi]) < 0.7 * whole


@pytest.mark.parametrize(
    ("source", "most_bits"),
    [(lambda p: np.rint(p * 40), 10), (lambda p: p.round(3), 30), (lambda p: p.astype("f4").astype("f8"), 70)],
)
def test_voxel_means_cost_far_less_than_their_mantissas(source, most_bits, random):
    sheet = wavy_sheet(random, 20000)
    assert side_bits(voxel_means(sheet, source(sheet), 0.15)) < most_bits


def test_mean_colours_cost_far_less_than_their_mantissas(random):
    sheet = wavy_sheet(random, 20000)
    assert field_bits(voxel_means(sheet, random.integers(0, 256, sheet.shape) / 255, 0.15)) < 45


@pytest.mark.parametrize(
    ("make", "most_bits"),
    [
        (lambda k: (k % 100 / 100).astype(np.float32), 7),
        (lambda k: k % 256 / 255, 8.2),
        (lambda k: (k % 256 / 255).astype(np.float32).astype(np.float64), 8.2),
        (lambda k: np.sqrt(k % 16), 4.3),
        (lambda k: (k % 256 * 257).astype(np.uint16), 8.6),
        (lambda k: np.cumsum(k % 4) + 10**15, 3),
        (lambda k: np.repeat(k[:, None] % 256, 3, axis=1).astype(np.uint8), 8.2),
        (lambda k: np.where(k % 100 == 0, np.nan, k % 100 / 100), 7.5),
    ],
)
def test_the_plain_codec_finds_the_integers_behind_a_field(make, most_bits, random):
    assert field_bits(make(random.integers(0, 25600, 8000))) < most_bits


def test_wide_fields_return(random):
    field_bits(random.random((100, 352), np.float32))


def test_decoding_ignores_the_denormal_mode(tmp_path, random):
    pytest.importorskip("torch")
    tiny = np.array([1e-45, -1e-40, 1e-38, 0.0], np.float32)
    sheet = wavy_sheet(random, 300)
    for number, positions in enumerate([sheet, sheet.astype("f4"), sheet.round(2).astype("f4"), sheet * 1e-310]):
        positions[:4, 0] = tiny
        fields = {"narrow": np.resize(tiny, 300), "widened": np.resize(tiny, 300).astype(np.float64)}
        npcc.write(tmp_path / f"{number}.reno", npcc.Cloud(positions, fields), geometry="plain")
    script = (
        "import sys, torch, o3d_neuralpcc as npcc; torch.set_flush_denormal(True)\n"
        "for path in sys.argv[1:]: npcc.decode(npcc.encode(npcc.read(path, threads=1), geometry='plain', threads=1))"
    )
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)  # a wrong bit fails a checksum


def test_a_real_scan_is_on_its_lattice(corpus):
    scan = np.fromfile(corpus / "kitti/test/000001.bin", np.float32).reshape(-1, 4)
    assert side_bits(scan[:, :3].copy()) < 0.1
    assert field_bits(scan[:, 3].copy()) < 7
