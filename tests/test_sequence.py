"""Sequences of frames that share nothing: writing, indexing, pipes, and what a failed write leaves."""

import errno
import io
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from neuralpcc_plain.codecs import PlainGeometry
from sequence_cases import Pipe, assert_frames, clip, frame, recorded

pytestmark = pytest.mark.filterwarnings("error")

PLAIN = {"geometry": "plain", "codecs": {"label": "plain", "colors": "plain"}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "clip.reno"


@pytest.fixture
def decodes(monkeypatch):
    """The point count of each geometry stream that is decoded."""
    counts, decode = [], PlainGeometry.decode
    monkeypatch.setattr(PlainGeometry, "decode", lambda self, job: counts.append(job.count) or decode(self, job))
    return counts


@pytest.mark.parametrize("source", [list, iter])
def test_frames_may_differ_in_everything(source, path, small_chunks):
    lattice = npcc.Lattice(0.5, (10, 20, 30))
    clouds = [
        npcc.Cloud(np.empty((0, 3), np.int16)),
        frame(0),
        frame(1, count=1000),
        npcc.Cloud([[10.5, 20, np.nan]], lattice=lattice, metadata={"crs": "EPSG:32633", "pose": [1.5]}),
        frame(2)[:0],
        npcc.Cloud(np.ones((2, 3), np.uint8), {"label": np.ones((2, 2))}),
    ]
    names = ["", "点云.ply", "a/b", None, "same", "same"]
    npcc.write_sequence(path, source(clouds), names=source(names), **PLAIN)
    with npcc.open_sequence(path) as sequence:
        assert_frames(sequence, clouds)
        assert [(each.lattice, each.metadata) for each in sequence] == [(one.lattice, one.metadata) for one in clouds]
        assert sequence.names == [name or "" for name in names]
        assert (sequence.damage, sequence.is_cut) == ([], False)
    summary = npcc.info(path)
    assert (summary.frames, summary.count, summary.chunks, summary.groups) == (6, 1043, 6, [])
    assert sum(summary.parts.values()) == summary.size == path.stat().st_size


def test_the_bytes_depend_on_neither_threads_nor_the_source():
    clouds = clip(11)
    assert (
        recorded(clouds, threads=1, **PLAIN) == recorded(clouds, threads=3, **PLAIN) == recorded(iter(clouds), **PLAIN)
    )


def test_indexing_is_a_lists():
    clouds = clip(6)
    sequence = npcc.open_sequence(recorded(clouds, names=["a", "b", "c", "d", "e", "f"], **PLAIN))
    assert len(sequence) == 6
    assert_frames([sequence[-1], sequence[np.int64(2)], sequence[1:][::2][1]], [clouds[5], clouds[2], clouds[3]])
    assert_frames(sequence[::-2], clouds[::-2])
    assert_frames(reversed(sequence), clouds[::-1])
    assert (sequence[4:].names, sequence[[3, -6]].names, len(sequence[9:])) == (["e", "f"], ["d", "a"], 0)
    for index, kind in [(6, IndexError), (-7, IndexError), ("a", TypeError)]:
        with pytest.raises(kind) as caught:
            sequence[index]
        assert isinstance(caught.value, npcc.Error)


def test_only_the_frames_asked_for_are_decoded(decodes):
    sequence = npcc.open_sequence(recorded([frame(0, count) for count in range(10, 30)], **PLAIN))
    sequence[7]
    next(iter(sequence[2:]))
    assert decodes == [17, 12]


def test_options_apply_to_each_frame_that_has_the_field():
    clouds = [frame(0), npcc.Cloud(frame(1).positions), frame(2)]
    data = recorded(clouds, fields=iter(["colors"]), color="plain", precision=4, geometry="plain")
    sequence = npcc.open_sequence(data, fields="colors", bounds=((0, 0), (50, 100)))
    assert [list(cloud.attributes) for cloud in sequence] == [["colors"], [], ["colors"]]
    assert all(cloud.positions[:, 0].max() <= 50 and not (cloud.positions % 4).any() for cloud in sequence)
    with pytest.raises(npcc.OptionError, match="no field 'colour'"):
        npcc.open_sequence(data, fields="colour")
    with pytest.raises(npcc.OptionError, match="frame 1: there is no field 'colour'"):
        recorded([frame(0)[:0], frame(1)], fields="colour")


@pytest.mark.parametrize("opened", [bytes, Pipe])
def test_a_single_cloud_is_one_frame(opened):
    sequence = npcc.open_sequence(opened(npcc.encode(frame(0), **PLAIN)))
    assert_frames(sequence, [frame(0)])
    assert sequence.names == [""]
    assert_identical(npcc.decode(recorded(clip(1), **PLAIN)), frame(0))


def test_read_refuses_a_longer_sequence(path):
    npcc.write_sequence(path, clip(2), **PLAIN)
    with pytest.raises(npcc.FormatError, match=r"clip\.reno: it is a sequence of 2 frames.*open_sequence"):
        npcc.read(path)


def test_a_sequence_is_written_again_in_place_with_its_names(path):
    npcc.write_sequence(path, clip(3), names=["a", "b", "c"], **PLAIN)
    with npcc.open_sequence(path) as sequence:
        npcc.write_sequence(path, sequence[1:], **PLAIN)
    assert npcc.open_sequence(path).names == ["b", "c"]
    assert recorded(npcc.open_sequence(Pipe(path.read_bytes())), **PLAIN) == path.read_bytes()


@pytest.mark.parametrize(
    ("clouds", "options", "message"),
    [
        ([], {}, "no frame was written"),
        (frame(0), {}, "not one Cloud"),
        (np.ones((5, 3)), {}, "not one ndarray"),
        (clip(2), {"gop": 0}, "gop must be"),
        (clip(2), {"names": ["a"]}, "1 names for 2 frames"),
        (clip(2), {"names": "ab"}, "one name for each frame"),
        (clip(2), {"names": [1, 2]}, "must be text"),
        (clip(2), {"odd": 1}, "'odd' is not taken"),
        ([*clip(2), "text"], {"names": ["a", "b", "c"]}, r"frame 2 \('c'\): expected a Cloud"),
    ],
)
def test_a_refused_list_leaves_the_target_as_it_was(clouds, options, message, path):
    path.write_bytes(b"old")
    with pytest.raises(npcc.OptionError, match=rf"clip\.reno: .*{message}"):
        npcc.write_sequence(path, clouds, **options, **PLAIN)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"old")


def test_other_formats_hold_no_sequence(tmp_path):
    with pytest.raises(npcc.OptionError, match="ply files hold one cloud"):
        npcc.write_sequence(tmp_path / "a.ply", clip(2))
    npcc.write(tmp_path / "a.ply", frame(0))
    with pytest.raises(npcc.FormatError, match=r"a\.ply: not a \.reno file"):
        npcc.open_sequence(tmp_path / "a.ply")


@pytest.mark.parametrize("finished", [0, 2])
def test_a_failing_source_keeps_the_finished_frames_or_else_the_old_file(finished, path):
    def source():
        yield from clip(finished)
        raise KeyboardInterrupt

    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        npcc.write_sequence(path, source(), **PLAIN)
    assert list(path.parent.iterdir()) == [path]
    if finished:
        with pytest.warns(npcc.DamageWarning, match="cut short after frame 1"):
            assert_frames(npcc.open_sequence(path)[:], clip(finished))
    else:
        assert path.read_bytes() == b"old"


def test_a_frame_is_in_the_file_when_its_write_returns(path):
    with npcc.open_sequence_writer(path, **PLAIN) as writer:
        for count, cloud in enumerate(clip(3), 1):
            writer.write(cloud, name=f"at {count}")
            assert (npcc.info(path).frames, writer.count) == (count, count)
            with pytest.raises(npcc.OptionError, match="shape"):
                writer.write(np.ones(2))
    assert npcc.open_sequence(path).names == ["at 1", "at 2", "at 3"]
    with pytest.raises(npcc.OptionError, match="closed"):
        writer.write(frame(0))


def test_a_full_disk_keeps_the_finished_frames():
    class Small(io.BytesIO):
        def write(self, data):
            super().write(data[: 1000 - self.tell()])
            if self.tell() == 1000:
                raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        npcc.write_sequence(file := Small(), clip(9), **PLAIN)
    with pytest.warns(npcc.DamageWarning, match="cut short"):
        sequence = npcc.open_sequence(file.getvalue())
    assert_frames(sequence[:], clip(len(sequence)))
    assert len(sequence) >= 2


def test_a_live_frame_waits_for_no_other(path):
    os.mkfifo(path)
    seen = threading.Semaphore(0)

    def camera():
        for cloud in clip(4):
            yield cloud
            assert seen.acquire(timeout=120)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(npcc.write_sequence, path, camera(), **PLAIN)
        with npcc.open_sequence(path) as sequence:
            assert_frames([seen.release() or cloud for cloud in sequence], clip(4))
        writing.result()


@pytest.mark.parametrize("step", [1, 5, 4096])
def test_a_pipe_is_read_once_in_order(step):
    sequence = npcc.open_sequence(pipe := Pipe(recorded(clip(40), **PLAIN), step))
    for refused in (len, lambda each: each[0], lambda each: each.names):
        with pytest.raises(npcc.OptionError, match="a pipe has no length"):
            refused(sequence)
    frames = iter(sequence)
    first = next(frames)
    assert pipe.passed < len(pipe.data) / 2
    assert_frames([first, *frames], clip(40))
    with pytest.raises(npcc.OptionError, match="once"):
        list(sequence)


def test_a_closed_sequence_says_so(path):
    npcc.write_sequence(path, clip(2), **PLAIN)
    with npcc.open_sequence(path) as sequence:
        rest = sequence[1:]
    with pytest.raises(npcc.OptionError, match="closed"):
        rest[0]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_processes_share_an_open_sequence(path):
    npcc.write_sequence(path, clouds := clip(60), **PLAIN)
    sequence = npcc.open_sequence(path, threads=1)
    assert_identical(sequence[0], clouds[0])
    readers = [multiprocessing.get_context("fork").Process(target=assert_frames, args=(sequence, clouds)) for _ in "ab"]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert [reader.exitcode for reader in readers] == [0, 0]
