"""Each example runs as a user would run it. The demo has tests of its own."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.simulate import simulate_scan, simulate_survey

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_here(monkeypatch, capsys):
    """In this process, whose kernels are loaded."""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def python(*arguments, code=0, **environment):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_draco_plugin_installs_passes_the_contract_and_serves_the_command():
    pytest.importorskip("DracoPy")
    shutil.copytree(EXAMPLES / "draco_plugin", "source")  # a build leaves files beside its source
    python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", "site", "./source")
    site = {"PYTHONPATH": str(Path("site").absolute())}
    shutil.copy("source/test_draco.py", ".")
    assert " passed, " in python("-m", "pytest", "-q", "test_draco.py", **site)

    Path("in").mkdir()
    npcc.write("in/scan.bin", simulate_scan(lasers=8, firings=200))
    npcc.write("in/wide.ply", np.array([[0, 0, 0], [1, 2, 2**30]], np.int32))
    convert = "-m o3d_neuralpcc convert in out --to reno --geometry draco --write-option draco_level=9 --verify"
    said = python(*convert.split(), "--any-order", "--threads", "1", code=1, **site)
    assert "1 converted, 0 already finished, 1 failed" in said
    assert "wide.ply: draco holds 23 bits an axis, and these points need 31" in said
    assert npcc.info("out/scan.reno").streams[0].codec.name == "draco"
    assert "Google's Draco" in python("-m", "o3d_neuralpcc", "plugins", **site)
    with pytest.raises(npcc.PluginError, match="no installed plugin has the geometry codec 'draco'"):
        npcc.read("out/scan.reno")


def test_the_viewer_shows_what_it_saved(run_here, monkeypatch):
    o3d = pytest.importorskip("open3d")
    monkeypatch.setenv("DISPLAY", "unused")
    monkeypatch.setattr(o3d.visualization, "Visualizer", mock.Mock(return_value=(window := mock.Mock())))
    assert "20,000 points" in run_here("open3d_viewer.py", "torus.reno", "--precision", "0.01")
    assert_identical(np.asarray(window.add_geometry.call_args.args[0].points), npcc.read("torus.reno").positions)
    window.run.assert_called_once()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a window would open")
def test_the_viewer_saves_where_there_is_no_display(run_here, monkeypatch):
    pytest.importorskip("open3d")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    npcc.write("three.ply", np.eye(3))
    assert "not shown" in run_here("open3d_viewer.py", "three.reno", "--source", "three.ply")
    assert_identical(npcc.read("three.reno").positions, np.eye(3))


def test_a_survey_is_archived_and_its_ground_exported(run_here):
    said = run_here("las_survey.py", "out")
    survey = simulate_survey()
    ground = survey[survey.attributes["classification"] == 2]
    assert f"{len(ground):,} ground points" in said
    assert_identical(npcc.read("out/ground.laz").positions, ground.positions)
    assert_identical(npcc.read("out/survey.reno"), npcc.read("out/simulated.las"))


def test_the_table_has_each_codecs_size(run_here):
    npcc.write("scan.bin", scan := simulate_scan(lasers=8, firings=200))
    rows = [line.split() for line in run_here("compare_codecs.py", "scan.bin", "--precision", "0.1").splitlines()[1:]]
    sizes = {row[0]: int(row[1].replace(",", "")) for row in rows}
    assert list(sizes) == [*(codec.name for codec in installed().geometry_codecs.all()), "auto"]
    assert sizes["plain"] == len(npcc.encode(scan, geometry="plain", precision=0.1, fields=[]))


def test_a_data_loader_decodes_in_forked_workers(random):
    pytest.importorskip("torch")
    for height in range(4):
        positions = np.column_stack([random.integers(0, 50, (300, 2)), np.full(300, height)])
        npcc.write(f"{height}.reno", positions.astype(np.float32), geometry="top")
    lines = [
        line for line in python(EXAMPLES / "torch_loader.py", ".", "--points", "64").splitlines() if "batch" in line
    ]
    assert ["(2, 64, 3)" in line for line in lines] == [True, True]
    assert [height for height in range(4) if f"{height}.0" not in "".join(lines)] == []
