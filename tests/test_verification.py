"""`verify` passes what the options allow, and catches all else."""

import io
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from neuralpcc_plain.codecs import PlainAttributes
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.conversion.file import Conversion
from o3d_neuralpcc.conversion.sides import Sides
from o3d_neuralpcc.pipeline import encoder
from o3d_neuralpcc.simulate import simulate_scan
from sequence_cases import Palette, clip

pytestmark = pytest.mark.filterwarnings("error")

QUICK = {"geometry": "plain", "effort": "fast"}
LOSSES = {
    "exact": {},
    "any order": {"keep_order": False},
    "merged": {"merge": True},
    "grid": {"precision": 0.5},
    "grid, any order": {"precision": (0.5, 0.25, 0.5), "keep_order": False},
    "grid, merged": {"precision": 0.5, "merge": True},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def survey(count=1000):
    """Pairs of points that share a cell, far from all other pairs. The last point repeats the first."""
    rows = np.arange(count) % (count - 1)
    steps = np.column_stack([rows // 2 * 500 + rows % 2, rows // 2 % 7 * 100, rows * 0])
    attributes = {"intensity": (rows // 2 % 5 + 1).astype(np.uint16)}
    return npcc.Cloud(steps * 0.01, attributes, npcc.Lattice(0.01), {"crs": "EPSG:32633"})


def moved(cloud):
    cloud.positions[300, 2] += 0.5
    return cloud


def relabelled(cloud):
    cloud.attributes["intensity"][300] += 1
    return cloud


def labels_swapped(cloud):
    labels = cloud.attributes["intensity"]
    other = np.flatnonzero(labels != labels[300])[-1]
    labels[[300, other]] = labels[[other, 300]]
    return cloud


FAULTS = {
    "moved": moved,
    "relabelled": relabelled,
    "labels swapped": labels_swapped,
    "points lost": lambda cloud: cloud[np.abs(cloud.positions[:, 0] - 500) > 2],
    "points replaced": lambda cloud: cloud[np.where(np.abs(cloud.positions[:, 0] - 500) > 2, np.arange(len(cloud)), 0)],
    "points added": lambda cloud: cloud[np.arange(2000) % len(cloud)],
    "no points": lambda cloud: cloud[:0],
    "field lost": lambda cloud: npcc.Cloud(cloud.positions, {}, cloud.lattice, cloud.metadata),
    "crs lost": lambda cloud: npcc.Cloud(cloud.positions, cloud.attributes, cloud.lattice),
}


@pytest.mark.parametrize("target", ["b.reno", "b.las"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_loss_asked_for_passes_and_every_fault_fails(target, loss, is_streamed, request):
    if is_streamed:
        request.getfixturevalue("small_chunks")
    codecs = QUICK if target == "b.reno" else {}
    npcc.write("a.las", survey())
    npcc.convert("a.las", target, verify=True, **LOSSES[loss], **codecs)
    with Path("a.las").open("rb") as source:
        conversion = Conversion(source, "a.las", target, None, Sides({}, LOSSES[loss]))
        for fault in FAULTS.values():
            faulty = fault(npcc.read(target))
            npcc.write(file := io.BytesIO(), faulty, format=target[2:], **codecs)
            with pytest.raises(npcc.VerificationError, match=f"{target}: verification failed"):
                conversion.verify(file)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("target", ["b.reno", "b.ply"])
def test_odd_rows_and_fields_pass(loss, target, random):
    positions = random.integers(0, 3, (200, 3)).astype(np.float64)
    positions[:6, 0] = [np.nan, np.inf, -0.0, 1e300, 1e30, np.nan]
    fields = {"flag": positions[:, 1] > 0, "wide": random.random((200, 2, 2)), "gap": np.full(200, np.nan, np.float32)}
    npcc.write("a.npz", npcc.Cloud(positions, fields))
    counts = npcc.convert("a.npz", target, verify=True, **LOSSES[loss], **(QUICK if target == "b.reno" else {}))
    assert counts.chosen == 200


@pytest.mark.parametrize("options", [{}, {"keep_order": False}, {"merge": True}])
def test_a_scan_may_move_along_its_beams(options):
    npcc.write("a.bin", simulate_scan(lasers=16, firings=300))
    npcc.convert("a.bin", "b.reno", verify=True, geometry="sweep", precision=0.1, fields=[], **options)
    assert npcc.info("b.reno").streams[0].codec.name == "sweep"


def test_formats_may_rename_rescale_and_drop_as_documented(random):
    fields = {"reflectance": random.random(50, np.float32), "colors": random.integers(0, 256, (50, 3), np.uint8)}
    npcc.write("a.npz", npcc.Cloud(random.random((50, 3), np.float32), fields))
    for line in ["a.npz b.bin --drop colors", "a.npz b.xyzrgb --drop all", "a.npz c.bin --columns 6 --drop colors"]:
        assert main(["convert", *line.split(), "--verify"]) == 0
    assert main(["convert", "c.bin", "d.bin", "--columns", "6", "--verify"]) == 0


def test_only_a_lossy_codec_that_was_asked_for_may_change_colours(plug_in):
    class Sloppy(PlainAttributes):
        name = "sloppy"

        def encode(self, job):
            fields = {name: values & 0xF0 for name, values in job.fields.items()}
            return replace(super().encode(replace(job, fields=fields)), decoded=fields)

    plug_in(Palette(), Sloppy())
    npcc.write("a.ply", npcc.Cloud(np.eye(90, 3), {"colors": np.arange(270).astype(np.uint8).reshape(90, 3)}))
    npcc.convert("a.ply", "b.reno", verify=True, color="palette", keep_order=False, **QUICK)
    with pytest.raises(npcc.VerificationError, match=r"'colors' of point 0 is \[0, 0, 0\], not \[0, 1, 2\]"):
        npcc.convert("a.ply", "c.reno", verify=True, color="sloppy", **QUICK)


@pytest.mark.parametrize(
    "line", ["frames/0.npz old.reno", "frames old.reno", "clip.reno old.reno", "clip.reno . --to reno"]
)
def test_a_result_that_fails_never_takes_the_targets_place(line, monkeypatch, capsys):
    Path("frames").mkdir()
    for number, frame in enumerate(clip(2)):
        npcc.write(f"frames/{number}.npz", frame)
    npcc.write_sequence("clip.reno", "frames", names=["old", "new"], **QUICK)
    command = [
        "convert",
        *line.split(),
        "--verify",
        "--overwrite",
        "--fields=label",
        "--geometry=plain",
        "--effort=fast",
    ]
    assert (main(command), "verified" in capsys.readouterr().out) == (0, True)
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    monkeypatch.setattr(encoder, "_fields", lambda cloud, names, rows: {"label": cloud.attributes["label"][rows] + 1})
    assert main(command) == 1
    errors = capsys.readouterr().err
    assert ("old.reno: " in errors, "verification failed: 'label'" in errors) == (True, True)
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


@pytest.mark.parametrize("loss", ["exact", "grid, merged"])
def test_memory_does_not_grow_with_the_file(loss, monkeypatch):
    monkeypatch.setattr("o3d_neuralpcc.container.schema.MOST_CHUNK_ROWS", 5000)
    peaks = []
    for count in (6000, 30_000, 120_000):  # the first loads the kernels
        npcc.write("a.las", survey(count))
        options = {"fields": ["intensity"], "threads": 1, **QUICK, **LOSSES[loss]}
        if peaks:
            tracemalloc.start()
        npcc.convert("a.las", "b.reno", verify=True, overwrite=True, **options)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
