"""A built wheel does the main job with only its declared dependencies, where almost nothing can be written."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import o3d_neuralpcc as npcc
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.simulate import simulate_scan

ROOT = Path(__file__).parents[1]
IS_ROOT = sys.platform == "linux" and os.geteuid() == 0

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or (IS_ROOT and not shutil.which("setpriv")), reason="writes cannot be denied"
)


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def link_requirements(distribution, site):
    """From this environment, which spares the downloads."""
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            needed = metadata.distribution(requirement.name)
            for top in {path.parts[0] for path in needed.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(needed.locate_file(top))
            link_requirements(needed, site)


def sources(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.suffix in (".py", ".safetensors")}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A read-only folder, with an environment, a home and a scan."""
    folder, source = tmp_path_factory.mktemp("locked"), tmp_path_factory.mktemp("build") / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info"))
    pip("wheel", "--no-deps", "--wheel-dir", source / "wheels", source)
    venv.create(folder / "venv", symlinks=True)
    pip("--python", folder / "venv/bin/python", "install", "--no-deps", *source.glob("wheels/*.whl"))
    site = site_of(folder)
    link_requirements(*metadata.distributions(path=[str(site)]), site)
    npcc.write(folder / "scan.bin", simulate_scan())
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def site_of(folder):
    return Path(sysconfig.get_path("purelib", vars={"base": folder / "venv"}))


@pytest.fixture
def run(locked, tmp_path):
    def run(program, *arguments):
        """Root gives up its right to write anywhere."""
        prefix = [shutil.which("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-all"] if IS_ROOT else []
        environment = {"HOME": str(locked), "TMPDIR": str(tmp_path)}
        command = [*prefix, locked / "venv/bin" / program, *arguments]
        return subprocess.run(command, cwd=locked, env=environment, capture_output=True, text=True)

    return run


def test_the_wheel_has_every_module_model_and_plugin(locked, run):
    packages = [ROOT / "o3d_neuralpcc", *ROOT.glob("plugins/neuralpcc_*")]
    for name, folder in {"neuralpcc_weights": ROOT / "weights", **{each.name: each for each in packages}}.items():
        assert sources(site_of(locked) / name) == sources(folder)
    listed = run("neuralpcc", "plugins")
    assert listed.returncode == 0
    assert all(entry.item.name in listed.stdout for table in installed().tables.values() for entry in table.entries)


def test_a_scan_returns_whole(locked, run, tmp_path):
    assert "PermissionError" in run("python", "-c", "open('file', 'w')").stderr
    for library in ("torch", "open3d"):
        assert "ModuleNotFoundError" in run("python", "-c", f"import {library}").stderr

    first = run("neuralpcc", "convert", "scan.bin", tmp_path / "scan.reno")
    assert first.returncode == 0, first.stderr
    assert first.stderr.count("\n") == first.stderr.count("compiling") == 1
    assert npcc.info(tmp_path / "scan.reno").streams[0].models

    second = run("neuralpcc", "convert", "scan.bin", tmp_path / "again.reno")
    assert (second.returncode, second.stderr) == (0, "")
    assert run("neuralpcc", "convert", tmp_path / "scan.reno", tmp_path / "scan.bin").returncode == 0
    assert (tmp_path / "scan.bin").read_bytes() == (locked / "scan.bin").read_bytes()
