"""Small folders, and a format that misbehaves on request. Worker processes load this module as a plugin."""

import os
import time
from pathlib import Path

import numpy as np

import o3d_neuralpcc as npcc
from o3d_neuralpcc.contracts import FileFormat

PATIENCE_SECONDS = 120


class Script(FileFormat):
    """A `.script` file tells its reader what to do first, and then gives one point: the reader's process id."""

    name, suffixes = "script", (".script",)
    read_options, write_options = ("label",), ("shift",)

    def read(self, file, name, label=None):
        order, _, argument = file.read().decode().partition(" ")
        if order == "point":
            return npcc.Cloud(np.array([[float(argument), 0, 0]]))
        mark = Path(argument)
        is_first_try = not mark.exists()
        if order == "die" or (order == "die-once" and is_first_try):
            mark.touch()
            os._exit(9)
        if order == "hang-once" and is_first_try:
            mark.with_suffix(".new").write_text(str(os.getpid()))
            mark.with_suffix(".new").replace(mark)
            time.sleep(PATIENCE_SECONDS)
        if order == "write":
            mark.write_text("written meanwhile, by another program")
        if order == "raise":
            print("noise on stdout", flush=True)
            raise RuntimeError(argument)
        return npcc.Cloud(np.array([[os.getpid(), 0, 0]]), {} if label is None else {"label": [label]})

    def losses(self, cloud, name, **options):
        return {}

    def write(self, cloud, file, name, shift=0):
        file.write(f"point {cloud.positions[0, 0] + shift}".encode())


@npcc.hookimpl
def register_formats(register):
    register(Script())


def declare_plugin(folder):
    """Return the entries of the module search path that install this plugin."""
    (record := folder / "script-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: script\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[o3d_neuralpcc]\nscript = {__name__}\n")
    return [str(folder), str(Path(__file__).parent)]


def fill(folder, *names, **texts):
    """A different cloud under each name, and a `.script` file for each text."""
    for number, name in enumerate(names):
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        npcc.write(Path(folder, name), np.arange(30, dtype=np.float32).reshape(10, 3) + number)
    for name, text in texts.items():
        Path(folder).mkdir(exist_ok=True)
        Path(folder, f"{name}.script").write_text(text)


def contents(folder):
    """Of every file but the records and the lock."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.parent.name != ".neuralpcc"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(paths)}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
