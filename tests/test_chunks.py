"""The chunked reader and writer, and `convert` on files of many chunks."""

import gc
import io
import sys
import tracemalloc

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from las_files import assert_header_is_true, bytes_of, quick_options, survey, written
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.cloud import joined
from o3d_neuralpcc.container.file import ContainerReader

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("small_chunks")]


@pytest.fixture
def data():
    return bytes_of(survey(0, count=2100))


@pytest.fixture
def cloud(data):
    return npcc.read(data)


@pytest.fixture
def convert(tmp_path, monkeypatch, data, cloud):
    """Run `convert` in a folder that holds `a.las`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.las").write_bytes(data)

    def run(source, target, flags="", fields=tuple(cloud.attributes)):
        if target.endswith(".reno"):
            flags += " --geometry plain" + "".join(f" --codec {name}=plain" for name in fields)
        return main(["convert", source, target, *flags.split()])

    return run


def streamed(clouds, format="reno", **options):
    with npcc.open_writer(file := io.BytesIO(), format=format, **options) as writer:
        for cloud in clouds:
            writer.write(cloud)
    return file.getvalue()


@pytest.mark.parametrize("format", ["reno", "las", "laz", "ply"])
@pytest.mark.parametrize(("rows", "threads"), [(130, 1), (400, 2), (1500, 3)])
def test_the_bytes_depend_on_neither_the_pieces_nor_the_threads(cloud, format, rows, threads):
    options = quick_options(cloud) if format == "reno" else {}
    pieces = [cloud[:0], *(cloud[start : start + rows] for start in range(0, len(cloud), rows))]
    assert streamed(pieces, format, threads=threads, **options) == written(cloud, format, **options)


@pytest.mark.parametrize("format", ["reno", "las", "laz"])
def test_a_reader_gives_the_chunks_in_turn(cloud, format):
    data = written(cloud, format, **(quick_options(cloud) if format == "reno" else {}))
    with npcc.open_reader(data) as reader:
        chunks = list(reader)
        assert ([len(chunk) for chunk in chunks], reader.count, reader.passed) == ([400] * 5 + [100], 2100, 2100)
        with pytest.raises(npcc.OptionError, match="once"):
            reader.read()
    assert_identical(joined(chunks), cloud)
    with npcc.open_reader(data, fields=["intensity"], bounds=[(0, 0), (1, 1)]) as reader:
        assert [(len(chunk), list(chunk.attributes)) for chunk in reader] == [(0, ["intensity"])]


def test_a_reader_says_when_its_file_is_closed(convert):
    with npcc.open_reader("a.las") as reader:
        pass
    with pytest.raises(npcc.OptionError, match=r"a\.las: the file is closed"):
        list(reader)


def test_the_caller_may_reuse_its_arrays():
    def refilled(positions):
        for number in range(9):
            positions[:] = number
            yield positions

    found = npcc.decode(streamed(refilled(np.empty((100, 3), np.int32)), geometry="plain"))
    assert np.array_equal(found.positions[::100, 0], np.arange(9))


def test_a_writer_refuses_what_would_make_a_false_file(cloud):
    mesh = npcc.Cloud(np.eye(3), metadata={"faces": [[0, 1, 2]]})
    wider = cloud[:]
    wider.attributes["classification"] = np.full(len(cloud), 200, np.uint8)
    moved = npcc.Cloud(cloud.positions + 0.0004, cloud.attributes, cloud.lattice)
    for clouds, format, message in [
        ([cloud, moved], "las", "off the Lattice.* that the first points chose"),
        ([], "reno", "no cloud"),
        ([cloud, npcc.Cloud(cloud.positions)], "reno", r"'intensity' differs \(absent, not uint16\)"),
        ([cloud, npcc.Cloud(cloud.positions, cloud.attributes)], "reno", "lattice differs"),
        ([cloud, npcc.Cloud(cloud.positions, cloud.attributes, cloud.lattice, {"crs": "EPSG:2154"})], "las", "crs"),
        ([mesh, mesh], "reno", "faces"),
        ([cloud, wider], "las", "'classification' .point format 0 has too few bits"),
        ([npcc.Cloud(each.positions, each.attributes, each.lattice) for each in (cloud, wider)], "las", "do not fit"),
    ]:
        with pytest.raises(npcc.Error, match=message):
            streamed(clouds, format)


@pytest.mark.parametrize("format", ["reno", "las"])
def test_a_tile_with_another_offset_joins_on_the_first_lattice(cloud, data, format):
    other = npcc.read(data[:155] + np.array([513_000.0, 5_801_000, 7]).tobytes() + data[179:])
    options = quick_options(cloud) if format == "reno" else {}
    with pytest.raises(npcc.OptionError, match=r"513000.*set it to the first one's"):
        streamed([cloud, other], format, **options)
    other.lattice = cloud.lattice
    found = npcc.read(written(npcc.read(streamed([cloud, other], format, **options))))
    assert np.abs(found.positions - joined([cloud, other]).positions).max() < 1e-8


def test_a_streamed_las_returns_byte_for_byte(convert, data, tmp_path):
    untrue = data[:179] + bytes(48) + data[227:]
    (tmp_path / "a.las").write_bytes(untrue)
    assert [convert(*pair) for pair in [("a.las", "b.laz"), ("b.laz", "c.reno"), ("c.reno", "d.las")]] == [0, 0, 0]
    assert (tmp_path / "d.las").read_bytes() == untrue
    assert npcc.info("c.reno").chunks == 6


def test_a_streamed_file_takes_precision_and_merge(convert, cloud, tmp_path):
    assert [convert("a.las", "b.reno", "--precision 50 --merge"), convert("b.reno", "c.las")] == [0, 0]
    assert 6 <= len(assert_header_is_true((tmp_path / "c.las").read_bytes())) < 200
    assert convert("a.las", "d.laz", "--precision 0.5") == 0
    assert np.abs(npcc.read("d.laz").positions - cloud.positions).max() < 0.2501


def test_bounds_and_fields_decode_only_what_they_need(convert, cloud, monkeypatch, capsys):
    assert convert("a.las", "b.reno") == 0
    numbers, chunk = [], ContainerReader.chunk
    monkeypatch.setattr(ContainerReader, "chunk", lambda self, number: numbers.append(number) or chunk(self, number))
    assert convert("b.reno", "c.las", "--bounds 512045 -1e9 512085 inf --fields intensity") == 0
    found = npcc.read("c.las")
    assert sorted(numbers) == [1, 2]
    assert "b.reno (401 of 2,100 points)" in capsys.readouterr().out
    assert np.array_equal(found.attributes["intensity"], cloud.attributes["intensity"][450:851])
    assert not found.attributes["user_data"].any()


def test_late_damage_names_the_source_and_leaves_the_target(convert, tmp_path, capsys):
    assert convert("a.las", "b.reno") == 0
    damaged = bytearray((tmp_path / "b.reno").read_bytes())
    damaged[len(damaged) * 7 // 8] ^= 1
    (tmp_path / "b.reno").write_bytes(damaged)
    (tmp_path / "c.las").write_bytes(b"old")
    assert convert("b.reno", "c.las", "--overwrite --threads 1") == 1
    assert "b.reno: the chunk" in capsys.readouterr().err
    assert (tmp_path / "c.las").read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 3


def test_a_large_mesh_keeps_its_faces(convert, cloud):
    npcc.write("mesh.reno", npcc.Cloud(cloud.positions, metadata={"faces": [[0, 1, 2000]]}), geometry="plain")
    assert convert("mesh.reno", "b.reno", fields=()) == 0
    assert npcc.read("b.reno").metadata["faces"].tolist() == [[0, 1, 2000]]


def test_memory_does_not_grow_with_the_file(convert, tmp_path, monkeypatch):
    monkeypatch.setattr("o3d_neuralpcc.container.schema.MOST_CHUNK_ROWS", 10_000)
    (tmp_path / "big.las").write_bytes(data := bytes_of(survey(0, count=1_000_000)))
    steps = [("big.las", "b.reno", "--threads 1 --overwrite"), ("b.reno", "c.las", "--threads 1 --overwrite")]
    assert [convert(*step) for step in steps] == [0, 0]  # loading the kernels is not measured
    gc.disable()  # the command collects rarely, so no chunk may wait for that
    tracemalloc.start()
    try:
        assert [convert(*step) for step in steps] == [0, 0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peak < len(data) / 2


def test_the_progress_bar_shows_only_on_a_terminal(convert, capsys, monkeypatch, tmp_path):
    assert convert("a.las", "[red]b.las") == 0
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert convert("[red]b.las", "c.las") == 0
    errors = capsys.readouterr().err
    assert "[red]b.las" in errors and "100%" in errors
