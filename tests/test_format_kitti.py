from pathlib import Path

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from o3d_neuralpcc.simulate import simulate_scan

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


def table(columns, rows=840):
    scan = simulate_scan(lasers=8, firings=200)[:rows]
    rings = np.arange(rows, dtype=np.float32) // 120
    return np.column_stack([scan.positions, scan.attributes["intensity"], rings, rings / 7])[:, :columns]


def convert(source, target, **options):
    npcc.write(target, npcc.read(source), **options)
    return target


@pytest.mark.parametrize(
    ("name", "columns", "fields"),
    [("a.bin", 4, ["intensity"]), ("a.pcd.bin", 5, ["intensity", "ring"]), ("A.PCD.BIN", 5, ["intensity", "ring"])],
)
def test_a_scan_survives_reno_byte_for_byte(tmp_path, name, columns, fields):
    values = table(columns)
    values[1, :4] = np.uint32([0x7FA00001, 0xFFC00000, 0x80000000, 0x7FA00002]).view(np.float32)
    values.tofile(tmp_path / name)
    assert list(npcc.read(tmp_path / name).attributes) == fields
    packed = convert(tmp_path / name, tmp_path / "a.reno")
    for target in ("b" + name, "plain.bin"):
        assert convert(packed, tmp_path / target).read_bytes() == values.tobytes()


@pytest.mark.parametrize(("columns", "shuffled"), [(3, False), (5, False), (5, True), (6, False), (6, True)])
def test_other_column_counts_are_not_misread_and_can_be_set(tmp_path, columns, shuffled):
    values = np.random.default_rng(0).permutation(table(columns)) if shuffled else table(columns)
    values.tofile(tmp_path / "a.bin")
    with pytest.raises(npcc.FormatError, match=rf"a\.bin.*columns={columns}"):
        npcc.read(tmp_path / "a.bin")
    cloud = npcc.read(tmp_path / "a.bin", columns=columns)
    assert np.array_equal(cloud.positions, values[:, :3])
    npcc.write(tmp_path / "b.bin", cloud)
    assert (tmp_path / "b.bin").read_bytes() == values.tobytes()


@pytest.mark.parametrize("rows", [0, 1, 5, 15, 105, 420])
def test_four_columns_of_any_values_are_accepted(tmp_path, rows):
    random = np.random.default_rng(rows)
    for values in (table(4, rows), random.random((rows, 4)), random.integers(0, 9, (rows, 4)), np.zeros((rows, 4))):
        values.astype("<f4").tofile(tmp_path / "a.bin")
        assert len(npcc.read(tmp_path / "a.bin")) == rows


def test_the_nuscenes_suffix_serves_as_a_format(tmp_path):
    cloud = npcc.read(table(5).tobytes(), format="pcd.bin")
    npcc.write(tmp_path / "sweep", npcc.Cloud(cloud.positions, cloud.attributes), format="pcd.bin")
    assert (tmp_path / "sweep").read_bytes() == table(5).tobytes()
    assert "ring" in npcc.info(tmp_path / "sweep", format="pcd.bin").fields


def test_a_size_that_does_not_divide_is_an_error(tmp_path):
    (tmp_path / "a.bin").write_bytes(table(4, 10).tobytes()[:-3])
    with pytest.raises(npcc.DamagedFileError, match=r"a\.bin.*multiple of 16 bytes.*found 157"):
        npcc.read(tmp_path / "a.bin")


@pytest.mark.parametrize("columns", [2, 4.5, "4", 10**9])
def test_a_senseless_column_count_is_an_error(tmp_path, columns):
    (tmp_path / "a.bin").touch()
    with pytest.raises(npcc.OptionError, match="columns"):
        npcc.read(tmp_path / "a.bin", columns=columns)


def test_nuscenes_becomes_kitti_only_with_drop(tmp_path):
    table(5).tofile(tmp_path / "a.pcd.bin")
    with pytest.raises(npcc.LossError, match=r"drop.*ring"):
        convert(tmp_path / "a.pcd.bin", tmp_path / "b.bin", columns=4)
    assert (
        convert(tmp_path / "a.pcd.bin", tmp_path / "b.bin", columns=4, drop=["ring"]).read_bytes() == table(4).tobytes()
    )


def test_equal_values_in_other_dtypes_are_written(tmp_path):
    npcc.write(tmp_path / "a.bin", npcc.Cloud([[1, 2, 3]], {"reflectance": np.uint8([[200]])}))
    assert np.fromfile(tmp_path / "a.bin", "<f4").tolist() == [1, 2, 3, 200]
    npcc.write(tmp_path / "a.bin", npcc.Cloud([[0.5, 2.0, 3.0]]))
    assert np.fromfile(tmp_path / "a.bin", "<f4").tolist() == [0.5, 2, 3, 0]


@pytest.mark.parametrize(
    ("name", "cloud"),
    [
        ("colors", npcc.Cloud([[1, 2, 3]], {"colors": np.uint8([[1, 2, 3]])})),
        ("intensity", npcc.Cloud([[1, 2, 3]], {"intensity": [0.1]})),
        ("faces", npcc.Cloud([[1, 2, 3]], metadata={"faces": np.zeros((1, 3), int)})),
    ],
)
def test_what_does_not_fit_needs_drop(tmp_path, name, cloud):
    with pytest.raises(npcc.LossError, match=f"drop.*{name}"):
        npcc.write(tmp_path / "a.bin", cloud)
    assert not (tmp_path / "a.bin").exists()
    npcc.write(tmp_path / "a.bin", cloud, drop=[name])


def test_float64_needs_a_precision_that_float32_can_keep(tmp_path):
    positions = np.random.default_rng(0).uniform(-80, 80, (999, 3))
    with pytest.raises(npcc.LossError, match=r"precision.* 8e-06 or more"):
        npcc.write(tmp_path / "a.bin", positions, drop="all")
    with pytest.raises(npcc.LossError, match=r"float32.* 0\.5 or more"):
        npcc.write(tmp_path / "a.bin", positions + 5_800_000, precision=0.001)
    with pytest.raises(npcc.LossError, match="float32"):
        npcc.write(tmp_path / "a.bin", [[1e300, 0, 0]], precision=1)
    assert not (tmp_path / "a.bin").exists()


@pytest.mark.parametrize("lattice", [None, npcc.Lattice(0.001)])
@pytest.mark.parametrize(("shift", "precision"), [(0, 8e-6), (0, 0.016), (9000, 0.002), (5.8e6, 0.5), (5.8e6, 0.7)])
def test_the_bound_holds_for_the_float32_written(tmp_path, random, shift, precision, lattice):
    positions = (random.integers(-80_000, 80_000, (20_000, 3)) + 1000 * shift) * 0.001  # many lie in a cell's corner
    positions[0] = np.nan, np.inf, 0.1
    npcc.write(tmp_path / "a.bin", npcc.Cloud(positions, lattice=lattice), precision=precision)
    written = npcc.read(tmp_path / "a.bin", columns=4).positions
    np.testing.assert_array_equal(written[0], np.float32(positions[0]))
    assert np.linalg.norm(written[1:] - positions[1:], axis=1).max() <= precision * 3**0.5 / 2


def test_float64_on_the_grid_moves_no_further(tmp_path, random):
    npcc.write(tmp_path / "a.reno", random.uniform(-80, 80, (999, 3)), precision=0.016, geometry="plain")
    written = npcc.read(convert(tmp_path / "a.reno", tmp_path / "a.bin", precision=0.016))
    assert np.array_equal(written.positions, np.float32(npcc.read(tmp_path / "a.reno").positions))


@pytest.mark.parametrize("path", sorted(CORPUS.rglob("*.bin")), ids=lambda path: path.name)
def test_corpus_scans_are_written_as_they_were_read(tmp_path, path):
    assert convert(path, tmp_path / path.name).read_bytes() == path.read_bytes()
    if path.name.endswith(".pcd.bin"):
        with pytest.raises(npcc.FormatError, match="columns=5"):
            npcc.read(convert(path, tmp_path / "plain.bin"))
