"""Whole numbers under tables that learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

INTEGERS = st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1)


def reopened(stream, head=None):
    """A stream that reads what was written, the head, and the size in bits."""
    data = stream.finish_before(head or Writer())
    reader = Reader(data)
    return IntegerStream(reader.block()), reader, 8 * len(data)


def bits_each(values, contexts=None):
    """After checking that they come back."""
    stream = IntegerStream()
    stream.write(values, contexts)
    stream, _, bits = reopened(stream)
    assert np.array_equal(stream.read(len(values), contexts), values)
    return bits / len(values)


@given(st.lists(st.lists(INTEGERS, max_size=40), max_size=5))
def test_runs_round_trip(runs):
    stream = IntegerStream()
    for run in runs:
        stream.write(run)
    stream, _, _ = reopened(stream)
    assert [stream.read(len(run)).tolist() for run in runs] == runs


def test_the_edges_of_every_length_round_trip():
    edges = [sign * 2**power + step for power in range(64) for sign in (1, -1) for step in (-1, 0, 1)]
    assert bits_each(np.array([edge for edge in edges if -(2**63) <= edge < 2**63])) < 64


def test_noise_in_every_bit_fits_the_room_and_grows_little(random):
    assert bits_each(random.integers(-(2**63), 2**63, 20_000)) < 65


def test_a_constant_costs_next_to_nothing():
    assert bits_each(np.full(50_000, 3)) < 0.01


def test_the_size_is_near_the_entropy(random):
    chances = np.array([0.05, 0.15, 0.6, 0.15, 0.05])
    assert bits_each(random.choice(5, 50_000, p=chances) - 2) < 1.02 * -(chances * np.log2(chances)).sum()


def test_contexts_keep_their_own_tables(random):
    contexts = random.integers(4, size=20_000)
    assert bits_each(contexts - 2, contexts) < 0.05 < 1.9 < bits_each(contexts - 2)


@given(st.lists(st.just(0) | INTEGERS, min_size=1, max_size=60))
def test_sparse_numbers_round_trip(values):
    stream, head = IntegerStream(), Writer()
    stream.write_sparse(head, np.array(values, np.int64))
    stream, head, _ = reopened(stream, head)
    assert stream.read_sparse(head, len(values)).tolist() == values
    head.finish()


@given(st.binary(max_size=200), st.integers(1, 100))
def test_any_data_gives_places_in_range(data, count):
    places = IntegerStream(data).read_places(Reader(bytes([count])), count)
    assert len(places) == count
    assert 0 <= places.min() <= places.max() < count


def test_more_places_than_rows_is_an_error():
    with pytest.raises(DamagedFileError):
        IntegerStream(b"").read_places(Reader(bytes([6])), 5)
