import csv
import io

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import o3d_neuralpcc as npcc
from conftest import CORPUS, assert_identical, round_trip

POINTS = np.array([[1.5, -2.25, 3], [5_800_000.123, 0.001, -6.5], [7, 8, 9]])
COLORS = np.uint8([[255, 128, 1], [200, 0, 0], [0, 7, 9]])
SCAN = npcc.Cloud(POINTS, {"intensity": np.int32([10, 20, -30])})
ROWS = "1.5,-2.25,3,10\n5800000.123,0.001,-6.5,20\n7,8,9,-30\n"
HEADER = "x,y,z,intensity\n"
DRESSINGS = {
    "plain": lambda text: text,
    "title": lambda text: "Survey of 12 May\n\n" + text,
    "comments": lambda text: "# x and y are in metres, as is z\n// 1 2 3\n" + text + "# the end\n",
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n \n"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "upper case": str.upper,
    "no last newline": str.rstrip,
}


def read(text, format="csv", **options):
    return npcc.read(text.encode() if isinstance(text, str) else text, format=format, **options)


def written(cloud, format="csv", **options):
    npcc.write(file := io.BytesIO(), cloud, format=format, **options)
    return file.getvalue().decode()


@pytest.mark.parametrize("dressing", DRESSINGS)
@pytest.mark.parametrize("header", ["", HEADER, f"//{HEADER}"])
def test_a_table_reads_the_same_however_it_is_saved(header, dressing):
    for separator in (",", ", ", " , ", ";", "\t", " ", "   ", "|"):
        assert_identical(read(DRESSINGS[dressing]((header + ROWS).replace(",", separator))), SCAN)


@pytest.mark.parametrize(
    "text",
    [
        (HEADER + ROWS).replace(",", ";").replace(".", ","),
        ROWS.replace(",", " ").replace(".", ","),
        "".join('"' + line.replace(",", '","') + '"\n' for line in (HEADER + ROWS).splitlines()),
        HEADER + ROWS.replace("5800000.123", '"5,800,000.123"'),
        ROWS.replace(",", ";").replace(".", ",").replace("5800000", "5.800.000"),
        "Survey,,,\n,,,\n" + HEADER + ROWS + ",,,\n",
        "".join(f",{line},\n" for line in (HEADER + ROWS).splitlines()),
        "".join(f",{line},\n" for line in ROWS.splitlines()),
        "Easting,Northing,Height [m],Intensity\nm,m,m,dB\n" + ROWS,
        "POINT_X,POINT_Y,POINT_Z,Intensity\n" + ROWS,
        "X (m) Y (m) Z (m) intensity\n" + ROWS.replace(",", " "),
        "# columns: x y z intensity\n" + ROWS,
        ROWS.replace(",", " ").replace("\n", " # checked\n"),
        ROWS.replace("-", "\N{MINUS SIGN}"),
        ROWS.replace("1.5", "1.5000000000000000000"),
        b"H\xf6he\n" + ROWS.encode(),
    ],
)
def test_spreadsheets_and_other_programs(text):
    assert_identical(read(text), SCAN)


def test_options_settle_what_a_file_does_not_say():
    assert read("1,234;2;3\n", decimal=",").positions.tolist() == [[1.234, 2, 3]]
    assert read("1,234;2;3\n", decimal=".").positions.tolist() == [[1234, 2, 3]]
    assert_identical(read(ROWS.encode("utf-16"), encoding="utf-16"), SCAN)
    cloud = read("nr,b,a,c\n7,1,2,3\n", names="id,y,x,z")
    assert (cloud.positions.tolist(), cloud.attributes["id"].tolist()) == ([[2, 1, 3]], [7])
    for options in ({"names": "x,y"}, {"names": 4}, {"decimal": ";"}, {"encoding": "morse"}):
        with pytest.raises(npcc.OptionError, match=next(iter(options))):
            read(ROWS, **options)


@pytest.mark.parametrize(
    ("format", "row", "attributes"),
    [
        ("xyz", "", {}),
        ("xyz", "0.5", {"intensity": np.array([0.5])}),
        ("xyz", "4 0.5", {"column_3": np.int32([4]), "column_4": np.array([0.5])}),
        ("xyzn", "0 0 1", {"normals": np.array([[0.0, 0, 1]])}),
        ("xyzrgb", "1 0 0", {"colors": np.array([[1.0, 0, 0]])}),
        ("xyzrgb", "255.0 0.0 7.0", {"colors": np.uint8([[255, 0, 7]])}),
        ("xyzd", "0.5", {"dopplers": np.array([0.5])}),
        ("pts", "1 0 0", {"colors": np.uint8([[1, 0, 0]])}),
        ("pts", "-9 1 2 3", {"intensity": np.int32([-9]), "colors": np.uint8([[1, 2, 3]])}),
    ],
)
def test_the_suffix_names_the_columns(format, row, attributes):
    cloud = read(f"1\n1 2 3 {row}\n", format)
    assert_identical(cloud, npcc.Cloud([[1.0, 2, 3]], attributes))
    assert_identical(read(written(cloud, format), format), cloud)


@pytest.mark.parametrize("text", ["1 2\n3 4\n", "Y,X\n2,1\n4,3\n"])
def test_a_flat_file_gets_z_zero(text):
    assert read(text).positions.tolist() == [[1, 2, 0], [3, 4, 0]]


@pytest.mark.parametrize("separator", ", \t")
def test_a_first_row_of_missing_values_is_a_row(separator):
    cloud = read("x,y,z\nNA,NA,NA\n1,2,3\n".replace(",", separator))
    assert np.isnan(cloud.positions[:, 0]).tolist() == [True, False]


@pytest.mark.parametrize("count", [1, 3])
def test_rows_that_are_mostly_words_are_no_titles(count):
    cloud = read("CP1,1.5,2.5,3.5,nail,set,ok\n" * count, names="id,x,y,z,a,b,c")
    assert cloud.positions.tolist() == [[1.5, 2.5, 3.5]] * count


def test_a_first_row_with_only_a_name_is_a_row():
    assert read("name,x,y,z\noak,,,\nash,1,2,3\n").attributes["name"].tolist() == ["oak", "ash"]
    assert len(read("name,x,y,z\n,m,m,m\nash,1,2,3\n")) == 1


def test_names_do_not_make_an_unreadable_file_empty():
    with pytest.raises(npcc.FormatError, match="set encoding"):
        read(ROWS.encode("utf-16"), names="x,y,z,a")


def test_titles_are_kept_and_one_that_may_be_a_point_warns():
    with pytest.warns(UserWarning, match="line 2 is taken for a title"):
        cloud = read("# EPSG:25832\nOrigin 1.5 2.5 3.5\n1 2 3\n", "xyz")
    assert round_trip(cloud, geometry="plain").metadata["xyz"]["titles"] == ["# EPSG:25832", "Origin 1.5 2.5 3.5"]


def test_tabs_keep_empty_cells_and_spaces_in_place():
    cloud = read("1\t2\t3\t4\t\n1\t2\t3\t\t5\n", "txt")
    np.testing.assert_array_equal(list(cloud.attributes.values()), [[4, np.nan], [np.nan, 5]])
    np.testing.assert_array_equal(read("1\t\t3\n4\t5\t6\n", "txt").positions, [[1, np.nan, 3], [4, 5, 6]])
    assert read("1\t2\t3\told ash\n4\t5\t6\toak\n", "txt").attributes["column_3"].tolist() == ["old ash", "oak"]
    assert read("1\t\t2\t3\n40\t5\t6\n", "xyz").positions.tolist() == [[1, 2, 3], [40, 5, 6]]


def test_a_coordinate_that_is_empty_at_first_needs_names():
    text = "1,2,,4\n" * 40 + "1,2,3,4\n"
    with pytest.raises(npcc.FormatError, match=r"column 3 is empty at first.*names="):
        read(text)
    assert read(text, names="x,y,z,a").positions[-1].tolist() == [1, 2, 3]


def test_codes_may_mix_numbers_and_words():
    text = "x,y,z,code\n1.0,2.0,3.0,007\n4.0,5.0,6.0,TREE\n"
    with pytest.warns(UserWarning, match="line 3 has 'TREE', so 'code' is read as text"):
        cloud = read(text)
    assert (cloud.attributes["code"].tolist(), written(cloud)) == (["007", "TREE"], text)


@pytest.mark.parametrize(
    "text",
    ["1,1.5,2.5,3.5\n2,4.5,5.5,6.5\n", "A,1.5,2.5,3.5\nB,4.5,5.5,6.5\n", ",0,1,2\n0,1.5,2.5,3.5\n1,4.5,5.5,6.5\n"],
)
def test_ids_and_the_numbering_of_pandas_are_not_taken_for_coordinates(text):
    with pytest.raises(npcc.FormatError, match="names="):
        read(text)
    assert read(text, names="id,x,y,z").positions.tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]


def test_a_pts_file_may_have_several_scans():
    assert read("1\n1 2 3\n2\n4 5 6\n7 8 9\n", "pts").positions.ravel().tolist() == list(range(1, 10))


def test_text_missing_values_and_long_integers():
    cloud = read(f',name,x,y,z,time,echo\n0,oak,1,2,,1,NA\n1,"ash, old",4,5,6,{2**63 + 1},2.5\n2,#3,7,8,9,2,\n')
    assert list(cloud.attributes) == ["column_0", "name", "time", "echo"]
    assert cloud.attributes["name"].tolist() == ["oak", "ash, old", "#3"]
    assert cloud.attributes["time"].tolist() == [1, 2**63 + 1, 2]
    np.testing.assert_array_equal(cloud.attributes["echo"], [np.nan, 2.5, np.nan])
    np.testing.assert_array_equal(cloud.positions[:, 2], [np.nan, 6, 9])
    for format in ("csv", "txt"):
        assert_identical(read(written(round_trip(cloud), format), format), cloud)


def test_a_surplus_value_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="line 3: expected 3 values, found 4"):
        cloud = read("x,y,z\n1,2,3\n4,5,6,27\n7,8,9\n")
    np.testing.assert_array_equal(cloud.attributes["column_3"], [np.nan, 27, np.nan])


def test_uncounted_rows_are_kept_with_a_warning():
    with pytest.warns(UserWarning, match="counts 2 rows but has 3"):
        assert len(read("2\n" + ROWS, "pts")) == 3


def test_odd_lines_far_into_a_file(monkeypatch):
    monkeypatch.setattr("neuralpcc_formats.text.reader.BLOCK_CHARACTERS", 1000)
    lines = [f"{row} 0 0\n" for row in range(500)]
    lines.insert(333, "# a pause\n")
    assert read("".join(lines)).positions[:, 0].tolist() == list(range(500))
    with pytest.raises(npcc.DamagedFileError, match="line 502"):
        read("".join(lines) + "500 0")


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("csv", "1,234;5,678;9\n", "line 1: the comma in '1,234' may mark decimals or thousands; set decimal"),
        ("csv", "1,5;2;3\n1.5;2;3\n", "line 2: .*decimal mark ',' for 'x', found '1.5'"),
        ("csv", "a,b,c\n1,2,3\n", r"line 1 seems a header.*\['a', 'b', 'c'\].*names="),
        ("txt", "id e n h\n1 2 3 4\n", "seems a header"),
        ("csv", "x,y,z\n1,2,3\n\n4,5", "line 4: expected 3 values, found 2"),
        ("csv", "x,y,z\n1,5,2,5,3\n", "line 2 and most others: expected 3 values, found 5"),
        ("csv", "x,y,z\n1", "line 2: expected 3 values, found 1"),
        ("csv", "x,y,x\n1,2,3\n", "'x' twice"),
        ("xyz", "1 2 3\n4 5 6 7 8 9\n1 2 3\n", "line 2: expected 3 values, found 6"),
        ("xyz", "l.5 2 3\n4 5 6\n", "line 1: .*found 'l.5'"),
        ("xyz", "1 2 3\n4 five 6\n", "line 2: .*for 'y', found 'five'"),
        ("csv", "x,y,z\n#DIV/0!,2,3\n", "line 2: .*found '#DIV/0!'"),
        ("csv", 'x,y,z,a\n1,2,3,"two\nlines"\n', "line 2: a quoted value does not end"),
        ("xyz", f"{1 / 3} 2 3\n4 5 6\n7 8\n9 1 2 3\n", "line 3: expected 3 values, found 2"),
        ("xyz", f"{1 / 3} 2 3\n4 5_0 6\n", "line 2: .*found '5_0'"),
        ("xyz", ("1 " * 50 + "\n") * 3, "save it transposed"),
        ("csv", "0,1,2\n1.5,2.5,3.5\n", "line 1 seems a header"),
        ("asc", "ncols 3\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 5\n1 2 3\n", "Esri ASCII grid"),
        ("xyz", "1\n2\n", "no coordinates"),
        ("txt", "Dear reader\n", "no coordinates"),
        ("txt", ROWS.encode("utf-16"), "set encoding"),
        ("pts", "3\n1 2 3\n", "cut short: expected 3 rows, found 1"),
        ("pts", f"{10**17}\n", "cut short"),
    ],
)
def test_a_bad_or_ambiguous_file_gets_the_cause(format, text, message):
    with pytest.raises(npcc.FormatError, match=message):
        read(text, format)


@settings(max_examples=25)
@pytest.mark.parametrize("format", ["xyz", "pts", "csv"])
@given(st.sampled_from(["f2", "f4", "f8"]).flatmap(lambda dtype: arrays(dtype, (3, 4))))
def test_floats_come_back_exactly(format, table):
    cloud = read(written(table, format), format)
    found = np.column_stack([cloud.positions, cloud.attributes["intensity"]])
    assert repr(found.tolist()) == repr(table.tolist())


@pytest.mark.parametrize("format", ["csv", "txt"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_header_holds_every_numeric_field(random, format, count):
    attributes = {"colors": COLORS, "normals": POINTS, "covariances": random.random((3, 3, 3)), "one": POINTS[:, :1]}
    attributes |= {"valid": POINTS[:, 0] > 2, "time": np.int64([1, -(2**62) - 1, 0]), "height": POINTS[:, 0]}
    cloud = npcc.Cloud(POINTS, attributes)[:count]
    found = read(text := written(cloud, format), format)
    assert {name: values.tolist() for name, values in found.attributes.items()} == {
        name: values.tolist() for name, values in cloud.attributes.items()
    }
    assert written(found, format) == text


@pytest.mark.parametrize("format", ["csv", "txt"])
@given(st.text(min_size=1, max_size=6) | st.text('=+-@#%,;"[]()0 1Ax\t\n', min_size=1, max_size=6))
@example("=HYPERLINK(1)")
@example("a[0]")
@example("x (m)")
def test_any_name_is_one_plain_cell(format, name):
    if name not in ("x", "y", "z"):
        text = written(npcc.Cloud(POINTS, {name: POINTS[:, 0]}), format)
        header, *rows = csv.reader(text.splitlines(), delimiter="," if format == "csv" else " ")
        assert (len(header), len(rows)) == (4, 3)
        assert header[3].isprintable() and header[3][0] not in "=+-@"
        assert list(read(text, format).attributes) == [name]


def test_a_sources_header_returns():
    text = "id,Easting,Northing,Z (m),R,G,B\n7,1.5,2.5,3.5,255,0,9\n"
    assert written(round_trip(read(text))) == text
    assert written(read("1.5,2.5,3.5\n")) == "1.5,2.5,3.5\n"
    assert written(read("X (m) Y (m) Z a\n1.5 2.5 3.5 4\n", "xyz"), "xyz") == "X(m) Y(m) Z a\n1.5 2.5 3.5 4\n"


@pytest.mark.parametrize(
    ("format", "attributes", "lost"),
    [
        ("xyz", {"colors": COLORS, "intensity": POINTS[:, 0]}, "colors"),
        ("xyzn", {"colors": COLORS, "normals": POINTS}, "colors"),
        ("pts", {"colors": COLORS / 256, "normals": POINTS}, "colors,normals"),
        ("csv", {"a": ["=1+1"] * 3, "b": ["7"] * 3, "c": np.zeros(3, "M8[s]"), "x": POINTS[:, 0]}, "a,b,c,x"),
    ],
)
def test_what_a_format_cannot_hold_needs_drop(format, attributes, lost):
    cloud = npcc.Cloud(POINTS, attributes, metadata={"crs": "EPSG:4326"})
    with pytest.raises(npcc.LossError, match=rf"--drop crs,{lost}\)"):
        written(cloud, format)
    assert read(written(cloud, format, drop="all"), format).attributes.keys() == attributes.keys() - lost.split(",")


def test_what_no_drop_allows():
    with pytest.raises(npcc.OptionError, match="needs normals"):
        written(POINTS, "xyzn")
    with pytest.raises(npcc.LossError, match="positions"):
        written(np.int64([[2**53 + 1, 0, 0]]), drop="all")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["csv", "pts"])
@given(st.integers(0, 70), st.binary(min_size=1, max_size=3) | st.text('\n\0 ,;"#.[]0x', max_size=3).map(str.encode))
def test_an_altered_file_raises_only_our_errors(format, place, patch):
    data = written(SCAN, format).encode()
    try:
        cloud = read(data[:place] + patch + data[place + len(patch) :], format)
    except npcc.Error:
        return
    assert_identical(read(written(cloud, format, drop="all"), format).positions, cloud.positions)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", sorted(CORPUS.glob("formats/xyz/*")), ids=lambda path: path.name)
def test_corpus_files_agree_with_numpy_and_survive_reno(path):
    lines = path.read_text().replace(",", " ").splitlines()[path.suffix in (".txt", ".pts") :]
    reference, cloud = np.loadtxt(lines, usecols=range(len(lines[-1].split()))), npcc.read(path)
    table = np.column_stack([cloud.positions, *cloud.attributes.values()])
    assert np.array_equal(table[:, : reference.shape[1]], reference)
    assert_identical(restored := round_trip(cloud, effort="fast"), cloud)
    assert_identical(read(written(restored, path.suffix), path.suffix), cloud)
