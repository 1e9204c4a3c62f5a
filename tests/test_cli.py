"""The command line: its results, its one-line errors and its exit codes."""

import subprocess
import sys

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from neuralpcc_plain.codecs import PlainGeometry
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.contracts import TrainingSettings
from o3d_neuralpcc.registry import installed


class Learner(PlainGeometry):
    """Learns nothing."""

    name = "learner"
    options = ("weights",)

    def decode(self, job):
        self.weights = job.options.get("weights")
        return super().decode(job)

    def train(self, clouds, settings, report):
        self.given = clouds, settings
        report(1, 2, 3.0, None)
        report(2, 2, 2.0, 2.5)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, random):
    """Run a command in a folder that holds `scan.bin`. Return its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    (random.integers(0, 100, (500, 4)) / 100).astype(np.float32).tofile("scan.bin")

    def run(line):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def test_a_scan_returns_byte_for_byte(run, tmp_path):
    code, output, _ = run("convert scan.bin scan.reno")
    assert (code, "500 points" in output) == (0, True)
    assert run("convert scan.reno back.bin")[0] == 0
    assert (tmp_path / "back.bin").read_bytes() == (tmp_path / "scan.bin").read_bytes()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--precision 0.1 --merge --fields none", {"precision": 0.1, "merge": True, "fields": []}),
        ("--precision 0.1,0.2,0.3 --any-order", {"precision": (0.1, 0.2, 0.3), "keep_order": False}),
        ("--codec intensity=plain --threads 1 --columns 4", {"codecs": {"intensity": "plain"}}),
    ],
)
def test_flags_are_the_options(run, flags, options, tmp_path):
    assert run(f"convert scan.bin scan.reno --geometry plain {flags}")[0] == 0
    assert (tmp_path / "scan.reno").read_bytes() == npcc.encode(npcc.read("scan.bin"), geometry="plain", **options)


def test_columns_reach_the_output_if_the_input_has_no_use_for_them(run, tmp_path):
    assert run("convert scan.bin scan.ply")[0] == 0
    assert run("convert scan.ply bare.bin --columns 3 --drop intensity")[0] == 0
    assert (tmp_path / "bare.bin").read_bytes() == npcc.read("scan.bin").positions.tobytes()
    assert "'columns' is not taken" in run("convert scan.ply scan.npy --columns 3")[2]


def test_the_formats_own_options_have_flags(run, tmp_path):
    (tmp_path / "odd.csv").write_bytes("n\xb0;e;n;h\n7;1,234;5,678;9\n".encode("latin-1"))
    flags = "--names id,x,y,z --decimal , --encoding latin-1"
    assert "(1.234, 5.678, 9.0)" in run(f"info odd.csv {flags}")[1]
    assert run(f"convert odd.csv text.ply {flags} --ascii --verify")[0] == 0
    assert run("convert text.ply binary.ply --no-ascii")[0] == 0
    assert run("convert scan.bin small.pcd --compressed")[0] == 0
    assert run("convert scan.bin big.ply --write-option big_endian=true")[0] == 0
    marks = {"text.ply": b"ascii", "binary.ply": b"little", "small.pcd": b"binary_compressed", "big.ply": b"big_endian"}
    assert [name for name, mark in marks.items() if mark not in (tmp_path / name).read_bytes()] == []
    assert "ring" in run("info scan.bin --read-option columns=5")[1]


def test_nuscenes_becomes_kitti(run, tmp_path):
    assert run("convert scan.bin scan.pcd.bin")[0] == 0
    assert run("convert scan.pcd.bin back.bin --fields intensity")[0] == 0
    assert (tmp_path / "back.bin").read_bytes() == (tmp_path / "scan.bin").read_bytes()


def test_bounds_crop(run):
    assert run("convert scan.bin part.bin --bounds -1 -1 0.5 2")[0] == 0
    assert npcc.read("part.bin").positions[:, 0].max() == 0.5


def test_weights_reach_the_decoder(run, plug_in):
    plug_in(learner := Learner())
    assert run("convert scan.bin scan.reno --geometry learner --weights mine")[0] == 0
    assert run("convert scan.reno back.bin --weights mine")[0] == 0
    assert learner.weights == "mine"


def test_nothing_is_overwritten_unasked(run, tmp_path):
    (tmp_path / "old.reno").write_bytes(b"old")
    (tmp_path / "link.bin").symlink_to("scan.bin")
    assert "--overwrite" in run("convert scan.bin old.reno")[2]
    assert "never overwritten" in run("convert scan.bin link.bin --overwrite --precision 1")[2]
    assert (tmp_path / "old.reno").read_bytes() == b"old"
    assert run("convert scan.bin old.reno --overwrite")[0] == 0


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("convert absent.bin a.reno", 1, "absent.bin: No such file"),
        ("convert scan.bin a.odd", 1, "a.odd: the format is unknown"),
        ("convert scan.bin a.reno --precision -1", 1, "precision must be"),
        ("convert scan.bin a.reno --geometry absent", 1, "'absent'"),
        ("convert scan.bin a.bin --weights mine", 1, "'weights' is not taken"),
        ("convert scan.bin a.reno --precision fine", 2, "--precision"),
        ("convert scan.bin a.reno --codec plain", 2, "--codec"),
        ("convert scan.bin a.ply --names x,y,z", 1, "'names' is not taken"),
        ("convert scan.bin a.ply --read-option ascii=true", 1, "'ascii' is not taken by the input's reader"),
        ("convert scan.bin a.ply --write-option ascii", 2, "--write-option"),
        ("convert scan.bin", 2, "output"),
        ("info .", 1, "Is a directory"),
        ("train plain scan.bin --output m", 1, "no codec named 'plain' can be trained"),
        ("train learner scan.bin --output m --validation 1", 1, "--validation"),
        ("train learner scan.bin --output absent/m", 1, "absent: No such file"),
        ("train learner scan.bin --output scan.bin --overwrite", 1, "never overwritten"),
        ("", 2, "COMMAND"),
    ],
)
def test_errors_are_one_line_and_leave_no_file(run, line, code, message, tmp_path, plug_in):
    plug_in(Learner())
    found, output, errors = run(line)
    assert (found, output, errors.count("\n")) == (code, "", 1)
    assert message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["scan.bin"]


def test_info_shows_a_files_text_as_text(run):
    cloud = npcc.Cloud(np.ones((1, 3)), {"[red]a\x1b[2J\n": [1]}, metadata={"crs": "EPSG:32633\a"})
    npcc.write("odd.reno", cloud, geometry="plain")
    code, output, _ = run("info odd.reno scan.bin")
    assert code == 0
    for fact in (r"[red]a\x1b[2J\n", r"EPSG:32633\x07", "plain v1", "bits per point", "intensity (float32)"):
        assert fact in output


def test_plugins_lists_what_loaded_and_what_did_not(run, plug_in, monkeypatch):
    plug_in(Learner())
    monkeypatch.setitem(installed().broken, "shaky", "ImportError: no library")
    code, output, _ = run("plugins")
    assert code == 0
    assert "Learns nothing." in output
    assert "'shaky' failed to load: ImportError: no library" in output
    plug_in(Learner(), name="copy")
    assert run("plugins")[0] == 1


@pytest.mark.parametrize("terminal", [False, True])
def test_train_passes_clouds_and_settings_and_shows_progress(run, terminal, plug_in, monkeypatch, tmp_path):
    plug_in(learner := Learner())
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    code, _, errors = run("train learner scan.bin --output m --steps 2 --seed 3 --resume --precision 0.1 0.2")
    ((name, cloud),), settings = learner.given
    assert (code, name, len(cloud)) == (0, "scan.bin", 500)
    output = (tmp_path / "m").relative_to(tmp_path)
    assert settings == TrainingSettings(output=output, steps=2, seed=3, resume=True, precisions=(0.1, 0.2))
    assert "loss 2.0000, validation 2.5000" in errors


@pytest.mark.parametrize("arguments", [["--help"], ["info", "scan.reno"], ["plugins"]])
def test_light_commands_load_no_heavy_library(run, arguments):
    run("convert scan.bin scan.reno")
    command = [sys.executable, "-X", "importtime", "-m", "o3d_neuralpcc", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    heavy = {"numba", "scipy", "matplotlib", "torch", "open3d"}
    assert heavy.isdisjoint(line.split("|")[-1].strip() for line in imports.splitlines())
