import io
import struct

import lzf
import numpy as np
import pypcd4
import pytest
from hypothesis import given
from hypothesis import strategies as st

import o3d_neuralpcc as npcc
from conftest import CORPUS, assert_identical, round_trip

ENCODINGS = pytest.mark.parametrize("options", [{}, {"ascii": True}, {"compressed": True}], ids=str)
POINTS = np.float32([[0, 0.1, 1], [2, 3, 4], [5, 6, 7.25], [8, 9, -1]])
COLORS = np.uint8([[255, 128, 1], [200, 0, 0], [0, 0, 0], [129, 7, 9]])
XYZ = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\n"
WITHOUT_COORDINATES = ("no_viewpoint", "v06_mixed_types", "all_types", "brisk_descriptors", "normal_estimation")


def pcd(body, fields=XYZ, points=2, encoding="ascii"):
    header = f"VERSION 0.7\n{fields}WIDTH {points}\nHEIGHT 1\nPOINTS {points}\nDATA {encoding}\n"
    return header.encode() + (body.encode() if isinstance(body, str) else body)


def compressed(plain, size=None):
    packed = lzf.compress(plain, 2 * len(plain))
    return struct.pack("<II", len(packed), size or len(plain)) + packed


def read(data):
    return npcc.read(data, format="pcd")


def written(cloud, **options):
    npcc.write(file := io.BytesIO(), cloud, format="pcd", **options)
    return file.getvalue()


def their_rows(data):
    return np.atleast_1d(pypcd4.PointCloud.from_fileobj(io.BytesIO(data)).pc_data)


@pytest.mark.filterwarnings("ignore:the PCD file gets float64")
@ENCODINGS
@pytest.mark.parametrize("count", [0, 1, 4])
def test_every_dtype_shape_and_name_comes_back(random, options, count):
    attributes = {"colors": COLORS, "alpha": COLORS[:, 0], "normals": POINTS.astype(np.float64)}
    attributes |= {code: random.integers(0, 100, 4).astype(code) for code in ("i1", "u2", "i4", "f2", "f8", "?")}
    attributes |= {"time": np.uint64([2**64 - 1, 2**53 + 1, 0, 1]), "fpfh": random.random((4, 33), np.float32)}
    attributes |= {"covariances": random.random((4, 3, 3)), "one": POINTS[:, :1], "rgba": POINTS[:, 1]}
    attributes |= dict.fromkeys(["_", "", "two words", "two_words", "高\nDATA ascii"], POINTS[:, 0])
    cloud = npcc.Cloud(POINTS + np.float64(5_800_000.123), attributes)[:count]
    data = written(cloud, **options)
    assert_identical(npcc.read(data), cloud)
    assert written(read(data)) == data


@ENCODINGS
def test_pypcd4_and_we_read_each_other(options):
    rows = their_rows(written(npcc.Cloud(POINTS, {"colors": COLORS, "label": np.int16([1, -2, 3, 4])}), **options))
    assert rows.dtype.names == ("x", "y", "z", "rgb", "label")
    assert rows["rgb"].view(np.uint32).tolist() == (COLORS @ [65536, 256, 1]).tolist()
    assert rows["label"].tolist() == [1, -2, 3, 4]
    encoding = {"ascii": "ascii", "compressed": "binary_compressed"}.get(next(iter(options), ""), "binary")
    pypcd4.PointCloud.from_xyz_points(POINTS.repeat(50, 0)).save(file := io.BytesIO(), pypcd4.Encoding(encoding))
    assert_identical(npcc.read(file.getvalue()).positions, POINTS.repeat(50, 0))


@ENCODINGS
@pytest.mark.parametrize("kind", "FUI")
@pytest.mark.parametrize(
    ("name", "fourth", "has_alpha"),
    [("rgb", [0] * 4, False), ("rgb", [255] * 4, False), ("rgb", [255, 127, 0, 1], True), ("rgba", [255] * 4, True)],
)
def test_packed_colours_return_bit_for_bit(options, kind, name, fourth, has_alpha):
    body = np.hstack([POINTS.view(np.uint8), COLORS[:, ::-1], np.uint8(fourth)[:, None]]).tobytes()
    cloud = read(pcd(body, f"FIELDS x y z {name}\nSIZE 4 4 4 4\nTYPE F F F {kind}\n", 4, "binary"))
    alpha = {"alpha": np.uint8(fourth)} if has_alpha else {}
    assert_identical(cloud, npcc.Cloud(POINTS, {"colors": COLORS, **alpha}))
    again = written(read(written(cloud, **options)), ascii=False, compressed=False)
    assert again.endswith(body)
    assert f"FIELDS x y z {name}\n".encode() in again


@pytest.mark.parametrize("colors", [COLORS / 255.5, np.float32(COLORS / 255), COLORS * np.uint16(257)])
def test_deep_colours_are_written_packed_and_exactly(colors):
    data = written(cloud := npcc.Cloud(POINTS, {"colors": colors}))
    assert_identical(read(data), cloud)
    assert their_rows(data)["rgb"].view(np.uint32)[1] == 200 << 16


def test_doubles_that_fit_float32_are_stored_so():
    data = written(cloud := npcc.Cloud(POINTS.astype(np.float64)))
    assert their_rows(data)["x"].dtype == np.float32
    assert_identical(read(data), cloud)


def test_other_doubles_stay_and_warn():
    with pytest.warns(UserWarning, match="reads those as zeros"):
        assert their_rows(written([[0.1, 0, 0]]))["x"].tolist() == [0.1]


def test_two_padding_fields_are_skipped():
    fields = "FIELDS x y z _ intensity _\nSIZE 4 4 4 1 4 1\nTYPE F F F U F U\nCOUNT 1 1 1 4 1 12\n"
    rows = np.float32([[1, 2, 3, 9, 0.5, 9, 9, 9], [4, 5, 6, 9, 0.25, 9, 9, 9]])
    padded, unpadded = rows.T.tobytes(), rows.T[[0, 1, 2, 4]].tobytes()
    bodies = {rows.tobytes(): "binary"} | dict.fromkeys(map(compressed, (padded, unpadded)), "binary_compressed")
    for body, encoding in bodies.items():
        assert_identical(read(pcd(body, fields, 2, encoding)), npcc.Cloud(rows[:, :3], {"intensity": rows[:, 4]}))


@ENCODINGS
def test_an_organised_cloud_keeps_its_holes_size_and_viewpoint(options):
    positions = np.vstack([POINTS[:2], np.full((2, 3), np.nan, np.float32), POINTS[2:]])
    metadata = {"width": 3, "height": 2, "viewpoint": [0.1, 0, -2, 0, 1, 0, 0]}
    data = written(npcc.Cloud(positions, metadata=metadata), **options)
    assert b"WIDTH 3\nHEIGHT 2\nVIEWPOINT 0.1 0 -2 0 1 0 0\nPOINTS 6\n" in data
    cloud = round_trip(read(data))
    assert_identical(cloud.positions, positions)
    assert metadata.items() <= cloud.metadata.items()
    assert written(cloud) == data
    assert b"WIDTH 5\nHEIGHT 1\n" in written(cloud[1:])
    with pytest.raises(npcc.LossError, match="--drop width,height,viewpoint"):
        npcc.write(io.BytesIO(), cloud, format="ply")


def test_what_it_cannot_hold_needs_drop():
    metadata = {"crs": "EPSG:4326", "width": 3, "height": 3, "viewpoint": "above"}
    cloud = npcc.Cloud(POINTS, {"name": list("abcd"), "x": POINTS[:, 0], "wide": np.zeros((4, 2**16))}, None, metadata)
    with pytest.raises(npcc.LossError, match="--drop crs,width,height,viewpoint,name,x,wide"):
        written(cloud)
    assert_identical(read(written(cloud, drop="all")), npcc.Cloud(POINTS))
    with pytest.raises(npcc.OptionError, match="exclude"):
        written(POINTS, ascii=True, compressed=True)


def test_a_comment_cannot_break_the_header():
    cloud = npcc.Cloud(POINTS, metadata={"pcd": {"comments": ["one\nDATA ascii"]}})
    assert read(written(cloud)).metadata["pcd"]["comments"] == ["# one", "# DATA ascii"]


@pytest.mark.parametrize(
    "data",
    [
        pcd("1 2 0\n3 4 0"),
        b"\xef\xbb\xbf" + pcd("1 2 0 \n\n3\t4 0\n\n").replace(b"\n", b"\r\n"),
        pcd("1 2\n3 4\n", "FIELDS X Y\n"),
        b"# old\nCOLUMNS x y z\nPOINTS 2\nDATA ascii\n1 2 0\n3 4 0\n",
        pcd("1.0 2 0\n3 4e0 0\n", "fields x y z\nsize 1 2 8\ntype u i i\ncount 1 0 1\n"),
    ],
)
def test_loose_and_flat_files_are_read(data):
    assert read(data).positions.tolist() == [[1, 2, 0], [3, 4, 0]]


def test_long_integers_are_exact_beside_a_loose_literal():
    cloud = read(pcd(f"1.0 2 {2**63 + 1}\n", "FIELDS x y time\nSIZE 4 4 8\nTYPE I I U\n", 1))
    assert cloud.attributes["time"].tolist() == [2**63 + 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pcd("1 2 3\n"), "cut short: expected 2 rows, found 1"),
        (pcd("1 2 3\n" * 3), "longer .* expected 2 rows, found 3"),
        (pcd("1 2 3\n\n4 5"), "line 11 .*expected 3 values, found 2"),
        (pcd("1 2 3\n4,5 6 7\n"), "line 10 .*4,5"),
        (pcd("1 2 3\n" * 9, XYZ + "COUNT 1 1 60000\n", 9), "expected 60002 values, found 3"),
        (pcd("", XYZ + "COUNT 1 1 9999999999\n", 0), "at most 65,536 values"),
        (pcd(b"1" * 12, encoding="binary"), "cut short: expected 109 bytes, found 97"),
        (pcd(b"1" * 36, encoding="binary"), "longer .* expected 109 bytes, found 121"),
        (pcd(b"", points=10**17, encoding="binary"), "cut short"),
        (pcd(compressed(bytes(12)), encoding="binary_compressed"), "expected 24 bytes of points, found 12"),
        (pcd(compressed(bytes(12), 24), encoding="binary_compressed"), "expected 24 bytes of points, found 12"),
        (pcd(compressed(bytes(36), 24), encoding="binary_compressed"), "damaged"),
        (pcd(compressed(bytes(12), 36 * 10**8), XYZ, 3 * 10**8, "binary_compressed"), "cannot expand"),
        (pcd("", "FIELDS x y x\n"), "'x' twice"),
        (pcd("", "FIELDS x y\nSIZE 4\n"), "expected 2 values after SIZE, found 1"),
        (pcd("", "FIELDS x y\nSIZE 4 3\n"), "'y' .* 'F3'"),
        (pcd("", points=-1), "WIDTH, found '-1'"),
        (pcd("", encoding="zip"), "DATA zip"),
        (pcd("1\n2\n", "FIELDS a\n"), "no coordinates"),
    ],
)
def test_a_bad_file_gets_an_error_with_the_cause(data, message):
    with pytest.raises(npcc.FormatError, match=message):
        read(data)


@pytest.mark.parametrize("options", [{}, {"compressed": True}])
def test_a_file_cut_anywhere_is_an_error(options):
    data = written(POINTS, **options)
    for size in range(len(data)):
        with pytest.raises(npcc.FormatError, match=r"expected .* found"):
            read(data[:size])


@ENCODINGS
@given(st.integers(0, 400), st.binary(min_size=1, max_size=3))
def test_an_altered_file_raises_only_our_errors(options, place, patch):
    data = written(npcc.Cloud(POINTS, {"colors": COLORS, "a b": POINTS}), **options)
    try:
        cloud = read(data[:place] + patch + data[place + len(patch) :])
    except npcc.Error:
        return
    assert len(read(written(cloud))) == len(cloud)


def as_pypcd4_needs(data):
    """It insists on version 0.7, a SIZE line, and lines that end with their last value."""
    head, _, rest = data.partition(b"DATA ")
    lines = [b"VERSION 0.7" if line.startswith(b"VERSION") else line for line in head.split(b"\n")]
    lines[-1:] = [] if b"SIZE" in head else [b"SIZE 4 4 4 4"]
    if rest.startswith(b"ascii"):
        rest = b"\n".join([b"ascii", *map(bytes.strip, rest.splitlines()[1:]), b""])
    return b"\n".join([*lines, b"DATA " + rest])


@pytest.mark.filterwarnings("ignore:loadtxt")
@pytest.mark.parametrize("path", sorted(CORPUS.glob("formats/pcd/*")), ids=lambda path: path.name)
def test_corpus_files_agree_with_pypcd4_and_survive_reno(path):
    if any(part in path.name for part in WITHOUT_COORDINATES):
        with pytest.raises(npcc.FormatError, match="no coordinates"):
            npcc.read(path)
        return
    cloud, reference = npcc.read(path), their_rows(as_pypcd4_needs(path.read_bytes()))
    names = {name.lower().removesuffix("__0000"): name for name in reference.dtype.names}
    for axis, values in zip("xyz", cloud.positions.T, strict=True):
        np.testing.assert_array_equal(values, reference[names[axis]] if axis in names else 0)
    for name in names.keys() & {"rgb", "rgba"}:
        assert np.array_equal(cloud.attributes["colors"] @ [65536, 256, 1], reference[name].view("u4") & 0xFFFFFF)

    assert_identical(restored := round_trip(cloud, effort="fast"), cloud)
    rewritten = their_rows(written(restored))
    for name in (name for name in reference.dtype.names if not name.startswith(("#", "_", "y__"))):
        assert_identical(rewritten[name], reference[name])
