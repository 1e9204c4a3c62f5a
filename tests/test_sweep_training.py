"""`neuralpcc train sweep`, on simulated data."""

import subprocess
import sys

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from neuralpcc_sweep import SweepCodec
from neuralpcc_sweep.model import MODELS, Shape
from neuralpcc_sweep.training_data import Source
from neuralpcc_sweep.walk import Beams
from o3d_neuralpcc.contracts import TrainingSettings
from o3d_neuralpcc.simulate import simulate_scan, simulate_surface

torch = pytest.importorskip("torch")

SCANS = [(f"scan {seed}", simulate_scan(seed, lasers=16, firings=400)) for seed in range(3)]
PRECISION = 0.016


def train(output, clouds=SCANS, **settings):
    reports = []
    SweepCodec().train(clouds, TrainingSettings(output=output, **settings), lambda *values: reports.append(values))
    return reports


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The weights, the reports, and the network in PyTorch."""
    from neuralpcc_sweep.torch_network import Network

    weights, network = tmp_path_factory.mktemp("sweep") / "model.safetensors", Network(Shape())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neuralpcc_sweep.training.Network", lambda shape: network.__init__(shape) or network)
        return weights, train(weights, steps=60, precisions=(PRECISION,)), network


def test_training_lowers_the_held_out_loss_and_the_file_size(trained, tmp_path):
    weights, reports, _ = trained
    train(untrained := tmp_path / "untrained.safetensors", steps=1, precisions=(PRECISION,))
    held_out_losses = [loss for *_, loss in reports if loss is not None]
    assert held_out_losses[-1] < held_out_losses[0]
    before, after = (npcc.encode(SCANS[0][1], weights=path, precision=PRECISION) for path in (untrained, weights))
    assert len(after) < 0.9 * len(before)


def test_a_file_needs_the_model_that_wrote_it(trained):
    weights, cloud = trained[0], SCANS[0][1]
    data = npcc.encode(cloud, geometry="sweep", weights=weights)
    assert_identical(npcc.decode(data, weights=weights), cloud)
    with pytest.raises(npcc.PluginError, match="pass that file as `weights`"):
        npcc.decode(data)


def test_the_loss_is_the_size_of_the_real_stream(trained, monkeypatch):
    from o3d_neuralpcc.training.layers import Arithmetic

    (weights, _, network), strands, encode = trained, [], Beams.encode
    monkeypatch.setattr(Beams, "encode", lambda strand, chain: strands.append(strand) or encode(strand, chain))
    npcc.encode(SCANS[0][1], geometry="sweep", codecs={"intensity": "echo"}, weights=weights, precision=PRECISION)
    model = MODELS.parse(weights.read_bytes())
    for name, strand in zip(("range", "intensity"), strands, strict=True):
        with torch.no_grad():
            loss = float(network.bits({name: strand.examples()}, Arithmetic(torch.float64, exact=True)))
        assert 8 * len(encode(strand, getattr(model, name))) / len(strand.values) == pytest.approx(loss, rel=0.02)


def test_scans_with_no_intensity_give_a_model_that_still_codes_one(tmp_path):
    train(weights := tmp_path / "model", [(name, npcc.Cloud(cloud.positions)) for name, cloud in SCANS], steps=2)
    data = npcc.encode(SCANS[0][1], geometry="sweep", codecs={"intensity": "echo"}, weights=weights)
    assert_identical(npcc.decode(data, weights=weights), SCANS[0][1])


def test_every_view_of_a_small_scan_gives_finite_examples(random):
    source = Source("small", simulate_scan(0, lasers=8, firings=200), ())
    for _ in range(60):
        for examples in source.draw(random).values():
            value, lowest, highest = examples.answers.T[:3]
            assert np.isfinite(examples.guesses).all()
            assert ((lowest <= value) & (value <= highest)).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"network": "huge"}, "no network 'huge'; it has standard"),
        ({"clouds": [*SCANS, ("bust.ply", simulate_surface(size=48))]}, r"bust\.ply: no spinning sensor fits"),
        ({"clouds": [("few.ply", npcc.Cloud(np.eye(3)))]}, r"few\.ply: no spinning sensor fits"),
        ({"clouds": [("empty.ply", npcc.Cloud(np.empty((0, 3))))]}, r"empty\.ply: no spinning sensor fits"),
    ],
)
def test_bad_settings_are_refused(settings, cause, tmp_path):
    with pytest.raises(npcc.OptionError, match=cause):
        train(tmp_path / "model", steps=2, **settings)


def test_the_command_trains_a_model_that_encode_uses(tmp_path):
    for name, (_, cloud) in zip("ab", SCANS, strict=False):
        npcc.write(tmp_path / f"{name}.bin", cloud)
    arguments = ["train", "sweep", "a.bin", "b.bin", "--output", "m.safetensors", "--steps", "4"]
    command = [sys.executable, "-m", "o3d_neuralpcc", *arguments]
    assert "step 4/4: loss" in subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    data = npcc.encode(SCANS[0][1], geometry="sweep", weights=tmp_path / "m.safetensors")
    assert_identical(npcc.decode(data, weights=tmp_path / "m.safetensors"), SCANS[0][1])
