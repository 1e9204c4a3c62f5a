"""Damage to a sequence costs at most its own group, is reported, and never gives other points."""

import itertools

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from o3d_neuralpcc.container import packets as framing
from o3d_neuralpcc.container.frames import FrameLabel, pack_frame
from o3d_neuralpcc.container.records import START
from sequence_cases import GROUPED, Palette, Pipe, assert_frames, clip, frame, packets, recorded, zeroed

pytestmark = pytest.mark.filterwarnings("ignore::o3d_neuralpcc.DamageWarning")

CLOUDS = clip(5, count=8)
NAMES = ["a", "b", "c", "d", "e"]


@pytest.fixture
def data(plug_in):
    """Two groups: frames 0 to 2, and 3 and 4."""
    plug_in(Palette())
    return recorded(CLOUDS, names=NAMES, **GROUPED)


@pytest.fixture(params=[bytes, Pipe])
def lost_in(request):
    def lost_in(data, count=5, is_cut=False):
        """The numbers of the lost frames, having checked the others and the report."""
        sequence = npcc.open_sequence(request.param(data), threads=1)
        frames = list(sequence.frames())
        assert [each.number for each in frames] == list(range(count))
        for each in frames:
            if not each.error:
                assert_identical(each.cloud, CLOUDS[each.number])
                assert each.name == NAMES[each.number]
        assert (bool(sequence.damage), sequence.is_cut) == (True, is_cut)
        lost = [each.number for each in frames if each.error]
        summary = npcc.info(data, format="reno")
        assert (summary.frames, summary.lost, bool(summary.damage), summary.is_cut) == (count, lost, True, is_cut)
        return lost

    return lost_in


def cost_of(data, start, size=1):
    """The frames that are lost with these bytes."""
    hit = [n for n, packet in enumerate(packets(data, b"F")) if packet.start < start + size and start < packet.end]
    return sorted({number for first in hit for number in range(first, 3 if first < 3 else 5)})


@pytest.mark.parametrize("change", ["altered", "removed"])
def test_any_byte_costs_at_most_the_rest_of_its_group(data, change, lost_in):
    for place in range(len(data)):
        new = bytes([data[place] ^ 1 << place % 8]) if change == "altered" else b""
        assert lost_in(data[:place] + new + data[place + 1 :]) == cost_of(data, place)


def test_a_burst_costs_only_the_groups_of_the_frames_that_it_hits(data, lost_in, random):
    index = packets(data, b"X")[0]
    for start, size in zip(random.integers(index.start, size=200), random.integers(2, 400, 200), strict=True):
        end = min(start + size, index.end)
        noise = bytes(byte ^ int(random.integers(1, 256)) for byte in data[start:end])
        assert lost_in(data[:start] + noise + data[end:]) == cost_of(data, start, size)


def test_a_start_that_looks_like_a_single_clouds_costs_nothing(data, lost_in):
    assert lost_in(START + b"H" + data[len(START) + 1 :]) == []


def test_every_cut_keeps_the_finished_frames(data, lost_in):
    ends, index_end = [packet.end for packet in packets(data, b"F")], packets(data, b"X")[0].end
    for size in range(ends[0]):
        with pytest.raises(npcc.DamagedFileError, match=f"(found|in) {size:,}"):
            list(npcc.open_sequence(data[:size]))
    for size in range(ends[0], len(data), 3):
        assert lost_in(data[:size], sum(end <= size for end in ends), is_cut=size < index_end) == []
        with pytest.raises(npcc.FormatError, match="open_sequence"):
            npcc.decode(data[:size])


def test_one_copy_of_the_state_is_enough(data, lost_in):
    copies = packets(data, b"S")
    assert lost_in(zeroed(data, copies[0], copies[3])) == []
    assert lost_in(zeroed(data, *copies[:2])) == [0, 1, 2]
    assert [len(cloud) for cloud in npcc.open_sequence(zeroed(data, *copies), fields="label")] == [8] * 5


def test_frames_keep_their_numbers_when_packets_vanish_or_repeat(data, lost_in):
    frames, index = packets(data, b"F"), packets(data, b"X")[0]
    assert lost_in(data[: frames[1].start] + data[frames[1].end :]) == [1, 2]
    assert lost_in(data[: frames[4].start] + data[index.end :]) == [4]
    assert lost_in(data[frames[2].start + 9 :]) == [0, 1, 2]
    assert lost_in(data[: frames[2].end] + data[frames[1].start :]) == []
    assert lost_in(data + data) == []


def test_a_lost_frame_raises_with_the_file_the_frame_and_the_cause(data, tmp_path):
    (path := tmp_path / "clip.reno").write_bytes(zeroed(data, packets(data, b"F")[1]))
    sequence = npcc.open_sequence(path)
    with pytest.raises(npcc.DamagedFileError, match=r"clip\.reno: frame 2 \('c'\): it depends on frame 1"):
        sequence[2]
    frames = iter(sequence)
    assert_identical(next(frames), CLOUDS[0])
    with pytest.raises(npcc.DamagedFileError, match=r"clip\.reno: frame 1 \('b'\): its bytes are damaged"):
        next(frames)
    assert_identical(sequence[4], CLOUDS[4])
    assert_identical(npcc.open_sequence(path, fields=[])[2].positions, CLOUDS[2].positions)


@pytest.mark.parametrize("opened", [bytes, Pipe])
def test_iterating_over_a_cut_recording_raises_after_its_last_frame(data, opened):
    with pytest.warns(npcc.DamageWarning, match="cut short"):
        frames = iter(npcc.open_sequence(opened(data[: packets(data, b"F")[2].end])))
        assert_frames(itertools.islice(frames, 3), CLOUDS[:3])
        with pytest.raises(npcc.DamagedFileError, match="cut short after frame 2"):
            next(frames)


def test_damage_that_costs_nothing_is_a_warning(data):
    with pytest.warns(npcc.DamageWarning, match="bytes 0 to [0-9]+ are damaged"):
        assert_frames(npcc.open_sequence(zeroed(data, packets(data, b"S")[0])), CLOUDS)


def test_damage_to_a_frame_that_shares_nothing_costs_that_frame(lost_in):
    data = recorded(CLOUDS, names=NAMES, **{**GROUPED, "color": "plain"})
    assert [lost_in(zeroed(data, packet)) for packet in packets(data, b"F")] == [[0], [1], [2], [3], [4]]


def test_a_sequence_within_a_frame_is_not_mistaken_for_frames(random):
    inner = np.frombuffer(recorded([random.random((9, 3))] * 4, geometry="plain"), np.uint8)
    data = recorded([np.ones((1, 3))] * 2, geometry="plain")
    first = packets(data, b"F")[0]
    hiding = framing.pack_packet(b"F", first.body + inner.tobytes())
    assert packets(hiding, b"F")[0].body.endswith(inner.tobytes())
    frames = npcc.open_sequence(b"?" + hiding[1:] + data[first.end :]).frames()
    assert [bool(each.error) for each in frames] == [True, False]


@pytest.mark.parametrize("noise", [START + b"F", framing.CLOSE, START + b"F12345" + framing.CLOSE])
def test_no_byte_is_checked_twice(data, noise, monkeypatch):
    checked, checksum = [], framing.checksum
    monkeypatch.setattr(framing, "checksum", lambda kind, body: checked.append(len(body)) or checksum(kind, body))
    hostile = noise * 20_000 + data
    assert_frames(npcc.open_sequence(Pipe(hostile)), CLOUDS)
    assert sum(checked) < len(hostile)


def test_forged_labels_give_errors_and_no_endless_sequence(data):
    cloud = npcc.encode(frame(0), color="plain", codecs={"label": "plain"}, geometry="plain")
    follower = packets(data, b"F")[1].body[4:]
    forged = [(FrameLabel(0, follows=True), follower), (FrameLabel(1), follower), (FrameLabel(2), cloud)]
    data = b"".join(pack_frame(label, body, {}) for label, body in [*forged, (FrameLabel(2**60), cloud)])
    assert [bool(each.error) for each in npcc.open_sequence(data).frames()] == [True, True, False]


def test_a_single_cloud_stays_all_or_nothing(data):
    single = npcc.encode(CLOUDS[0], **{**GROUPED, "gop": None})
    for place in range(len(single)):
        with pytest.raises(npcc.FormatError):
            list(npcc.open_sequence(single[:place] + bytes([single[place] ^ 0x0E]) + single[place + 1 :]))
