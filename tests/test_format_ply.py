import io
import struct
from pathlib import Path

import numpy as np
import plyfile
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import o3d_neuralpcc as npcc

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"
ENCODINGS = [{}, {"ascii": True}, {"big_endian": True}]
XYZ = "property float x\nproperty float y\nproperty float z\n"
POINTS = np.float32([[0, 0.5, 1], [2, 3, 4], [5, 6, 7.25], [8, 9, -1]])
MESH = f"""ply
format ascii 1.0
comment made by hand
obj_info café
element vertex 4
property uchar diffuse_blue
{XYZ}property uchar diffuse_red
property uchar diffuse_green
property float reflectance
property list uchar short views
element face 2
property list uchar uint vertex_index
property list uchar float texcoord
property char kind
element edge 1
property int vertex1
property int vertex2
end_header
3 0 0.5 1 1 2 0.11 2 -7 8
6 2 3 4 4 5 0.22 0
9 5 6 7.25 7 8 0.33 1 9
12 8 9 -1 10 11 0.44 2 0 0
3 0 1 2 2 0.1 0.2 -1
4 0 1 2 3 1 0.3 2
0 3
""".encode()


def read(data):
    return npcc.read(io.BytesIO(data))


def written(cloud, **options):
    file = io.BytesIO()
    npcc.write(file, cloud, format="ply", **options)
    return file.getvalue()


def ascii_ply(body, count=2, properties=XYZ):
    return f"ply\nformat ascii 1.0\nelement vertex {count}\n{properties}end_header\n{body}".encode()


def assert_same_for_plyfile(first, second):
    assert [element.name for element in first] == [element.name for element in second]
    assert (first.comments, first.obj_info) == (second.comments, second.obj_info)
    for element in first:
        other = second[element.name]
        assert len(element) == len(other)
        for each in element.properties:
            assert str(each) == str(other.ply_property(each.name))
            if isinstance(each, plyfile.PlyListProperty):
                assert [row.tolist() for row in element[each.name]] == [row.tolist() for row in other[each.name]]
            else:
                np.testing.assert_array_equal(element[each.name], other[each.name])


@pytest.mark.parametrize("options", ENCODINGS)
def test_a_mesh_reads_the_same_in_every_encoding(options):
    cloud = read(written(read(MESH), **{"ascii": False, **options}))
    assert np.array_equal(cloud.positions, POINTS)
    assert list(cloud.attributes) == ["colors", "reflectance", "views", "views_count"]
    assert np.array_equal(cloud.attributes["colors"], np.arange(1, 13, dtype=np.uint8).reshape(4, 3))
    assert cloud.attributes["views"].tolist() == [[-7, 8], [0, 0], [9, 0], [0, 0]]
    assert cloud.attributes["views_count"].tolist() == [2, 0, 1, 2]
    assert cloud.metadata["faces"].tolist() == [[0, 1, 2, -1], [0, 1, 2, 3]]
    assert cloud.metadata["face_attributes"]["kind"].tolist() == [-1, 2]
    assert cloud.metadata["elements"]["edge"]["vertex2"].tolist() == [3]
    assert written(cloud, ascii=True) == MESH


def test_a_mesh_survives_reno():
    assert written(npcc.decode(npcc.encode(read(MESH)))) == MESH


@pytest.mark.filterwarnings("ignore:loadtxt")
@pytest.mark.parametrize("options", ENCODINGS)
def test_plyfile_reads_the_lists_that_we_write(options):
    mesh = MESH.replace("é".encode(), b"e")
    ours = written(read(mesh), **{"ascii": False, **options})
    assert_same_for_plyfile(plyfile.PlyData.read(io.BytesIO(mesh)), plyfile.PlyData.read(io.BytesIO(ours)))


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n3 0", b"\n\n \n\t3\t0"),
        lambda data: data.replace(b"vertex_index", b"vertex_index\0"),
        lambda data: data.replace(b" 10 11 ", b" 10.0 1.1e1 "),
        lambda data: b"\xef\xbb\xbf" + data.rstrip(),
    ],
)
def test_the_spelling_of_text_makes_no_difference(change):
    assert written(read(change(MESH))) == MESH


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_binary_body_may_start_with_a_line_feed(line_end):
    header = ascii_ply("", 1).replace(b"ascii", b"binary_little_endian").replace(b"\n", line_end)
    body = b"\n\r\x80\x3f" + struct.pack("<2f", 2, 3)
    assert read(header + body).positions.tobytes() == body


def test_a_filtered_mesh_keeps_the_faces_that_are_whole():
    cloud = read(written(read(MESH)[:3]))
    assert cloud.metadata["faces"].tolist() == [[0, 1, 2]]
    assert "elements" not in cloud.metadata


def test_a_flat_file_of_mixed_types_gets_zero_for_z():
    cloud = read(ascii_ply("60000 -1\n", 1, "property ushort y\nproperty char x\n"))
    assert cloud.positions.tolist() == [[-1, 60000, 0]]
    assert b"property ushort y\nproperty char x\n" in written(cloud)


@pytest.mark.parametrize("options", ENCODINGS)
@pytest.mark.parametrize("count", [0, 4])
def test_any_field_comes_back_with_its_name_shape_and_dtype(options, count):
    attributes = {
        "colors": np.arange(12, dtype=np.uint16).reshape(4, 3),
        "red": np.int8([1, 2, 3, 4]),
        "covariances": np.random.default_rng(0).random((4, 3, 3)),
        "covariances_0": np.float16([0.1, 0.2, 0.3, np.inf]),
        "two words": np.array([True, False, True, True]),
        "two_words": np.int64([[-(2**40)], [0], [1], [2]]),
        "evil\nend_header\n": np.uint64([1, 2, 3, 4]),
        "强度": np.float32([1, 2, 3, np.nan]),
        "": np.uint8([1, 2, 3, 4]),
    }
    cloud = npcc.Cloud(POINTS.astype(np.float64).round().astype(np.int64), attributes)[:count]
    data = written(cloud, **options)
    assert len(plyfile.PlyData.read(io.BytesIO(data))["vertex"]) == count
    restored = read(data)
    np.testing.assert_array_equal(restored.positions, cloud.positions, strict=True)
    assert list(restored.attributes) == list(attributes)
    for name, values in cloud.attributes.items():
        np.testing.assert_array_equal(restored.attributes[name], values, strict=True)
    assert written(restored) == data


def test_a_comment_cannot_break_the_header():
    cloud = npcc.Cloud(POINTS, metadata={"ply": {"comments": ["one\nend_header\rtwo"]}})
    restored = read(written(cloud))
    assert restored.metadata["ply"]["comments"] == ["comment one", "comment end_header", "comment two"]
    assert np.array_equal(restored.positions, POINTS)


def test_a_comment_in_any_encoding_survives_reno():
    data = MESH.replace("é".encode(), b"\xe9")
    assert written(npcc.decode(npcc.encode(read(data)))) == data


@given(st.lists(st.tuples(st.floats(width=32, allow_nan=False), st.floats(allow_nan=False)), min_size=1))
@example([(float(np.float32(7.038531e-26)), 5e-324), (7.038530691851209e-26, 0.1), (-0.0, -0.0)])
def test_ascii_floats_come_back_bit_for_bit(rows):
    single, double = np.float32([row[0] for row in rows]), np.float64([row[1] for row in rows])
    restored = read(written(npcc.Cloud(np.zeros((len(rows), 3)), {"a": single, "b": double}), ascii=True))
    assert restored.attributes["a"].tobytes() == single.tobytes()
    assert restored.attributes["b"].tobytes() == double.tobytes()


@pytest.mark.parametrize(
    ("name", "cloud"),
    [
        ("time", npcc.Cloud(POINTS, {"time": np.full(4, 2**60 + 1)})),
        ("x", npcc.Cloud(POINTS, {"x": np.zeros(4)})),
        ("crs", npcc.Cloud(POINTS, metadata={"crs": "EPSG:32633"})),
    ],
)
def test_what_ply_cannot_hold_needs_drop(name, cloud):
    with pytest.raises(npcc.LossError, match=f"drop.*{name}"):
        written(cloud)
    assert np.array_equal(read(written(cloud, drop=[name])).positions, POINTS)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\n\n"])
def test_many_rows_of_long_decimals_are_exact_and_a_late_fault_is_located(line_end):
    cloud = npcc.Cloud(np.random.default_rng(0).random((20_000, 3)) + 1 / 3, {"label": np.zeros(20_000, np.uint8)})
    npcc.write(file := io.BytesIO(), cloud, format="ply", ascii=True)
    header, end, body = file.getvalue().partition(b"end_header\n")
    data = header + end + body.replace(b"\n", line_end)
    found = npcc.read(data)
    assert np.array_equal(found.positions, cloud.positions) and found.attributes["label"].dtype == np.uint8
    with pytest.raises(npcc.DamagedFileError, match=r"vertex 19999.*label is 0\.5"):
        npcc.read(data.rstrip() + b".5")


def test_a_cut_binary_file_gives_both_sizes():
    data = written(npcc.Cloud(POINTS))
    with pytest.raises(npcc.DamagedFileError, match=f"expected {len(data)} bytes, found {len(data) - 12}"):
        read(data[:-12])


def test_a_mesh_cut_anywhere_is_an_error():
    data = written(read(MESH), ascii=False)
    for size in range(4, len(data)):
        with pytest.raises(npcc.DamagedFileError, match=r"expected .* found"):
            read(data[:size])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ascii_ply("1 2 3\n"), "cut short: expected 2 rows, found 1"),
        (ascii_ply("1 2 3\n" * 3), "longer .* expected 2 rows, found 3"),
        (ascii_ply("1 2 3\n\n4 5"), "line 10 .*expected 3 values, found 2"),
        (ascii_ply("1 2 3 4\n" * 2), "line 8 .*expected 3 values, found 4"),
        (ascii_ply("1 2 3\n4,5 6 7\n"), "line 9 .*4,5"),
        (ascii_ply("1 2 3\n1e39 6 7\n"), "x is .* float"),
        (ascii_ply("1 2 3 300\n", 1, XYZ + "property uchar a\n"), "a is 300"),
        (ascii_ply("1 2 3 1.5\n", 1, XYZ + "property int a\n"), "a is 1.5"),
        (ascii_ply("1 2 3 9 1\n", 1, XYZ + "property list int int a\n"), "expected 13 values, found 5"),
        (ascii_ply("", 0, XYZ + "property float x\n"), "'x' twice"),
        (ascii_ply("", 0, "property real x\n"), "real x"),
        (ascii_ply("1\n", 1, "property float a\n"), "no coordinates"),
        (ascii_ply("", -1), "element vertex -1"),
        (ascii_ply("", 10**17).replace(b"ascii", b"binary_big_endian"), "cut short"),
    ],
)
def test_a_bad_file_gets_an_error_with_the_cause(data, message):
    with pytest.raises(npcc.FormatError, match=message):
        read(data)


@given(st.booleans(), st.integers(0, len(MESH)), st.binary(min_size=1, max_size=3))
def test_an_altered_file_raises_only_our_errors(ascii, place, patch):
    data = written(read(MESH), ascii=ascii)
    try:
        cloud = read(data[:place] + patch + data[place + len(patch) :])
    except npcc.Error:
        return
    assert len(read(written(cloud))) == len(cloud)


@pytest.mark.parametrize("path", sorted(CORPUS.rglob("*.ply")), ids=lambda path: path.name)
def test_corpus_files_agree_with_plyfile_and_survive_reno(path):
    cloud, reference = npcc.read(path), plyfile.PlyData.read(path)
    rows = reference["vertex"].data
    for axis, values in zip("xyz", cloud.positions.T, strict=True):
        np.testing.assert_array_equal(values, rows[axis] if axis in rows.dtype.names else 0)
    assert_same_for_plyfile(reference, plyfile.PlyData.read(io.BytesIO(written(npcc.decode(npcc.encode(cloud))))))


@pytest.mark.parametrize("options", ENCODINGS)
def test_float64_colours_are_written_as_levels_and_exactly(options):
    colors = np.random.default_rng(0).random((4, 3))
    data = written(npcc.Cloud(POINTS, {"colors": colors}), **options)
    assert list(read(data).attributes) == ["colors"]
    assert np.array_equal(read(data).attributes["colors"], colors)
    assert written(read(data)) == data

    ply, edited = plyfile.PlyData.read(io.BytesIO(data)), io.BytesIO()
    assert ply["vertex"]["red"].tolist() == np.rint(colors[:, 0] * 255).tolist()
    ply["vertex"]["red"] = 7
    ply.write(edited)
    assert read(edited.getvalue()).attributes["colors"][:, 0].tolist() == [7] * 4


def test_a_sources_double_colours_stay_as_they_are():
    properties = XYZ + "property double red\nproperty double green\nproperty double blue\n"
    data = ascii_ply("1 2 3 0.1 0.2 0.3\n", 1, properties)
    assert written(read(data)) == data


def test_faces_may_be_given_as_lists():
    cloud = npcc.Cloud(POINTS, metadata={"faces": [[0, 1, 2]], "face_attributes": {"kind": [7]}})
    assert read(written(cloud[::-1])).metadata["face_attributes"]["kind"].tolist() == [7]


@pytest.mark.parametrize("elements", [["edge"], {"edge": np.zeros((1, 2))}, {"edge": {"vertex1": 0}}])
def test_elements_that_are_no_tables_need_drop(elements):
    cloud = npcc.Cloud(POINTS, metadata={"elements": elements})
    with pytest.raises(npcc.LossError, match="--drop elements"):
        written(cloud)
    assert len(read(written(cloud, drop="elements"))) == len(POINTS)
