"""Payloads of `sweep` and `echo` that pass the checksums, yet make no sense. The fuzzer searches further."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from fuzz_changes import altered_bytes
from neuralpcc_sweep import EchoCodec, SweepCodec
from neuralpcc_sweep.compensation import compensated
from o3d_neuralpcc.coding.wire import Reader
from o3d_neuralpcc.simulate import Sensor, simulate_sweep

pytestmark = pytest.mark.filterwarnings("error")

TRIALS = 150
SENSOR = Sensor(elevations=tuple(np.linspace(-24, -3, 8)), firings=200, encoder_step=0.01)


def scan(**changes):
    return simulate_sweep(replace(SENSOR, **changes))


def in_millimetres():
    cloud = scan()
    return npcc.Cloud((cloud.positions * 1000).round().astype(np.int32), cloud.attributes)


def rounded_and_compensated():
    cloud = scan(numbers="millimetres", firings=400)
    moved = compensated(cloud.positions, np.array([0.05, 0.001, 0, 0, 0, 0.001]))
    return npcc.Cloud(moved.astype(np.float32), cloud.attributes)


CASES = {
    "compensated": (rounded_and_compensated, None),
    "float32": (scan, None),
    "float64, moving": (lambda: scan(numbers="float64", speed=5), None),
    "lattice, by laser": (lambda: scan(numbers="millimetres", storage="by laser"), None),
    "precision, strays": (lambda: scan(stray_share=0.02, misses="zero", rotation=(1, 2, 3)), 0.02),
    "dual returns": (lambda: scan(dual_returns="block"), 0.02),
    "integers": (in_millimetres, 20),
    "no sweep": (lambda: scan()[np.arange(100)], None),
}


@functools.cache
def jobs_of(case):
    """What the pipeline hands to each codec's `decode`, by the codec's name."""
    (make, precision), jobs = CASES[case], {}
    codecs = {} if case == "no sweep" else {"intensity": "echo"}
    data = npcc.encode(make(), geometry="sweep", precision=precision, fields=["intensity"], codecs=codecs)

    def noting(decode):
        return lambda codec, job: decode(codec, jobs.setdefault(codec.name, job))

    with pytest.MonkeyPatch.context() as patch:
        for codec in (SweepCodec, EchoCodec):
            patch.setattr(codec, "decode", noting(codec.decode))
        npcc.decode(data, threads=1)
    return jobs


def altered(payload, random):
    """In either of the first two parts, which start with their sizes and terms."""
    reader = Reader(payload)
    reader.block()
    start = random.choice([0, reader.position])
    return payload[:start] + altered_bytes(payload[start:], random)


def decodes(codec, job):
    """Whether there are values, which must then have the right layout."""
    try:
        result = codec.decode(job)
    except npcc.DamagedFileError:
        return False
    for name, (dtype, shape) in job.layouts.items():
        values = result if isinstance(codec, SweepCodec) else result[name]
        assert (values.dtype, values.shape) == (dtype, (job.count, *shape))
    return True


@pytest.mark.parametrize("case", CASES)
def test_an_altered_sweep_gives_values_or_an_error(case, random):
    jobs, outcomes = jobs_of(case), set()
    for _ in range(TRIALS):
        job = replace(jobs["sweep"], payload=altered(jobs["sweep"].payload, random), hints={})
        outcomes.add(has_values := decodes(SweepCodec(), job))
        if has_values and "echo" in jobs:  # a forger can mend the positions' checksum too
            decodes(EchoCodec(), replace(jobs["echo"], hints=job.hints))
    assert outcomes == {False, True}


@pytest.mark.parametrize("case", ["float32", "precision, strays"])
def test_an_altered_echo_gives_values_or_an_error(case, random):
    job = jobs_of(case)["echo"]
    outcomes = {decodes(EchoCodec(), replace(job, payload=altered(job.payload, random))) for _ in range(TRIALS)}
    assert outcomes == {False, True}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i8"])
def test_a_sweep_under_another_header_gives_values_or_an_error(case, dtype):
    job = replace(jobs_of(case)["sweep"], layouts={"positions": (np.dtype(dtype), (3,))})
    for count in (1, job.count - 1, job.count, job.count + 1, 3 * job.count):
        decodes(SweepCodec(), replace(job, count=count, hints={}))


@pytest.mark.parametrize("codec", [SweepCodec(), EchoCodec()], ids=lambda codec: codec.name)
def test_missing_parts_are_errors(codec):
    job = jobs_of("float32")[codec.name]
    for changes in ({"models": ()}, {"payload": b""}, {"payload": job.payload[:-1]}, {"payload": job.payload + b"\0"}):
        assert not decodes(codec, replace(job, hints=dict(job.hints), **changes))


def test_echo_without_a_sweep_is_an_error():
    assert not decodes(EchoCodec(), replace(jobs_of("float32")["echo"], hints={}))
