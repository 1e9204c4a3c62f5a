"""Folders on a real Dask scheduler and workers, which the tests start on loopback."""

import contextlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import batch_cases
import o3d_neuralpcc as npcc
from batch_cases import PATIENCE_SECONDS, contents, declare_plugin, fill, wait_for
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.registry import plugged_in

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The address, the scheduler's process and those of two workers, which start in another folder than the test."""
    monkeypatch.chdir(tmp_path)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(declare_plugin(home := tmp_path / "site"))}
    with contextlib.ExitStack() as stack, plugged_in(batch_cases, "script"):

        def start(role, *flags):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--scheduler-file", "address", *LOOPBACK]
            process = stack.enter_context(subprocess.Popen([*command, *flags], cwd=home, env=environment))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(home)) for _ in range(2)]
        with distributed.Client(scheduler_file=str(home / "address"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=PATIENCE_SECONDS)
        yield json.loads((home / "address").read_text())["address"], scheduler, workers


def test_a_cluster_outlasts_a_worker_and_a_lost_scheduler_is_an_error(cluster, capsys, tmp_path):
    address, scheduler, workers = cluster
    fill("in", *(f"{number}/a.ply" for number in range(12)), slow=f"hang-once {tmp_path}/pid", bug="raise oops")
    line = ["convert", "in", "out", "--to", "npy", "--scheduler", address]
    with ThreadPoolExecutor(1) as background:
        code = background.submit(main, line)
        wait_for(lambda: code.done() or (Path("pid").exists() and any(Path("out").glob("*/a.npy"))))
        (victim,) = [worker for worker in workers if worker.pid == int(Path("pid").read_text())]
        victim.kill()
        assert code.result(PATIENCE_SECONDS) == 1
        said, errors = capsys.readouterr()
        assert said.startswith("13 converted, 0 already finished, 1 failed")
        assert "in/bug.script: RuntimeError: oops" in errors
        assert npcc.read("out/slow.npy").positions[0, 0] in {worker.pid for worker in workers} - {victim.pid}

        report = npcc.convert_folder("in", "out", to="npy", scheduler=address, verify=True, include="*.ply")
        assert (len(report.skipped), len(finished := contents("out"))) == (12, 13)

        fill("in", last=f"hang-once {tmp_path}/again")
        with dask.config.set({"distributed.comm.timeouts.connect": "2s"}):  # how long a client tries to get it back
            code = background.submit(main, [*line, "--include", "last.*"])
            wait_for(lambda: code.done() or Path("again").exists())
            scheduler.kill()
            assert code.result(PATIENCE_SECONDS) == 1
    assert ("was lost" in capsys.readouterr().err, contents("out")) == (True, finished)


def test_without_dask_the_error_names_the_extra(tmp_path, monkeypatch):
    fill(tmp_path / "in", "a.ply")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(npcc.PluginError, match=r"\[dask\]"):
        npcc.convert_folder(tmp_path / "in", tmp_path / "out", to="npy", scheduler="unused")
