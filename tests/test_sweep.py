"""`sweep` and the codecs that go with it, through the whole pipeline, on simulated sensors."""

import functools
from dataclasses import replace
from importlib import resources

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from neuralpcc_sweep.compensation import compensated
from neuralpcc_sweep.digits import as_floats
from neuralpcc_sweep.fit import fit_scan
from neuralpcc_sweep.fit_frame import find_starts
from neuralpcc_sweep.model import MODELS, SHIPPED
from o3d_neuralpcc.simulate import Sensor, random_sensor, simulate_surface, simulate_sweep, sweep_with_truth
from o3d_neuralpcc.simulate.sensor import CAMERA_ROTATION, UTM_SHIFT

pytestmark = pytest.mark.filterwarnings("error")

LASERS, PRECISION = 24, 0.016
SENSOR = Sensor(
    elevations=tuple(np.linspace(-24, 4, LASERS)),
    azimuth_offsets=(-2.0, 0.5, 1.5) * (LASERS // 3),
    side_offsets=(0.02, -0.02) * (LASERS // 2),
    firings=600,
    encoder_step=0.01,
)
KINDS = {
    "plain": {},
    "clockwise": {"clockwise": True, "start_azimuth": 77.0},
    "shifted": {"shift": (1.2, -0.4, 1.8)},
    "tilted": {"rotation": (2, -3, 20)},
    "camera frame": {"rotation": CAMERA_ROTATION},
    "UTM": {"shift": UTM_SHIFT, "numbers": "float64"},
    "moving": {"speed": 12, "yaw_rate": 10},
    "cropped": {"field_of_view": 80, "firings": 2000},
    "dual returns": {"dual_returns": "adjacent"},
    "zero rows": {"misses": "zero"},
    "NaN rows": {"misses": "nan"},
    "strays": {"stray_share": 0.01},
    "millimetres": {"numbers": "millimetres"},
}
STORAGES = ("by firing", "by laser")


@functools.cache
def scan(**changes):
    """It is shared, so copy what you change."""
    return simulate_sweep(replace(SENSOR, **changes))


def stream_of(data, field="positions"):
    return next(stream for stream in npcc.info(data).streams if field in stream.fields)


def bits_a_point(data, field="positions"):
    return 8 * stream_of(data, field).size / npcc.info(data).count


def exactly(cloud, geometry="sweep", **options):
    """The bytes, once they are known to give the cloud back."""
    cloud = cloud if isinstance(cloud, npcc.Cloud) else npcc.Cloud(cloud)
    data = npcc.encode(cloud, geometry=geometry, **options)
    assert_identical(npcc.decode(data), cloud)
    return data


def squared_errors(found, positions, precision):
    """Of the finite rows, after checking the bound and the other rows."""
    assert (found.dtype, found.shape) == (positions.dtype, positions.shape)
    finite = np.isfinite(positions).all(axis=1)
    assert_identical(found[~finite], positions[~finite])
    squares = np.square(found[finite].astype(np.float64) - positions[finite]).sum(axis=1)
    assert np.sqrt(squares.max()) <= np.linalg.norm(np.broadcast_to(precision, 3)) / 2 * (1 + 1e-9)
    return squares


def within(positions, precision):
    """The bytes, once they are known to keep the bound."""
    data = npcc.encode(positions, geometry="sweep", precision=precision)
    squared_errors(npcc.decode(data).positions, positions, precision)
    return data


@pytest.mark.parametrize("seed", range(40))
def test_any_sensor_round_trips_exactly_and_within_a_precision(seed):
    sensor, precision = random_sensor(seed), (0.002, 0.008, 0.016, 0.05)[seed % 4]
    cloud = simulate_sweep(replace(sensor, firings=sensor.firings // 2), seed)
    exactly(cloud)
    found = round_trip(cloud, geometry="sweep", precision=precision)
    assert squared_errors(found.positions, cloud.positions, precision).mean() < 1.1 * precision**2 / 4
    assert_identical(npcc.Cloud(cloud.positions, found.attributes), cloud)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_finds_the_true_lasers(kind, storage):
    cloud, truth = sweep_with_truth(replace(SENSOR, storage=storage, **KINDS[kind]))
    finite = np.flatnonzero(np.isfinite(cloud.positions).all(axis=1))
    fit = fit_scan(find_starts(as_floats(cloud.positions[finite])))
    assert fit.by_firing == (storage == "by firing")
    assert LASERS <= len(fit.sensor.lasers) <= LASERS + 1  # a laser with a long gap may be taken for two
    true_laser = truth.laser[finite[fit.points.rows]]
    shared = np.zeros((len(fit.sensor.lasers), LASERS), int)
    np.add.at(shared, (fit.points.laser[true_laser >= 0], true_laser[true_laser >= 0]), 1)
    assert shared.max(axis=1).sum() > 0.99 * np.count_nonzero(truth.laser >= 0)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", KINDS)
def test_auto_chooses_sweep_which_is_far_smaller_than_top(kind, storage):
    positions = scan(storage=storage, **KINDS[kind]).positions
    for precision in (None, PRECISION):
        data = npcc.encode(positions, precision=precision)
        assert stream_of(data).codec.name == "sweep"
        assert len(data) < 0.8 * len(npcc.encode(positions, geometry="top", precision=precision))
    assert squared_errors(npcc.decode(data).positions, positions, PRECISION).mean() < 1.05 * PRECISION**2 / 4


@pytest.mark.parametrize(
    "changes",
    [
        {"field_of_view": 60, "shift": (2.5, -1.0, 2.0), "firings": 300},
        {"elevations": tuple(np.linspace(-20, 5, 128)), "heights": (0.05, -0.05, 0.0, 0.03) * 32, "firings": 200},
        {"dual_returns": "block", "misses": "zero"},
        {"elevations": (0.0,)},
        {"firings": 12},
        {"stray_share": 0.6},
    ],
    ids=["cropped and shifted", "dense lasers", "returns in blocks", "one level laser", "few firings", "mostly strays"],
)
@pytest.mark.parametrize("storage", STORAGES)
def test_sensors_that_strain_the_fit_round_trip(changes, storage):
    cloud = simulate_sweep(Sensor(storage=storage, **changes))
    exactly(cloud)
    within(cloud.positions, PRECISION)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scan_that_was_rounded_and_then_compensated_costs_little_more_than_the_rounded_one(dtype):
    cloud = scan(numbers="millimetres", misses="zero", firings=2000)
    moved = compensated(cloud.positions, np.array([1.1, 0.02, -0.01, 0.001, -0.002, 0.02])).astype(np.float32)
    moved[[10, 20, 30], [0, 1, 2]] = -0.0, 1e-30, 1e12
    data = exactly(npcc.Cloud(moved.astype(dtype), cloud.attributes))
    assert bits_a_point(data) < 1.2 * bits_a_point(exactly(cloud))
    within(moved.astype(dtype), 0.001)


def test_a_scan_rounded_to_centimetres_round_trips():
    exactly(scan().positions.round(2))
    within(scan().positions.round(2), PRECISION)


NO_SWEEPS = {
    "shuffled scan": lambda: np.random.default_rng(0).permutation(scan().positions),
    "surface": lambda: simulate_surface(size=48).positions,
    "line": lambda: np.arange(2000.0)[:, None] * [1, 2, 0],
    "grid": lambda: np.mgrid[-6:6, -6:6, -6:6].reshape(3, -1).T * 0.5,
    "one place": lambda: np.ones((2000, 3)),
    "zeros": lambda: np.zeros((2000, 3), np.float32),
    "one point": lambda: scan().positions[:1],
    "two points": lambda: scan().positions[:2],
}


@pytest.mark.parametrize("name", NO_SWEEPS)
def test_a_cloud_that_is_no_sweep_round_trips_and_auto_passes_it_by(name):
    positions = NO_SWEEPS[name]()
    exactly(positions)
    within(positions, PRECISION)
    for precision in (None, PRECISION):
        codec = stream_of(npcc.encode(positions, precision=precision)).codec
        assert codec is None or codec.name != "sweep"


@pytest.mark.parametrize("count", [0, 5])
def test_a_cloud_with_no_finite_point_round_trips(count):
    exactly(np.full((count, 3), np.nan))


@pytest.mark.parametrize(
    ("numbers", "unit", "dtype"),
    [
        ("float32", 1, np.float16),
        ("float32", 1, np.float32),
        ("float32", 1, np.float64),
        ("float64", 1, np.float64),
        ("millimetres", 1, np.float64),
        ("float64", 200, np.int16),
        ("float64", 1000, np.int32),
        ("float64", 10**6, np.int64),
    ],
)
def test_every_dtype(numbers, unit, dtype):
    positions = scan(numbers=numbers).positions * unit
    positions = (positions if unit == 1 else positions.round()).astype(dtype)
    exactly(positions)
    for precision in (0.001, 0.02, 0.5):
        within(positions, precision * unit)


def test_unsigned_integers_at_the_edge_of_their_range():
    positions = scan().positions * 200
    within((positions - positions.min(axis=0)).round().astype(np.uint16), 20)


def test_widened_floats_cost_no_more_than_narrow_ones():
    assert len(exactly(scan().positions.astype(np.float64))) < 1.01 * len(exactly(scan().positions))


@pytest.mark.parametrize("precision", [0.0004, 0.001, 0.0025, 0.004, 0.016, 0.2])
@pytest.mark.parametrize("scale", [(0.001, 0.001, 0.001), (0.001, 0.001, 0.00025)])
def test_points_stay_on_a_declared_lattice(scale, precision):
    lattice = npcc.Lattice(scale, (512_000.0, 5_412_000.0, 300.0))
    cells = np.rint((scan(**KINDS["UTM"]).positions - lattice.offset) / scale)
    cloud = npcc.Cloud(cells * scale + lattice.offset, lattice=lattice)
    found = round_trip(cloud, geometry="sweep", precision=precision)
    assert found.lattice == lattice
    found_cells = np.rint((found.positions - lattice.offset) / scale)
    assert_identical(found.positions, found_cells * scale + lattice.offset)
    squared_errors(found_cells * scale, cells * scale, precision)


@pytest.mark.parametrize("precision", [(0.01, 0.05, 0.2), (1.0, 1.0, 1e-4)])
def test_unequal_precisions(precision):
    within(scan().positions, precision)


@pytest.mark.parametrize("precision", [1e-30, 1e-9, 1e-5, 3, 1e4, 1e30, 1e300])
def test_extreme_precisions(precision):
    with np.errstate(over="ignore"):
        within(scan().positions, precision)


@pytest.mark.parametrize("numbers", ["float32", "float64", "millimetres"])
def test_odd_values_in_a_scan_cost_only_their_own_rows(numbers, random):
    positions = scan(numbers=numbers).positions.copy()
    limits = np.finfo(positions.dtype)
    odd = [limits.max, -1e15, 1e9, limits.tiny, limits.smallest_subnormal, -limits.smallest_subnormal, -0.0, np.inf]
    positions[random.choice(len(positions), 24, replace=False), np.arange(24) % 3] = odd * 3
    positions[100], positions[200] = -0.0, limits.smallest_subnormal
    assert len(exactly(positions)) < 1.3 * len(exactly(scan(numbers=numbers).positions))
    within(positions, PRECISION)


@pytest.mark.parametrize("unit", [1000, 0.001])
def test_other_units_cost_about_the_same(unit):
    positions = scan(numbers="float64").positions
    assert len(within(positions * unit, PRECISION * unit)) < 1.2 * len(within(positions, PRECISION))
    assert len(exactly((positions * unit).astype(np.float32))) < 1.2 * len(exactly(positions.astype(np.float32)))


@pytest.mark.parametrize("unit", [1e-45, 1e-33, 1e-25, 1e-20, 1e12, 1e14])
@pytest.mark.parametrize("kind", ["plain", "moving"])
def test_units_that_take_the_sensor_past_what_a_stream_holds(kind, unit):
    positions = scan(numbers="float64", shift=(1, 2, 1), rotation=(1, 2, 3), **KINDS[kind]).positions * unit
    exactly(positions)
    exactly(positions.astype(np.float32))
    within(positions, PRECISION * unit)


def test_a_pose_whose_terms_differ_by_more_than_an_integer_holds():
    # With no rounding in the file, the fit wants turns to their last bit, beside shifts of hundreds of millimetres.
    sensor = replace(random_sensor(153), numbers="float64", speed=0, yaw_rate=0, firings=300)
    assert stream_of(exactly(simulate_sweep(sensor, 153).positions * 1000)).models


@pytest.mark.parametrize("precision", [None, PRECISION])
def test_any_order_keeps_each_point_with_its_fields(precision):
    cloud = scan(misses="nan")
    data, order = npcc.encode(cloud, geometry="sweep", precision=precision, keep_order=False, return_order=True)
    found = npcc.decode(data)
    assert sorted(order) == list(range(len(cloud)))
    squared_errors(found.positions, cloud.positions[order], precision or 0)
    assert_identical(npcc.Cloud(cloud.positions[order], found.attributes), cloud[order])


def test_merge_keeps_the_points_that_it_keeps_for_other_codecs():
    cloud, options = scan(), {"precision": 0.2, "merge": True, "return_order": True}
    data, order = npcc.encode(cloud, geometry="sweep", **options)
    found = npcc.decode(data)
    assert len(order) < len(cloud)
    assert sorted(order) == sorted(npcc.encode(cloud, geometry="plain", **options)[1])
    squared_errors(found.positions, cloud.positions[order], 0.2)
    assert_identical(npcc.Cloud(cloud.positions[order], found.attributes), cloud[order])


@pytest.mark.parametrize("fields", [[], ["intensity"], ["ring", "timestamp"]])
def test_some_fields_can_be_read_or_written(fields):
    cloud = scan()
    expected = npcc.Cloud(cloud.positions, {name: cloud.attributes[name] for name in fields})
    assert_identical(npcc.decode(npcc.encode(cloud), fields=fields), expected)
    assert_identical(round_trip(cloud, fields=fields), expected)


@pytest.mark.parametrize("precision", [None, PRECISION])
@pytest.mark.parametrize("chunk_rows", [400, 5000, 10**5])
@pytest.mark.parametrize("storage", STORAGES)
def test_chunks_and_bounds(storage, chunk_rows, precision, monkeypatch):
    monkeypatch.setattr("o3d_neuralpcc.container.schema.MOST_CHUNK_ROWS", chunk_rows)
    cloud = scan(storage=storage)
    data = npcc.encode(cloud, geometry="sweep", precision=precision)
    assert npcc.info(data).chunks >= len(cloud) / chunk_rows
    whole = npcc.decode(data)
    squared_errors(whole.positions, cloud.positions, precision or 0)
    assert_identical(npcc.Cloud(cloud.positions, whole.attributes), cloud)
    inside = ((whole.positions >= (0, -4, -9)) & (whole.positions <= (20, 9, 9))).all(axis=1)
    assert 0 < inside.sum() < len(cloud)
    assert_identical(npcc.decode(data, bounds=((0, -4, -9), (20, 9, 9))), whole[inside])


def test_threads_do_not_change_the_bytes():
    cloud = scan(firings=1200)  # enough for two strands
    assert npcc.encode(cloud, threads=1) == npcc.encode(cloud, threads=3)


def test_auto_gives_a_file_of_weights_to_the_codec_that_it_is_for(tmp_path):
    own, tops = tmp_path / "sweep.safetensors", resources.files("neuralpcc_weights") / "top_sparse.safetensors"
    own.write_bytes(MODELS.shipped(SHIPPED))
    for weights, codec in ((own, "sweep"), (tops, "top")):
        data = npcc.encode(scan(), weights=weights, precision=0.1, merge=True)
        assert stream_of(data).codec.name == codec
        assert len(npcc.decode(data, weights=weights)) == npcc.info(data).count
    with pytest.raises(npcc.PluginError, match=r"top_sparse\.safetensors: not a usable model for sweep"):
        npcc.encode(scan(), geometry="sweep", weights=tops)


@pytest.mark.parametrize("precision", [None, PRECISION])
@pytest.mark.parametrize("storage", STORAGES)
def test_ring_and_timestamp_cost_next_to_nothing(storage, precision):
    data = npcc.encode(scan(storage=storage, firings=1800), precision=precision)
    assert bits_a_point(data, "ring") < 0.03
    assert bits_a_point(data, "timestamp") < 0.8


def with_intensity(values, **changes):
    return npcc.Cloud(scan(**changes).positions, {"intensity": values})


@pytest.mark.parametrize(
    ("dtype", "top"),
    [(np.uint8, 255), (np.int8, -100), (np.uint16, 65535), (np.uint64, 2**63), (np.float16, 1), (np.float64, -1)],
)
def test_echo_codes_an_intensity_alike_in_every_dtype(dtype, top):
    intensity = scan().attributes["intensity"]
    data = exactly(with_intensity((intensity.astype(np.float64) * top).astype(dtype)), codecs={"intensity": "echo"})
    plain = npcc.encode(scan(), codecs={"intensity": "plain"})
    assert bits_a_point(data, "intensity") < 1.1 * bits_a_point(plain, "intensity")


def test_auto_chooses_echo_for_an_intensity():
    data, plain = exactly(scan(), "auto"), npcc.encode(scan(), codecs={"intensity": "plain"})
    assert stream_of(data, "intensity").codec.name == "echo"
    assert len(data) < len(plain)


@pytest.mark.parametrize("changes", [{}, KINDS["NaN rows"], KINDS["zero rows"], KINDS["strays"]])
@pytest.mark.parametrize(("levels", "most_bits"), [(1, 0.05), (2, 2), (256, 10), (65536, 20)])
def test_echo_codes_constant_and_noisy_values(levels, most_bits, changes, random):
    cloud = with_intensity(random.integers(levels, size=len(scan(**changes))).astype(np.uint16), **changes)
    assert bits_a_point(exactly(cloud, codecs={"intensity": "echo"}), "intensity") < most_bits


def test_echo_tells_floats_apart_by_their_bits(random):
    bits = np.array([0, 1, 0x80000000, 0x80000001, 0x7F800000, 0x7FC00000, 0xFFC00001, 0x7F800001], np.uint32)
    exactly(with_intensity(random.choice(bits, (len(scan()), 1)).view(np.float32)), codecs={"intensity": "echo"})


@pytest.mark.parametrize(
    ("make", "geometry"),
    [
        (lambda: with_intensity(np.zeros((len(scan()), 3), np.uint8)), "sweep"),
        (lambda: with_intensity(np.zeros(len(scan()), bool)), "sweep"),
        (lambda: with_intensity(np.arange(len(scan(firings=3200))) * 0.1, firings=3200), "sweep"),
        (lambda: scan()[np.arange(5)], "sweep"),
        (scan, "plain"),
    ],
    ids=["three a point", "booleans", "too many values", "no sensor fits", "another geometry"],
)
def test_echo_refuses_what_it_cannot_code_which_by_bid_goes_elsewhere(make, geometry):
    with pytest.raises(npcc.OptionError, match="echo cannot code 'intensity'"):
        npcc.encode(make(), geometry=geometry, codecs={"intensity": "echo"})
    exactly(make(), geometry)


@pytest.mark.parametrize("kind", ["plain", "tilted", "cropped"])
def test_a_fine_encoder_is_found_in_either_storage(kind):
    by_firing, by_laser = (exactly(scan(storage=storage, **KINDS[kind]).positions) for storage in STORAGES)
    assert len(by_laser) < 1.2 * len(by_firing)


def test_a_flat_or_tiny_cloud_is_not_taken_for_a_compensated_scan():
    flat = np.random.default_rng(0).random((5000, 3)) * [0, 1, 1]
    assert bits_a_point(within(flat, 0.001)) < 30
    assert bits_a_point(within(scan().positions.astype(np.float64) * 1e-5, PRECISION * 1e-5)) < 4
