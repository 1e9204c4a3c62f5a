"""Colours, normals and other measurements that `predictive` codes in patches."""

import functools

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical
from neuralpcc_predictive import PredictiveAttributes
from neuralpcc_predictive.learner import BATCH_ROWS, HIDDEN, Network, first_weights, forward, learn
from neuralpcc_predictive.nearest import NEIGHBOURS, find_nearest
from neuralpcc_predictive.views import Kind, View, sweep_order
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.contracts import AttributeJob, DecodeJob
from o3d_neuralpcc.simulate import simulate_surface

pytestmark = pytest.mark.filterwarnings("error")

surface = functools.cache(functools.partial(simulate_surface, size=64))


def bits(positions, values, name="colors", codec=None, **options):
    cloud = npcc.Cloud(positions, {name: values})
    data = npcc.encode(cloud, geometry="plain", codecs={name: codec} if codec else {}, **options)
    assert_identical(npcc.decode(data), cloud)
    return 8 * npcc.info(data).streams[1].size / len(cloud)


def surface_bits(values=None, **options):
    return bits(surface().positions, surface().attributes["colors"] if values is None else values, **options)


def picture(random, height=80, width=96):
    """Smooth colours with a little noise, and each pixel's place in the camera's plane."""
    lines, columns = np.indices((height, width)).reshape(2, -1)
    waves = np.sin(np.column_stack([lines, columns]) @ random.normal(0, 0.25, (2, 3)))
    colors = (128 + 100 * waves + random.normal(0, 1, waves.shape)).astype(np.uint8)
    return np.column_stack([columns - width / 2, lines - height / 2, np.full(len(lines), 100.0)]) / 100, colors


def unit_normals(random, dtype):
    normals = surface().positions - 31.5 + random.normal(0, 0.1, surface().positions.shape)
    return (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(dtype)


def voxel_means(random):
    counts = random.integers(1, 7, (len(surface()), 1))
    samples = surface().attributes["colors"][..., None] // 2 + random.integers(0, 3, (len(counts), 3, 6))
    return (samples / 255 * (np.arange(6) < counts[..., None])).sum(axis=2) / counts


def test_neighbours_are_the_nearest_of_earlier_steps(random):
    cells = (random.normal(size=(3001, 3)) * [2**20, 2**20, 2**14]).astype(np.int64)
    cells = cells[sweep_order(cells)]
    found, steps = find_nearest(cells)[LANES : LANES + len(cells)] - LANES, np.arange(len(cells)) // LANES
    assert (found // LANES < steps[:, None]).all()
    squares = np.square(cells[:, None] - cells) @ [1.02, 1.01, 1]
    wanted = np.sort(np.where(steps[:, None] > steps, squares, np.inf))[:, :NEIGHBOURS]
    assert np.isclose(np.take_along_axis(squares, found, axis=1), wanted, rtol=1e-3)[100:].mean() > 0.9


def test_nothing_is_learnt_into_the_constant_units(random):
    """Their inputs change nothing, so those weights would drift to their limits and swamp the first layer's errors."""
    weights = first_weights(1, 48, random)
    network = Network.of(weights)
    network.features[:], network.errors[:] = (random.normal(size=a.shape) for a in (network.features, network.errors))
    for row in range(0, BATCH_ROWS, LANES):
        forward(network, 0, row, np.empty((LANES, HIDDEN), np.float32))
    learn(network, 0, np.float32(0.01), np.float32(1))
    moves = np.abs(network.weights - weights).reshape(-1, HIDDEN)[: 48 + HIDDEN].max(axis=0)
    assert moves[0] < 1e-6 < moves[1:].min()


def test_a_surface_takes_far_less_than_in_rows():
    assert surface_bits() < 0.65 * surface_bits(effort="fast")


def test_shuffled_rows_cost_the_same(random):
    shuffled = surface()[random.permutation(len(surface()))]
    assert bits(shuffled.positions, shuffled.attributes["colors"]) == pytest.approx(surface_bits(), rel=0.01)


@pytest.mark.parametrize(
    "stored",
    [
        lambda colors: colors / 255,
        lambda colors: colors.astype(np.float32) / np.float32(255),
        lambda colors: (colors / 255).astype(np.float32).astype(np.float64),
        lambda colors: colors * np.uint16(257),
        lambda colors: colors.astype(np.uint16) << 8,
        lambda colors: np.pad(colors, [(0, 0), (0, 1)], constant_values=255),
    ],
)
def test_other_ways_to_store_eight_bits_cost_little_more(stored):
    assert surface_bits(stored(surface().attributes["colors"])) < surface_bits() + 0.35


def test_sixteen_bits_cost_no_more_than_their_noise(random):
    colors = surface().attributes["colors"]
    assert (
        surface_bits(colors * np.uint16(256) + random.integers(0, 256, colors.shape, np.uint16)) < surface_bits() + 27
    )


@pytest.mark.parametrize(("name", "dtype", "alpha"), [("rgb", "<f4", 0), ("rgb", "<f4", 255), ("rgba", "<u4", 255)])
def test_packed_colours_are_coded_by_their_bytes(name, dtype, alpha):
    """As floats, the first are denormal, and some of the second are NaN."""
    packed = np.pad(surface().attributes["colors"][:, ::-1], [(0, 0), (0, 1)], constant_values=alpha)
    assert surface_bits(np.ascontiguousarray(packed).view(dtype)[:, 0], name=name) < 1.05 * surface_bits()


def test_means_of_voxels_are_smaller_than_plain(random):
    means = voxel_means(random)
    assert surface_bits(means) < 0.85 * surface_bits(means, codec="plain")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_normal_costs_less_than_two_components_whatever_its_sign(dtype, random):
    normals = unit_normals(random, dtype)
    oriented = surface_bits(normals, name="normals")
    assert oriented < 2 * (np.finfo(dtype).nmant + 1)
    assert (
        surface_bits(normals * random.choice([-1, 1], (len(normals), 1)).astype(dtype), name="normals") < oriented + 2.5
    )


@pytest.mark.parametrize("effort", ["normal", "fast"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_odd_rows_among_normals(dtype, effort, random):
    normals = unit_normals(random, dtype)
    usual = surface_bits(normals, name="normals", effort=effort)
    normals[:2000], normals[2000:2300] = np.nan, 0
    normals[3000:3005] = [[np.inf, 0, 1], [1e-42, -0.0, -1], [3, 4, 5], [0.9, -0.9, np.nan], [-1e30, 1e30, 1e-30]]
    assert surface_bits(normals, name="normals", effort=effort) < usual


@pytest.mark.parametrize("columns", [1, 2, 5])
def test_floats_of_both_signs_use_their_neighbours_in_any_order(columns, random):
    positions = surface().positions[random.permutation(len(surface()))]
    field = np.sin(positions @ random.normal(0, 0.1, (3, columns))).astype(np.float32)
    field[:3, 0] = np.nan, 1e20, -1e-42
    assert bits(positions, field, "field") < bits(positions, field, "field", "plain") - 5 * columns


@pytest.mark.parametrize("kind", [Kind.PLAN, Kind.PERSPECTIVE, Kind.IMAGE])
def test_the_view_that_the_colours_came_from_is_found(kind, random):
    rays, colors = picture(random)
    positions = rays.copy()
    if kind == Kind.IMAGE:
        positions[random.random(len(rays)) < 0.25] = np.nan
    else:
        depths, order = random.uniform(1, 3, len(rays)), random.permutation(len(rays))
        positions[:, 2] = depths
        positions, colors = (positions if kind == Kind.PLAN else rays * depths[:, None])[order], colors[order]
        rays = rays[order]
    assert bits(positions, colors) < 1.03 * bits(rays, colors)


def test_a_field_that_follows_the_rows_is_coded_in_their_order(random):
    positions, field = random.random((6000, 3)), random.integers(-4, 5, (6000, 2)).cumsum(axis=0)
    assert bits(positions, field, "field") < 8


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 33, 65, 300, 4000, 20_001])
def test_any_number_of_points(count):
    cloud = simulate_surface(size=128)[:count]
    forced, chosen, plain = (
        bits(cloud.positions, cloud.attributes["colors"], codec=codec) for codec in ("predictive", None, "plain")
    )
    assert chosen <= min(plain, forced + 8 * 64 / count) + 8 * 16 / count


@pytest.mark.parametrize("place", [0.0, np.nan, 1e300])
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 3)])
def test_points_at_one_place_or_at_none(place, rows):
    positions, colors = surface().positions.astype(np.float64), surface().attributes["colors"]
    positions[rows] = place
    assert bits(positions, colors) < 1.05 * surface_bits(codec="plain")


def test_each_point_twice_costs_little_more():
    twice = surface()[np.arange(len(surface())).repeat(2)]
    assert bits(twice.positions, twice.attributes["colors"]) < 0.6 * surface_bits()


def test_constant_or_equal_channels_cost_little():
    colors = surface().attributes["colors"]
    assert surface_bits(colors * 0 + 77) < 0.1
    assert surface_bits(colors[:, [1, 1, 1]]) < 1.1 * surface_bits(colors[:, 1]) + 0.2
    assert surface_bits(colors * np.array([0, 1, 0], np.uint8)) < 1.1 * surface_bits(colors[:, 1]) + 0.1


def test_a_view_never_leaves_its_cells():
    positions = np.array([[np.nan, np.inf, 0], [1e308, -1e308, 1e-308], [1, 2, 3]])
    for kind in Kind:
        assert np.abs(View(kind, exponent=200).cells(positions)).max() < 2**29


@pytest.mark.parametrize("name", ["colors", "means", "normals", "floats"])
def test_an_altered_payload_gives_values_or_an_error(name, random):
    fields = {
        "colors": surface().attributes["colors"],
        "means": voxel_means(random),
        "normals": unit_normals(random, np.float32),
    }
    values = np.ascontiguousarray(fields.get(name, fields["normals"][:, :2].astype(np.float64) / 3)[:200])
    basics = {"count": 200, "workers": Workers(1), "options": {}, "find_entropy_coder": None}
    basics["context"] = {"positions": surface().positions[:200]}
    encoded = PredictiveAttributes().encode(AttributeJob(**basics, fields={name: values}))
    layouts, outcomes = {name: (values.dtype, values.shape[1:])}, set()
    for place in range(len(encoded.payload)):
        payload = bytearray(encoded.payload)
        payload[place] ^= random.integers(1, 256 if place % 2 else 8)
        try:
            job = DecodeJob(**basics, payload=bytes(payload), models=encoded.models, layouts=layouts)
            outcomes.add(PredictiveAttributes().decode(job)[name].shape)
        except npcc.DamagedFileError:
            outcomes.add("refused")
    assert outcomes == {values.shape, "refused"}
