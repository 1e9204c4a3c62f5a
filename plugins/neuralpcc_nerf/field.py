"""The field, exactly: a network gives each point odds for the table's entries, and their blend is its colour.

With latents, the softmax has one more entry: their own colour at that point, as the network corrects it. The table's
entries then also lose odds by their distance from it.
"""

from collections.abc import Sequence

import numpy as np

from neuralpcc_nerf.bands import Bands
from neuralpcc_nerf.colours import Colours, mixed
from neuralpcc_nerf.fourier import fourier_features, frequency_matrix
from neuralpcc_nerf.group import Group
from neuralpcc_nerf.space import Cells
from neuralpcc_nerf.weights import Matrix
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.distributions import power_of_half
from o3d_neuralpcc.coding.jit import float32, inline, kernel
from o3d_neuralpcc.coding.layers import ONE, Activations, Chain, Layer
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.vectors import (
    LANE_NUMBERS,
    LANES,
    Vector,
    convert,
    lane,
    largest,
    load,
    maximum,
    minimum,
    spread,
    store,
    store_each,
    total,
    where,
)
from o3d_neuralpcc.errors import DamagedFileError, Error
from o3d_neuralpcc.luma import TO_LUMA

CORRECTIONS, OWN_ODDS, SHARPNESS = 0, 3, 4  # in the vector of outputs after the table's
OWN_LEAD = 10.0
"""Added to the own colour's odds, as a power of 2, so that a network of zeros changes next to nothing."""
_HOPELESS, _PIECE_ROWS = -100.0, 4096


class Field:
    """Of one frame. It needs `cells` if it has frequencies, and `bands` if it has latents."""

    def __init__(self, group: Group, count: int, cells: Cells | None, bands: Bands | None) -> None:
        self.group, self._count, self._cells, self._bands = group, count, cells, bands
        self.table = mixed(group.table.astype(np.float32), TO_LUMA)
        self.unit = np.sqrt(np.float32(group.step)) / 2
        """Of a correction. Errors grow about as the root of the step does."""
        self._frequencies = frequency_matrix(group.shape.frequencies, group.shape.bandwidth, group.seed)

    def inputs(self, rows: np.ndarray) -> tuple[Colours, Activations]:
        """The latents' own colours, which may have no columns, and what the network is given."""
        nothing = np.empty((len(rows), 0), np.int16)
        own, features = self._bands.at(rows) if self._bands else (nothing.astype(np.float32), nothing)
        if self._cells is None:
            return own, features
        return own, np.hstack([features, fourier_features(self._cells.take(rows, axis=0), self._frequencies)])

    def colours(self, layers: Sequence[np.ndarray], workers: Workers) -> Colours:
        """Each point's luma and chroma."""
        try:
            chain = Chain([Layer.quantise(layer[None, :-1], layer[-1:], layer is not layers[-1]) for layer in layers])
        except Error as error:
            raise DamagedFileError(str(error)) from None
        table, size = np.zeros((3, self.group.entries), np.float32), len(self.table)
        table[:, :size] = self.table.T

        def blend(first: int) -> Colours:
            own, features = self.inputs(np.arange(first, min(first + _PIECE_ROWS, self._count)))
            outputs = chain(features, np.empty(0, np.uint8))
            return _blend(outputs, own, table, size, self.unit, self.group.takes_likeliest)

        return np.concatenate(workers.map(blend, range(0, self._count, _PIECE_ROWS)))


def intra_layers(group: Group) -> list[np.ndarray]:
    return [matrix.values for matrix in group.layers]


def inter_layers(group: Group) -> list[np.ndarray]:
    """The INTRA network, with an add-on layer that starts as the identity before its softmax layer."""
    *features, softmax = intra_layers(group)
    return [*features, np.eye(group.shape.width + 1, group.shape.width), softmax]


def changed(layers: Sequence[np.ndarray], changes: Sequence[Matrix]) -> list[np.ndarray]:
    """The changes apply to the last layers."""
    kept = len(layers) - len(changes)
    return [*layers[:kept], *(layer + change.values for layer, change in zip(layers[kept:], changes, strict=True))]


@kernel
def _blend(
    outputs: Activations, own: Colours, table: Colours, size: int, unit: float, takes_likeliest: bool
) -> Colours:
    colours, entries = np.empty((len(outputs), 3), np.float32), table.shape[1]
    odds, (outputs, table) = np.empty(entries, np.float32), borrow((outputs, table))
    for row in range(len(outputs)):
        luma = blue = red = sharpness = float32(0)
        own_odds = float32(2 * _HOPELESS)
        if own.shape[1]:
            extras = convert(load(outputs, row * outputs.shape[1] + entries), np.float32) * (1 / ONE)
            luma, blue = (
                own[row, 0] + lane(extras, CORRECTIONS) * unit,
                own[row, 1] + lane(extras, CORRECTIONS + 1) * unit,
            )
            red, own_odds = (
                own[row, 2] + lane(extras, CORRECTIONS + 2) * unit,
                lane(extras, OWN_ODDS) + float32(OWN_LEAD),
            )
            sharpness = (lane(extras, SHARPNESS) + float32(1)) / (float32(8) * unit)
        best = spread(own_odds)
        for first in range(0, entries, LANES):
            y, u, v = (
                load(table, first) - luma,
                load(table, entries + first) - blue,
                load(table, 2 * entries + first) - red,
            )
            theirs = convert(load(outputs, row * outputs.shape[1] + first), np.float32) * (1 / ONE)
            theirs = maximum(theirs - (y * y + u * u + v * v) * (sharpness * sharpness), _HOPELESS)
            store(odds, first, where(load(LANE_NUMBERS, 0) + first < size, theirs, 3 * _HOPELESS))
            best = maximum(best, load(odds, first))
        best = largest(best)
        if takes_likeliest:
            entry = odds.argmax()
            likeliest = table[0, entry], table[1, entry], table[2, entry]
            store_each(colours, 3 * row, likeliest if odds[entry] > own_odds else (luma, blue, red))
            continue
        weights = ys = us = vs = spread(float32(0))
        for first in range(0, entries, LANES):
            shares = _shares(best - load(odds, first))
            weights, ys = weights + shares, ys + shares * load(table, first)
            us, vs = us + shares * load(table, entries + first), vs + shares * load(table, 2 * entries + first)
        share = lane(_shares(best - own_odds), 0)
        per_weight = float32(1) / (lane(total(weights), 0) + share)
        blended = lane(total(ys), 0) + share * luma, lane(total(us), 0) + share * blue, lane(total(vs), 0) + share * red
        store_each(colours, 3 * row, (blended[0] * per_weight, blended[1] * per_weight, blended[2] * per_weight))
    return colours


@inline
def _shares(behind: Vector) -> Vector:
    """Of entries whose odds are this far behind the best."""
    return convert(power_of_half(convert(minimum(behind, 32) * ONE, np.int32)), np.float32)
