"""The octree's rows come back in their order, at a cost that suits how they were made."""

import contextlib
import hashlib
import itertools
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import CHECKED_KERNELS
from neuralpcc_top.order import OrderEncoder, decode_order
from neuralpcc_top.order_route import choose_route
from o3d_neuralpcc import DamagedFileError
from o3d_neuralpcc.coding.adaptive import code_choice, start
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.morton import morton_order
from o3d_neuralpcc.coding.range_coder import finish_encoding, words_of
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.simulate import simulate_scan

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="needs the corpus")
ZERO = np.zeros(3, np.int64)
FARTHEST = 2**52 - 1


def split(points):
    """The octree's cells, and each row's place among them."""
    order = morton_order(points)
    ranked = points[order]
    first = np.append(True, (ranked[1:] != ranked[:-1]).any(axis=1))
    leaf_of_row = np.empty(len(points), np.int32)
    leaf_of_row[order] = np.cumsum(first) - 1
    return ranked[first], leaf_of_row


def round_trip(points, origin=ZERO, keep_order=True, threads=2):
    cells, leaf_of_row = split(np.ascontiguousarray(points, np.int64))
    if not keep_order:
        leaf_of_row.sort()
    data = OrderEncoder(cells, leaf_of_row, origin, keep_order).encode(Workers(threads))
    found = decode_order(data, cells, len(points), origin, keep_order, Workers(threads))
    assert found.dtype == np.int32
    np.testing.assert_array_equal(found, leaf_of_row)
    return data


def bits_per_point(points, **options):
    return 8 * len(round_trip(points, **options)) / len(points)


def on_grid(positions, step):
    return np.round(positions.astype(np.float64) / step).astype(np.int64)


def scrambled(count, limit):
    """Numbers that look random and are the same in every version of NumPy."""
    return np.frombuffer(hashlib.shake_128(b"").digest(4 * count), "<u4").astype(np.int64) % limit


def spinning(lasers, firings):
    """(lasers, firings, 3) cells of a sensor among walls, by arithmetic that is the same on every machine."""
    half_turn = np.linspace(-1, 1, firings // 2, endpoint=False)
    tangent = half_turn * (0.785 + 0.215 * half_turn * half_turn)
    x, y = np.array([1 - tangent * tangent, 2 * tangent]) / (1 + tangent * tangent)
    rays = np.stack(np.broadcast_arrays(np.append(x, -x), np.append(y, -y), np.arange(lasers)[:, None] / -50), axis=2)
    walls = scrambled(firings // 20, 3000).repeat(20) + scrambled(lasers * firings, 5).reshape(lasers, -1)
    return on_grid(rays * (700 + walls)[:, :, None], 1)


def depth_image(height=60, width=160):
    v, u = np.mgrid[:height, :width]
    depth = 1500 + 700 * ((u // 23 + v // 17) % 3) + scrambled(u.size, 9).reshape(u.shape)
    return np.stack([(u - width // 2) * depth // 200, (v - height // 2) * depth // 200, depth], axis=2).reshape(-1, 3)


def flight_lines(lines=60, pulses=160):
    line, pulse = np.mgrid[:lines, :pulses]
    pulse[1::2] = pulse[1::2, ::-1]
    points = np.stack([40 * pulse + 30 * line, 30 * pulse - 40 * line, line], axis=2).reshape(-1, 3)
    return points + scrambled(points.size, 9).reshape(-1, 3) + [45_000_000, 540_000_000, 30_000]


def with_gaps(points, zeros):
    """One row in 20 has no return: it is left out, or stored as zeros."""
    missing = scrambled(len(points), 20) == 0
    return np.where(missing[:, None], 0, points) if zeros else points[~missing]


def kinds_of_order():
    """A cloud for each way of coding, with the most bits per point that it may take."""
    lines, firings = spinning(16, 1000).reshape(-1, 3), spinning(16, 1000).swapaxes(0, 1).reshape(-1, 3)
    noise = scrambled(6000, 12).reshape(-1, 3)
    return {
        "laser by laser": (lines, 0.1),
        "laser by laser, coarse": (lines // 16, 1.5),
        "laser by laser, with zeros": (with_gaps(lines, zeros=True), 0.8),
        "firing by firing": (firings, 0.3),
        "firing by firing, with gaps": (with_gaps(firings, zeros=False), 1),
        "firing by firing, with zeros": (with_gaps(firings, zeros=True), 1),
        "several legs": (spinning(40, 2000).reshape(-1, 3), 0.1),
        "depth image": (depth_image(), 0.2),
        "flight lines": (flight_lines(), 0.5),
        "sorted, with repeats": (noise[np.lexsort(noise.T)], 1.5),
        "shuffled, with repeats": (noise, 11),
    }


def digest_of_streams():
    return hashlib.sha256(b"".join(round_trip(points) for points, _ in kinds_of_order().values())).hexdigest()[:16]


def decode_damaged_streams():
    random = np.random.default_rng(0)
    for name, (points, _) in kinds_of_order().items():
        cells, _ = split(points)
        data = round_trip(points)
        for _ in range(0 if name == "several legs" else 60):
            damaged = bytearray(data)
            at = int(random.integers(min(len(data), random.choice([12, len(data)]))))
            length = min(int(random.choice([1, 1, len(data)])), len(data) - at)
            damaged[at : at + length] = [bytes(length), b"\xff" * length, random.bytes(length)][random.integers(3)]
            with contextlib.suppress(DamagedFileError):
                found = decode_order(bytes(damaged), cells, len(points), ZERO, True, Workers(1))
                assert len(found) == len(points)
                np.testing.assert_array_equal(np.unique(found), np.arange(len(cells)))


def run_elsewhere(statement, **environment):
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); from test_order import *; {statement}"
    subprocess.run([sys.executable, "-c", script], env=os.environ | environment, check=True, timeout=600)


@pytest.mark.parametrize("name", kinds_of_order())
def test_each_kind_of_order_is_cheap(name):
    points, most_bits = kinds_of_order()[name]
    assert bits_per_point(points) <= most_bits


@pytest.mark.parametrize(("step", "most_bits"), [(0.064, 2), (0.016, 1), (0.001, 0.5)])
def test_a_simulated_scan_is_cheap(step, most_bits):
    assert bits_per_point(on_grid(simulate_scan().positions, step)) <= most_bits


def test_a_sensor_is_found_at_the_origin_wherever_its_cell_is():
    points, origin = spinning(16, 1000).reshape(-1, 3), np.array([2**45, -(2**33), 77])
    assert bits_per_point(points + origin, origin=origin) <= 0.1


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("spread", [20, 70_000, FARTHEST])
def test_sorted_rows_cost_one_byte(axes, spread):
    random = np.random.default_rng(0)
    points = np.unique(random.choice(random.integers(-spread, spread, 20), (3000, 3)), axis=0)
    assert len(round_trip(points[morton_order(points, axes)])) == 1
    assert len(round_trip(points[np.lexsort(points.T[list(axes)])])) == 1


def test_one_row_out_of_place_is_noticed():
    points = np.unique(scrambled(9000, 40).reshape(-1, 3), axis=0)
    points[[1500, 1501]] = points[[1501, 1500]]
    assert len(round_trip(points)) > 1


def test_without_order_only_repeats_are_coded():
    points = flight_lines()
    assert round_trip(points, keep_order=False) == b""
    assert 0 < len(round_trip(np.concatenate([points, np.zeros((50_000, 3))]), keep_order=False)) < 30


@pytest.mark.parametrize("points", [spinning(16, 1000).reshape(-1, 3), flight_lines(), depth_image()])
def test_a_shuffled_cloud_costs_its_permutation(points):
    ideal = math.lgamma(len(points) + 1) / math.log(2) / 8
    assert len(round_trip(np.random.default_rng(0).permutation(points))) <= ideal + 5


def test_a_walk_that_turns_out_badly_gives_way_to_the_shuffle(monkeypatch):
    points = np.random.default_rng(0).permutation(flight_lines())
    shuffle, route = round_trip(points), choose_route(*split(flight_lines()), ZERO)
    monkeypatch.setattr("neuralpcc_top.order.choose_route", lambda *_: route)
    assert round_trip(points) == shuffle


@pytest.mark.parametrize(
    ("points", "most_bits"),
    [
        (np.zeros((1, 3)), 8),
        (np.full((100_000, 3), -FARTHEST), 0.01),
        (scrambled(50_000, 2)[:, None] * [5, 0, 0], 1.5),
        (np.arange(50_000, 0, -1)[:, None] * [1, 0, 0], 3),
        (np.arange(50_000, 0, -1)[:, None] * [0, 0, 1], 15),
        (np.arange(50_000, 0, -1)[:, None] * [2**36, 2**36, -(2**36)], 15),
        (np.concatenate([[[FARTHEST] * 3], flight_lines(), [[-FARTHEST, FARTHEST, 0]]]), 0.6),
        (np.concatenate([[[FARTHEST] * 3], spinning(16, 1000).reshape(-1, 3), [[-FARTHEST, 0, 0]]]), 0.2),
    ],
    ids=["one point", "one cell", "two cells", "line", "mast", "huge line", "survey outliers", "scan outliers"],
)
def test_odd_shapes(points, most_bits):
    assert bits_per_point(points) <= most_bits


@settings(deadline=None, max_examples=200)
@given(
    st.integers(0, 2**32),
    st.integers(1, 1500),
    st.tuples(*[st.sampled_from([0, 1, 30, 2**20, 2**40])] * 3),
    st.sampled_from([1, 1, 3, 40, 300]),
    st.sampled_from([0, 5000, FARTHEST]),
    st.booleans(),
)
def test_any_random_walk_comes_back(seed, count, strides, lines, distance, keep_order):
    random = np.random.default_rng(seed)
    steps = random.integers(np.negative(strides), strides, (count // lines + 1, lines, 3), endpoint=True)
    steps[0] *= 100
    points = np.cumsum(steps, axis=0).reshape(-1, 3)[:count]
    points[random.random(count) < random.choice([0, 0.3])] = 0
    round_trip(points, random.integers(-distance, distance, 3, endpoint=True), keep_order)


def test_threads_do_not_change_the_bytes():
    points, _ = kinds_of_order()["several legs"]
    assert len({round_trip(points, threads=threads) for threads in (1, 2, 5)}) == 1


def test_the_bytes_are_fixed():
    assert digest_of_streams() == "378dc3c3a36c075f"


def test_a_generic_cpu_writes_the_same_bytes():
    run_elsewhere(f"assert digest_of_streams() == {digest_of_streams()!r}", **CHECKED_KERNELS)


def test_damaged_streams_stay_in_bounds_and_give_an_error_or_every_cell():
    run_elsewhere("decode_damaged_streams()", **CHECKED_KERNELS)


@pytest.mark.parametrize("data", [b"", b"\x7f", b"\x0c\x09", b"\x0d", b"\0"])
def test_a_stream_that_does_not_fit_is_an_error(data):
    cells, _ = split(flight_lines())
    with pytest.raises(DamagedFileError):
        decode_order(data, cells, len(cells) + 1, ZERO, True, Workers(1))


@kernel
def code_choices(words, decoding, choices, values):
    coder = start(words, decoding)
    for index in range(len(values)):
        coder, values[index] = code_choice(coder, words, decoding, choices[index], values[index])
    return coder


def test_choices_among_billions_of_rows():
    choices = np.repeat([2**24, 2**24 + 1, 2**31 - 1, 2**32], 3)
    values = (choices - 1) * np.tile([0, 1, 2], 4) // 2
    words, found = np.empty(2 * len(values), np.int32), np.zeros_like(values)
    data = finish_encoding(code_choices(words, False, choices, values.copy()), words)
    code_choices(words_of(data), True, choices, found)
    np.testing.assert_array_equal(found, values)


@needs_corpus
def test_a_kitti_scan_takes_under_a_bit_per_point():
    positions = np.fromfile(CORPUS / "kitti/test/000001.bin", np.float32).reshape(-1, 4)[:, :3]
    assert bits_per_point(on_grid(positions, 0.016)) < 1


@needs_corpus
def test_a_voxelised_body_takes_one_byte():
    assert len(round_trip(np.load(CORPUS / "colour/test/longdress_vox10_1300.npz")["xyz"])) == 1
