"""From a folder to a folder: what is converted, skipped and refused, and what outlasts a failure."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import batch_cases
import o3d_neuralpcc as npcc
from batch_cases import contents, declare_plugin, fill, wait_for
from o3d_neuralpcc.batch import local, task
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.registry import plugged_in

COMMAND = [sys.executable, "-m", "o3d_neuralpcc", "convert", "in", "out/", "--to", "npy"]


class InProcess:
    """Stands in for a worker where the test is of what is decided, which saves starting a process for each run."""

    perform = staticmethod(task.perform)
    kill = close = staticmethod(tuple)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    search_path = declare_plugin(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(search_path))
    with plugged_in(batch_cases, "script"):
        monkeypatch.setattr(sys, "path", search_path + sys.path)
        yield


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(local, "Worker", InProcess)
    return lambda line: (main(["convert", *line.split()]), *capsys.readouterr())


def test_the_tree_is_kept_and_a_bad_file_stops_no_other(capsys):
    fill("in", "a.ply", "deep/er/B.PCD", "deep/c.pcd.bin", ".hidden/d.ply", ".e.ply")
    for name in ("cut\x1b[2J.ply", "README.txt", "photo.jpg"):
        Path("in", name).write_text("ply\n")
    before = contents("in")
    assert main(["convert", "in/", "out/", "--to", "reno", "--geometry", "plain", "--effort", "fast", "--verify"]) == 1
    said, errors = capsys.readouterr()
    assert (list(contents("out")), contents("in")) == (["a.reno", "deep/c.reno", "deep/er/B.reno"], before)
    assert contents("out")["a.reno"] == npcc.encode(npcc.read("in/a.ply"), geometry="plain", effort="fast")
    assert said.startswith("3 converted, 0 already finished, 1 failed, 2 left out\n")
    for fact in (r"error: in/cut\x1b[2J.ply: ", "in/README.txt, in/photo.jpg", "/4] in/a.ply -> out/a.reno", "1 of 4"):
        assert fact in errors


def test_the_python_twin_reports_each_file_and_few_processes_do_them_all():
    fill("in", **dict.fromkeys("abcdefgh", "pid"), bug="raise oops")
    Path("in/spare.xyz").write_text("1 2 3\n" * 50 + "1 2 3 4\n")
    seen = []
    with pytest.raises(npcc.BatchError, match=r"1 of 10 failed, such as in/bug\.script: RuntimeError: oops") as failure:
        npcc.convert_folder("in", "out", to="npy", threads=2, on_file=lambda _, report: seen.append(report.done))
    report = failure.value.report
    assert (seen, len(report.converted), report.failed[0].target) == (list(range(1, 11)), 9, Path("out/bug.npy"))
    assert [outcome.source.name for outcome in report.converted if outcome.warnings] == ["spare.xyz"]
    processes = {npcc.read(f"out/{name}.npy").positions[0, 0] for name in "abcdefgh"}
    assert len(processes) <= 2
    assert not any(psutil.pid_exists(int(process)) for process in processes)


def test_finished_files_are_skipped_even_when_moved_or_touched(run):
    fill("in", "a.ply", "sub/b.ply")
    assert run("in out --to npy --threads 2")[0] == 0
    written = Path("out/a.npy").stat().st_ino
    Path("in").rename("here")
    Path("out").rename("there")
    os.utime("here/a.ply", (1, 1))
    fill("here", "c.ply")
    assert run("here there --to npy --overwrite")[1].startswith("1 converted, 2 already finished, 0 failed")
    assert len(npcc.convert_folder("here", "there", to="npy").skipped) == 3
    assert Path("there/a.npy").stat().st_ino == written


def alter(name):
    """One bit, and neither the size nor the time."""
    path, status = Path(name), Path(name).stat()
    path.write_bytes(path.read_bytes()[:-1] + bytes([path.read_bytes()[-1] ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "flags", "why"),
    [
        (lambda: alter("in/a.ply"), "", "was made from other data"),
        (lambda: Path("in/a.ply").rename("in/a.PLY"), "", "was made from other data"),
        (tuple, "--fields none", "was made with other options"),
        (lambda: alter("out/a.npy"), "", "has changed since"),
        (lambda: os.truncate("out/a.npy", 100), "", "has changed since"),
        (lambda: Path("out/.neuralpcc/finished.jsonl").unlink(), "", "no run here made it"),
        (lambda: os.truncate("out/.neuralpcc/finished.jsonl", 50), "", "no run here made it"),
    ],
)
def test_a_stale_foreign_or_partial_output_is_neither_finished_nor_replaced_unasked(run, change, flags, why):
    fill("in", "a.ply")
    assert run("in out --to npy")[0] == 0
    change()
    before = contents("out")
    code, _, errors = run(f"in out --to npy {flags}")
    assert (code, why in errors, "--overwrite" in errors, contents("out")) == (1, True, True, before)
    assert run(f"in out --to npy {flags} --overwrite")[1].startswith("1 converted")
    assert run(f"in out --to npy {flags}")[1].startswith("0 converted, 1 already finished")


def test_a_model_counts_by_its_content(run):
    fill("in", "a.ply")
    line = "in out --to reno --geometry plain --weights model --fields none"
    Path("model").write_text("one")
    assert [run(line)[0], run(line)[0]] == [0, 0]
    Path("model").write_text("two")
    assert "other options" in run(line)[2]


@pytest.mark.parametrize(
    "names", [("a.las", "a.laz"), ("a.ply", "A.pcd"), ("\u00e9.ply", "e\u0301.pcd"), ("a.ply", "a.npy/b.ply")]
)
def test_two_inputs_for_one_output_are_found_before_any_work(run, names):
    fill("in", "fine.ply", *names)
    code, said, errors = run("in out --to npy --overwrite")
    assert (code, said, Path("out").exists()) == (1, "", False)
    assert all(name in errors for name in names)
    assert run(f"in out --to npy --exclude {names[1]}")[0] == 0


def test_a_new_output_folder_may_have_a_dot_in_its_name(run):
    fill("in", "a.ply", "deep/b.ply")
    assert run("in archive.2024 --to reno --geometry plain")[0] == 0
    assert list(contents("archive.2024")) == ["a.reno", "deep/b.reno"]


def test_patterns_choose_the_inputs(run):
    fill("in", "a.ply", "b.csv", "old/c.ply", "new/d.PLY")
    assert "left out in/b.csv" in run("in one --to npy --exclude old")[2]
    assert run("in two --to npy --include *.csv --include new/*.ply")[0] == 0
    assert [list(contents("one")), list(contents("two"))] == [["a.npy", "new/d.npy"], ["b.npy", "new/d.npy"]]


@pytest.mark.parametrize("target", ["in", "in/out"])
def test_outputs_among_the_inputs_are_not_converted_again(run, target):
    fill("in", "a.ply", "sub/b.ply")
    assert run(f"in {target}/ --to npy")[0] == 0
    after = contents("in")
    assert run(f"in {target}/ --to npy")[1].startswith("0 converted, 2 already finished, 0 failed\n")
    assert contents("in") == after
    assert run(f"in {target}/ --to npy --fields none --overwrite")[1].startswith("2 converted")


@pytest.mark.parametrize(
    ("names", "line"),
    [
        (["in/a.ply", "in/a.npy"], "in in --to npy"),
        (["in/a.ply", "in/raw/a.npy"], "in in/raw --to npy"),
        (["in/in/a.ply", "in/a.npy"], "in . --to npy --exclude a.npy"),
    ],
)
def test_nothing_in_the_input_folder_is_overwritten(run, names, line):
    fill(".", *names)
    before = contents("in")
    code, _, errors = run(f"{line} --overwrite")
    assert (code, "in the input folder" in errors, contents("in")) == (1, True, before)


def test_links_are_read_but_never_written_through(run):
    fill(".", "in/a.ply", "in/sub/b.ply", "away/c.ply", "away/a.npy", "out/d.npy")
    links = {"in/c.ply": "../away/c.ply", "in/loop": ".", "in/lost.ply": "absent", "in/d.npy": "../out/d.npy"}
    for link, end in {**links, "out/a.npy": "../away/a.npy", "out/sub": "../away"}.items():
        Path(link).symlink_to(end)
    os.mkfifo("in/pipe.ply")
    before = contents("away"), Path("out/d.npy").read_bytes()
    code, said, errors = run("in out --to npy --overwrite --precision 7")
    assert (code, said.splitlines()[0]) == (1, "1 converted, 0 already finished, 4 failed, 2 left out")
    assert (contents("away"), Path("out/d.npy").read_bytes()) == before
    for fact in ("other than a plain file", "leads elsewhere", "never overwritten", "lost.ply: No such file"):
        assert fact in errors


@pytest.mark.parametrize(("path", "why"), [("in/a.script", "changed while"), ("out/a.npy", "another program wrote")])
def test_what_another_program_writes_meanwhile_is_noticed(run, path, why):
    fill("in", a=f"write {path}")
    assert why in run("in out --to npy --overwrite")[2]
    assert Path(path).read_text().startswith("written meanwhile")
    assert list(contents("out")) == [name for name in ["a.npy"] if name in path]


def test_a_result_that_fails_verification_is_not_left(run):
    fill("in", "a.ply")
    line = "in out --to script --write-option shift=1 --bounds 0 0 1 1"
    assert ("verification failed" in run(f"{line} --verify")[2], contents("out")) == (True, {})
    assert run(line)[0] == 0
    assert ("earlier run was removed" in run(f"{line} --verify")[2], contents("out")) == (True, {})


def test_verifying_later_checks_each_output_once(run, monkeypatch):
    fill("in", "a.ply")
    checked, verify = [], task.Conversion.verify
    monkeypatch.setattr(task.Conversion, "verify", lambda *arguments: checked.append(verify(*arguments)))
    for flags, checks in [("", 0), ("--verify", 1), ("", 1), ("--verify", 1)]:
        assert (run(f"in out --to npy {flags}")[0], len(checked)) == (0, checks)


def test_each_format_gets_its_own_options(run):
    fill("in", "a.ply", b="pid")
    np.ones((4, 3), np.float32).tofile("in/c.bin")
    assert run("in out --to ply --columns 3 --read-option label=7 --ascii")[0] == 0
    assert (npcc.read("out/b.ply").attributes["label"].tolist(), len(npcc.read("out/c.ply"))) == ([7], 4)
    assert all(b"format ascii" in data for data in contents("out").values())


def test_large_files_run_one_at_a_time_on_all_threads(run, monkeypatch):
    fill("in", "a.npz", "b.las", "c.bin", "d.bin")
    written, write = [], task.Conversion.write

    def spy(conversion, *arguments):
        written.append((Path(conversion.target).stem, conversion.sides.writing["threads"]))
        return write(conversion, *arguments)

    monkeypatch.setattr(task.Conversion, "write", spy)
    monkeypatch.setattr(task, "MOST_CHUNK_ROWS", 5)
    assert run("in by_points --to npy --threads 3 --drop all")[0] == 0
    assert (written[-1], {threads for _, threads in written[:-1]}) == (("b", 3), {1})
    monkeypatch.setattr(task, "LARGE_BYTES", 200)
    assert run("in by_bytes --to npy --threads 3 --drop all")[0] == 0
    assert sorted(written[-2:]) == [("a", 3), ("b", 3)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent out/ --to npy", "absent: No such file"),
        ("in out --to odd", "'odd' is unknown"),
        ("in out --to reno --geometry absent", "'absent'"),
        ("in out --to reno --precision -1", "precision must be"),
        ("in out --to npy --ascii", "'ascii' is not taken"),
        ("in out --to npy --read-option odd=1", "'odd' is not taken"),
        ("in out --to npy --bounds 1 1 0 0", "bounds must be"),
        ("in out --to npy --include *.las", "no point cloud files"),
        ("in in/a.ply/ --to npy", "Not a directory"),
        ("in/a.ply out.npy --scheduler somewhere", "only from a folder to a folder"),
    ],
)
def test_a_bad_request_is_one_error_before_any_work(run, line, message):
    fill("in", "a.ply", "b.ply")
    code, said, errors = run(line)
    assert (code, said, errors.count("\n"), message in errors, list(Path().glob("out*"))) == (1, "", 1, True, [])


def test_a_full_disk_fails_the_file_and_keeps_the_old_output(run, monkeypatch):
    fill("in", "a.ply")
    assert run("in out --to npy")[0] == 0
    before = contents("out")

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert "out/a.npy: No space left" in run("in out --to npy --fields none --overwrite")[2]
    assert contents("out") == before


def test_a_worker_that_dies_costs_at_most_its_file():
    fill("in", "a.ply", "z.ply", always="die first", once="die-once second")
    with pytest.raises(npcc.BatchError, match=r"1 of 4 failed.*always\.script: its worker process ended"):
        npcc.convert_folder("in", "out", to="npy", threads=2)
    assert list(contents("out")) == ["a.npy", "once.npy", "z.npy"]


def test_a_worker_runs_no_script_of_the_working_folder(monkeypatch):
    monkeypatch.setattr(sys, "path", list(filter(None, sys.path)))
    fill("in", "a.ply")
    Path("signal.py").write_text("raise SystemExit(3)")
    assert len(npcc.convert_folder("in", "out", to="npy").converted) == 1


@pytest.mark.parametrize("stop", ["Ctrl-C", "kill"])
def test_a_stopped_run_leaves_no_worker_and_is_resumed(run, stop):
    fill("in", "a.ply", "z.ply", b="hang-once pid")
    command = [*COMMAND, "--threads", "1"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as first:
        try:
            assert "a.npy" in first.stderr.readline()
            wait_for(Path("pid").exists)
            worker = psutil.Process(int(Path("pid").read_text()))
            assert "another conversion is writing" in run("in out --to npy")[2]
            if stop == "Ctrl-C":
                os.killpg(first.pid, signal.SIGINT)
            else:
                first.kill()
            said, errors = first.communicate()
        finally:
            first.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_for(lambda: worker.status() == psutil.STATUS_ZOMBIE)
    if stop == "Ctrl-C":
        assert (first.returncode, errors, list(contents("out"))) == (130, "", ["a.npy"])
        assert "1 converted, 0 already finished, 0 failed, 2 not reached" in said
    assert run("in out --to npy")[1].startswith("2 converted, 1 already finished")
    assert list(contents("out")) == ["a.npy", "b.npy", "z.npy"]
