"""The container is small, keeps metadata, and never gives points from a cut or altered file."""

import io

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from o3d_neuralpcc.container import records
from o3d_neuralpcc.files import RandomAccess

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def data(random, small_chunks):
    positions = np.arange(3 * 401, dtype=np.float32).reshape(-1, 3) / 8
    cloud = npcc.Cloud(positions, {"label": np.arange(401) % 3}, npcc.Lattice(0.125), {"note": "text"})
    return npcc.encode(cloud, geometry="plain")


def split(data):
    file = io.BytesIO(data)
    return [(record.kind, records.read_body(RandomAccess(file), record)) for record in list(records.find_records(file))]


def join(parts):
    """A file with valid checksums, whatever its records hold."""
    file = io.BytesIO()
    records.write_start(file)
    for kind, body in parts:
        records.write_record(file, kind, bytes(body))
    return file.getvalue()


def test_every_cut_raises_with_both_sizes(data):
    for size in range(len(data)):
        with pytest.raises(npcc.DamagedFileError, match=f"expected at least [0-9,]+ bytes, found {size:,}$"):
            npcc.decode(data[:size])


@pytest.mark.parametrize("mask", [0x01, 0x80, 0xFF])
def test_every_altered_byte_raises(data, mask):
    for place in range(len(data)):
        altered = bytearray(data)
        altered[place] ^= mask
        for verb in (npcc.decode, npcc.info):
            with pytest.raises(npcc.FormatError):
                verb(altered)


def test_trailing_data_raises(data):
    with pytest.raises(npcc.DamagedFileError, match=f"expected {len(data)} bytes, found {len(data) + 1}"):
        npcc.decode(data + b"\0")


@pytest.mark.parametrize(
    "order", [[0, 2, 1, 3, 4], [0, 1, 3, 2, 4], [0, 1, 3, 4], [0, 1, 1, 3, 4], [3, 0, 1, 2, 4], [0, 3, 1, 2, 4], [4]]
)
def test_moved_or_missing_records_raise(data, order):
    parts = split(data)
    with pytest.raises(npcc.DamagedFileError):
        npcc.decode(join([parts[number] for number in order]))


def test_a_later_version_is_named(data):
    with pytest.raises(npcc.FormatError, match="version is 2"):
        npcc.decode(records.MAGIC + b"\2" + data[len(records.MAGIC) + 1 :])


@pytest.mark.parametrize("kind", ["fine", "means", "lattice", "grid"])
def test_content_altered_under_valid_checksums_never_gives_other_points(kind, random):
    integers = random.integers(-999, 999, (60, 3))
    means = integers / random.integers(1, 9, (60, 1)) / 255
    positions = {"fine": random.normal(size=(60, 3)), "means": means}.get(kind, integers / 1000)
    positions[3], positions[5] = np.nan, positions[4]
    cloud = npcc.Cloud(positions, {"mean": means, "level": np.sqrt(integers % 3)}, metadata={"a": [1, np.ones(2)]})
    data = npcc.encode(cloud, geometry="plain", precision=0.01 if kind == "grid" else None)
    expected, parts = npcc.decode(data), split(data)
    for number, (record_kind, body) in enumerate(parts):
        for place in range(len(body)):
            altered = bytearray(body)
            altered[place] ^= 1 << place % 8
            try:
                found = npcc.decode(join([*parts[:number], (record_kind, altered), *parts[number + 1 :]]), threads=1)
            except npcc.Error:
                continue
            assert found.positions.tobytes() == expected.positions.tobytes()


def test_the_overhead_is_about_a_hundred_bytes(random):
    data = npcc.encode(random.random((20_000, 3), np.float32), precision=0.016, geometry="plain")
    assert len(data) - npcc.info(data).streams[0].size < 90


def test_metadata_returns():
    plain = {
        "nested": {"list": [1, -(2**70), 2.5, None, True], "tuple": ("é\udc80", b"\0\xff"), 3: {}},
        "scalar": np.float32(1.5),
    }
    tables = {
        "faces": np.arange(12, dtype=np.int32).reshape(4, 3),
        "records": np.array([(1, b"ab", [0.5, 2])], [("id", ">u2"), ("name", "S4"), ("pair", "f4", 2)]),
        "empty": np.empty((0, 3)),
        "strided": np.arange(6).reshape(2, 3).T,
    }
    metadata = round_trip(npcc.Cloud(np.empty((0, 3)), metadata=plain | tables)).metadata
    assert repr({key: metadata[key] for key in plain}) == repr(plain)
    for key, table in tables.items():
        assert_identical(metadata[key], table)


def test_metadata_that_would_need_pickle_is_refused():
    endless = []
    endless.append(endless)
    for value in (object(), np.array([None]), {1, 2}, endless):
        with pytest.raises(npcc.OptionError, match="metadata 'odd'"):
            npcc.encode(npcc.Cloud(np.empty((0, 3)), metadata={"odd": value}))
    with pytest.raises(npcc.OptionError, match="metadata 7"):
        npcc.encode(npcc.Cloud(np.empty((0, 3)), metadata={7: "a key that is no text"}))


def test_info_tells_what_is_stored(data):
    summary = npcc.info(data)
    assert (summary.format, summary.size, summary.count, summary.chunks) == ("reno", len(data), 401, 2)
    assert summary.fields == {"positions": (np.float32, (3,)), "label": (np.int64, ())}
    assert summary.bounds.tolist() == [[0, 0.125, 0.25], [150, 150.125, 150.25]]
    assert [stream.fields for stream in summary.streams] == [("positions",), ("label",)]
