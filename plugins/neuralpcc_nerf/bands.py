"""What the field sees of the latents at a point: their colour, and how it differs from blurs of several widths."""

import numpy as np

from neuralpcc_nerf.colours import Colours
from neuralpcc_nerf.tree import COLOUR, COUNT, ENERGY, Numbers, Records, Tree
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.layers import Activations, companded
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import LANES, Vector, convert, lane, load, magnitude, spread, store, store_each

BANDS = 2 * LANES
_OWN, _WIDE, _WIDEST, _ENERGY = 0, 3, 6, 9  # in a point's sample
_WIDE_COUNT, _WIDEST_COUNT = 6, 48  # the points in the nodes whose neighbours make those blurs
_CLOSEST, _PIECE_ROWS = 6, 32768


def latent_bands(tree: Tree, nearest: Numbers, step: float, workers: Workers) -> tuple[Colours, Activations]:
    """Each point's colour from the latents alone, and its `BANDS` features."""
    count = len(tree.leaves)
    samples, blurs = np.zeros((2, count, LANES), np.float32)
    around, features = np.empty((count, LANES), np.int32), np.empty((count, BANDS), np.int16)
    _widen(tree.records, tree.spans, nearest, samples)
    pieces = [(first, min(first + _PIECE_ROWS, count)) for first in range(0, count, _PIECE_ROWS)]
    workers.map(lambda rows: _sample(tree.records, tree.spans, tree.leaves, nearest, samples, around, *rows), pieces)
    workers.map(lambda rows: _blur(samples, around, blurs, *rows), pieces)
    workers.map(lambda rows: _describe(samples, blurs, around, float32(step), features, *rows), pieces)
    return samples[:, _OWN : _OWN + 3] * np.float32(step), features


@kernel
def _widen(records: Records, spans: Numbers, nearest: Numbers, samples: Records) -> None:
    records, spans, nearest, samples = borrow((records, spans, nearest, samples))
    for node in range(len(records)):
        for item, count in ((_WIDE, _WIDE_COUNT), (_WIDEST, _WIDEST_COUNT)):
            # Nodes come after their ancestors, so the smallest that is large enough has the last word.
            if count <= spans[node, 1] - spans[node, 0] < 3 * count or node == 0:
                blur, points = load(records, node * LANES) * records[node, COUNT], records[node, COUNT]
                for rank in range(LANES // 2):
                    other = nearest[node, rank]
                    blur, points = (
                        blur + load(records, other * LANES) * records[other, COUNT],
                        points + records[other, COUNT],
                    )
                for row in range(spans[node, 0], spans[node, 1]):
                    store_each(samples, row * LANES + item, _channels(blur / points, COLOUR))


@kernel
def _sample(
    records: Records,
    spans: Numbers,
    leaves: Numbers,
    nearest: Numbers,
    samples: Records,
    around: Numbers,
    first: int,
    stop: int,
) -> None:
    records, samples = borrow((records, samples))
    for row in range(first, stop):
        leaf = leaves[row]
        store_each(samples, row * LANES + _OWN, _channels(load(records, leaf * LANES), COLOUR))
        store_each(samples, row * LANES + _ENERGY, (records[leaf, ENERGY], records[leaf, ENERGY + 1]))
        for rank in range(LANES):
            around[row, rank] = spans[uint64(nearest[leaf, rank]), 0]


@kernel
def _blur(samples: Records, around: Numbers, blurs: Records, first: int, stop: int) -> None:
    samples, around = borrow((samples, around))
    for row in range(first, stop):
        store(blurs, row * LANES, _mean(samples, around, row, LANES))


@kernel
def _describe(
    samples: Records, blurs: Records, around: Numbers, step: float, features: Activations, first: int, stop: int
) -> None:
    samples, blurs, around = borrow((samples, blurs, around))
    raw, gain = np.zeros(BANDS, np.float32), float32(4) * np.sqrt(step)
    for row in range(first, stop):
        own, closest = load(samples, row * LANES), _mean(samples, around, row, _CLOSEST)
        blur, twice = load(blurs, row * LANES), _mean(blurs, around, row, LANES)
        alike = roughness = with_luma = spread(float32(0))
        likeness = float32(1)
        for rank in range(LANES):
            away = load(samples, around[row, rank] * LANES) - own
            weight = float32(1) / (float32(1) + gain * gain * float32(0.1) * lane(away, 0) * lane(away, 0))
            alike, likeness, roughness = alike + away * weight, likeness + weight, roughness + magnitude(away)
            centred = away + own - blur
            with_luma += centred * lane(centred, 0)
        # Chroma as it would be if it followed luma here as it does around here.
        guided = with_luma * (lane(own - blur, 0) / (lane(with_luma, 0) + float32(16) / (gain * gain))) + blur - own
        luma, blue, red = _channels(twice, _OWN)
        wide, widest = _channels(twice, _WIDE), _channels(twice, _WIDEST)
        store_each(
            raw, 0, _channels((closest - own) * (2 * gain), _OWN) + _channels((blur - closest) * (2 * gain), _OWN)
        )
        store_each(
            raw, 6, _channels((twice - blur) * (2 * gain), _OWN) + _channels(alike * (2 * gain / likeness), _OWN)
        )
        store_each(raw, 12, ((wide[0] - luma) * gain, (wide[1] - blue) * gain, (wide[2] - red) * gain))
        store_each(raw, 15, ((widest[0] - wide[0]) * gain, (widest[1] - wide[1]) * gain, (widest[2] - wide[2]) * gain))
        store_each(raw, 18, _channels(roughness * (gain / LANES), _OWN) + _channels(guided * (4 * gain), _OWN)[1:])
        store_each(raw, 23, (4 * lane(own, _ENERGY), 8 * lane(blur, _ENERGY), 8 * lane(blur, _ENERGY + 1)))
        luma, blue, red = _channels(own * step, _OWN)
        store_each(raw, 26, ((luma - 110) / 16, luma * luma / 2048, blue / 3, red / 3))
        for item in range(0, BANDS, LANES):
            store(features, row * BANDS + item, convert(companded(load(raw, item)), np.int16))


@inline
def _mean(samples: Records, around: Numbers, row: int, ranks: int) -> Vector:
    total = load(samples, around[row, 0] * LANES)
    for rank in range(1, ranks):
        total += load(samples, around[row, rank] * LANES)
    return total * float32(1 / ranks)


@inline
def _channels(sample: Vector, item: int) -> tuple[float, float, float]:
    return lane(sample, item), lane(sample, item + 1), lane(sample, item + 2)
