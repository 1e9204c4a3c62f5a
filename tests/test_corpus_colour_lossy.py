"""Lossy colour on real clouds: the figures that have been reached must go on holding."""

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from neuralpcc_nerf.table import SAMPLE_ROWS, fit_table, table_error
from o3d_neuralpcc.coding.lattice_search import spread_sample
from o3d_neuralpcc.metrics import color_psnr, psnr

LONGDRESS, LOOT = "colour/test/longdress_vox10_1300.npz", "colour/test/loot_vox10_1200.npz"


def colour_bytes(data):
    return sum(stream.size for stream in npcc.info(data).streams if stream.fields == ("colors",))


def luma_psnr(found, expected):
    return color_psnr(expected.attributes["colors"], found.attributes["colors"]).y


@pytest.mark.parametrize(
    ("name", "paper"), [(LONGDRESS, {16: 26.69, 64: 31.49, 256: 35.95}), (LOOT, {16: 34.71, 64: 41.75, 256: 46.83})]
)
def test_the_table_is_within_reach_of_the_papers(corpus, name, paper):
    colours = npcc.read(corpus / name).attributes["colors"].astype(np.float32)
    for size, figure in paper.items():
        error = table_error(colours, fit_table(spread_sample(colours, SAMPLE_ROWS), size))
        assert psnr(error) > figure - 0.4


@pytest.mark.parametrize(
    ("name", "quality", "rate", "luma"), [(LONGDRESS, 3, 0.5392, 31.603), (LOOT, 4, 0.2540, 39.289)]
)
def test_colour_is_better_than_gpccs_in_far_fewer_bytes(corpus, name, quality, rate, luma):
    """G-PCC's figures are those of RAHT at QP 34 and 28."""
    pytest.importorskip("torch")
    cloud = npcc.read(corpus / name)
    data = npcc.encode(cloud, geometry="plain", color_quality=quality)
    assert 8 * colour_bytes(data) / len(cloud) < 0.7 * rate
    assert luma_psnr(npcc.decode(data), cloud) > luma


def test_an_inter_frame_takes_under_half_the_bytes(corpus, tmp_path):
    frames = [npcc.read(path) for path in sorted((corpus / "colour/test/seq_loot").iterdir())[:2]]
    options = {"geometry": "plain", "color_quality": 3, "effort": "fast"}
    npcc.write_sequence(tmp_path / "clip.reno", frames, **options)
    intra = colour_bytes(npcc.encode(frames[0], **options))
    assert colour_bytes(tmp_path / "clip.reno") - intra < intra / 2
    first, second = map(luma_psnr, npcc.open_sequence(tmp_path / "clip.reno"), frames)
    assert second > first - 0.3
