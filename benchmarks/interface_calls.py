"""Writes a row's cloud through one interface, reads it back, and compares."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from interface_rows import Row
from usage import usage_of_call, usage_of_convert

import o3d_neuralpcc as npcc
from o3d_neuralpcc import api
from o3d_neuralpcc.open3d_clouds import LEGACY, TENSOR, Kind

WAYS = ("write", "read")
MOST_ROUNDS, ENOUGH_SECONDS = 15, 0.25
WARM_UP_POINTS = (1_000, 100_000)
MOST_READ_BYTES_A_POINT = 80
MOST_COLOUR_ERROR = 8
"""For lossy colour: the root mean square, in 8-bit levels."""

Figures = dict[str, float]
Rounds = Iterator[tuple[Figures, Figures]]
"""Endless. Each has the figures of a write and of a read."""


def measure(interface: str, row: Row, cloud: npcc.Cloud, folder: Path) -> dict[str, Figures]:
    """For each way, the figures of its quickest round."""
    least_rounds = 1 if interface == "cli" else row.least_rounds
    rounds, seconds = [], 0.0
    for both in _rounds(interface, row, cloud, folder):
        rounds.append(both)
        seconds += sum(figures["seconds"] for figures in both)
        if len(rounds) >= least_rounds and (seconds > ENOUGH_SECONDS or len(rounds) == MOST_ROUNDS):
            break
    ways = zip(WAYS, zip(*rounds, strict=True), strict=True)
    return {way: min(runs, key=lambda figures: figures["seconds"]) for way, runs in ways}


def warm_up(row: Row, folder: Path) -> None:
    """So that no timed call imports a module, or compiles or loads a kernel. A legacy cloud's float64 has its own."""
    for interface, count in itertools.product(("arrays", "io"), WARM_UP_POINTS):
        next(_rounds(interface, row, row.cloud(count), folder))


def _rounds(interface: str, row: Row, cloud: npcc.Cloud, folder: Path) -> Rounds:
    for both in INTERFACES[interface](row, cloud, folder / f"timed{row.suffix}"):
        for path in folder.glob("timed*"):
            path.unlink()
        yield both


def _arrays(row: Row, cloud: npcc.Cloud, path: Path) -> Rounds:
    while True:
        writing, _ = usage_of_call(partial(npcc.write, path, cloud, **row.options))
        _wake_memory(cloud)
        reading, found = usage_of_call(partial(npcc.read, path))
        _compare(found, cloud, row)
        del found
        yield writing._asdict(), reading._asdict()


def _helpers(io: Any, kind: Kind, row: Row, cloud: npcc.Cloud, path: Path) -> Rounds:
    pointcloud, left_out = kind.from_cloud(cloud)
    held = npcc.Cloud(cloud.positions, {name: cloud.attributes[name] for name in row.fields if name not in left_out})
    while True:
        writing, _ = _around("write", partial(io.write_point_cloud, path, pointcloud, **row.options))
        _wake_memory(cloud)
        reading, found = _around("read", partial(io.read_point_cloud, path))
        _compare(kind.to_cloud(found), held, row)
        del found
        yield writing, reading


def _around(verb: str, helper: Callable[[], Any]) -> tuple[Figures, Any]:
    """The helper's figures, and the time of the array call inside it, which has the same data and the same luck."""
    array_call, inner = getattr(api, verb), {}

    def timed(*arguments: Any, **options: Any) -> Any:
        start, cpu_start = time.perf_counter(), time.process_time()
        result = array_call(*arguments, **options)
        inner.update(array_seconds=time.perf_counter() - start, array_cpu_seconds=time.process_time() - cpu_start)
        return result

    with mock.patch.object(api, verb, timed):
        usage, result = usage_of_call(helper)
    return usage._asdict() | inner, result


def _command_line(row: Row, cloud: npcc.Cloud, path: Path) -> Rounds:
    """From and to the quickest format that holds the cloud."""
    source = path.with_name("source.las" if cloud.lattice and row.fields else "source.npy")
    restored = path.with_name(f"timed_back{source.suffix}")
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in row.options.items()]
    npcc.write(source, cloud)
    while True:
        writing, reading = usage_of_convert(source, path, flags), usage_of_convert(path, restored)
        _compare(npcc.read(restored, fields=row.fields), cloud, row)
        yield writing._asdict(), reading._asdict()


def _wake_memory(cloud: npcc.Cloud) -> None:
    """Touch and free about what a read needs. A virtual machine may have given it to its host during the write."""
    np.ones(len(cloud) * MOST_READ_BYTES_A_POINT, np.uint8)


def _compare(found: npcc.Cloud, source: npcc.Cloud, row: Row) -> None:
    assert np.array_equal(found.positions, source.positions), "the positions differ"
    for name, values in source.attributes.items():
        if row.is_lossy:
            errors = np.subtract(found.attributes[name], values, dtype=np.float32)
            assert np.square(errors).mean() < MOST_COLOUR_ERROR**2, f"the {name} are too far off"
        else:
            assert np.array_equal(found.attributes[name], values), f"{name} differs"


INTERFACES: dict[str, Callable[[Row, npcc.Cloud, Path], Rounds]] = {
    "arrays": _arrays,
    "io": partial(_helpers, npcc.io, LEGACY),
    "t.io": partial(_helpers, npcc.t.io, TENSOR),
    "cli": _command_line,
}
