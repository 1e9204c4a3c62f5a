"""A small file that claims a great deal is refused, and true files that pack tightly still open."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from las_files import through_reno, written
from o3d_neuralpcc.coding.planes import write_bytes
from o3d_neuralpcc.coding.wire import Writer
from o3d_neuralpcc.container import schema
from o3d_neuralpcc.container.file import ContainerReader, ContainerWriter

NO_POINTS = np.empty((0, 3))
PLY = "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nproperty float y\n{}end_header\n"


def with_metadata(plain, size=None):
    """An empty cloud whose metadata record has these bytes, packed with no padding."""
    record, file = Writer(), io.BytesIO()
    record.unsigned(size or len(plain))
    write_bytes(record, plain)
    ContainerWriter(file, schema.Header.of(npcc.Cloud(NO_POINTS))).finish(record.finish())
    return file.getvalue()


def with_chunks(chunks, count=schema.MOST_CHUNK_ROWS):
    source = ContainerReader(io.BytesIO(npcc.encode(np.eye(3), geometry="plain")))
    writer = ContainerWriter(file := io.BytesIO(), source.header)
    for _ in range(chunks):
        writer.add(source.chunk(0).streams, schema.IndexEntry(count, source.index[0].bounds))
    writer.finish(b"")
    return file.getvalue()


def npy_header(shape, dtype="<f4"):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.getvalue()


def archive(members, method=zipfile.ZIP_DEFLATED, extra_size=0):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as zipped:
        for name, data in members.items():
            zipped.writestr(f"{name}.npy", data)
        zipped.infolist()[-1].file_size += extra_size
    return file.getvalue()


def numbered(template, count):
    return "".join(template.format(number) for number in range(count))


@pytest.mark.parametrize(
    ("format", "make", "message"),
    [
        ("reno", lambda: with_metadata(bytes(10), 2**32), "claims 4,294,967,296 bytes"),
        ("reno", lambda: with_metadata(b"t\2s\1ab\x80\x80\x80\x08" + bytes(2**24)), "cannot hold"),
        ("reno", lambda: with_metadata(b"t\2s\1aas\3<U1\0\xff\xff\xff\xff"), "not Unicode"),
        ("reno", lambda: with_metadata(b"t\2s\5facesas\3<i4\2\x80\x80\x80\x80\x10\0"), "invalid dtype or shape"),
        ("reno", lambda: with_metadata(b"t\2s\5facesN"), "faces must be"),
        ("reno", lambda: with_chunks(1, 2**33), "beyond its limit of 2,097,152"),
        ("ply", lambda: PLY.format(10**12, "").encode(), "cut short"),
        ("ply", lambda: PLY.format(10**12, "").replace("binary_little_endian", "ascii").encode(), "cut short"),
        ("ply", lambda: PLY.format(0, numbered("element e{} 0\n", 256)).encode(), "at most 256 elements"),
        ("pcd", lambda: b"FIELDS x y z\nPOINTS 1000000000000\nDATA binary\n", "cut short"),
        ("pcd", lambda: b"FIELDS x y z\nCOUNT 1 1 65535\nPOINTS 0\nDATA binary\n", "at most 65,536 values"),
        ("npy", lambda: npy_header((10**12, 3)), "cut short"),
        ("npy", lambda: npy_header((0, 10**5)), "at most 65,536 columns"),
        ("npz", lambda: archive({"xyz": npy_header((10**8, 3))}, extra_size=12 * 10**8), "cannot hold"),
        ("npz", lambda: archive({"xyz": npy_header((0, 3))}, zipfile.ZIP_BZIP2), "not by deflate"),
        ("npz", lambda: archive({"xyz": npy_header((0, 3)), "faces": npy_header((2**40, 0), "<i4")}), "no values"),
    ],
)
def test_a_claim_is_refused_before_it_takes_memory(format, make, message):
    data = make()
    npcc.read(written(np.eye(3), format), format=format)  # which imports and compiles
    tracemalloc.start()
    try:
        with pytest.raises(npcc.FormatError, match=message):
            npcc.read(data, format=format)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("format", "make", "message"),
    [
        ("ply", lambda: PLY.format(0, numbered("property char p{}\n", 2**16)), "at most 65,536 properties"),
        ("ply", lambda: PLY.format(0, f"comment {'.' * 2**24}\n"), "16,777,216 bytes in the header"),
        ("pcd", lambda: f"#{'.' * 2**24}\nFIELDS x y z\nPOINTS 0\nDATA binary\n", "16,777,216 bytes in the header"),
        ("xyz", lambda: "1 " * 2**21, "a line has more than"),
        ("csv", lambda: "1," * 2**16 + "1", "at most 65,536 columns"),
        ("csv", lambda: f"1,2,3{',' * 500}\n" * 40 + "1,2,3\n", "line 41: expected 503 values"),
    ],
)
def test_headers_and_lines_have_limits(format, make, message):
    with pytest.raises(npcc.FormatError, match=message):
        npcc.read(make().encode(), format=format)


def test_more_points_than_memory_holds_are_refused_but_described(monkeypatch):
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 2**22, "SC_PAGE_SIZE": 2**12}.get)
    data = with_chunks(1000)
    assert npcc.info(data).count == 1000 * 2**21
    with pytest.raises(npcc.FormatError, match="2,097,152,000 points of 24 bytes do not fit in memory"):
        npcc.decode(data)
    with pytest.raises(npcc.DamagedFileError), npcc.open_reader(data) as reader:
        next(iter(reader))


def test_constant_points_and_metadata_open_however_small_they_pack():
    cloud = npcc.Cloud(np.zeros((2**22, 3), np.int8), metadata={"zeros": np.zeros(2**25, np.uint8)})
    data = npcc.encode(cloud, geometry="plain")
    assert len(data) < cloud.metadata["zeros"].size / 200
    found = npcc.decode(data)
    assert_identical(found, cloud)
    assert_identical(found.metadata["zeros"], cloud.metadata["zeros"])


def test_what_could_not_be_read_is_not_written(monkeypatch):
    cloud = npcc.Cloud(NO_POINTS, metadata={"list": [None] * 100})
    data = npcc.encode(cloud)
    monkeypatch.setattr("o3d_neuralpcc.container.values.MOST_VALUES", 100)
    with pytest.raises(npcc.DamagedFileError, match="more than 100 separate values"):
        npcc.decode(data)
    for refused, message in [
        (cloud, "put long lists into arrays"),
        (npcc.Cloud(NO_POINTS, {"." * 2**24: []}), "may take 16,777,216 bytes"),
        (npcc.Cloud(NO_POINTS, metadata={"hollow": np.empty((2**40, 0))}), "cannot be stored"),
        (npcc.Cloud(NO_POINTS, metadata={"text": np.frombuffer(b"\xff" * 4, "U1")}), "not Unicode"),
    ]:
        with pytest.raises(npcc.OptionError, match=message):
            round_trip(refused)


def test_the_widest_header_with_a_note_for_each_field_is_read():
    """Work that grew with the square of the fields would never end."""
    note = {"element": "vertex", "name": "field {0}", "stem": "p{0}", "dtype": "bool", "shape": []}
    lines = numbered(f"property uchar p{{0}}\ncomment neuralpcc field {{{json.dumps(note)}}}\n", 2**16 - 2)
    assert npcc.read(PLY.format(0, lines).encode()).attributes["field 65533"].dtype == bool


@pytest.mark.parametrize("format", ["ply", "pcd", "las", "csv", "npy", "npz", "kitti"])
@pytest.mark.parametrize("entries", [7, {"spellings": {"positions": []}, "columns": "4", "head": b"LASF"}])
def test_forged_bookkeeping_is_named(format, entries):
    cloud = through_reno(npcc.Cloud(np.eye(3), metadata={format: entries}))
    with pytest.raises(npcc.OptionError, match=f"metadata\\['{format}'\\] is not what the reader"):
        written(cloud, format)
