"""What the pipeline does for a codec whose frames share state."""

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from neuralpcc_plain.codecs import PlainAttributes
from o3d_neuralpcc.registry import installed
from sequence_cases import GROUPED, PLAIN, Palette, Pipe, assert_frames, clip, frame, packets, recorded

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def palette(plug_in):
    plug_in(codec := Palette())
    return codec


def colour_codecs(data):
    return [stream.codec.name for stream in npcc.info(data).streams if stream.fields == ("colors",)]


def test_a_single_cloud_stores_its_state_once(palette):
    data = npcc.encode(frame(0), color="palette", **PLAIN)
    assert_identical(npcc.decode(data), frame(0))
    (encoding,), (decoding,) = palette.encoded, palette.decoded
    assert (encoding.shared, encoding.previous, decoding.previous, palette.looked_ahead) == (b"", {}, {}, [[]])
    assert data.count(decoding.shared) == 1
    assert npcc.info(data).parts["table"] == 12


@pytest.mark.parametrize("options", [{}, {"precision": 8, "merge": True}])
@pytest.mark.parametrize("opened", [bytes, Pipe])
def test_encoder_and_decoder_see_the_same_frame_before(palette, options, opened):
    clouds = clip(7)
    clouds[1].attributes["colors"][0] += 1
    data = recorded(clouds, **GROUPED, **options)
    found = list(npcc.open_sequence(opened(data)))
    assert npcc.info(data).groups == [range(3), range(3, 6), range(6, 7)]
    for number, jobs in enumerate(zip(palette.encoded, palette.decoded, strict=True)):
        before = found[number - 1]
        expected = {"positions": before.positions, "colors": before.attributes["colors"]} if number % 3 else {}
        for job in jobs:
            assert list(job.previous) == list(expected)
            assert_frames(job.previous.values(), expected.values())
        assert jobs[0].shared == (jobs[1].shared if number % 3 else b"")


def test_arrays_may_be_changed_between_frames(palette):
    def camera(buffer):
        for cloud in clip(3):
            buffer.positions[:], buffer.attributes["colors"][:] = cloud.positions, cloud.attributes["colors"]
            yield buffer

    sequence = npcc.open_sequence(recorded(camera(frame(0)), **GROUPED))
    for found, expected in zip(sequence, clip(3), strict=True):
        assert_identical(found.attributes["colors"], expected.attributes["colors"])
        found.positions[:], found.attributes["colors"][:] = 0, 0


@pytest.mark.parametrize(
    ("odd", "groups"),
    [
        (frame(9, shade=200), [range(2), range(2, 3), range(3, 5)]),
        (npcc.Cloud(np.ones((40, 3)), frame(9).attributes), [range(2), range(2, 3), range(3, 5)]),
        (frame(9)[:0], [range(2), range(3, 5)]),
        (npcc.Cloud(frame(9).positions), [range(2), range(3, 5)]),
        (frame(9, count=77), [range(5)]),
    ],
)
def test_a_frame_that_does_not_fit_ends_the_group(palette, odd, groups):
    data = recorded(clouds := [*clip(2), odd, *clip(2)], **{**GROUPED, "gop": 8})
    assert npcc.info(data).groups == groups
    assert_frames(npcc.open_sequence(data), clouds)


def test_each_chunk_follows_its_own(palette, small_chunks):
    clouds = [frame(seed, count) for seed, count in enumerate([500, 800, 1200, 1000, 40])]
    data = recorded(clouds, threads=1, **{**GROUPED, "gop": 8})
    assert npcc.info(data).groups == [range(4), range(4, 5)]
    assert palette.looked_ahead[:2] == [[400, 400, 400, 40], [400, 400, 400]]
    assert_frames(npcc.open_sequence(data)[::-1], clouds[::-1])
    assert data == recorded(clouds, threads=3, **{**GROUPED, "gop": 8})


def test_only_frames_at_hand_are_upcoming(palette):
    clouds = [frame(0, count) for count in range(10, 15)]
    recorded(clouds, **GROUPED)
    recorded(iter(clouds), **GROUPED)
    assert palette.looked_ahead == [[11, 12], [], [], [14], [], *[[]] * 5]


def test_a_group_is_decoded_only_as_far_as_needed(palette):
    data = recorded(clouds := clip(9), **GROUPED)
    sequence = npcc.open_sequence(data)
    for numbers, decodes in [(range(9), 9), ([8], 1), ([5], 3), ([0, 2], 3)]:
        palette.decoded.clear()
        assert_frames([sequence[number] for number in numbers], [clouds[number] for number in numbers])
        assert len(palette.decoded) == decodes
    palette.decoded.clear()
    assert_identical(npcc.open_sequence(data, fields="label")[5].positions, clouds[5].positions)
    assert palette.decoded == []
    inside = npcc.open_sequence(data, bounds=((0, 0), (50, 100)))[2]
    assert_identical(inside, clouds[2][clouds[2].positions[:, 0] <= 50])


def test_a_lossy_codec_wins_only_if_an_option_asks(palette):
    options = {**PLAIN, "effort": "fast"}
    assert colour_codecs(recorded(clip(2), color_quality=3, **options)) == ["palette"]
    assert "palette" not in colour_codecs(recorded(clip(2), **options))


def test_state_that_appears_among_parallel_frames_is_followed(palette, monkeypatch):
    monkeypatch.setattr(palette, "bid", lambda job: 0 if job.count > 50 else None)
    clouds = [frame(seed, count) for seed, count in enumerate([40, 40, 60, 60, 60, 40, 40])]
    data = recorded(clouds, threads=3, effort="fast", **PLAIN)
    assert npcc.info(data).groups == [range(2, 5)]
    assert data == recorded(clouds, threads=1, effort="fast", **PLAIN)


@pytest.fixture
def yielding(plug_in, monkeypatch):
    """It costs 100 bytes more than it needs, and `plain` is its only rival."""
    plug_in(codec := Palette(padding=100, yields_to_lossless=True))
    entries = installed().attribute_codecs.entries
    kept = [entry for entry in entries if entry.item.name in ("plain", "palette")]
    monkeypatch.setattr(installed().attribute_codecs, "entries", kept)
    return codec


def test_a_small_cloud_pays_no_more_than_lossless(yielding):
    small = frame(0, 12)
    small.attributes["colors"][0] += 1
    for options in ({"color": "palette"}, {"color_quality": 1}):
        assert npcc.encode(small, **options, **PLAIN) == npcc.encode(small, **PLAIN)


def test_lossless_is_not_tried_if_its_bid_is_far_off(yielding, random, monkeypatch):
    monkeypatch.setattr(PlainAttributes, "encode", None)
    monkeypatch.setattr("o3d_neuralpcc.pipeline.attributes.ALWAYS_TRIED_ROWS", 500)
    cloud = npcc.Cloud(np.zeros((999, 3)), {"colors": random.integers(0, 256, (999, 3), np.uint8)})
    assert colour_codecs(npcc.encode(cloud, color="palette", geometry="plain")) == ["palette"]


@pytest.mark.parametrize("small", [0, 1, 3])
def test_a_sequence_goes_on_after_a_frame_that_yields(yielding, small):
    clouds = [frame(seed, 8 if seed == small else 2000) for seed in range(4)]
    data = recorded(clouds, **{**GROUPED, "gop": 8})
    assert npcc.info(data).groups == [group for group in (range(small), range(small + 1, 4)) if group]
    assert_frames(npcc.open_sequence(data)[::-1], clouds[::-1])


def test_the_state_lies_on_both_sides_of_the_first_frame(palette):
    data = recorded(clip(3), **GROUPED)
    (one, other), (first, *_) = packets(data, b"S"), packets(data, b"F")
    assert (one.start, one.end, other.start, one.body) == (0, first.start, first.end, other.body)


def test_info_splits_the_rate_where_the_plugin_is_installed(palette):
    data = recorded(clip(5), **GROUPED)
    parts = npcc.info(data).parts
    assert list(parts) == ["positions", "table", "entries", "label", "side information"]
    assert (parts["table"], parts["entries"], sum(parts.values())) == (2 * 12, 5 * 10, len(data))
    installed().remove("throwaway")
    assert npcc.info(data).parts["colors"] == 2 * 12 + 5 * 14
    with pytest.raises(npcc.PluginError, match=r"frame 0: .*'palette'"):
        list(npcc.open_sequence(data).frames())
