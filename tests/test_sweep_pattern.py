import contextlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pypcd4
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from conftest import assert_identical
from neuralpcc_sweep.pattern import PatternCodec
from neuralpcc_sweep.pattern_model import read_field, write_field
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import AttributeJob, DecodeJob
from o3d_neuralpcc.errors import DamagedFileError
from o3d_neuralpcc.simulate import Sensor, random_sensor, sweep_with_truth

CODEC = PatternCodec()
SENSOR = Sensor(
    elevations=tuple(np.linspace(-25, 3, 64)),
    firing_order=tuple(np.random.default_rng(0).permutation(64).tolist()),
    firings=900,
)
STORAGES = ("by firing", "by laser")


def job_settings(count, hints):
    return {"count": count, "workers": None, "options": {}, "find_entropy_coder": None, "hints": hints}


def job_of(values, hints):
    return AttributeJob(fields={"field": values}, **job_settings(len(values), hints))


def decode(payload, like, hints):
    layouts = {"field": (like.dtype, like.shape[1:])}
    return CODEC.decode(DecodeJob(payload=payload, layouts=layouts, **job_settings(len(like), hints)))["field"]


def bits_per_row(values, hints):
    """After checking that the values come back."""
    payload = CODEC.encode(job_of(values, hints)).payload
    assert_identical(decode(payload, values, hints), values)
    return 8 * len(payload) / len(values)


def hints_of(laser, tick):
    return {"laser": laser.astype(np.int32), "tick": np.where(laser < 0, -1, tick).astype(np.int32)}


def sweep(sensor=SENSOR, ticks_per_firing=2.2, **changes):
    """The fields, each row's firing, and hints as the geometry would give them."""
    sensor = replace(sensor, **changes)
    cloud, truth = sweep_with_truth(sensor)
    tick = truth.firing
    if sensor.storage == "by laser":
        shifts = np.random.default_rng(1).integers(0, 100, len(sensor.elevations))
        tick = np.round(ticks_per_firing * (tick + np.sin(tick / 100))) + shifts[truth.laser]
    return cloud.attributes, truth.firing, hints_of(truth.laser, tick)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", ["u1", "u2", "i8", "f2", "f4", "f8"])
def test_a_ring_costs_next_to_nothing_in_any_numbering(storage, dtype, random):
    fields, _, hints = sweep(storage=storage)
    ring = random.permutation(64)[fields["ring"]].astype(dtype)
    assert bits_per_row(ring, hints) < 0.035
    assert CODEC.bid(job_of(ring, hints)) == pytest.approx(bits_per_row(ring, hints) * len(ring))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"ticks_per_firing": 20},
        {"misses": "nan"},
        {"misses": "zero", "elevations": (*SENSOR.elevations[:60], 80, 82, 84, 86)},
        {"dual_returns": "adjacent", "misses": "nan"},
        {"dual_returns": "block"},
        {"stray_share": 0.01},
    ],
    ids=str,
)
def test_rings_and_timestamps_are_small_however_the_sweep_is_stored(storage, changes):
    fields, _, hints = sweep(storage=storage, **changes)
    assert bits_per_row(fields["ring"], hints) < 0.03
    assert bits_per_row(fields["timestamp"], hints) < 0.12


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("kind", "most_bits"),
    [
        ("column", 0.04),
        ("countdown", 0.04),
        ("jittery nanoseconds", 0.3),
        ("datetime", 0.15),
        ("float32 offset", 0.4),
        ("widened offset", 0.4),
        ("rounded sum", 0.2),
    ],
)
def test_other_clocks_are_small(storage, kind, most_bits, random):
    fields, firing, hints = sweep(storage=storage)
    seconds = firing * 55.296e-6 + fields["ring"] * 0.7203e-6
    values = {
        "column": firing.astype(np.uint16),
        "countdown": -firing,
        "jittery nanoseconds": (firing * 55_555 + random.integers(0, 2000, 900)[firing]).astype(np.uint32),
        "datetime": np.datetime64("2021-10-26", "ns") + firing * 55_296 + fields["ring"].astype(int) * 720,
        "float32 offset": seconds.astype(np.float32),
        "widened offset": seconds.astype(np.float32).astype(np.float64),
        "rounded sum": 1.6e9 + seconds,
    }[kind]
    assert bits_per_row(values, hints) < most_bits
    assert CODEC.bid(job_of(values, hints)) < most_bits * len(values)


def test_an_azimuth_that_wraps_is_small(random):
    fields, firing, hints = sweep()
    hundredths = (firing * 40 + random.integers(-300, 300, 64)[fields["ring"]]) % 36000
    assert bits_per_row(hundredths.astype(np.uint16), hints) < 0.4


def test_misses_with_blank_fields_cost_little():
    fields, _, hints = sweep(misses="nan")
    assert bits_per_row(np.where(hints["laser"] < 0, 0, fields["timestamp"]), hints) < 0.12


@pytest.mark.parametrize("storage", STORAGES)
def test_a_few_wrong_lasers_cost_a_few_bytes_each(storage, random):
    fields, _, hints = sweep(storage=storage)
    wrong = random.choice(len(hints["laser"]), 100, replace=False)
    mistaken = hints | {"laser": hints["laser"].copy()}
    mistaken["laser"][wrong] ^= 1
    for name in ("ring", "timestamp"):
        extra_bits = (bits_per_row(fields[name], mistaken) - bits_per_row(fields[name], hints)) * len(fields[name])
        assert extra_bits < 48 * len(wrong)


@pytest.mark.parametrize("seed", range(12))
def test_fields_of_random_sensors_come_back(seed):
    fields, _, hints = sweep(random_sensor(seed), firings=300)
    for values in fields.values():
        assert bits_per_row(values, hints) < 8 * values.itemsize


def test_a_real_hesai_scan(corpus):
    table = pypcd4.PointCloud.from_path(corpus / "sensors/train/opencalib_imu.pcd").pc_data
    ring, timestamp = table["ring"].copy(), table["timestamp"].copy()
    hints = hints_of(63 - ring.astype(int), np.append(0, np.cumsum(ring[1:] <= ring[:-1])))
    assert bits_per_row(ring, hints) < 0.005
    assert bits_per_row(timestamp, hints) < 0.06


def test_the_bid_declines_what_is_no_pattern():
    fields, _, hints = sweep()
    ring = fields["ring"]
    for values in (fields["intensity"], np.zeros_like(ring), np.stack([ring] * 3, axis=1), ring.astype("S2")):
        assert CODEC.bid(job_of(values, hints)) is None
    assert CODEC.bid(job_of(ring, {})) is None
    assert CODEC.bid(job_of(ring, hints_of(np.full(len(ring), -1), 0))) is None


def hints_for(count):
    def column(least, most):
        return arrays.arrays(np.int32, count, elements=st.integers(least, most))

    return st.builds(hints_of, column(-1, 3), column(0, 5) | column(0, 2**31 - 1))


@given(st.data(), arrays.scalar_dtypes() | arrays.byte_string_dtypes(), st.sampled_from([(), (1,), (0,), (2, 3)]))
def test_any_field_comes_back_with_any_hints_or_none(data, dtype, shape):
    values = data.draw(arrays.arrays(dtype.newbyteorder("="), (data.draw(st.integers(1, 80)), *shape)))
    hints = data.draw(st.just({}) | hints_for(len(values)))
    assert_identical(decode(CODEC.encode(job_of(values, hints)).payload, values, hints), values)


@pytest.mark.parametrize("dtype", ["u1", "i4", "u8", "i8", "f4", "f8"])
@given(data=st.data())
def test_the_model_holds_any_bits_even_where_it_would_not_be_chosen(dtype, data):
    values = data.draw(arrays.arrays(dtype.replace("f", "i"), st.integers(1, 150))).view(dtype)
    hints = data.draw(hints_for(len(values)))
    hints["laser"][0] = 0
    writer = Writer()
    write_field(writer, values, **hints)
    assert_identical(read_field(Reader(writer.finish()), values.dtype, **hints), values)


@pytest.mark.parametrize("changes", [{"stray_share": 0.02}, {"misses": "nan"}], ids=str)
def test_a_damaged_payload_is_refused_or_gives_values_of_the_right_kind(changes, random):
    fields, _, hints = sweep(Sensor(elevations=(-20, -15, -10, -5), firings=200), **changes)
    values = fields["timestamp"]
    payload = CODEC.encode(job_of(values, hints)).payload
    for place in range(len(payload)):
        with pytest.raises(DamagedFileError):
            decode(payload[:place], values, hints)
        for byte in (0, 1, 2, 255, random.integers(256)):
            with contextlib.suppress(DamagedFileError):
                found = decode(payload[:place] + bytes([byte]) + payload[place + 1 :], values, hints)
                assert (found.dtype, found.shape) == (values.dtype, values.shape)
    with pytest.raises(DamagedFileError, match="scan pattern"):
        decode(payload, values, {})


def test_registering_the_codec_does_not_load_numba():
    script = "import sys, neuralpcc_sweep.pattern; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
