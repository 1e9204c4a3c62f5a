"""What the latents' network sees of a split. Colours are in units of the step.

The plain factors only bring each feature to a like size. The shipped model was trained with them.
"""

import numpy as np

from neuralpcc_nerf.kriging import Frame, Room, frame_of, paint
from neuralpcc_nerf.tree import COLOUR, COUNT, EDGE, ENERGY, REFERENCE, SPREAD, Numbers, Records
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel
from o3d_neuralpcc.coding.layers import ONE, Activations, companded
from o3d_neuralpcc.coding.products import aligned_rows
from o3d_neuralpcc.coding.vectors import (
    LANES,
    Vector,
    convert,
    lane,
    load,
    maximum,
    minimum,
    store,
    store_each,
    total,
    where,
)

FEATURES = 7 * LANES
CUES = 4
"""What the encoder tells of each level, as the last features."""
# A split's guides, three channels each: the kriged detail, what the reference adds to it, and the size of both.
GUESS, NEWS, SIZE, GUIDES = 0, 3, 6, 9
# The features are each channel's patch, how well its samples are known, and then scalars that are companded.
_EXPLAINED_AT, _SCALARS_AT = 3 * LANES, 4 * LANES
_SCALARS = FEATURES - _SCALARS_AT
_OF_PATCHES, _OF_NODE, _OF_LATENTS = 0, 18, 30  # where each run of scalars starts; the cues come last
_FINER_SHARE = 0.72  # of a node's points; a neighbour with fewer is taken for a half


def new_room() -> Room:
    squares = aligned_rows(len(Room._fields) * LANES, LANES, np.float32).reshape(-1, LANES, LANES)
    return Room._make([*squares[1:], np.zeros(_SCALARS, np.float32)])


@kernel
def describe(
    records: Records,
    split_nodes: Numbers,
    nearest: Numbers,
    first: int,
    cues: Records,
    room: Room,
    features: Activations,
    guides: Records,
) -> None:
    """Fill a row of `features` and `guides` for each split from `first` on."""
    (records, nearest, features, guides), room = borrow((records, nearest, features, guides)), borrow(room)
    scalars = room.scalars
    scalars[-CUES:] = cues
    for row in range(len(features)):
        node, half, around = split_nodes[first + row], 2 * (first + row) + 1, nearest[first + row]
        frame = frame_of(records, node, half, around, room)
        explained = paint(records, node, half, around, frame, room)
        gain = detail_gain(records, node, half)
        _describe_patches(records, half, gain, room, features, guides, row, scalars)
        _store_linear(features, row * FEATURES + _EXPLAINED_AT, explained * 0.7)
        _describe_node(records, node, half, frame, scalars)
        _describe_latents(records, node, frame, room, scalars)
        for item in range(0, _SCALARS, LANES):
            store(features, row * FEATURES + _SCALARS_AT + item, convert(companded(load(scalars, item)), np.int16))


@inline
def detail_gain(records: Records, node: int, half: int) -> float:
    """Times this, an error in the difference of the halves has the energy of the error that it leaves in the points."""
    return np.sqrt(records[half, COUNT] * records[half + 1, COUNT] / records[node, COUNT])


@inline
def _describe_patches(
    records: Records,
    half: int,
    gain: float,
    room: Room,
    features: Activations,
    guides: Records,
    row: int,
    scalars: Records,
) -> None:
    """Fill the guides, and tell of the patches: their sizes, how the channels go together, and what has changed."""
    for channel in range(3):
        colour, reference = COLOUR + channel, REFERENCE + channel
        expected = room.spare[reference, 1] - room.spare[reference, 0]
        guides[row, GUESS + channel] = gain * (room.spare[colour, 1] - room.spare[colour, 0])
        guides[row, NEWS + channel] = gain * (records[half + 1, reference] - records[half, reference] - expected)
    luma, blue, red = _patch(room, COLOUR) * gain, _patch(room, COLOUR + 1) * gain, _patch(room, COLOUR + 2) * gain
    lumas, blues, reds, news = _mean(luma * luma), _mean(blue * blue), _mean(red * red), guides[row, NEWS]
    size = np.sqrt(lumas + news * news * float32(0.25) + float32(0.003))
    chroma_size = np.sqrt((blues + reds) * float32(0.5) + float32(0.001))
    store_each(guides, row * GUIDES + SIZE, (size, chroma_size, chroma_size))
    per_size, per_chroma_size = float32(1) / size, float32(1) / chroma_size
    _store_linear(features, row * FEATURES, luma * per_size)
    _store_linear(features, row * FEATURES + LANES, blue * per_chroma_size)
    _store_linear(features, row * FEATURES + 2 * LANES, red * per_chroma_size)
    earlier = _patch(room, REFERENCE) * gain
    changes = _mean((luma - earlier) * (luma - earlier))
    chroma_changes = (blue - _patch(room, REFERENCE + 1) * gain, red - _patch(room, REFERENCE + 2) * gain)
    has_reference, per_lumas = float32(scalars[-1] > 0), float32(8) / (lumas + float32(0.01))
    described = (
        32 * size,
        32 * chroma_size,
        6 * guides[row, GUESS] * per_size,
        6 * guides[row, GUESS + 1] * per_chroma_size,
        6 * guides[row, GUESS + 2] * per_chroma_size,
        8 * abs(guides[row, GUESS]),
        8 * (abs(guides[row, GUESS + 1]) + abs(guides[row, GUESS + 2])),
        _mean(luma * blue) * per_lumas,
        _mean(luma * red) * per_lumas,
        8 * _mean(blue * red) / (blues + float32(0.01)),
        6 * news * per_size,
        8 * abs(news),
        16 * (abs(guides[row, NEWS + 1]) + abs(guides[row, NEWS + 2])),
        has_reference * 32 * np.sqrt(changes),
        has_reference
        * 32
        * np.sqrt(_mean(chroma_changes[0] * chroma_changes[0] + chroma_changes[1] * chroma_changes[1])),
        has_reference * 8 * np.sqrt(changes) * per_size,
        8 * _mean(luma * earlier) / (_mean(earlier * earlier) + float32(0.01)),
        has_reference * 6 * gain * (room.spare[REFERENCE, 1] - room.spare[REFERENCE, 0]) * per_size,
    )
    store_each(scalars, _OF_PATCHES, described)


@inline
def _describe_node(records: Records, node: int, half: int, frame: Frame, scalars: Records) -> None:
    """Its size and shape, the latents that made it, and its colour."""
    described = (
        np.sqrt(records[node, COUNT]) - 1,
        8 * (records[half, COUNT] - records[half + 1, COUNT]) / records[node, COUNT],
        8 * frame.length * frame.length,
        8 * records[node, SPREAD] * frame.per_unit * frame.per_unit,
        lane(frame.squares, LANES - 1) * 0.1,
        8 * records[node, ENERGY],
        8 * records[node, ENERGY + 1],
        4 * _edge(records[node, EDGE], records[node, EDGE + 1], records[node, EDGE + 2], frame.forward),
        4 * _edge(records[node, EDGE], records[node, EDGE + 1], records[node, EDGE + 2], frame.sideways),
        records[node, COLOUR],
        abs(records[node, COLOUR + 1]) + abs(records[node, COLOUR + 2]),
        float32(scalars[-1] > 0) * 8 * abs(records[node, COLOUR] - records[node, REFERENCE]),
    )
    store_each(scalars, _OF_NODE, described)


@inline
def _describe_latents(records: Records, node: int, frame: Frame, room: Room, scalars: Records) -> None:
    """What was coded nearby: at this level, which made the smaller neighbours, and at the levels before."""
    near = 2 / (frame.squares + 1)
    near *= near
    is_finer = load(room.items, COUNT * LANES) < records[node, COUNT] * float32(_FINER_SHARE)
    finer, others = where(is_finer, near, 0), where(is_finer, 0, near)
    per_finer, per_other = 16 / (lane(total(finer), 0) + 0.01), 16 / (lane(total(others), 0) + 0.01)
    x, y, z = load(room.items, EDGE * LANES), load(room.items, (EDGE + 1) * LANES), load(room.items, (EDGE + 2) * LANES)
    forward, sideways = _edge(x, y, z, frame.forward), _edge(x, y, z, frame.sideways)
    luma, chroma = load(room.items, ENERGY * LANES), load(room.items, (ENERGY + 1) * LANES)
    abreast = frame.beside * frame.beside / (frame.squares + 0.01)
    described = (
        64 * _mean(finer),
        _sum(finer * luma) * per_finer,
        _sum(others * luma) * per_other,
        _sum(finer * chroma) * per_finer,
        _sum(others * chroma) * per_other,
        32 * _mean(luma),
        32 * _mean(chroma),
        16 * _sum(finer * abreast * forward * forward),
        16 * _sum(near * forward * forward),
        16 * _sum(near * sideways * sideways),
        16 * _sum(finer * abreast * forward),
        16 * _sum(finer * (1 - abreast) * forward),
        16 * _sum(others * forward),
        16 * _sum(finer * sideways * frame.along * frame.beside),
    )
    store_each(scalars, _OF_LATENTS, described)


@inline
def _edge(x: Vector, y: Vector, z: Vector, direction: tuple[float, float, float]) -> Vector:
    return x * direction[0] + y * direction[1] + z * direction[2]


@inline
def _patch(room: Room, item: int) -> Vector:
    return load(room.spare, item * LANES)


@inline
def _sum(values: Vector) -> float:
    return lane(total(values), 0)


@inline
def _mean(values: Vector) -> float:
    return _sum(values) * float32(1 / LANES)


@inline
def _store_linear(features: Activations, at: int, values: Vector) -> None:
    store(features, at, convert(convert(minimum(maximum(values, -8), 8) * ONE, np.int32), np.int16))
