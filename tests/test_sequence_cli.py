"""`convert` between folders and sequences, and `info` of a sequence."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from o3d_neuralpcc.cli import main
from sequence_cases import GROUPED, Palette, assert_frames, clip, packets, recorded, zeroed

PLAIN = "--geometry plain --color plain --codec label=plain"
NAMES = ["Take_1.ply", "take_2.npz", "take_10.PLY", "take_10b.ply"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, plug_in):
    """Run a command beside the folder `frames`, and its sequence `groups.reno`."""
    monkeypatch.chdir(tmp_path)
    plug_in(palette := Palette())
    Path("frames").mkdir()
    for name, cloud in zip(NAMES, clip(4), strict=True):
        npcc.write(f"frames/{name}", cloud)
    npcc.write_sequence("groups.reno", "frames", **GROUPED)

    def run(line):
        return main(line.split()), *capsys.readouterr()

    run.palette = palette
    return run


def listing(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("output", ["back/", "back", "deep/back/"])
def test_a_folder_returns_with_its_names(run, output):
    code, said, _ = run(f"convert frames/ clip.reno {PLAIN}")
    assert (code, "4 frames, 160 points" in said, npcc.open_sequence("clip.reno").names) == (0, True, NAMES)
    assert run(f"convert clip.reno {output}")[0] == 0
    assert listing(output) == sorted(NAMES)
    assert_frames([npcc.read(Path(output, name)) for name in NAMES], clip(4))
    assert Path(output, NAMES[0]).read_bytes() == Path("frames", NAMES[0]).read_bytes()


def test_what_is_no_frame_is_left_out(run):
    Path("frames/inner.ply").mkdir()
    for name in (".DS_Store", "._take_2.ply", "notes.md", "poses.npy", "take_2.txt", "times.csv"):
        Path("frames", name).write_text("?")
    for _ in range(2):
        code, _, errors = run(f"convert frames frames/clip.reno --overwrite {PLAIN}")
        assert (code, "frames: left out 'inner.ply', 'notes.md', 'poses.npy' and 2 more," in errors) == (0, True)
        assert npcc.open_sequence("frames/clip.reno").names == NAMES


def test_text_files_are_frames_where_there_are_no_others(run):
    Path("texts").mkdir()
    assert "no point cloud files" in run("convert texts clip.reno")[2]
    for name in ("README.txt", "2.txt", "10.txt"):
        Path("texts", name).write_text("1 2 3\n")
    assert run("convert texts clip.reno --geometry plain")[0] == 0
    assert npcc.open_sequence("clip.reno").names == ["2.txt", "10.txt"]


def test_flags_reach_the_codec_and_the_frames(run):
    codecs = "--geometry plain --color palette"
    assert run(f"convert frames clip.reno {codecs} --fields colors --color-quality 2 --seed 7 --gop 2")[0] == 0
    assert run.palette.encoded[-1].options == {"color_quality": 2, "seed": 7}
    assert npcc.info("clip.reno").groups == [range(2), range(2, 4)]
    assert run(f"convert clip.reno again.reno {codecs} --color-quality 1")[0] == 0
    assert (npcc.info("again.reno").groups, run.palette.decoded[-1].options) == ([range(4)], {})
    assert run("convert again.reno out/ --to pcd.bin --fields none --drop all")[0] == 0
    assert listing("out") == sorted(name[:-3] + "pcd.bin" for name in NAMES)


def test_names_from_a_file_stay_in_the_folder_and_apart(run):
    names = ["../../up.ply", "/tmp/up.ply", r"..\UP.ply", "..", "", ".hidden", "a\0\x1b.npz", "é" * 200, "up-1.ply"]
    npcc.write_sequence("odd.reno", [np.ones((1, 3))] * len(names), names=names, geometry="plain")
    assert run("convert odd.reno out/")[0] == 0
    assert listing(".") == ["frames", "groups.reno", "odd.reno", "out"]
    expected = ["up", "up-1", "UP-2", "000003", "000004", "hidden", "é" * 125, "up-1-8"]
    assert listing("out") == sorted(["a__.npz", *(f"{stem}.ply" for stem in expected)])


def test_nothing_in_the_folder_is_overwritten_unasked(run):
    Path("out").mkdir()
    (last := Path("out", NAMES[-1])).write_bytes(b"old")
    assert "--overwrite" in run("convert groups.reno out")[2]
    assert (listing("out"), last.read_bytes()) == ([last.name], b"old")
    assert run("convert groups.reno out --overwrite")[0] == 0
    last.unlink()
    last.symlink_to("../elsewhere.ply")
    assert "other than a plain file" in run("convert groups.reno out --overwrite")[2]
    npcc.write_sequence("self.reno", [np.ones((1, 3))], names=["self.reno"], geometry="plain")
    assert "never overwritten" in run("convert self.reno . --overwrite")[2]
    npcc.write("frames/cloud.reno", np.ones((1, 3)), geometry="plain")
    assert "never overwritten" in run("convert frames frames/cloud.reno --overwrite")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frames out/", "--to reno"),
        ("frames/Take_1.ply out/", "only a .reno file converts to a folder"),
        ("frames out", "name a .reno file for a sequence"),
        ("frames out.ply", "converts only to a .reno file"),
        ("frames groups.reno", "--overwrite"),
        ("groups.reno out.ply", "sequence of 4 frames"),
        ("groups.reno out/ --to odd", "the format 'odd' is unknown"),
        ("groups.reno out/ --fields odd", "no field 'odd'"),
        ("groups.reno out/ --to bin", "--drop"),
        ("frames/Take_1.ply out.reno --gop 2", "'gop' is not taken"),
        ("frames/Take_1.ply out.ply --color-quality 2", "'color_quality' is not taken"),
    ],
)
def test_errors_are_one_line_and_leave_no_file(run, line, message):
    code, said, errors = run(f"convert {line}")
    assert (code, said, errors.count("\n"), message in errors) == (1, "", 1, True)
    assert not [path for path in Path().glob("out*") if path.is_file() or listing(path)]


def test_a_bad_frame_is_named_and_those_before_it_are_kept(run):
    Path("frames/take_3.ply").write_text("ply\n")
    code, _, errors = run(f"convert frames clip.reno {PLAIN}")
    assert (code, "take_3.ply" in errors) == (1, True)
    assert (npcc.info("clip.reno").frames, npcc.info("clip.reno").is_cut) == (2, True)


@pytest.mark.parametrize(
    ("damaged", "code", "kept", "message"),
    [
        (lambda data: zeroed(data, packets(data, b"F")[1]), 1, [0, 3], "damage has cost frames 1-2"),
        (lambda data: data[: packets(data, b"F")[2].end - 1], 1, [0, 1], "cut short after frame 1"),
        (lambda data: b"????" + data[4:], 0, [0, 1, 2, 3], "cost no frame"),
    ],
)
def test_the_good_frames_are_rescued_and_the_exit_code_is_honest(run, damaged, code, kept, message):
    Path("bad.reno").write_bytes(damaged(Path("groups.reno").read_bytes()))
    for output in ("out/", f"mended.reno {PLAIN}"):
        found, _, errors = run(f"convert bad.reno {output}")
        assert (found, message in errors) == (code, True)
    names = [NAMES[number] for number in kept]
    assert (listing("out"), npcc.open_sequence("mended.reno").names) == (sorted(names), names)
    found, said, _ = run("info bad.reno")
    assert (found, "damage" in said, run("info mended.reno")[0]) == (1, True, 0)


def test_a_frames_name_is_printed_as_text(run):
    data = recorded(clip(2), names=["[red]\x1b[2J", "b"], **GROUPED)
    Path("bad.reno").write_bytes(zeroed(data, packets(data, b"F")[0]))
    assert r"frame 0 ('[red]\x1b[2J')" in run("convert bad.reno out/")[2]


def test_a_pipe_is_converted_to_a_folder(run):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(Path("pipe").write_bytes, Path("groups.reno").read_bytes())
        assert run("convert pipe out/")[0] == 0
    assert listing("out") == sorted(NAMES)


def test_info_shows_frames_groups_and_parts_without_heavy_libraries(run):
    said = " ".join(run("info groups.reno")[1].split())
    for fact in ("frames 4", "groups 2: frames 0-2, 3", "table 24 bytes", "side information"):
        assert fact in said
    command = [sys.executable, "-X", "importtime", "-m", "o3d_neuralpcc", "info", "groups.reno"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert {line.split("|")[-1].strip() for line in imports.splitlines()}.isdisjoint({"numba", "torch"})
