"""Paths, open files and bytes; choosing a format; and writes that never leave half a file."""

import errno
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from o3d_neuralpcc.contracts import FileFormat


class Triples(FileFormat):
    """Positions as float64 behind a tag, and nothing else."""

    name = "triples"
    suffixes = (".triples", ".triples.bin")
    read_options = ("factor",)

    def recognises(self, head):
        return head.startswith(b"triples")

    def read(self, file, name, factor=1):
        return npcc.Cloud(np.frombuffer(file.read()[7:]).reshape(-1, 3) * factor)

    def losses(self, cloud, name):
        lost = dict.fromkeys([*cloud.attributes, *cloud.metadata], "it holds only positions")
        return lost if cloud.positions.dtype == np.float64 else {"positions": "it holds only float64"}

    def write(self, cloud, file, name):
        assert not cloud.attributes
        assert not cloud.metadata
        file.write(b"triples" + cloud.positions.tobytes())


@pytest.fixture
def cloud(random, plug_in):
    plug_in(Triples())
    return npcc.Cloud(random.random((20, 3)))


@pytest.mark.parametrize("name", ["点云.reno", "SCAN.RENO", "a.triples", "x" * 250 + ".reno"])
def test_any_name_works(cloud, name, tmp_path):
    npcc.write(tmp_path / name, cloud)
    assert_identical(npcc.read(str(tmp_path / name)), cloud)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("format", [None, "triples"])
def test_content_tells_the_format(cloud, format, tmp_path):
    file = io.BytesIO()
    file.write(b"before")
    npcc.write(file, cloud, format=format)
    file.seek(6)
    (tmp_path / "misnamed.npy").write_bytes(file.getvalue()[6:])
    for source in (file, file.getvalue()[6:], tmp_path / "misnamed.npy"):
        assert_identical(npcc.read(source), cloud)


def test_the_longest_suffix_wins(cloud, tmp_path):
    npcc.write(tmp_path / "a.triples.bin", cloud)
    assert npcc.info(tmp_path / "a.triples.bin").format == "triples"


def test_a_pipe_is_written_and_read(cloud, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.reno")
    with ThreadPoolExecutor() as pool:
        pool.submit(npcc.write, pipe, cloud)
        assert_identical(npcc.read(pipe), cloud)
    assert pipe.is_fifo()


def test_errors_name_the_file_and_the_cause(cloud, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.reno"):
        npcc.read(tmp_path / "absent.reno")
    with pytest.raises(FileNotFoundError, match=r"a\.reno"):
        npcc.write(tmp_path / "absent" / "a.reno", cloud)
    (tmp_path / "a.odd").write_text("?")
    for verb in (npcc.read, lambda path: npcc.write(path, cloud)):
        with pytest.raises(npcc.FormatError, match=r"a\.odd: the format is unknown.*\.reno.*\.triples"):
            verb(tmp_path / "a.odd")
    (tmp_path / "cut.reno").write_bytes(npcc.encode(cloud)[:-1])
    with pytest.raises(npcc.DamagedFileError, match=r"cut\.reno: the file is cut short"):
        npcc.read(tmp_path / "cut.reno")
    for wrong in (io.StringIO(), None):
        with pytest.raises(npcc.OptionError, match="binary"):
            npcc.read(wrong)


def test_losses_are_refused_until_dropped(cloud, tmp_path):
    path, rich = tmp_path / "a.triples", npcc.Cloud(cloud.positions, {"label": np.arange(20)}, metadata={"crs": "x"})
    with pytest.raises(npcc.LossError, match=r"a\.triples.*'label' \(it holds only positions\).*--drop label,crs"):
        npcc.write(path, rich)
    with pytest.raises(npcc.LossError, match="--drop crs"):
        npcc.write(path, rich, drop=["label"])
    with pytest.raises(npcc.LossError, match="positions would change"):
        npcc.write(path, cloud.positions.astype(np.float32), drop="all")
    assert list(tmp_path.iterdir()) == []
    for options in ({"drop": "all"}, {"drop": "crs", "fields": []}):
        npcc.write(path, rich, **options)
        assert_identical(npcc.read(path), cloud)


def test_common_options_apply_to_other_formats(cloud, tmp_path):
    path = tmp_path / "a.triples"
    npcc.write(path, np.concatenate([cloud.positions, [[np.nan, 0.3, 0]]]), precision=1, merge=True)
    assert len(npcc.read(path)) == len(np.unique(cloud.positions.round(), axis=0)) + 1
    assert npcc.read(path, bounds=((1, 1, 1), (2, 2, 2)), factor=2).positions.tolist() == [[2, 2, 2]]
    for options in ({"geometry": "plain"}, {"weights": "model"}):
        with pytest.raises(npcc.OptionError, match="triples files"):
            npcc.write(path, cloud, **options)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_target_as_it_was(cloud, failure, tmp_path, monkeypatch):
    def fail(descriptor):
        raise failure

    (path := tmp_path / "a.reno").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        npcc.write(path, cloud)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_replacing_keeps_links_and_permissions(cloud, tmp_path):
    (path := tmp_path / "a.reno").touch(0o600)
    (link := tmp_path / "link.reno").symlink_to(path)
    npcc.write(link, cloud)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_identical(npcc.read(path), cloud)
