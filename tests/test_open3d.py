import inspect
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from o3d_neuralpcc.container.schema import CHUNK_ROWS
from o3d_neuralpcc.open3d_clouds import CACHED_ROWS, LEGACY
from o3d_neuralpcc.open3d_vectors import BLOCK_ROWS
from o3d_neuralpcc.simulate import simulate_scan

o3d = pytest.importorskip("open3d", exc_type=ImportError)
pytestmark = pytest.mark.filterwarnings("error::o3d_neuralpcc.LossWarning", "ignore:the PCD file gets float64")

LEGACY_FIELDS = ("points", "colors", "normals", "covariances")
UTM = np.array([500_000.123, 5_800_000.456, 40.789])
BOTH_KINDS = pytest.mark.parametrize("helpers", [npcc.io, npcc.t.io], ids=["legacy", "tensor"])


@pytest.fixture
def scan():
    return simulate_scan(lasers=4, firings=100)


@pytest.fixture
def pcd():
    random = np.random.default_rng(0)
    pcd = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(random.random((301, 3))))
    pcd.colors = o3d.utility.Vector3dVector(random.integers(0, 256, (301, 3)) / 255)
    pcd.estimate_normals()
    return pcd


@pytest.fixture
def patched(monkeypatch):
    for module in (o3d.io, o3d.t.io):
        for name in dir(module):
            if "point_cloud" in name:
                monkeypatch.setattr(module, name, getattr(module, name))  # so that the patch is undone afterwards
    npcc.patch_open3d()
    npcc.patch_open3d()


def tensor_cloud(fields):
    return o3d.t.geometry.PointCloud({name: o3d.core.Tensor(values) for name, values in fields.items()})


def positions_of(pointcloud):
    return pointcloud.point.positions.numpy() if hasattr(pointcloud, "point") else np.asarray(pointcloud.points)


def assert_same(first, second):
    for name in LEGACY_FIELDS:
        assert np.asarray(getattr(first, name)).tobytes() == np.asarray(getattr(second, name)).tobytes(), name


@pytest.mark.parametrize(("ours", "theirs"), [(npcc.io, o3d.io), (npcc.t.io, o3d.t.io)])
def test_the_arguments_are_open3ds(ours, theirs):
    for name in (name for name in dir(theirs) if "point_cloud" in name):
        signature = getattr(theirs, name).__doc__.splitlines()[0]
        expected = re.findall(r"(\w+): [^,=)]+(?:= ([^,)]+))?", signature)
        parameters = inspect.signature(getattr(ours, name)).parameters.values()
        found = [(each.name, "" if each.default is each.empty else repr(each.default)) for each in parameters]
        assert len(expected) >= 5
        assert found[: len(expected)] == expected


@pytest.mark.parametrize("name", ["扫描.RENO", "a.ply", "a.pcd", "a.csv", "a.npy", "a.npz"])
def test_a_legacy_cloud_comes_back_bit_for_bit(tmp_path, pcd, name):
    pcd.covariances = o3d.utility.Matrix3dVector(np.random.default_rng(1).random((301, 3, 3)))
    for cloud in (pcd, pcd.voxel_down_sample(0.2).translate(UTM), o3d.geometry.PointCloud()):
        assert npcc.io.write_point_cloud(tmp_path / name, cloud) is True
        assert_same(npcc.io.read_point_cloud(str(tmp_path / name)), cloud)


@pytest.mark.parametrize("write_ascii", [False, True])
def test_open3d_and_we_read_each_others_ply(tmp_path, pcd, write_ascii):
    npcc.io.write_point_cloud(tmp_path / "ours.ply", pcd, "auto", write_ascii)
    assert (b"format ascii" in (tmp_path / "ours.ply").read_bytes()) == write_ascii
    assert_same(o3d.io.read_point_cloud(tmp_path / "ours.ply"), pcd)
    theirs = tmp_path / "theirs.ply"
    o3d.io.write_point_cloud(theirs, pcd, write_ascii=write_ascii)
    assert_same(npcc.io.read_point_cloud(theirs), o3d.io.read_point_cloud(theirs))


@pytest.mark.parametrize("options", [{}, {"compressed": True}, {"write_ascii": True, "compressed": True}], ids=str)
def test_open3d_and_we_read_each_others_pcd(tmp_path, pcd, options):
    theirs, ours = tmp_path / "theirs.pcd", tmp_path / "ours.pcd"
    o3d.io.write_point_cloud(theirs, pcd, **options)
    expected, found = o3d.io.read_point_cloud(theirs), npcc.io.read_point_cloud(theirs)
    npcc.io.write_point_cloud(ours, found, **options)
    assert re.findall(rb"DATA \w+", ours.read_bytes()) == re.findall(rb"DATA \w+", theirs.read_bytes())
    for cloud in (found, o3d.io.read_point_cloud(ours), o3d.t.io.read_point_cloud(ours).to_legacy()):
        for name in LEGACY_FIELDS:  # Open3D reads the text of a float32 as a double
            assert np.array_equal(np.float32(getattr(cloud, name)), np.float32(getattr(expected, name)))


@pytest.mark.parametrize(
    ("format", "fields"), [("xyz", []), ("xyzn", ["normals"]), ("xyzrgb", ["colors"]), ("pts", ["colors"])]
)
def test_open3d_and_we_read_each_others_text(tmp_path, pcd, format, fields):
    path = tmp_path / "points.data"
    npcc.io.write_point_cloud(path, pcd, format, write_ascii=True, fields=fields)
    expected = npcc.io.read_point_cloud_from_bytes(npcc.io.write_point_cloud_to_bytes(pcd, fields=fields))
    assert_same(o3d.io.read_point_cloud(path, format), expected)
    o3d.io.write_point_cloud(path, pcd, format)
    assert_same(npcc.io.read_point_cloud(path, format), o3d.io.read_point_cloud(path, format))


def test_open3d_and_we_read_each_others_xyz_bytes(pcd):
    ours = npcc.io.write_point_cloud_to_bytes(pcd, "mem::xyz", drop="all")
    for data in (ours, o3d.io.write_point_cloud_to_bytes(pcd, "mem::xyz")):
        assert_same(*(module.read_point_cloud_from_bytes(data, "mem::xyz") for module in (npcc.io, o3d.io)))


@pytest.mark.parametrize("name", ["a.xyzi", "a.pts"])
def test_open3ds_intensities_serve_as_intensity(tmp_path, name):
    tensors = tensor_cloud({"positions": np.eye(3), "intensities": np.float32([[0.1], [2], [3]])})
    npcc.t.io.write_point_cloud(tmp_path / name, tensors)
    assert o3d.t.io.read_point_cloud(tmp_path / name).point.intensities.allclose(tensors.point.intensities)


def test_a_pcd_with_intensity_warns_unless_read_as_tensors(tmp_path, scan):
    npcc.write(path := tmp_path / "a.pcd", scan)
    with pytest.warns(npcc.LossWarning, match=r"a\.pcd.*\['intensity'\]"):
        npcc.io.read_point_cloud(path)
    assert np.array_equal(npcc.t.io.read_point_cloud(path).point.intensity.numpy()[:, 0], scan.attributes["intensity"])


@BOTH_KINDS
@pytest.mark.parametrize("format", ["reno", "ply", "pcd", "xyz", "pts", "csv", "npz"])
def test_utm_coordinates_lose_nothing(helpers, format):
    positions = UTM + np.eye(3) / 1000
    pointcloud = helpers.read_point_cloud_from_bytes(npcc.encode(positions))
    data = helpers.write_point_cloud_to_bytes(pointcloud, format)
    assert positions_of(helpers.read_point_cloud_from_bytes(data, format)).tobytes() == positions.tobytes()


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_open3d_sees_the_colours_of_a_downsampled_cloud(tmp_path, pcd, name):
    sparse = pcd.voxel_down_sample(0.2)
    npcc.io.write_point_cloud(tmp_path / name, sparse)
    np.testing.assert_allclose(o3d.io.read_point_cloud(tmp_path / name).colors, sparse.colors, atol=0.501 / 255)


@pytest.mark.parametrize("format", ["auto", "reno", "mem::ply", "mem::pcd", "npz"])
def test_bytes(pcd, format):
    data = npcc.io.write_point_cloud_to_bytes(pcd, format)
    assert_same(npcc.io.read_point_cloud_from_bytes(data), pcd)
    assert_same(npcc.io.read_point_cloud_from_bytes(bytes=data, format=format), pcd)


@pytest.mark.parametrize("count", [0, 1, BLOCK_ROWS, BLOCK_ROWS + 1, 200_000])
def test_a_legacy_cloud_of_any_length_gets_every_row(count):
    random = np.random.default_rng(0)
    positions, covariances = random.random((count, 3), np.float32), random.random((count, 3, 3))
    levels = random.integers(0, 256, (count, 3), np.uint8)
    pcd, _ = LEGACY.from_cloud(npcc.Cloud(positions, {"colors": levels, "covariances": covariances}))
    for vector, values in ((pcd.points, positions), (pcd.colors, levels / 255), (pcd.covariances, covariances)):
        assert np.array_equal(np.asarray(vector), values)


@pytest.mark.parametrize("last", [1.0, np.nextafter(1, 0), -0.0, 256 / 255, np.nan])
def test_legacy_colours_are_bytes_only_if_the_last_one_is_too(last):
    colors = (np.arange(6 * CACHED_ROWS + 3) % 256 / 255).reshape(-1, 3)
    colors[-1, -1] = last
    pcd = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(np.zeros_like(colors)))
    pcd.colors = o3d.utility.Vector3dVector(colors)
    cloud = LEGACY.to_cloud(pcd)
    assert cloud.attributes["colors"].dtype == (np.uint8 if last == 1 else np.float64)
    assert_same(LEGACY.from_cloud(cloud)[0], pcd)


def test_our_options_apply(tmp_path, pcd):
    npcc.io.write_point_cloud(tmp_path / "a.reno", pcd, precision=0.016, fields=["colors"])
    restored = npcc.io.read_point_cloud(tmp_path / "a.reno")
    assert 0 < np.linalg.norm(positions_of(restored) - positions_of(pcd), axis=1).max() <= 0.008 * 3**0.5
    assert restored.has_colors() and not restored.has_normals()
    assert not npcc.io.read_point_cloud(tmp_path / "a.reno", fields=[]).has_colors()


def test_open3ds_arguments_apply(tmp_path, pcd, capsys):
    npcc.io.write_point_cloud(tmp_path / "a.data", pcd, format="ply", print_progress=True)
    assert (tmp_path / "a.data").read_bytes().startswith(b"ply")
    assert "Writing 'a.data'" in capsys.readouterr().out
    sizes = [len(npcc.io.write_point_cloud_to_bytes(pcd, "npz", compressed=wish)) for wish in (True, False)]
    assert sizes[0] < sizes[1]
    assert npcc.io.write_point_cloud(tmp_path / "a.reno", pcd, compressed=True)
    assert not capsys.readouterr().out
    with pytest.raises(npcc.OptionError, match=r"a\.reno.*write_ascii"):
        npcc.io.write_point_cloud(tmp_path / "a.reno", pcd, write_ascii=True)


@BOTH_KINDS
def test_nan_and_infinite_points_go_only_when_asked(helpers):
    data = npcc.encode([[1, 0, 0], [2, np.nan, 0], [3, 0, -np.inf]])
    for flags, kept in {(): [1, 2, 3], (True,): [1, 3], (False, True): [1, 2], (True, True): [1]}.items():
        assert positions_of(helpers.read_point_cloud_from_bytes(data, "auto", *flags))[:, 0].tolist() == kept


@pytest.mark.parametrize("count", [0, 50])
@pytest.mark.parametrize("positions_dtype", [np.float32, np.float64, np.int32])
def test_a_tensor_cloud_keeps_every_dtype_and_shape(tmp_path, count, positions_dtype):
    values = np.random.default_rng(0).uniform(0, 100, (count, 9))
    fields = {
        "positions": (values[:, :3] + UTM).astype(positions_dtype),
        "colors": values[:, :3].astype(np.uint16),
        "intensity": values[:, :1].astype(np.float32),
        "labels": values[:, 0].astype(np.int64),
        "valid": values[:, :2] > 50,
        "features": values.reshape(count, 3, 3),
    }
    assert npcc.t.io.write_point_cloud(tmp_path / "a.reno", tensor_cloud(fields)) is True
    assert npcc.t.io.write_point_cloud_to_bytes(tensor_cloud(fields)) == (tmp_path / "a.reno").read_bytes()
    restored = npcc.t.io.read_point_cloud(tmp_path / "a.reno").point
    assert set(restored) == set(fields)
    for name, expected in fields.items():
        np.testing.assert_array_equal(restored[name].numpy(), expected, strict=True)


def test_a_scan_passes_through_a_tensor_cloud_unchanged(tmp_path, scan):
    npcc.write(tmp_path / "a.bin", scan)
    tensors = npcc.t.io.read_point_cloud(tmp_path / "a.bin")
    assert tuple(tensors.point.intensity.shape) == (len(scan), 1)
    npcc.t.io.write_point_cloud(tmp_path / "b.bin", tensors)
    assert (tmp_path / "b.bin").read_bytes() == (tmp_path / "a.bin").read_bytes()


def test_voxel_coordinates_become_floats_that_open3d_can_work_on():
    tensors = npcc.t.io.read_point_cloud_from_bytes(npcc.encode(np.uint16([[1, 2, 3], [3, 2, 65535]])))
    assert tensors.get_center().numpy().tolist() == [2, 2, 32769]


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 255), (np.uint16, 65535)])
def test_colours_of_any_depth_are_not_black(dtype, white):
    colors = np.array([[0, white // 5, white]], dtype)
    data = npcc.encode(npcc.Cloud([[0.0, 0, 0]], {"colors": colors}))
    tensors = npcc.t.io.read_point_cloud_from_bytes(data)
    assert np.array_equal(tensors.point.colors.numpy(), colors)
    for view in (npcc.io.read_point_cloud_from_bytes(data), tensors.to_legacy()):
        np.testing.assert_allclose(view.colors, [[0, 0.2, 1]])


def test_reading_warns_of_what_the_object_cannot_hold(tmp_path, scan):
    scan.attributes |= {"items": np.zeros(len(scan)), "time": np.zeros(len(scan), "M8[s]")}
    scan.metadata["crs"] = "EPSG:32633"
    npcc.write(tmp_path / "a.reno", scan)
    with pytest.warns(npcc.LossWarning, match=r"a\.reno.*\['intensity', 'items', 'time', 'crs'\]") as caught:
        assert np.array_equal(npcc.io.read_point_cloud(tmp_path / "a.reno").points, scan.positions)
    assert caught[0].filename == __file__
    with pytest.warns(npcc.LossWarning, match=r"\['items', 'time', 'crs'\]"):
        npcc.t.io.read_point_cloud(tmp_path / "a.reno")


@pytest.mark.parametrize("name", ["a.reno", "a.bin", "a.ply", "a.pcd", "a.xyz"])
def test_a_legacy_cloud_replaces_a_richer_file_only_with_drop(tmp_path, scan, name):
    path = tmp_path / name
    npcc.write(path, scan)
    before = path.read_bytes()
    legacy = npcc.io.read_point_cloud(path, fields=[])
    with pytest.raises(npcc.LossError, match=rf"{name}.*drop=\['intensity'\]"):
        npcc.io.write_point_cloud(path, legacy)
    assert path.read_bytes() == before
    assert npcc.io.write_point_cloud(path, legacy, drop=["intensity"])
    assert npcc.io.write_point_cloud(path, legacy)


def test_a_column_that_is_zero_until_the_last_chunk_is_guarded(tmp_path, pcd):
    classes = np.zeros(CHUNK_ROWS + 1, np.uint8)
    classes[-1] = 2
    npcc.write(path := tmp_path / "a.las", npcc.Cloud(np.zeros((len(classes), 3)), {"classification": classes}))
    with pytest.raises(npcc.LossError, match=r"drop=\['classification'\]"):
        npcc.io.write_point_cloud(path, pcd, precision=0.001)


def test_a_file_that_needs_columns_is_guarded_too(tmp_path, scan):
    scan.attributes["ring"] = np.arange(len(scan), dtype=np.uint16) // 100
    npcc.write(path := tmp_path / "a.bin", scan, columns=5)
    legacy = npcc.io.read_point_cloud(path, columns=5, fields=[])
    with pytest.raises(npcc.LossError, match=r"right columns.*--drop all"):
        npcc.io.write_point_cloud(path, legacy)
    with pytest.raises(npcc.LossError, match="--drop intensity,ring"):
        npcc.io.write_point_cloud(path, legacy, columns=5)
    assert npcc.io.write_point_cloud(path, legacy, columns=3, drop="all")
    assert npcc.io.write_point_cloud(path, legacy, columns=3)


@pytest.mark.parametrize("content", [b"", b"damaged"])
def test_a_file_that_cannot_be_read_may_be_replaced(tmp_path, pcd, content):
    (tmp_path / "a.reno").write_bytes(content)
    assert npcc.io.write_point_cloud(tmp_path / "a.reno", pcd)


@BOTH_KINDS
def test_failures_raise(tmp_path, pcd, helpers):
    with pytest.raises(FileNotFoundError):
        helpers.read_point_cloud(tmp_path / "missing.reno")
    with pytest.raises(npcc.OptionError, match=r"a\.reno.*expected an open3d"):
        helpers.write_point_cloud(tmp_path / "a.reno", np.zeros((1, 3)))
    with pytest.raises(npcc.OptionError, match=r"a\.reno.*npcc\.io"):
        npcc.write(tmp_path / "a.reno", pcd)
    (tmp_path / "a.splat").write_bytes(bytes(32))
    with pytest.raises(npcc.FormatError, match=r"a\.splat.*o3d\.t\.io"):
        helpers.read_point_cloud(tmp_path / "a.splat")


def test_colours_for_only_some_points_are_an_error(pcd):
    pcd.colors.pop()
    with pytest.raises(npcc.OptionError, match="colors"):
        npcc.io.write_point_cloud_to_bytes(pcd)


def test_the_patch_adds_our_formats(tmp_path, pcd, scan, patched):
    assert o3d.io.write_point_cloud(filename=tmp_path / "a.reno", pointcloud=pcd, threads=1)
    assert_same(o3d.io.read_point_cloud(str(tmp_path / "a.reno")), pcd)
    assert_same(o3d.io.read_point_cloud_from_bytes(o3d.io.write_point_cloud_to_bytes(pcd, "mem::reno")), pcd)
    npcc.write(tmp_path / "a.bin", scan)
    assert o3d.t.io.write_point_cloud(tmp_path / "b.reno", o3d.t.io.read_point_cloud(tmp_path / "a.bin"))
    assert np.array_equal(npcc.read(tmp_path / "b.reno").attributes["intensity"], scan.attributes["intensity"])


def test_the_patch_leaves_open3ds_formats_alone(tmp_path, pcd, patched):
    for name, mark in (("a.PLY", b"Created by Open3D"), ("a.pcd", b".PCD")):
        assert o3d.io.write_point_cloud(tmp_path / name, pcd)
        assert mark in (tmp_path / name).read_bytes()
    assert o3d.io.write_point_cloud_to_bytes(pcd, "mem::xyz").count(b"\n") == len(pcd.points)
    assert o3d.io.read_point_cloud(tmp_path / "missing.ply").is_empty()


def test_without_open3d_only_the_helpers_fail(tmp_path):
    script = """
import sys
sys.modules["open3d"] = None
import o3d_neuralpcc as npcc
npcc.write("a.ply", [[1, 2, 3]])
for call in (lambda: npcc.io.read_point_cloud("a.ply"), lambda: npcc.t.io.read_point_cloud("a.ply"), npcc.patch_open3d):
    try:
        call()
    except npcc.Error as error:
        print(error)
assert "numba" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.count("pip install open3d") == 3


def test_the_helpers_read_the_corpus_as_open3d_does(corpus):
    # Open3D reads zeros for doubles in binary PCD, and stops at a count that is too low.
    misread = ("pdal__autzen-utm.pcd", "pdal__bunny_8.pts")
    paths = [path for path in corpus.glob("formats/*/*") if path.suffix in (".pcd", ".pts", ".xyz")]
    clouds = {path: o3d.io.read_point_cloud(path) for path in paths if path.name not in misread}
    readable = {path: cloud for path, cloud in clouds.items() if cloud.has_points()}
    assert len(readable) > 30
    for path, expected in readable.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", npcc.LossWarning)
            found = npcc.io.read_point_cloud(path)
        for name in LEGACY_FIELDS:
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, err_msg=path.name)
