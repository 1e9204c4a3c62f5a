"""The `predictive` codecs on a simulated airborne survey, and on fields and clouds of every kind."""

import functools
from importlib import resources

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from neuralpcc_predictive import PredictiveAttributes, PredictiveGeometry
from o3d_neuralpcc.cli import main
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.contracts import AttributeJob, DecodeJob, GeometryJob
from o3d_neuralpcc.simulate import simulate_surface, simulate_survey

pytestmark = pytest.mark.filterwarnings("error")

EFFORTS = ["normal", "fast"]
survey = functools.cache(simulate_survey)


def bits_by_field(cloud, **options):
    data = npcc.encode(cloud, **options)
    assert_identical(npcc.decode(data), cloud)
    return {stream.fields[0]: 8 * stream.size / len(cloud) for stream in npcc.info(data).streams}


def by_plain(cloud):
    return bits_by_field(cloud, geometry="plain", codecs=dict.fromkeys(cloud.attributes, "plain"))


@pytest.mark.parametrize(("effort", "share"), [("normal", 0.68), ("fast", 0.76)])
def test_auto_takes_it_for_a_survey_and_its_fields(effort, share):
    data = npcc.encode(survey(), effort=effort)
    streams = {stream.fields[0]: stream for stream in npcc.info(data).streams}
    assert {streams[name].codec.name for name in ("positions", "gps_time", "intensity", "colors")} == {"predictive"}
    assert any(stream.models for stream in streams.values()) == (effort == "normal")
    assert_identical(npcc.decode(data), survey())
    assert 8 * len(data) / len(survey()) < share * sum(by_plain(survey()).values())


def test_times_and_returns_help_the_geometry():
    alone = npcc.Cloud(survey().positions, lattice=survey().lattice)
    assert bits_by_field(survey())["positions"] < 0.9 * bits_by_field(alone, geometry="predictive")["positions"]


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("steps", [(10, 10, 10), (3.048, 30.48, 1), (156.25, 625, 2**30)])
def test_cells_stored_at_a_finer_scale_cost_little_more(steps, effort):
    cells = np.rint(100 * (survey().positions - survey().positions[0])).astype(np.int64)
    finer = np.rint(cells * steps).astype(np.int64)
    finer[::5000] += 1
    own, found = (bits_by_field(npcc.Cloud(each), geometry="predictive", effort=effort) for each in (cells, finer))
    assert found["positions"] < own["positions"] + 1.5


def test_a_clock_that_keeps_a_rhythm_costs_little():
    assert bits_by_field(survey())["gps_time"] < 0.5


def test_fast_keeps_the_rhythm_of_a_clock_in_a_tiled_survey():
    tiles = np.floor(survey().positions[:, :2])
    tiled = survey()[np.lexsort(tiles.T)]
    assert bits_by_field(tiled, effort="fast")["gps_time"] < 1.5 * bits_by_field(tiled)["gps_time"]


def test_the_network_learns_what_it_was_not_trained_for():
    """This field follows the height above the last row, which no training file's does."""
    cloud = survey(pulses=120_000)
    rise = np.diff(cloud.positions[:, 2], prepend=cloud.positions[0, 2])
    field = 128 + 100 * np.sign(rise) + np.random.default_rng(0).integers(0, 8, len(cloud))
    marked = npcc.Cloud(cloud.positions, {"mark": field.astype(np.uint16)}, cloud.lattice)
    short, long = (bits_by_field(marked[:rows], geometry="plain")["mark"] for rows in (4000, len(cloud)))
    assert long < 0.95 * short


def test_shuffled_rows_are_still_smaller_than_plain():
    shuffled = survey()[np.random.default_rng(0).permutation(len(survey()))]
    assert sum(bits_by_field(shuffled, geometry="predictive").values()) < 0.96 * sum(by_plain(shuffled).values())


def test_colours_of_a_surface_use_their_neighbours():
    surface = simulate_surface(size=64)
    assert bits_by_field(surface)["colors"] < 0.9 * by_plain(surface)["colors"]


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 63, 65, 300, 20_001])
def test_any_number_of_rows(count, effort):
    cloud = survey()[:count]
    options = {"geometry": "predictive", "codecs": dict.fromkeys(cloud.attributes, "predictive"), "effort": effort}
    assert_identical(round_trip(cloud, **options), cloud)


def odd_fields(count, random):
    noise, smooth = random.normal(size=count), np.sin(np.arange(count) / 20)
    floats = (100 * smooth + noise).astype(np.float32)
    floats[:6] = np.nan, np.inf, -np.inf, -0.0, 1e-42, 3e38
    return {
        "floats": floats,
        "doubles": 1e9 * smooth + noise,
        "widened": floats.astype(np.float64),
        "halves": noise.astype(np.float16),
        "hundredths": np.round(50 * smooth + noise, 2),
        "unit colours": random.integers(0, 256, (count, 3)) / 255,
        "normals": random.normal(size=(count, 3)).astype(np.float32),
        "extremes": random.choice([-(2**63), 2**63 - 1, 0, 1], count),
        "wide": random.integers(0, 2**64, count, np.uint64),
        "spikes": np.where(random.random(count) < 0.05, 2**45, 0) + random.integers(0, 200, count),
        "signed": (100 * noise).astype(np.int16),
        "four": random.integers(0, 256, (count, 4), np.uint8),
        "matrix": random.integers(0, 9, (count, 10, 7), np.int8),
        "nothing": np.empty((count, 0), np.float32),
        "flags": noise > 0,
        "text": random.choice(["ground", "tree"], count),
        "complex": noise + 1j * smooth,
        "return_number": noise,
        "number_of_returns": random.integers(-5, 999, (count, 2)),
        "gps_time": floats,
        "classification": random.choice(["a", "b"], count),
    }


@pytest.mark.parametrize("effort", EFFORTS)
def test_fields_of_any_dtype_and_shape(effort, random):
    positions = survey().positions[:3000].copy()
    positions[[5, 99]] = np.nan, np.inf, 1e300
    cloud = npcc.Cloud(positions, odd_fields(len(positions), random))
    options = {"geometry": "predictive", "codecs": dict.fromkeys(cloud.attributes, "predictive"), "effort": effort}
    assert_identical(round_trip(cloud, **options), cloud)
    assert_identical(round_trip(cloud, effort=effort), cloud)


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("span", [1, 2**24, 2**33, 2**50])
def test_cells_of_any_span(span, effort, random):
    cells = random.integers(-span, span, (2000, 3))
    cells[::3] = cells[0]
    assert_identical(round_trip(npcc.Cloud(cells), geometry="predictive", effort=effort), npcc.Cloud(cells))


def test_one_field_is_read_without_the_others_of_its_kind():
    found = npcc.decode(npcc.encode(survey()), fields=["intensity"])
    assert list(found.attributes) == ["intensity"]
    assert_identical(found.attributes["intensity"], survey().attributes["intensity"])


def test_any_order_keeps_each_point_with_its_fields():
    data, order = npcc.encode(survey(), keep_order=False, return_order=True)
    assert_identical(npcc.decode(data), survey()[order])


def test_fields_keep_the_shipped_model_when_weights_are_another_codecs():
    other = resources.files("neuralpcc_weights") / "top_sparse.safetensors"
    data = npcc.encode(survey()[:3000], geometry="top", weights=str(other))
    assert {stream.fields[0]: stream.codec.name for stream in npcc.info(data).streams}["colors"] == "predictive"
    assert_identical(npcc.decode(data), survey()[:3000])


def test_an_unknown_effort_is_refused():
    with pytest.raises(npcc.OptionError, match="'normal' or 'fast', not 'quick'"):
        npcc.encode(survey(), effort="quick")


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("name", ["positions", "gps_time", "intensity", "colors"])
def test_an_altered_payload_gives_values_or_an_error(name, effort, random):
    cloud = survey()[:500]
    basics = {"count": len(cloud), "workers": Workers(1), "options": {"effort": effort}, "find_entropy_coder": None}
    if name == "positions":
        codec, values = PredictiveGeometry(), np.rint(100 * cloud.positions).astype(np.int64) * [1, 1, 7]
        encoded = codec.encode(GeometryJob(**basics, cells=values, origin=(0, 0, 0), keep_order=True))
    else:
        codec, values = PredictiveAttributes(), cloud.attributes[name]
        basics["context"] = {"positions": cloud.positions}
        encoded = codec.encode(AttributeJob(**basics, fields={name: values}))
    layouts, outcomes = {name: (values.dtype, values.shape[1:])}, set()
    for trial in range(150):
        payload = bytearray(encoded.payload)
        payload[random.integers(len(payload) if trial % 2 else min(len(payload), 60))] ^= random.integers(1, 256)
        try:
            found = codec.decode(DecodeJob(**basics, payload=bytes(payload), models=encoded.models, layouts=layouts))
            outcomes.add((found if name == "positions" else found[name]).shape)
        except npcc.DamagedFileError:
            outcomes.add("refused")
    assert outcomes == {values.shape, "refused"}


def test_training_gives_a_model_that_codes_better_than_a_shorter_run(tmp_path):
    files, sizes = [tmp_path / f"{seed}.las" for seed in (1, 2)], []
    for seed, path in enumerate(files, 1):
        npcc.write(path, simulate_survey(seed, pulses=12_000))
    for steps in (1, 25):
        model = tmp_path / f"{steps}.safetensors"
        assert main(["train", "predictive", *map(str, files), "--output", str(model), "--steps", str(steps)]) == 0
        data = npcc.encode(survey(), weights=model)
        assert_identical(npcc.decode(data, weights=model), survey())
        sizes.append(len(data))
    assert sizes[1] < sizes[0]
    with pytest.raises(npcc.PluginError, match="pass that file as `weights`"):
        npcc.decode(data)
