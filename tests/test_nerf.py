"""Lossy colour with `softmax-nerf`, through the API."""

import io
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from neuralpcc_nerf import SoftmaxNerf
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.metrics import color_psnr
from o3d_neuralpcc.simulate import simulate_surface

pytest.importorskip("torch")

FAST = {"color_quality": 4, "effort": "fast"}
QUICK = SoftmaxNerf(steps=20)
PUBLISHED = SoftmaxNerf.published(quality=2, bandwidth=2, steps=250)


@pytest.fixture(scope="module")
def surface():
    return simulate_surface(size=72)


def psnr(found, expected, white=255):
    return color_psnr(expected.attributes["colors"], found.attributes["colors"], white).rgb


def coded(cloud, codec=None, **options):
    """The decoded cloud, and the colours' stream."""
    data = npcc.encode(cloud, **{"geometry": "plain", "color": codec, **options})
    return npcc.decode(data), next(stream for stream in npcc.info(data).streams if stream.fields == ("colors",))


def recoloured(cloud, colours):
    return npcc.Cloud(cloud.positions, {"colors": colours})


def moving(surface, frames):
    """The surface turns and drifts, and is voxelised afresh."""
    for frame in range(frames):
        cos, sin = np.cos(0.03 * frame), np.sin(0.03 * frame)
        moved = surface.positions @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + np.array([1.7, 0, 2.4]) * frame
        yield npcc.Cloud(np.rint(moved).astype(np.float32), surface.attributes)


@pytest.fixture(scope="module")
def speckled(surface):
    """Fine texture, which only the frame before can predict."""
    phases = surface.positions @ np.random.default_rng(0).normal(0, 0.5, (3, 12))
    colours = surface.attributes["colors"] + 10 * np.sin(phases).sum(axis=1, keepdims=True)
    return recoloured(surface, colours.clip(0, 255).astype(np.uint8))


def test_each_rung_of_the_ladder_buys_quality_with_bytes(surface):
    results = [coded(surface, QUICK, color_quality=quality) for quality in range(1, 7)]
    assert (np.diff([stream.size for _, stream in results]) > 0).all()
    assert (np.diff([psnr(decoded, surface) for decoded, _ in results]) > 0.3).all()
    assert psnr(results[-1][0], surface) > 42
    assert results[3][1].size < coded(surface)[1].size / 5


def test_a_quality_alone_asks_for_the_codec_and_other_fields_stay_exact(surface, random):
    cloud = npcc.Cloud(surface.positions, {**surface.attributes, "label": random.integers(9, size=len(surface))})
    decoded, stream = coded(cloud, color_quality=3)
    assert stream.codec.name == "softmax-nerf"
    assert_identical(decoded.positions, cloud.positions)
    assert_identical(decoded.attributes["label"], cloud.attributes["label"])
    assert coded(cloud)[1].codec.name != "softmax-nerf"


def test_dim_floats_and_floats_past_white_keep_their_quality(surface):
    for white in (0.9, 1.3, 40):
        cloud = recoloured(surface, surface.attributes["colors"] / 255 * white)
        assert psnr(coded(cloud, QUICK)[0], cloud, white) > 29


def test_dim_levels_in_floats_come_back_whole(surface):
    """With fractions, Open3D would be given them as colours far past white."""
    levels = surface.attributes["colors"] // 2
    as_bytes, as_floats = (coded(recoloured(surface, each), **FAST)[0] for each in (levels, levels.astype(np.float32)))
    assert_identical(as_floats.attributes["colors"], as_bytes.attributes["colors"].astype(np.float32))


def test_the_fitted_network_pays_for_itself_on_few_colours(surface):
    palette = np.array([[200, 30, 30], [20, 160, 220], [240, 230, 90]], np.uint8)
    cloud = recoloured(surface, palette[(surface.positions @ [0.05, 0.08, 0.03]).astype(int) % 3])
    without, fitted = (coded(cloud, SoftmaxNerf(quality=3, steps=steps))[0] for steps in (0, 300))
    assert psnr(fitted, cloud) > psnr(without, cloud) + 3


def test_the_published_form_learns_and_map_gives_only_the_tables_colours(surface):
    flat = recoloured(surface, surface.attributes["colors"] * 0 + surface.attributes["colors"].mean(axis=0))
    blended, stream = coded(surface, PUBLISHED)
    likeliest, _ = coded(surface, replace(PUBLISHED, decoding="map"))
    assert stream.models == ()
    assert psnr(blended, surface) > psnr(likeliest, surface) > psnr(flat, surface) + 5
    assert 8 < len(np.unique(likeliest.attributes["colors"], axis=0)) <= 32


@pytest.mark.parametrize(
    "settings", [{"frequencies": 5, "table_size": 21}, {"depth": 3, "width": 16, "table_size": 1}, {"decoding": "map"}]
)
def test_any_shape_decodes(surface, settings):
    assert psnr(coded(surface, replace(QUICK, **settings))[0], surface) > 33


@pytest.mark.parametrize(
    ("dtype", "white"),
    [(np.uint16, 255), (np.uint16, 4095), (">u2", 65535), (np.float32, 1), (np.float64, 1), (np.float32, 255)],
)
def test_colours_keep_their_dtype_and_range(surface, dtype, white):
    cloud = recoloured(surface, (surface.attributes["colors"] / 255 * white + 1e-9).astype(dtype))
    decoded, stream = coded(cloud, QUICK)
    assert (stream.codec.name, decoded.attributes["colors"].dtype) == ("softmax-nerf", cloud.attributes["colors"].dtype)
    assert psnr(decoded, cloud, white) == pytest.approx(psnr(coded(surface, QUICK)[0], surface), abs=1)
    assert 0 <= decoded.attributes["colors"].min() <= decoded.attributes["colors"].max() <= white


@pytest.mark.parametrize("options", [{"geometry": "top", "keep_order": False}, {"precision": 1.5, "merge": True}])
def test_it_fits_the_geometry_as_decoded(surface, options):
    data, order = npcc.encode(surface, color=QUICK, return_order=True, **options)
    assert psnr(npcc.decode(data), surface[order]) > 33


AWKWARD = {
    "far from the origin": lambda points: points.astype(np.float64) * 0.01 + [5e5, 5.8e6, 0],
    "tiny": lambda points: points * np.float32(1e-20),
    "huge": lambda points: points.astype(np.float64) * 1e200,
    "strays": lambda points: np.where(np.arange(len(points))[:, None] % 999 == 0, np.float32(3e38), points),
    "NaN rows": lambda points: np.where(points[:, :1] % 7 == 0, np.float32(np.nan), points),
    "infinities": lambda points: np.where(points[:, :1] % 7 == 0, np.float32(-np.inf), points),
    "all NaN": lambda points: points * np.float32(np.nan),
    "one place": lambda points: points * 0,
    "shared cells": lambda points: (points // 4).astype(np.int8),
    "a line of doublings": lambda points: np.ldexp(points * 0 + 1, np.arange(len(points))[:, None] % 100),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_positions_cost_bits_and_not_quality(surface, name):
    cloud = npcc.Cloud(AWKWARD[name](surface.positions), surface.attributes)
    decoded, stream = coded(cloud, SoftmaxNerf(steps=0, frequencies=2))
    assert stream.codec.name == "softmax-nerf"
    assert psnr(decoded, cloud) > 25


@pytest.mark.parametrize("count", [0, 1, 2, 3])
@pytest.mark.parametrize("codec", [QUICK, SoftmaxNerf.published(steps=5)])
def test_a_small_cloud_stays_lossless(surface, count, codec):
    assert_identical(round_trip(surface[:count], color=codec), surface[:count])


def test_no_cloud_pays_more_than_lossless_colour_would_cost(surface):
    for cloud in (surface[:300], surface[:2000], recoloured(surface, surface.attributes["colors"] * 0 + 7)):
        assert coded(cloud, SoftmaxNerf.published(steps=5))[1].size <= coded(cloud)[1].size


def test_the_seed_decides_the_bytes_and_threads_and_torch_modes_do_not(surface):
    import torch

    codec, state = replace(PUBLISHED, quality=5, width=32, steps=30), torch.random.get_rng_state()
    data = npcc.encode(surface, geometry="plain", color=codec, threads=1)
    assert npcc.info(data).parts["INTRA network"] > 100
    with torch.inference_mode(), torch.autocast("cpu"):
        assert npcc.encode(surface, geometry="plain", color=codec, threads=3) == data
    assert (coded(surface, codec, seed=1)[0].attributes["colors"] != npcc.decode(data).attributes["colors"]).any()
    assert torch.equal(state, torch.random.get_rng_state())


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_fit_can_fit(surface, monkeypatch):
    options, is_fitting, is_forked = {"geometry": "plain", "color": QUICK}, threading.Event(), threading.Event()
    expected = npcc.encode(surface, **options)

    def wait_for_the_fork(name):
        monkeypatch.undo()
        is_fitting.set()
        is_forked.wait(300)
        return name or "cpu"

    monkeypatch.setattr("neuralpcc_nerf.fitting.torch_device", wait_for_the_fork)
    with ThreadPoolExecutor(1) as threads:
        parents = threads.submit(npcc.encode, surface, **options)
        assert is_fitting.wait(300)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            is_forked.set()
            assert pool.apply_async(npcc.encode, [surface], options).get(timeout=300) == parents.result() == expected


@pytest.mark.parametrize("device", ["abacus", 1.5])
def test_an_unknown_device_is_refused(surface, device):
    with pytest.raises(npcc.OptionError, match="device"):
        coded(surface, QUICK, device=device)


@pytest.mark.parametrize(
    ("colours", "cause"),
    [
        (np.zeros((50, 4), np.uint8), "three numbers a point"),
        (np.full((50, 3), np.nan), "from 0 to 65,535"),
        (np.full((50, 3), -1), "from 0 to 65,535"),
    ],
)
def test_what_is_no_colour_is_refused(surface, colours, cause):
    with pytest.raises(npcc.OptionError, match=cause):
        npcc.encode(recoloured(surface[:50], colours), color="softmax-nerf")


@pytest.mark.parametrize(
    "settings",
    [{"quality": 7}, {"width": 40}, {"table_size": 0}, {"depth": 1.5}, {"loss": "cross-entropy"}, {"decoding": "x"}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(npcc.OptionError):
        SoftmaxNerf(**settings)


def test_without_torch_encoding_says_what_to_install_unless_nothing_is_fitted():
    script = """
import sys
sys.modules["torch"] = None
import o3d_neuralpcc as npcc, o3d_neuralpcc.simulate
cloud = o3d_neuralpcc.simulate.simulate_surface(size=32)
npcc.decode(npcc.encode(cloud, geometry="plain", color_quality=3, effort="fast"))
npcc.encode(cloud, geometry="plain", color="softmax-nerf")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "line 7" in run.stderr
    assert "PluginError" in run.stderr
    assert "pip install" in run.stderr


@pytest.mark.parametrize("codec", [QUICK, PUBLISHED])
def test_inter_frames_are_far_smaller(tmp_path, speckled, codec):
    frames, path = list(moving(speckled, 3)), tmp_path / "clip.reno"
    npcc.write_sequence(path, frames, geometry="plain", color=codec)
    summary, (intra, stream) = npcc.info(path), coded(frames[2], codec)
    parts = summary.parts
    assert (summary.groups, parts["table"]) == ([range(3)], 3 * (16 if codec.latents else 32))
    assert ("motion" if codec.latents else "add-ons") in parts
    assert sum(parts.get(name, 0) for name in ("INTRA network", "add-ons", "motion", "latents")) < 2.4 * stream.size
    with npcc.open_sequence(path) as clip:
        assert psnr(clip[2], frames[2]) > psnr(intra, frames[2]) - (0.5 if codec.latents else 3)


def test_a_new_palette_starts_a_new_group(tmp_path, surface):
    frames = [surface, surface[::2], recoloured(surface, 255 - surface.attributes["colors"][:, ::-1] // 2), surface[:1]]
    npcc.write_sequence(tmp_path / "clip.reno", frames, geometry="plain", color=QUICK)
    assert npcc.info(tmp_path / "clip.reno").parts["table"] == 2 * 3 * 16
    for found, expected in zip(npcc.open_sequence(tmp_path / "clip.reno")[:3], frames, strict=False):
        assert psnr(found, expected) > 33


@pytest.mark.parametrize(("dtype", "whites"), [(np.uint16, (65535, 255)), (np.float32, (255, 1))])
@pytest.mark.parametrize("source", [list, iter])
def test_a_frame_with_a_far_lower_white_starts_a_new_group(surface, dtype, whites, source):
    """The table has black, which is all that the second frame seems to hold under the first one's white."""
    units, file = np.where(surface.positions[:, :1] < 20, 0, surface.attributes["colors"] / 255), io.BytesIO()
    frames = [recoloured(surface, (units * white).astype(dtype)) for white in whites]
    npcc.write_sequence(file, source(frames), geometry="plain", **FAST)
    for found, expected, white in zip(npcc.open_sequence(file.getvalue()), frames, whites, strict=True):
        assert psnr(found, expected, white) > 33


def test_chunks_and_odd_frames_decode_alike_in_any_order(surface, monkeypatch):
    monkeypatch.setattr("o3d_neuralpcc.container.schema.MOST_CHUNK_ROWS", 3000)
    first, second, third = moving(surface, 3)
    floats = recoloured(third, third.attributes["colors"] / np.float64(255))
    frames, file = [first[:6000], second[:6001], third[:6001], third[:0], first[:1], floats, floats[:900]], io.BytesIO()
    npcc.write_sequence(file, frames, geometry="plain", **FAST)
    assert npcc.info(file.getvalue()).groups[0] == range(3)
    in_order, sequence = list(npcc.open_sequence(file.getvalue())), npcc.open_sequence(file.getvalue())
    for number in reversed(range(len(frames))):
        assert_identical(sequence[number], in_order[number])
    for number, white in {0: 255, 1: 255, 2: 255, 5: 1, 6: 1}.items():
        assert psnr(in_order[number], frames[number], white) > 32


@pytest.mark.parametrize("suffix", ["las", "pcd"])
def test_a_file_returns_in_its_format_with_only_its_colours_changed(tmp_path, surface, suffix):
    source, middle, back = (tmp_path / name for name in (f"in.{suffix}", "middle.reno", f"back.{suffix}"))
    npcc.write(source, surface, precision=0.5)
    assert main(["convert", str(source), str(middle), "--color-quality", "4", "--effort", "fast"]) == 0
    assert main(["convert", str(middle), str(back)]) == 0
    found, expected = npcc.read(back), npcc.read(source)
    assert 33 < psnr(found, expected) < 50
    expected.attributes["colors"] = found.attributes["colors"]
    assert_identical(found, expected)


def test_the_command_converts_and_info_splits_the_rate(tmp_path, surface, capsys):
    source, target = tmp_path / "in.ply", tmp_path / "out.reno"
    npcc.write(source, surface)
    assert main(["convert", str(source), str(target), "--color-quality", "5", "--geometry", "plain"]) == 0
    assert psnr(npcc.read(target), surface) > 38
    assert main(["info", str(target)]) == 0
    assert {"table", "latents"} <= set(capsys.readouterr().out.split())


def test_a_trained_model_is_used_and_needed(tmp_path, surface):
    source, model = tmp_path / "in.ply", tmp_path / "mine.safetensors"
    npcc.write(source, surface)
    assert main(["train", "softmax-nerf", str(source), "--steps", "40", "--output", str(model)]) == 0
    options = ["--color-quality", "4", "--effort", "fast", "--color-weights", str(model), "--verify"]
    assert main(["convert", str(source), str(tmp_path / "out.reno"), *options]) == 0
    data = (tmp_path / "out.reno").read_bytes()
    assert psnr(npcc.decode(data, color_weights=model), surface) > 33
    with pytest.raises(npcc.PluginError, match="color_weights"):
        npcc.decode(data)
