"""The trigonometry that a decoder of `sweep` uses, against NumPy's."""

import numba
import numpy as np

from neuralpcc_sweep.trig import TAU, bearings, direction


@numba.njit
def directions(turns):
    found = np.empty((2, len(turns)))
    for index, turn in enumerate(turns):
        found[0, index], found[1, index] = direction(turn)
    return found


def test_directions_are_right_to_the_last_bits(random):
    turns = np.concatenate([random.uniform(-3, 3, 50_000), np.arange(-32, 33) / 16, [1e6 + 0.3]])
    angles = TAU * (turns - np.rint(turns))
    assert np.abs(directions(turns) - [np.cos(angles), np.sin(angles)]).max() < 1e-15


def test_quarter_turns_are_exact():
    assert directions(np.arange(-1, 4) / 4).tolist() == [[0, 1, 0, -1, 0], [-1, 0, 1, 0, -1]]


def test_bearings_are_right_to_the_last_bits(random):
    x, y = random.normal(size=(2, 50_000)) * 10 ** random.uniform(-12, 12, (2, 50_000))
    assert np.abs(bearings(x, y) - np.arctan2(y, x) / TAU).max() < 5e-16


def test_bearings_on_the_axes_and_at_the_origin():
    x, y = np.array([[1.0, 0, -1, 0, 0], [0, 1, 0, -1, 0]])
    assert np.abs(bearings(x, y) - [0, 0.25, 0.5, -0.25, 0]).max() < 5e-16
