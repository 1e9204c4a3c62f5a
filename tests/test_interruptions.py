"""A real full disk, Ctrl-C or kill in the middle of a write leaves the target as it was, and nothing beside it."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's mounts and nameless files")

NAMES = ["a.reno", "a.las", "a.laz", "a.ply", "a.pcd", "a.csv", "a.npy", "a.npz", "a.bin"]
CLOUD = """
import pathlib, signal, sys, numpy as np, o3d_neuralpcc as npcc
folder = pathlib.Path(sys.argv[1])
positions = np.random.default_rng(0).integers(0, 2**20, (20_000, 3)).astype(np.float32)
cloud, options = npcc.Cloud(positions, lattice=npcc.Lattice(1)), {"a.reno": {"geometry": "plain"}}
"""
FILLING = """
def frames(path, cloud, **options):
    npcc.write_sequence(path, [cloud[:100], cloud], **options)
for name, write in [*((name, npcc.write) for name in sys.argv[2:]), ("a.reno", frames)]:
    (path := folder / name).write_bytes(b"old")
    try:
        write(path, cloud, **options.get(name, {}))
    except OSError as error:
        print(name in str(error), error.errno, path.read_bytes(), list(folder.iterdir()) == [path])
    path.unlink()
"""
HALTING = """
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits it ignored
npcc.container.schema.MOST_CHUNK_ROWS = 1000
def halt(*_):
    print(flush=True)
    sys.stdin.read()
name = sys.argv[2]
if name == "frames.reno":
    npcc.write_sequence(folder / name, [cloud[:900]] * 3, geometry="plain", on_frame=halt)
with npcc.open_writer(folder / name, **options.get(name, {})) as writer:
    writer.write(cloud)
    writer.write(cloud)
    halt()
"""


def test_a_full_disk(tmp_path):
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64k none "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted")
    output = subprocess.check_output([*mounted, sys.executable, "-c", CLOUD + FILLING, tmp_path, *NAMES], text=True)
    assert output.splitlines() == [f"True {errno.ENOSPC} b'old' True"] * (len(NAMES) + 1)


def test_a_limit_on_the_size_of_files(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))"
    output = subprocess.check_output([sys.executable, "-c", CLOUD + limit + FILLING, tmp_path, *NAMES], text=True)
    assert output.splitlines() == [f"True {errno.EFBIG} b'old' True"] * (len(NAMES) + 1)


@pytest.mark.parametrize("name", ["a.reno", "a.laz", "frames.reno"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_signal(name, ending, tmp_path):
    (path := tmp_path / name).write_bytes(b"old")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", CLOUD + HALTING, tmp_path, name], **pipes) as child:
        assert child.stdout.readline(), child.stderr.read()
        child.send_signal(ending)
        assert child.wait() == -ending
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path] or (ending == signal.SIGKILL and not has_nameless_files(tmp_path))


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_RDWR))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("lacking", ["O_TMPFILE", "link"])
def test_other_file_systems_get_a_named_draft(lacking, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "no hard links")

    monkeypatch.setattr(os, lacking, refuse if lacking == "link" else 0)
    (path := tmp_path / "a.npy").touch(0o600)
    npcc.write(path, np.eye(3))
    assert_identical(npcc.read(path).positions, np.eye(3))
    assert (list(tmp_path.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o600)
