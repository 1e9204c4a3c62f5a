"""What the encoder asks of each latent.

At first that is the true detail. But a detail also steers the prediction of finer ones that get no latent, so after a
trial walk each target moves against the gradient of the error that it causes through them.
"""

import numpy as np

from neuralpcc_nerf.features import detail_gain, new_room
from neuralpcc_nerf.kriging import Room, frame_of, paint, weigh_neighbours
from neuralpcc_nerf.latents import Latents
from neuralpcc_nerf.tree import COLOUR, COUNT, Numbers, Records
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.coding.wire import Writer

_DAMPING, _STEEPEST = 0.5, 2.0
_STIFFNESS = 0.5  # the curvature of the error that a detail causes through finer ones, over that of its own
_PIECE_SPLITS = 16384


def write_latents(latents: Latents, colours: Records, trials: int) -> bytes:
    """The tree is left with the colours that they decode to."""
    source, stream = latents.tree.means(colours), IntegerStream()
    targets = details_of(latents.tree.records, latents.tree.split_nodes, source)
    if trials and len(targets):
        _improve(latents, source, targets, trials)
    latents.write(source, targets, stream)
    return stream.finish_before(Writer())


def _improve(latents: Latents, source: Records, targets: Records, trials: int) -> None:
    tree, chosen = latents.tree, list[Records]()
    nodes = tree.records, tree.split_nodes, latents.nearest
    details, weights = targets.copy(), np.empty((len(targets), LANES), np.float32)
    pieces = range(0, len(weights), _PIECE_SPLITS)
    latents.workers.map(lambda first: _weigh(*nodes, first, new_room(), weights[first:][:_PIECE_SPLITS]), pieces)
    for _ in range(trials):
        chosen.clear()
        latents.write(source, targets, IntegerStream(), lambda features, guides, its: chosen.append(its))
        decoded = details_of(tree.records, tree.split_nodes, tree.records[:, COLOUR : COLOUR + 3])
        _steer(*nodes, weights, details, decoded, np.concatenate(chosen), targets)


@kernel
def details_of(records: Records, split_nodes: Numbers, colours: Records) -> Records:
    """Of each split, given each node's colour."""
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
        node, half, around = split_nodes[first + row], 2 * (first + row) + 1, nearest[first + row]
        paint(records, node, half, around, frame_of(records, node, half, around, room), room)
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
    targets: Records,
) -> None:
    """Carry the gradient up the tree, through the kriging alone, and move the targets."""
    by_colour = np.zeros((len(records), 3), np.float32)
    for split in range(len(split_nodes) - 1, -1, -1):
        node, half = split_nodes[split], 2 * split + 1
        gain, share = detail_gain(records, node, half), records[half, COUNT] / records[node, COUNT]
        stiffness = _STIFFNESS * min((records[node, COUNT] - 2) / 6, 1)  # the finest details steer nothing
        for channel in range(3):
            first, second = by_colour[half, channel], by_colour[half + 1, channel]
            miss = decoded[split, channel] - details[split, channel]
            by_detail = min(max((second * share - first * (1 - share)) / gain, -_STEEPEST), _STEEPEST)
            best = details[split, channel] + (stiffness * miss - by_detail / 2) / (1 + stiffness)
            targets[split, channel] += (best - targets[split, channel]) * _DAMPING
            by_colour[node, channel] += first + second
            if chosen[split, channel] == 0:  # a latent would absorb a change of the prediction
                for rank in range(LANES):
                    by_neighbour = (2 * miss + by_detail) * gain * weights[split, rank]
                    by_colour[nearest[split, rank], channel] += by_neighbour
                    by_colour[node, channel] -= by_neighbour
