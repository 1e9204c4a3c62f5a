"""A linear filter that differs from place to place, and so follows a weave or a camera's own pattern.

Each point takes the mean of its neighbours' taps, and hands them on after one step of normalised least mean squares.
"""

from neuralpcc_predictive.lanes import get, put, within, zeros
from neuralpcc_predictive.learner import Singles
from neuralpcc_predictive.nearest import Slots
from neuralpcc_predictive.strand import MOST_CHANNELS
from o3d_neuralpcc.coding.jit import inline, uint64
from o3d_neuralpcc.coding.squares import transpose
from o3d_neuralpcc.coding.vectors import LANES, Vector

TAPS = LANES
KEPT_SLOTS = 2**15
"""A neighbour that is older gives some other point's taps, which costs only bits."""
_FIRST_RANK, _END_RANK = 2, 14  # the nearest two have just fitted their own noise
_RATE, _LEAST_ENERGY, _MOST_ERROR, _MOST_TAP = 1.0, 2.0, 2.0, 8.0


@inline
def inherit(taps: Singles, kept: Singles, nearest: Slots, first_slot: int, channel: int) -> None:
    for number in range(LANES):
        total = zeros()
        for rank in range(_FIRST_RANK, _END_RANK):
            total += get(kept, (nearest[uint64(first_slot + number), rank] & KEPT_SLOTS - 1) * MOST_CHANNELS + channel)
        put(taps, number, total * (1 / (_END_RANK - _FIRST_RANK)))
    transpose(taps, 0, LANES, taps, 0, LANES)


@inline
def filtered(taps: Singles, inputs: Singles) -> Vector:
    total = zeros()
    for tap in range(TAPS):
        total += get(taps, tap) * get(inputs, tap)
    return within(total, 64)


@inline
def hand_on(taps: Singles, inputs: Singles, wanted: Vector, kept: Singles, first_slot: int, channel: int) -> None:
    energy = zeros() + _LEAST_ENERGY
    for tap in range(TAPS):
        energy += get(inputs, tap) * get(inputs, tap)
    step = within(wanted - filtered(taps, inputs), _MOST_ERROR) * _RATE / energy
    for tap in range(TAPS):
        put(taps, tap, within(get(taps, tap) + step * get(inputs, tap), _MOST_TAP))
    transpose(taps, 0, LANES, kept, (first_slot % KEPT_SLOTS * MOST_CHANNELS + channel) * TAPS, MOST_CHANNELS * TAPS)
