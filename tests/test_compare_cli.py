"""`neuralpcc compare`: its tables, JSON and plots, and the figures that the RENO authors published."""

import csv
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from o3d_neuralpcc.cli import main

ODD_NAME = "$\\bad{ <b>\x1b[31m名$"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, random):
    """In a folder with `a.ply`, and `b.reno` on a grid. Returns the exit code and all that was printed."""
    monkeypatch.chdir(tmp_path)
    fields = {"colors": random.integers(0, 250, (400, 3), np.uint8), ODD_NAME: np.arange(400.0)}
    npcc.write("a.ply", cloud := npcc.Cloud(random.random((400, 3)), fields | {"ring": np.zeros(400)}))
    fields[ODD_NAME] = fields[ODD_NAME] + np.resize([3, 0, 0, 0], 400)
    npcc.write("b.reno", npcc.Cloud(cloud.positions, fields), precision=0.05, geometry="plain")
    return lambda line: (main(line.split()), "".join(capsys.readouterr()))


def test_a_user_who_doubts_a_lossy_setting_gets_each_fields_worst_and_rms_error(run):
    code, output = run("compare a.ply b.reno --peak 1")
    rows = {cells[0]: cells[1:] for cells in map(str.split, output.splitlines()) if cells}
    moves = np.linalg.norm(npcc.read("a.ply").positions - npcc.read("b.reno").positions, axis=1)
    assert code == 0
    assert [*map(float, rows["positions"][:2])] == pytest.approx([moves.max(), np.sqrt(np.mean(moves**2))], rel=1e-5)
    assert rows["colors"] == ["0", "0", "0", "of", "400"]
    assert rows["$\\bad{"] == ["<b>\\x1b[31m名$", "3", "1.5", "100", "of", "400"]
    assert (rows["matched"], rows["only"]) == (["by", "row"], ["in", "A", "ring"])


def test_json_is_strict_and_equals_the_python_result(run):
    code, output = run("compare a.ply b.reno --json")
    assert (code, output.isascii()) == (0, True)
    assert json.loads(output, parse_constant=pytest.fail) == npcc.compare("a.ply", "b.reno").as_json()
    assert json.loads(output)["color"]["y"] == "Infinity"


def test_a_plot_has_plain_text_and_replaces_nothing_unasked(run):
    matplotlib = pytest.importorskip("matplotlib")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert run("compare a.ply b.reno --plot errors.svg")[0] == 0
    texts = "".join(ElementTree.parse("errors.svg").getroot().itertext())
    assert "positions: worst" in texts
    assert "<b>\\x1b[31m名$: worst" in texts
    assert "colors" not in texts
    assert "--overwrite" in run("compare a.ply b.reno --plot errors.svg")[1]
    npcc.write("empty.ply", np.empty((0, 3)))
    assert "no finite point" in run("compare a.ply empty.ply --plot errors.svg --overwrite")[1]


def test_a_plot_without_matplotlib_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    code, output = run("compare a.ply b.reno --plot errors.png")
    assert (code, "errors.png" in output, ".[plot]" in output) == (1, True, True)


def test_a_folder_and_its_sequence(run, random):
    pytest.importorskip("matplotlib")
    Path("frames").mkdir()
    for number, count in [(9, 30), (10, 0), (11, 40)]:
        random.random((count, 5), np.float32).tofile(f"frames/{number}.bin")
    assert run("convert frames frames/clip.reno --columns 5 --precision 0.1 --geometry plain")[0] == 0
    code, output = run("compare frames frames/clip.reno --columns 5 --json --plot clip.png")
    result = json.loads(output)
    assert (code, [frame["a"]["name"] for frame in result["frames"]]) == (0, ["9.bin", "10.bin", "11.bin"])
    assert 0 < result["fields"]["positions"]["worst"] < 0.087
    assert (result["fields"]["intensity"]["changed"], result["fields"]["intensity"]["compared"]) == (0, 70)
    assert Path("clip.png").read_bytes().startswith(b"\x89PNG")
    assert "mean D1 PSNR  inf" in run("compare frames/clip.reno frames/clip.reno")[1]
    assert "frames/clip.reno: the numbers of frames differ: 1 in A, 3 in B" in run("compare a.ply frames/clip.reno")[1]
    with pytest.raises(npcc.FormatError, match="compare_sequences"):
        npcc.compare("a.ply", "frames/clip.reno")


@pytest.mark.parametrize("line", ["cut.ply b.reno", "b.reno cut.ply", "cut.ply clip.reno", "clip.reno cut.ply"])
def test_an_error_names_the_file_that_has_it(run, line):
    Path("cut.ply").write_bytes(Path("a.ply").read_bytes()[:-9])
    npcc.write_sequence("clip.reno", [np.eye(3)], geometry="plain")
    code, output = run(f"compare {line}")
    assert (code, output.startswith("neuralpcc: error: cut.ply: ")) == (1, True)


@pytest.mark.parametrize(("frame", "millimetres"), [("000001", 16), ("000027", 512), ("000015", 64), ("000076", 4)])
def test_d1_and_d2_are_the_published_ones_on_the_authors_grid(corpus, frame, millimetres):
    name = f"kitti/test/{frame}.bin"
    with (corpus / "peers.tsv").open() as file:
        rows = {tuple(row[:4]): row[5:7] for row in csv.reader(file, delimiter="\t")}
    d1, d2 = map(float, rows[name, "RENO", "xyz", f"{millimetres} mm"])
    cells = np.round((npcc.read(corpus / name).positions / 0.001 + 131072) / millimetres)
    scores = npcc.compare(corpus / name, (cells * millimetres - 131072) * 0.001, peak=59.70).geometry
    assert scores.d1_psnr == pytest.approx(d1, abs=0.05)
    assert scores.d2_psnr == pytest.approx(d2, abs=0.3)
