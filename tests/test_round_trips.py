"""Whatever the dtypes, shapes, names and values: every codec returns them, and every format does or says why not."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from las_files import through_reno, written
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.registry import installed

NUMBERS = st.sampled_from(["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
SHAPES = st.sampled_from([(), (), (1,), (3,), (2, 2), (0,)])
NAMES = st.sampled_from(["colors", "intensity", "gps_time", "classification", "a"]) | st.text(max_size=4).map(
    "_{}".format
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
VALUES = st.recursive(
    LEAVES, lambda part: st.lists(part) | st.tuples(part) | st.dictionaries(st.text() | st.integers(), part)
)


@st.composite
def clouds(draw, position_types=NUMBERS, most_fields=2):
    count = draw(st.integers(0, 24))
    fields = arrays.arrays(NUMBERS | st.just("?"), SHAPES.map(lambda shape: (count, *shape)))
    positions = draw(arrays.arrays(position_types, (count, 3)))
    return npcc.Cloud(positions, draw(st.dictionaries(NAMES, fields, max_size=most_fields)))


@pytest.mark.parametrize("geometry", ["auto", *(codec.name for codec in installed().geometry_codecs.all())])
@settings(max_examples=60)
@given(cloud=clouds(most_fields=0), keep_order=st.booleans())
def test_any_positions_return_from_any_codec(geometry, cloud, keep_order):
    data, order = npcc.encode(cloud, geometry=geometry, keep_order=keep_order, return_order=True)
    assert sorted(order) == list(range(len(cloud)))
    assert_identical(npcc.decode(data), cloud[order] if not keep_order else cloud)


@settings(max_examples=100)
@given(clouds(), st.sampled_from([None, "predictive"]), st.sampled_from(["normal", "fast"]))
def test_any_attributes_return(cloud, codec, effort):
    codecs = dict.fromkeys(cloud.attributes, codec) if codec else {}
    assert_identical(round_trip(cloud, codecs=codecs, effort=effort), cloud)


@given(st.dictionaries(st.text().map("_{}".format), VALUES, max_size=3))
def test_any_metadata_returns(metadata):
    assert repr(round_trip(npcc.Cloud(np.empty((0, 3)), metadata=metadata)).metadata) == repr(metadata)


@pytest.mark.filterwarnings("ignore:the PCD file gets float64", "ignore:Stored array in format 3")
@pytest.mark.parametrize("format", ["ply", "pcd", "las", "laz", "csv", "npy", "npz"])
@settings(max_examples=80)
@given(cloud=clouds() | clouds(st.just("i2")))
def test_a_format_gives_equal_values_or_refuses(format, cloud):
    try:
        data = written(cloud, format)
    except npcc.LossError:
        return
    found = npcc.read(data, format=format)
    for name, values in {"positions": cloud.positions, **cloud.attributes}.items():
        other = found.positions if name == "positions" else found.attributes[name]
        np.testing.assert_array_equal(other, values)
        assert (other.astype(object) == values.astype(object))[values == values].all()  # no rounding to float64


def test_names_and_metadata_stay_plain_text(tmp_path, capsys):
    names = ["\x1b]0;title\x07", "=HYPERLINK(1)", "@a\r\n+1", "[bold]\u202e\x9b2J", "\t-1"]
    cloud = npcc.Cloud(np.eye(3), dict.fromkeys(names, np.ones(3)), metadata={"crs": names[0], names[3][::-1]: 1})
    npcc.write_sequence(path := tmp_path / "a.reno", [cloud], names=names[:1], geometry="plain")
    assert main(["info", str(path)]) == 0
    assert main(["convert", str(path), str(tmp_path / "a.bin")]) == 1
    assert main(["convert", str(path), str(tmp_path / "a.bin"), "--fields", "absent"]) == 1
    shown = "".join(capsys.readouterr())
    assert "title" in shown and shown.replace("\n", "").isprintable()

    header, *rows = csv.reader(io.StringIO(written(through_reno(cloud), "csv", drop="all").decode()))
    assert (len(header), len(rows)) == (3 + len(names), 3)
    assert all(cell.isprintable() and cell[0] not in "=+-@" for cell in header)
