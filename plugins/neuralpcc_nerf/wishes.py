"""What the encoder asks of each latent.

At first that is the true detail. But a detail also steers the prediction of finer ones that get no latent, so after a
trial walk each target moves against the gradient of the error that it causes through them.
"""

import numpy as np

from neuralpcc_nerf.features import detail_gain, new_room
from neuralpcc_nerf.kriging import Room, frame_of, paint, weigh_neighbours
from neuralpcc_nerf.latents import Latents
from neuralpcc_nerf.symbols import TARGET, WISHES, WORTH
from neuralpcc_nerf.tree import COLOUR, COUNT, Numbers, Records, Tree
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.coding.wire import Writer

BIT_WORTH = 0.13
"""The squared error, in steps, that is as bad as one more bit."""

_TRIALS, _DAMPING = 2, 0.5
_STIFFNESS = 0.5  # the curvature of the error that a detail causes through finer ones, over that of its own
_PIECE_SPLITS = 16384


def write_latents(latents: Latents, colours: Records) -> bytes:
    """The tree is left with the colours that they decode to."""
    tree, chosen = latents.tree, list[Records]()
    source = tree.means(colours)
    wishes = true_wishes(tree, source)
    details, weights = wishes[:, TARGET:WORTH].copy(), np.empty((len(wishes), LANES), np.float32)

    def weigh(first: int) -> None:
        _weigh(tree.records, tree.split_nodes, latents.nearest, first, new_room(), weights[first:][:_PIECE_SPLITS])

    latents.workers.map(weigh, range(0, len(weights), _PIECE_SPLITS))
    for _ in range(_TRIALS if len(wishes) else 0):
        chosen.clear()
        latents.write(source, wishes, IntegerStream(), lambda features, guides, its: chosen.append(its))
        decoded = _details(tree.records, tree.split_nodes, np.ascontiguousarray(tree.records[:, COLOUR : COLOUR + 3]))
        _steer(
            tree.records,
            tree.split_nodes,
            latents.nearest,
            weights,
            details,
            decoded,
            np.concatenate(chosen),
            wishes,
            _STIFFNESS,
            _DAMPING,
        )
    stream = IntegerStream()
    latents.write(source, wishes, stream)
    return stream.finish_before(Writer())


def true_wishes(tree: Tree, source: Records) -> Records:
    """`source` has each node's true colour."""
    wishes = np.full((len(tree.split_nodes), WISHES), BIT_WORTH, np.float32)
    wishes[:, TARGET:WORTH] = _details(tree.records, tree.split_nodes, source)
    return wishes


@kernel
def _details(records: Records, split_nodes: Numbers, colours: Records) -> Records:
    details = np.empty((len(split_nodes), 3), np.float32)
    for split, node in enumerate(split_nodes):
        gain = detail_gain(records, node, 2 * split + 1)
        for channel in range(3):
            details[split, channel] = gain * (colours[2 * split + 2, channel] - colours[2 * split + 1, channel])
    return details


@kernel
def _weigh(records: Records, split_nodes: Numbers, nearest: Numbers, first: int, room: Room, weights: Records) -> None:
    (records, nearest, weights), room = borrow((records, nearest, weights)), borrow(room)
    for row in range(len(weights)):
        node, half = split_nodes[first + row], 2 * (first + row) + 1
        paint(records, node, half, nearest[node], frame_of(records, node, half, nearest[node], room), room)
        weigh_neighbours(room, weights[row])


@kernel
def _steer(
    records: Records,
    split_nodes: Numbers,
    nearest: Numbers,
    weights: Records,
    details: Records,
    decoded: Records,
    chosen: Records,
    wishes: Records,
    _STIFFNESS,
    _DAMPING,
) -> None:
    """Carry the gradient up the tree, through the kriging alone, and move the targets."""
    by_colour = np.zeros((len(records), 3), np.float32)
    for split in range(len(split_nodes) - 1, -1, -1):
        node, half = split_nodes[split], 2 * split + 1
        gain, share = detail_gain(records, node, half), records[half, COUNT] / records[node, COUNT]
        stiffness = _STIFFNESS * min((records[node, COUNT] - 2) / 6, 1)  # the finest details steer nothing
        for channel in range(3):
            first, second, miss = (
                by_colour[half, channel],
                by_colour[half + 1, channel],
                decoded[split, channel] - details[split, channel],
            )
            by_detail = (second * share - first * (1 - share)) / gain
            best = details[split, channel] + (stiffness * miss - by_detail / 2) / (1 + stiffness)
            wishes[split, TARGET + channel] += (best - wishes[split, TARGET + channel]) * _DAMPING
            by_colour[node, channel] += first + second
            if chosen[split, channel] == 0:  # a latent would absorb a change of the prediction
                for rank in range(LANES):
                    by_neighbour = (2 * miss + by_detail) * gain * weights[split, rank]
                    by_colour[nearest[node, rank], channel] += by_neighbour
                    by_colour[node, channel] -= by_neighbour
