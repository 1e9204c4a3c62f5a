"""A LAS or LAZ file that is cut, unfinished or inconsistent is refused, with the cause."""

import struct

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from las_files import WKT_RECORD, bytes_of, patched, survey, written
from o3d_neuralpcc.cli import main

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("format", ["las", "laz"])
@pytest.mark.parametrize("evlrs", [[], [WKT_RECORD]])
def test_a_cut_file_raises(format, evlrs):
    data = written(npcc.read(bytes_of(survey(6, count=10, evlrs=evlrs))), format)
    # The last bytes of a LAZ chunk table are padding.
    for size in range(4, len(data) - (4 if format == "laz" and not evlrs else 0)):
        with pytest.raises(npcc.DamagedFileError, match="cut short"):
            npcc.read(data[:size])


def test_a_file_cut_between_two_records_gives_both_sizes():
    data = bytes_of(las := survey(count=10))
    size = len(data) - las.point_format.size
    with pytest.raises(npcc.DamagedFileError, match=f"expected {len(data)} bytes .* found {size}"):
        npcc.read(data[:size])


@pytest.mark.parametrize(
    ("format", "patch", "message"),
    [
        ("las", (24, "2B", 2, 0), "LAS 2.0 is not supported"),
        ("las", (94, "H", 100), "header has 375 bytes"),
        ("las", (100, "I", 2**31), "VLRs"),
        ("las", (104, "B", 11), "point format 11"),
        ("las", (104, "B", 0x86), "no LASzip VLR"),
        ("las", (105, "H", 20), "at least 30 bytes"),
        ("las", (107, "I", 7), "both 7 and 300"),
        ("las", (131, "d", 0), "scale"),
        ("las", (131, "d", 1e-20), "cannot resolve"),
        ("las", (235, "QI", 400, 1), "EVLRs start"),
        ("las", (247, "Q", 2**60), "cut short"),
        ("las", (247, "Q", 200), "counts 200 points, but there are 300"),
        ("laz", (105, "H", 31), "records of 31 bytes"),
        ("laz", (247, "Q", 2**40), "chunks hold"),
        ("laz", (247, "Q", 400), "counts 400 points, but the LAZ chunks hold 300"),
        ("laz", (247, "Q", 299), "counts 299 points, but the LAZ chunks hold 300"),
        ("laz", (247, "Q", 0), "counts 0 points, but the LAZ chunks hold 300"),
        ("laz", (429, "H", 9), "compressor 9"),
    ],
)
def test_an_inconsistent_file_is_refused_and_leaves_no_output(format, patch, message, tmp_path, capsys):
    source = tmp_path / f"bad.{format}"
    source.write_bytes(patched(written(npcc.read(bytes_of(survey(6))), format), *patch))
    assert main(["convert", str(source), str(tmp_path / "out.reno")]) == 1
    errors = capsys.readouterr().err
    assert f"{source}: " in errors and message in errors
    assert list(tmp_path.iterdir()) == [source]


def test_an_unfinished_file_is_not_read_as_empty():
    cloud = npcc.read(bytes_of(survey(1)))
    plain, compressed = (patched(written(cloud, format), 107, "I", 0) for format in ("las", "laz"))
    (start,) = struct.unpack_from("<I", compressed, 96)
    for data, message in [
        (plain[:-5], "counts 0 points, but there are 299"),
        (compressed, "counts 0 points, but the LAZ chunks hold 1 to 50,000"),
        (patched(compressed, start, "q", start)[:-100], "not finished"),
        (patched(compressed, 107, "I", 400), "damaged"),
    ]:
        with pytest.raises(npcc.DamagedFileError, match=message):
            npcc.read(data)


@pytest.mark.parametrize("point_format", [0, 3, 5])
@pytest.mark.parametrize(("count", "counted"), [(300, 299), (300, 1), (50_300, 50_200)])
def test_an_undercount_within_the_last_laz_chunk_is_refused(point_format, count, counted):
    data = written(npcc.read(bytes_of(survey(point_format)))[np.arange(count) % 300], "laz")
    with pytest.raises(npcc.DamagedFileError, match=f"counts {counted:,} points, but the LAZ chunks hold more"):
        npcc.read(patched(data, 107, "I", counted))


def test_laz_items_and_layers_are_checked_before_a_library_trusts_them():
    data = written(npcc.read(bytes_of(survey(7))), "laz")
    (start,) = struct.unpack_from("<I", data, 96)
    for patch, message in [
        ((start - 6, "H", 13), "not those of point format 7"),
        ((start - 2, "H", 1), "versions"),
        ((start + 8 + 36 + 4, "I", 2**32 - 1), "it claims 4,29"),
    ]:
        with pytest.raises(npcc.FormatError, match=message):
            npcc.read(patched(data, *patch))
