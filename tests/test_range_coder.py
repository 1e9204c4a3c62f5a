"""The range coder gives back its symbols, at the size that their probabilities promise."""

import subprocess
import sys
from functools import partial
from importlib.metadata import entry_points

import numpy as np
import pytest

from o3d_neuralpcc.coding import range_coder
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.range_coder import MOST_CHOICES, TOTAL
from o3d_neuralpcc.coding.range_plugin import RangeCoder
from o3d_neuralpcc.testing.entropy import draw, encoded, ideal_bytes, random_cdfs

encode = partial(encoded, RangeCoder())


def test_a_long_stream_wastes_nothing_and_does_not_depend_on_its_batches():
    random = np.random.default_rng(0)
    cdfs = random_cdfs(random, 100_000, 16)
    symbols = draw(random, cdfs)
    data = encode((cdfs, symbols))
    assert len(data) <= ideal_bytes(cdfs, symbols) + 2
    assert data == encode(*zip(np.array_split(cdfs, 37), np.array_split(symbols, 37), strict=True))


def test_an_unused_stream_is_empty():
    assert encode() == b""


def test_the_bytes_are_fixed():
    cdfs = np.tile(np.arange(16, dtype=np.uint16) ** 2 * 250, (12, 1))
    assert encode((cdfs, np.arange(15, 3, -1, dtype=np.uint8))).hex() == "f9ae5eaacc4f"


@pytest.mark.parametrize("data", [b"\x80", b"\x7f" + b"\xff" * 900, b"\xff" * 900])
def test_a_carry_runs_through_many_words(data):
    """Decoding these keeps the interval astride a boundary, so encoding the symbols holds a carry back to the end."""
    cdfs = random_cdfs(np.random.default_rng(1), 2000, 16)
    symbols = RangeCoder().decoder(data).take(cdfs)
    np.testing.assert_array_equal(RangeCoder().decoder(encode((cdfs, symbols))).take(cdfs), symbols)


@pytest.mark.parametrize(
    ("cdfs", "symbols"),
    [
        (np.array([[0, 9]], np.uint16), [2]),
        (np.array([[0, 9]], np.uint16), [0, 1]),
        (np.array([[0, 9, 9]], np.uint16), [1]),
        (np.array([[0, 9]], np.int32), [0]),
        (np.zeros((1, 0), np.uint16), [0]),
    ],
)
def test_what_cannot_be_decoded_is_refused(cdfs, symbols):
    with pytest.raises(ValueError, match=r"symbol|distribution"):
        encode((cdfs, np.array(symbols, np.uint8)))


@kernel
def write_steps(words, steps):
    coder = range_coder.start_encoding()
    for choices, choice, zeros, bit in steps:
        coder = range_coder.encode_uniform(coder, words, choices, choice)
        coder = range_coder.encode_bit(coder, words, zeros, bit == 1)
    return coder


@kernel
def read_steps(words, steps):
    coder = range_coder.start_decoding(words)
    for step in steps:
        coder, step[1] = range_coder.decode_uniform(coder, words, step[0])
        coder, step[3] = range_coder.decode_bit(coder, words, step[2])


def test_kernels_mix_uniform_choices_and_bits():
    random = np.random.default_rng(2)
    choices = random.choice([1, 2, 3, 1000, MOST_CHOICES - 1, MOST_CHOICES], 5000)
    zeros = random.choice([1, 77, TOTAL // 2, TOTAL - 1], 5000)
    steps = np.stack([choices, random.integers(0, choices), zeros, random.integers(0, 2, 5000)], axis=1)
    words = np.empty(2 * len(steps), np.int32)
    data = range_coder.finish_encoding(write_steps(words, steps), words)
    found = steps * [1, 0, 1, 0]
    read_steps(range_coder.words_of(data), found)
    np.testing.assert_array_equal(found, steps)


def test_the_plugin_loads_through_its_entry_point_without_numba():
    (entry,) = entry_points(group="o3d_neuralpcc", name="range")
    found = []
    entry.load().register_entropy_coders(found.append)
    assert [coder.name for coder in found] == ["range"]
    script = f"import sys, {entry.module}; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
