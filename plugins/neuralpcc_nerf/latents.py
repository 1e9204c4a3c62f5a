"""The multi-resolution latents: one walk down the tree that encodes, decodes and gathers examples for training."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neuralpcc_nerf.features import CUES, FEATURES, GUIDES, describe, new_room
from neuralpcc_nerf.symbols import CHOSEN, MOST_WORDS, OUTPUTS, code_splits
from neuralpcc_nerf.tree import COLOUR, COUNT, REFERENCE, Numbers, Records, Tree
from o3d_neuralpcc.coding.distributions import rough_log2
from o3d_neuralpcc.coding.integers import MOST_INTEGER_WORDS, IntegerStream
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.layers import Chain
from o3d_neuralpcc.coding.threads import Workers

_BLOCK_ROWS, _PIECE_ROWS = 16384, 1024
_CUE_PARTS, _CUE_LIMIT, _FEWEST_CUED = 3, 40, 200  # a cue is in thirds of a power of two; a small level has none
_CUE_SHIFTS = [5, 6, 4]  # bring the cues to the size of the other features
_NO_CHOICES = np.empty(0, np.uint8)

Witness = Callable[[np.ndarray, Records, Records], None]
"""Called with some splits' features, guides, and what was chosen for them."""


@dataclass
class Latents:
    """One frame's. The colours, in units of the step, end up in the tree's records."""

    tree: Tree
    nearest: Numbers
    network: Chain
    workers: Workers
    reference: Records | None = None
    """Each point's colour as the frame before suggests it."""

    def __post_init__(self) -> None:
        if self.reference is not None:
            self.tree.records[:, REFERENCE : REFERENCE + 3] = self.tree.means(self.reference)

    def write(self, source: Records, targets: Records, stream: IntegerStream, witness: Witness | None = None) -> None:
        """`source` has each node's true colour."""
        root_gain = np.sqrt(len(self.tree.leaves))
        root, cues = np.rint(source[0] * root_gain).astype(np.int64), self._cues(source)
        stream.write(np.append(root, np.diff(cues, axis=0, prepend=0)))
        self._walk(stream, root / root_gain, cues, targets, witness)

    def read(self, stream: IntegerStream) -> None:
        shape = self._cues_shape()
        numbers = stream.read(3 + shape[0] * shape[1])
        cues = numbers[3:].reshape(shape).cumsum(axis=0).clip(-_CUE_LIMIT, _CUE_LIMIT)
        root = numbers[:3].clip(-(2**24), 2**24) / np.sqrt(len(self.tree.leaves))
        self._walk(stream, root, cues, np.empty((0, 3), np.float32), None)

    def _walk(
        self, stream: IntegerStream, root: np.ndarray, cues: np.ndarray, targets: Records, witness: Witness | None
    ) -> None:
        tree, told = self.tree, iter(cues)
        tree.records[0, COLOUR : COLOUR + 3] = root
        for level in tree.levels:
            level_cues = self._cue_features(next(told) if len(level.nodes) >= _FEWEST_CUED else None)
            for splits in level.rounds:
                for first in splits[::_BLOCK_ROWS]:
                    count = min(_BLOCK_ROWS, splits.stop - first)
                    features, guides, outputs = self._predict(first, count, level_cues)
                    chosen = np.empty((count, CHOSEN), np.float32)
                    stream.reserve(count * (MOST_WORDS // MOST_INTEGER_WORDS + 1))
                    coding = stream.coder, stream.words, stream.decoding
                    stream.coder = code_splits(
                        *coding, tree.records, tree.split_nodes, first, outputs, guides, targets, chosen
                    )
                    if witness:
                        witness(features, guides, chosen)

    def _predict(self, first: int, count: int, cues: Records) -> tuple[np.ndarray, Records, np.ndarray]:
        features, guides = np.empty((count, FEATURES), np.int16), np.empty((count, GUIDES), np.float32)
        outputs, tree = np.empty((count, OUTPUTS), np.int16), self.tree

        def predict(start: int) -> None:
            rows, nodes = slice(start, start + _PIECE_ROWS), (tree.records, tree.split_nodes, self.nearest)
            describe(*nodes, first + start, cues, new_room(), features[rows], guides[rows])
            outputs[rows] = self.network(features[rows], _NO_CHOICES)

        self.workers.map(predict, range(0, count, _PIECE_ROWS))
        return features, guides, outputs

    def _cues_shape(self) -> tuple[int, int]:
        return sum(len(level.nodes) >= _FEWEST_CUED for level in self.tree.levels), 2 + (self.reference is not None)

    def _cues(self, source: Records) -> np.ndarray:
        """The usual size of each level's details in luma and in chroma, and how much of the first is new."""
        tree, shape = self.tree, self._cues_shape()
        cued = [level for level in tree.levels if len(level.nodes) >= _FEWEST_CUED]
        sizes = [_detail_sizes(tree.records, source, level.bounds[0], level.bounds[-1]) for level in cued]
        powers = rough_log2(np.reshape(sizes, (-1, 3)) + 0.01)
        powers[:, 2] -= powers[:, 0]
        return np.rint(powers[:, : shape[1]] * _CUE_PARTS).astype(np.int64).clip(-_CUE_LIMIT, _CUE_LIMIT)

    def _cue_features(self, cues: np.ndarray | None) -> Records:
        """Before they are companded. The last says that there is a reference."""
        features = np.zeros(CUES, np.float32)
        features[-1] = 3 * (self.reference is not None)
        if cues is not None:
            powers, parts = np.divmod(cues, _CUE_PARTS)
            features[: len(cues)] = np.ldexp(1 + parts / _CUE_PARTS, powers + _CUE_SHIFTS[: len(cues)])
        return features


@kernel
def _detail_sizes(records: Records, source: Records, first: int, stop: int) -> tuple[float, float, float]:
    luma = chroma = news = 0.0
    for half in range(2 * first + 1, 2 * stop + 1, 2):
        gain = np.sqrt(1 / (1 / records[half, COUNT] + 1 / records[half + 1, COUNT])) / (stop - first)
        detail = source[half + 1, 0] - source[half, 0]
        luma += gain * abs(detail)
        chroma += gain * (abs(source[half + 1, 1] - source[half, 1]) + abs(source[half + 1, 2] - source[half, 2])) / 2
        news += gain * abs(detail - (records[half + 1, REFERENCE] - records[half, REFERENCE]))
    return luma, chroma, news
