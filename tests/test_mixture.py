"""Whole numbers under the mixtures that a network describes."""

import numba
import numpy as np
import pytest

from o3d_neuralpcc.coding.adaptive import start
from o3d_neuralpcc.coding.layers import ACTIVATION_LIMIT, ONE
from o3d_neuralpcc.coding.mixture import (
    CURVES,
    MOST_VALUES,
    MOST_WORDS,
    OUTPUTS,
    ROOM,
    TAIL_POWER,
    code_number,
    prepare,
)
from o3d_neuralpcc.coding.range_coder import finish_encoding, words_of
from o3d_neuralpcc.coding.vectors import LANES, load

COUNT = 4000
LIMITS = [(0, 0), (0, 1), (-3, 12), (-300, 5000), (1 - MOST_VALUES, 0), (0, MOST_VALUES - 1)]


@numba.njit(error_model="numpy")  # not cached, since nothing would tell the cache that the steps have changed
def code(words, decoding, outputs, centres, unit, lowest, highest, numbers):
    coder, mixtures = start(words, decoding), np.empty((len(numbers), ROOM), np.float32)
    for row in range(len(numbers)):
        prepare(mixtures, row, outputs, load(centres, row * LANES), np.float32(unit), lowest, highest)
        coder, numbers[row] = code_number(coder, words, decoding, mixtures, row, lowest, highest, numbers[row])
    return coder


def decode(data, model):
    numbers = np.zeros(COUNT, np.int64)
    code(words_of(data), True, *model, numbers)
    return numbers


def bits_each(numbers, model):
    """After checking that they come back."""
    words = np.empty(2 * MOST_WORDS * COUNT, np.int32)
    coder = code(words, False, *model, numbers.copy())
    assert coder[2] <= MOST_WORDS * COUNT
    data = finish_encoding(coder, words)
    assert np.array_equal(decode(data, model), numbers)
    return 8 * len(data) / COUNT


def wild_model(random, unit, limits):
    outputs = random.integers(-ACTIVATION_LIMIT, ACTIVATION_LIMIT + 1, (COUNT, OUTPUTS))
    outputs >>= random.integers(5, size=(COUNT, 1))
    centres = random.normal(size=(COUNT, LANES)) * 10 ** random.uniform(0, 7.5, (COUNT, 1))
    return outputs.astype(np.int16), centres.astype(np.float32), unit, *limits


def two_curves(scale_power, apart):
    """One at 0, and one that is three times as likely and `apart` from it."""
    outputs, centres = np.zeros((COUNT, OUTPUTS), np.int16), np.zeros((COUNT, LANES), np.float32)
    outputs[:, :CURVES], outputs[:, CURVES : 2 * CURVES] = -ACTIVATION_LIMIT, scale_power * ONE
    outputs[:, :2], centres[:, 1] = (4 * ONE, round((4 + np.log2(3)) * ONE)), apart
    return outputs, centres, 1.0, -(10**5), 10**5


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("unit", [0.7, 30.0, 1e11])
def test_any_number_round_trips_under_any_outputs(unit, limits, random):
    numbers = random.integers(*limits, COUNT, endpoint=True)
    numbers[:200] = limits * 100
    assert bits_each(numbers, wild_model(random, unit, limits)) <= 16 * MOST_WORDS


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("filling", [None, b"", b"\xff"])
def test_any_data_gives_numbers_within_the_limits(filling, limits, random):
    numbers = decode(random.bytes(20_000) if filling is None else filling * 20_000, wild_model(random, 1.0, limits))
    assert limits[0] <= numbers.min() <= numbers.max() <= limits[1]


@pytest.mark.parametrize("scale_power", [-2, 0, 3, 8])
@pytest.mark.parametrize("apart", [0, 7, 4000])
def test_the_size_is_what_the_curves_say(scale_power, apart, random):
    def share_below(edges):
        tail = 1 / (1 + (1 + np.abs(edges) / 2.0**scale_power / TAIL_POWER) ** TAIL_POWER)
        return np.where(edges < 0, tail, 1 - tail)

    def chances(values):
        return share_below(values + 0.5) - share_below(values - 0.5)

    numbers = np.rint(random.logistic(apart * (random.random(COUNT) < 0.75), 2.0**scale_power)).astype(np.int64)
    expected = -np.log2(chances(numbers) / 4 + chances(numbers - apart) * 3 / 4).mean()
    assert bits_each(numbers, two_curves(scale_power, apart)) == pytest.approx(expected, rel=0.01)


def test_what_lies_beyond_a_limit_counts_for_the_limit():
    outputs, centres, unit, *_ = two_curves(0, 0)
    assert bits_each(np.full(COUNT, -40), (outputs, centres, unit, -90, -40)) < 0.01
