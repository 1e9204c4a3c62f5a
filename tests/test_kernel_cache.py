"""The kernels' cache, and what threads and forks meet while it is still empty."""

import os
import subprocess
import sys

import pytest

from o3d_neuralpcc.coding.kernel_cache import KEPT_EDITIONS

HEADER = "from o3d_neuralpcc.coding.jit import inline, kernel\n"
FORKING = """
import hashlib, os, signal, sys, threading, time, numpy as np, o3d_neuralpcc as npcc

def report():
    data = npcc.encode(np.arange(300).reshape(-1, 3), geometry="plain")
    os.write(1, hashlib.sha256(data + npcc.decode(data).positions.tobytes()).hexdigest().encode() + b"\\n")

def is_importing():
    return "numba" in sys.modules

def is_compiling():
    return getattr(sys.modules.get("o3d_neuralpcc.coding.kernel_cache"), "_has_announced", False)

threads, children = [threading.Thread(target=report) for _ in range(3)], []
for thread in threads:
    thread.start()
for has_come in (is_importing, is_compiling):
    while not has_come() and threads[0].is_alive():
        time.sleep(0.001)
    children.append(os.fork())
    if not children[-1]:
        signal.alarm(300)
        (thread := threading.Thread(target=report)).start()
        thread.join()
        os._exit(0)
sys.exit(any([os.waitpid(child, 0)[1] for child in children]))
"""


def run(script, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split(), result.stderr.count("compiling")


@pytest.fixture
def script(tmp_path):
    """It prints a value from another file, through two kernels."""
    (tmp_path / "inner.py").write_text(HEADER + "value = inline(lambda: 1)\n")
    calls = "print(kernel(lambda: inner.value())())\nprint(kernel(lambda: -inner.value())())\n"
    (path := tmp_path / "outer.py").write_text(f"{HEADER}import inner\n{calls}")
    return path


def test_compiling_is_announced_once_and_only_when_it_happens(script):
    assert run(script) == (["1", "-1"], 1)
    assert run(script) == (["1", "-1"], 0)
    entries = list(script.parent.glob("__pycache__/*-kernels-*/*"))
    entries[0].write_bytes(entries[0].read_bytes()[:500])
    assert run(script) == (["1", "-1"], 1)


def test_a_change_in_a_called_file_recompiles_and_old_entries_go(script):
    run(script)
    (edition,) = script.parent.glob("__pycache__/*-kernels-*")
    for age in range(9):
        (old := edition.with_name(f"{edition.name}{age}")).mkdir()
        os.utime(old, (age, age))
    (script.parent / "inner.py").write_text(HEADER + "value = inline(lambda: 22)\n")
    assert run(script) == (["22", "-22"], 1)
    assert len(list(script.parent.glob("__pycache__/*-kernels-*"))) == KEPT_EDITIONS
    assert edition.exists()


def test_with_nowhere_to_keep_them_kernels_still_run(script):
    assert run(script, NUMBA_CACHE_DIR=str(script / "under a file")) == (["1", "-1"], 1)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's folders")
def test_a_temporary_folder_that_others_can_write_to_is_not_used(script, tmp_path):
    (tmp_path / "__pycache__").touch()
    (shared := tmp_path / f"o3d_neuralpcc-{os.geteuid()}").mkdir()
    for mode, entries in [(0o777, 0), (0o700, 2)]:
        shared.chmod(mode)
        run(script, XDG_CACHE_HOME=str(script), TMPDIR=str(tmp_path))
        assert len(list(shared.glob("*/*"))) == entries


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_threads_and_forks_during_the_first_import_and_compilation(tmp_path):
    (script := tmp_path / "forking.py").write_text(FORKING)
    digests, announcements = run(script, NUMBA_CACHE_DIR=str(tmp_path))
    assert len(digests) == 5 and len(set(digests)) == 1
    assert announcements
