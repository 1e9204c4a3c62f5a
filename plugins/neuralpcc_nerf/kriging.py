"""Paints a small patch around a split from its neighbours' colours, as their best linear estimate (kriging).

The patch lies in the surface, along the split, and its unit is the size of the node. So the network sees every split of
every cloud alike. The expected squared difference between two cells' colours is taken to grow with their distance.
"""

from typing import NamedTuple

import numpy as np

from neuralpcc_nerf.tree import COLOUR, COUNT, REFERENCE, SPREAD, Numbers, Records, Triple, X, Y, Z
from o3d_neuralpcc.coding.jit import float32, inline, uint64
from o3d_neuralpcc.coding.squares import transpose
from o3d_neuralpcc.coding.vectors import (
    LANE_NUMBERS,
    LANES,
    Vector,
    lane,
    largest,
    load,
    maximum,
    minimum,
    spread,
    sqrt,
    store,
    where,
)

# The patch's samples, along the split and beside it. The first two stand for the halves.
_ALONG = np.array([0, 0, -0.5, 0.5, -0.5, 0.5, -1.5, 1.5, -1.5, 1.5, -1.5, 1.5, -2.6, 2.6, 0, 0], np.float32)
_BESIDE = np.array([0, 0, -1.2, -1.2, 1.2, 1.2, 0, 0, -1.2, -1.2, 1.2, 1.2, 0, 0, -2.4, 2.4], np.float32)
_FURTHEST = 100.0
_BLUR, _NOISE = np.float32(0.3), np.float32(0.015)  # added to each cell's spread, and to each colour's variance


class Room(NamedTuple):
    """Square tables of `LANES`, and a row of features."""

    items: Records
    """For each item of a record, the neighbours' values."""
    spare: Records
    between: Records
    factors: Records
    to_samples: Records
    colours: Records
    scalars: Records


class Frame(NamedTuple):
    """Where the neighbours lie from the node, in its own unit."""

    along: Vector
    beside: Vector
    squares: Vector
    forward: Triple
    sideways: Triple
    length: float
    per_unit: float


@inline
def frame_of(records: Records, node: int, first: int, nearest: Numbers, room: Room) -> Frame:
    """Also fill `room.items`, whose positions are then in the frame's unit, from the node."""
    for rank in range(LANES):
        store(room.spare, rank * LANES, load(records, nearest[rank] * LANES))
    transpose(room.spare, 0, LANES, room.items, 0, LANES)
    step = load(records, (first + 1) * LANES) - load(records, first * LANES)
    step_square = lane(step, X) * lane(step, X) + lane(step, Y) * lane(step, Y) + lane(step, Z) * lane(step, Z)
    x, y, z = (
        load(room.items, X * LANES) - records[node, X],
        load(room.items, Y * LANES) - records[node, Y],
        load(room.items, Z * LANES) - records[node, Z],
    )
    typical = min(lane(x * x + y * y + z * z, 3), float32(16) * step_square + float32(1))
    per_unit = float32(1) / np.sqrt(typical * float32(0.25) + step_square * float32(0.25) + float32(0.01))
    x, y, z = _within(x * per_unit), _within(y * per_unit), _within(z * per_unit)
    for item, values in enumerate((x, y, z, _within(load(room.items, SPREAD * LANES) * (per_unit * per_unit)))):
        store(room.items, item * LANES, values)
    length = np.sqrt(step_square) + float32(1e-4)
    u, v, w = lane(step, X) / length, lane(step, Y) / length, lane(step, Z) / length
    squares, along = x * x + y * y + z * z, x * u + y * v + z * w
    x, y, z = x - along * u, y - along * v, z - along * w
    # The surface runs toward the neighbour that lies nearest and most nearly abreast.
    abreast = (x * x + y * y + z * z) / ((squares + 1) * (squares + 1))
    abreast = where(abreast == largest(abreast), load(LANE_NUMBERS, 0), 0)
    rank = lane(largest(abreast), 0)
    p, q, r = lane(x, rank), lane(y, rank), lane(z, rank)
    per_side = float32(1) / np.sqrt(p * p + q * q + r * r + float32(1e-4))
    p, q, r = p * per_side, q * per_side, r * per_side
    return Frame(along, x * p + y * q + z * r, squares, (u, v, w), (p, q, r), length * per_unit, per_unit)


@inline
def paint(records: Records, node: int, first: int, nearest: Numbers, frame: Frame, room: Room) -> Vector:
    """Leave in `room.spare` each colour item's patch, less the node's own. Return how well each sample is known."""
    lanes, per_square = load(LANE_NUMBERS, 0), frame.per_unit * frame.per_unit
    own, share = (
        min(records[node, SPREAD] * per_square, float32(_FURTHEST)),
        records[first, COUNT] / records[node, COUNT],
    )
    along = where(lanes < 2, (where(lanes == 0, spread(share) - 1, share)) * frame.length, load(_ALONG, 0))
    beside = load(_BESIDE, 0)
    sample_spread = max(own - share * (float32(1) - share) * frame.length * frame.length, float32(0))
    own, spreads = own + _BLUR, load(room.items, SPREAD * LANES) + _BLUR
    sample_squares = along * along + beside * beside + (sample_spread + _BLUR)
    from_node, samples_from_node = sqrt(frame.squares + spreads + own), sqrt(sample_squares + own)
    within_node = lane(sqrt(spread(own + own)), 0)
    x, y, z = load(room.items, X * LANES), load(room.items, Y * LANES), load(room.items, Z * LANES)
    explained = luma = blue = red = reference_luma = reference_blue = reference_red = spread(float32(0))
    for rank in range(LANES):
        dx, dy, dz = x - room.items[X, rank], y - room.items[Y, rank], z - room.items[Z, rank]
        its_spread, shared = lane(spreads, rank), lane(from_node, rank) - within_node
        between = from_node + shared - sqrt(dx * dx + dy * dy + dz * dz + spreads + its_spread)
        crossed = along * lane(frame.along, rank) + beside * lane(frame.beside, rank)
        apart = maximum(sample_squares - crossed - crossed + (lane(frame.squares, rank) + its_spread), _BLUR)
        to_samples = samples_from_node + shared - sqrt(apart)
        colours = load(records, nearest[rank] * LANES) - load(records, node * LANES)
        colours = where(lanes > COLOUR - 1, colours, 0)
        # One row of an LDL factorisation: take out what the nearer neighbours have told already.
        for nearer in range(rank):
            factor = room.factors[uint64(nearer), uint64(rank)]
            between -= load(room.between, nearer * LANES) * factor
            to_samples -= load(room.to_samples, nearer * LANES) * factor
            colours -= load(room.colours, nearer * LANES) * factor
        per_pivot = float32(1) / (max(lane(between, rank), float32(0)) + _NOISE)
        store(room.between, rank * LANES, between)
        store(room.factors, rank * LANES, between * per_pivot)
        store(room.to_samples, rank * LANES, to_samples)
        store(room.colours, rank * LANES, colours)
        gains = to_samples * per_pivot
        explained += gains * to_samples
        luma, blue = luma + gains * room.colours[rank, COLOUR], blue + gains * room.colours[rank, COLOUR + 1]
        red, reference_luma = (
            red + gains * room.colours[rank, COLOUR + 2],
            reference_luma + gains * room.colours[rank, REFERENCE],
        )
        reference_blue += gains * room.colours[rank, REFERENCE + 1]
        reference_red += gains * room.colours[rank, REFERENCE + 2]
    for item, patch in enumerate((luma, blue, red, reference_luma, reference_blue, reference_red)):
        store(room.spare, (COLOUR + item) * LANES, minimum(maximum(patch, -1e4), 1e4))
    return explained


@inline
def weigh_neighbours(room: Room, weights: Records) -> None:
    """After `paint`: what each neighbour's colour, less the node's, adds to the difference of the halves."""
    for rank in range(LANES - 1, -1, -1):
        weight = (room.to_samples[rank, 1] - room.to_samples[rank, 0]) / (max(room.between[rank, rank], 0) + _NOISE)
        for farther in range(rank + 1, LANES):
            weight -= room.factors[rank, farther] * weights[farther]
        weights[rank] = weight


@inline
def _within(offsets: Vector) -> Vector:
    return minimum(maximum(offsets, -_FURTHEST), _FURTHEST)
