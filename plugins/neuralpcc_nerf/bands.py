"""What the field sees of the latents at a point: their colour, and how it differs from blurs of several widths."""

from typing import NamedTuple

import numpy as np

from neuralpcc_nerf.colours import Colours
from neuralpcc_nerf.neighbours import nearest_points
from neuralpcc_nerf.tree import COLOUR, COUNT, ENERGY, Numbers, Records, Tree, Triple
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel
from o3d_neuralpcc.coding.layers import Activations, companded
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import (
    LANES,
    Vector,
    convert,
    lane,
    load,
    magnitude,
    maximum,
    minimum,
    spread,
    store,
    store_each,
)

BANDS = 2 * LANES
_OWN, _WIDE, _WIDEST, _ENERGY = 0, 3, 6, 9  # in a point's sample
# Where each run of features starts: four narrow bands and two wide ones of three channels each, and then the others.
_NARROW_BANDS, _WIDE_BANDS, _ROUGHNESS, _GUIDED_CHROMA, _ENERGIES, _BRIGHTNESS = 0, 12, 18, 21, 23, 26
_BLURS = ((_WIDE, 6), (_WIDEST, 48))  # each with the points in the nodes whose neighbours make it
_LEVEL_PARTS, _ENERGY_PARTS, _MOST_PARTS = 64, 256, 2**15 - 1
_CLOSEST, _PIECE_ROWS = 6, 32768


class Bands(NamedTuple):
    """Samples are int16, in parts of a level of colour, to halve their memory."""

    samples: Activations
    blurs: Activations
    around: Numbers
    step: float

    @staticmethod
    def of(tree: Tree, nearest: Numbers, step: float, workers: Workers) -> "Bands":
        """Once the latents are in the tree."""
        count = len(tree.leaves)
        samples, blurs = np.empty((2, count, LANES), np.int16)
        bands = Bands(samples, blurs, nearest_points(tree, nearest, workers), float32(step))
        pieces = [(first, min(first + _PIECE_ROWS, count)) for first in range(0, count, _PIECE_ROWS)]
        workers.map(lambda rows: _sample(bands, tree.records, tree.split_nodes, tree.leaves, nearest, *rows), pieces)
        workers.map(lambda rows: _blur(bands, *rows), pieces)
        return bands

    def at(self, rows: np.ndarray) -> tuple[Colours, Activations]:
        """Those points' colours from the latents alone, and their `BANDS` features."""
        return _describe(self, rows)


@kernel
def _sample(
    bands: Bands, records: Records, split_nodes: Numbers, leaves: Numbers, nearest: Numbers, first: int, stop: int
) -> None:
    (records, split_nodes, nearest), scale = borrow((records, split_nodes, nearest)), bands.step * _LEVEL_PARTS
    sample, last_splits = np.zeros(LANES, np.float32), np.full(len(_BLURS), -1)
    for row in range(first, stop):
        leaf = leaves[row]
        store_each(sample, _OWN, _channels(load(records, leaf * LANES) * scale, COLOUR))
        store_each(sample, _ENERGY, (records[leaf, ENERGY] * _ENERGY_PARTS, records[leaf, ENERGY + 1] * _ENERGY_PARTS))
        for blur in range(len(_BLURS) if len(split_nodes) else 0):
            item, count = _BLURS[blur]
            split = _split_above(records, split_nodes, leaf, count)
            if split == last_splits[blur]:
                break
            last_splits[blur], mean = split, _mean_around(records, split_nodes, nearest, split)
            store_each(sample, item, _channels(mean * scale, COLOUR))
        _store_sample(bands.samples, row, load(sample, 0))


@inline
def _split_above(records: Records, split_nodes: Numbers, node: int, count: int) -> int:
    """That of the smallest ancestor with so many points, or of the root."""
    split = node - 1 >> 1
    while split and records[split_nodes[split], COUNT] < count:
        split = split_nodes[split] - 1 >> 1
    return split


@inline
def _mean_around(records: Records, split_nodes: Numbers, nearest: Numbers, split: int) -> Vector:
    points = records[split_nodes[split], COUNT]
    total = load(records, split_nodes[split] * LANES) * points
    for rank in range(LANES // 2):
        other = nearest[split, rank]
        total, points = total + load(records, other * LANES) * records[other, COUNT], points + records[other, COUNT]
    return total * (float32(1) / points)


@kernel
def _blur(bands: Bands, first: int, stop: int) -> None:
    bands = borrow(bands)
    for row in range(first, stop):
        _store_sample(bands.blurs, row, _mean(bands.samples, bands.around, row, LANES) * _LEVEL_PARTS)


@kernel
def _describe(bands: Bands, rows: np.ndarray) -> tuple[Colours, Activations]:
    """A band is the difference of two blurs. The plain factors only bring each feature to a like size."""
    colours, features = np.empty((len(rows), 3), np.float32), np.empty((len(rows), BANDS), np.int16)
    samples, blurs, around, step = borrow(bands)
    raw, gain = np.zeros(BANDS, np.float32), float32(4) / np.sqrt(step)  # errors grow about as the root of the step
    for number, row in enumerate(rows):
        own, closest = _levels(samples, row), _mean(samples, around, row, _CLOSEST)
        blur, twice = _levels(blurs, row), _mean(blurs, around, row, LANES)
        alike = roughness = with_luma = spread(float32(0))
        likeness = float32(1)
        for rank in range(LANES):
            away = _levels(samples, around[row, rank]) - own
            weight = float32(1) / (float32(1) + gain * gain * float32(0.1) * lane(away, 0) * lane(away, 0))
            alike, likeness, roughness = alike + away * weight, likeness + weight, roughness + magnitude(away)
            centred = away + own - blur
            with_luma += centred * lane(centred, 0)
        # Chroma as it would be if it followed luma here as it does around here.
        guided = with_luma * (lane(own - blur, 0) / (lane(with_luma, 0) + step)) + blur - own
        narrow = (closest - own, blur - closest, twice - blur, alike / likeness)
        for band, difference in enumerate(narrow):
            store_each(raw, _NARROW_BANDS + 3 * band, _channels(difference * (2 * gain), _OWN))
        for item in range(_ROUGHNESS - _WIDE_BANDS):  # a sample's colours follow each other, each wider than the last
            raw[_WIDE_BANDS + item] = (lane(twice, _WIDE + item) - lane(twice, _OWN + item)) * gain
        store_each(raw, _ROUGHNESS, _channels(roughness * (gain / LANES), _OWN))
        store_each(raw, _GUIDED_CHROMA, _channels(guided * (4 * gain), _OWN)[1:])
        store_each(raw, _ENERGIES, (lane(own, _ENERGY), 2 * lane(blur, _ENERGY), 2 * lane(blur, _ENERGY + 1)))
        luma, blue, red = _channels(own, _OWN)
        store_each(raw, _BRIGHTNESS, ((luma - 110) / 16, luma * luma / 2048, blue / 3, red / 3))
        store_each(colours, 3 * number, (luma, blue, red))
        for item in range(0, BANDS, LANES):
            store(features, number * BANDS + item, convert(companded(load(raw, item)), np.int16))
    return colours, features


@inline
def _mean(samples: Activations, around: Numbers, row: int, ranks: int) -> Vector:
    total = spread(np.int32(0))
    for rank in range(ranks):
        total += convert(load(samples, around[row, rank] * LANES), np.int32)
    return convert(total, np.float32) * float32(1 / (ranks * _LEVEL_PARTS))


@inline
def _levels(samples: Activations, row: int) -> Vector:
    return convert(load(samples, row * LANES), np.float32) * (1 / _LEVEL_PARTS)


@inline
def _store_sample(samples: Activations, row: int, parts: Vector) -> None:
    rounded = convert(minimum(maximum(parts, -_MOST_PARTS), _MOST_PARTS) + (_MOST_PARTS + 0.5), np.int32) - _MOST_PARTS
    store(samples, row * LANES, convert(rounded, np.int16))


@inline
def _channels(sample: Vector, item: int) -> Triple:
    return lane(sample, item), lane(sample, item + 1), lane(sample, item + 2)
