"""Examples for the latents' network: pieces of clouds, varied at random and coded by the network as it stands.

A piece is coded twice. The second time, the first is its reference: sampled afresh, lit otherwise and a little out of
place, as a frame is after motion compensation. So training needs no sequences.
"""

import numpy as np

from neuralpcc_nerf.colours import Colours, Depth, mixed
from neuralpcc_nerf.features import SIZE
from neuralpcc_nerf.latents import Latents
from neuralpcc_nerf.neighbours import nearest_nodes
from neuralpcc_nerf.reference import Reference
from neuralpcc_nerf.space import Cells, Space
from neuralpcc_nerf.targets import details_of
from neuralpcc_nerf.tree import COLOUR, build_tree
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.layers import Chain
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import OptionError, naming
from o3d_neuralpcc.luma import TO_LUMA
from o3d_neuralpcc.training.pool import Tables

_DRAWN_ROWS = 12288
_PIECE_POINTS, _FEWEST_POINTS = 24_000, 1000
_STEPS = (4.0, 110.0)
_WORKERS = Workers(1)


class Source:
    """One file's points, in an order in which any run of them is compact."""

    def __init__(self, name: str, cloud: Cloud) -> None:
        cloud = cloud[np.isfinite(cloud.positions).all(axis=1)]
        with naming(name):
            if "colors" not in cloud.attributes or len(cloud) < _FEWEST_POINTS:
                raise OptionError(f"softmax-nerf needs at least {_FEWEST_POINTS:,} points with colours to learn from")
            field = cloud.attributes["colors"]
            rgb = Depth.of(field).rgb(field)
        tree = build_tree(Space.around(cloud.positions).cells(cloud.positions), Workers())
        self._cells, self._rgb = tree.points[:, :3].astype(np.float32), rgb[tree.rows]

    def draw(self, network: Chain, random: np.random.Generator) -> dict[str, Tables]:
        coarser = 1.0 if random.random() < 0.5 else random.uniform(1.2, 2.5)
        count = int(_PIECE_POINTS * coarser**2)
        first = random.integers(max(len(self._cells) - count, 0) + 1)
        cells, rgb = self._cells[first : first + count], _recoloured(self._rgb[first : first + count], random)
        spacing = coarser * float(np.percentile(np.linalg.norm(np.diff(cells, axis=0), axis=1), 40) + 1)
        step, noise = np.exp(random.uniform(*np.log(_STEPS))), random.exponential(1.5) * (random.random() < 0.4)
        examples: list[Tables] = []
        details: list[np.ndarray] = []
        reference: Reference | None = None
        for is_referred_to in (True, False) if random.random() < 0.6 else (False,):
            places, seen = _resampled(cells, rgb, spacing, random) if coarser > 1 else (cells, rgb)
            seen = np.rint(seen + noise * (random.normal(size=(len(seen), 1)) + random.normal(0, 0.4, seen.shape)))
            tree = build_tree(places, _WORKERS)
            places, source = places[tree.rows], tree.means(mixed(seen[tree.rows].astype(np.float32), TO_LUMA / step))
            earlier = _suggestion(reference, places, spacing, step, random) if reference else None
            nearest, targets = nearest_nodes(tree, _WORKERS), details_of(tree.records, tree.split_nodes, source)
            Latents(tree, nearest, network, _WORKERS, earlier).write(
                source, targets, IntegerStream(), lambda *tables: examples.append(tables)
            )
            details.append(targets)
            if is_referred_to:
                reference = Reference.of(tree, nearest, tree.records[tree.leaves, COLOUR : COLOUR + 3], _WORKERS)
        features, guides, chosen = map(np.concatenate, zip(*examples, strict=True))
        return {"splits": _sampled(features, guides, np.hstack([np.concatenate(details), chosen]), random)}


def _recoloured(rgb: Colours, random: np.random.Generator) -> Colours:
    if random.random() < 0.3:
        return rgb
    grey = rgb.mean(axis=1, keepdims=True)
    tint = np.exp(random.normal(0, 0.35, 3))  # on a grey surface, this ties chroma to luma as a dye does
    rgb = (grey + (rgb[:, random.permutation(3)] - grey) * np.exp(random.normal(0.1, 0.4))) * tint
    rgb *= min(np.exp(random.normal(0.2, 0.3)), 280 / (rgb.max() + 1))
    return (255 - rgb if random.random() < 0.15 else rgb).clip(0, 255)


def _resampled(cells: Cells, rgb: Colours, spacing: float, random: np.random.Generator) -> tuple[Cells, Colours]:
    """Merged into voxels, of a grid that is shifted at random."""
    shift = random.uniform(0, 1, 3)
    voxels = np.floor(cells / spacing + shift).astype(np.int64)
    _, firsts, inverse, counts = np.unique(voxels @ [1, 2**20, 2**40], True, True, True)
    means = np.column_stack([np.bincount(inverse, channel) for channel in rgb.T]) / counts[:, None]
    return np.rint((voxels[firsts] + 0.5 - shift) * spacing).astype(np.float32), means.astype(np.float32)


def _suggestion(
    reference: Reference, places: Cells, spacing: float, step: float, random: np.random.Generator
) -> Colours:
    def waves(length: float) -> np.ndarray:
        """Three smooth fields of size about 1."""
        phases = places @ random.normal(0, 1 / (length * spacing), (3, 8)).astype(np.float32)
        return np.sin(phases + random.uniform(0, 7, 8).astype(np.float32)) @ random.normal(0, 0.5, (8, 3))

    is_lost = waves(25)[:, :1] > random.uniform(0.5, 4)
    errors = waves(15) * np.exp(random.normal(-0.9, 0.8)) * (random.random() < 0.95) + is_lost * waves(20) * 6
    colours = reference.colours_at((places + errors * spacing).astype(np.float32), _WORKERS)
    lighting = waves(np.exp(random.uniform(1, 3.5))) * [1, 0.3, 0.3] * random.exponential(1.5) / step
    return (colours + lighting).astype(np.float32)


def _sampled(features: np.ndarray, guides: Colours, chosen: Colours, random: np.random.Generator) -> Tables:
    """Most splits are flat and teach little. They are drawn seldom, and count for more."""
    interest = np.minimum(guides[:, SIZE] + guides[:, SIZE + 1], 1) + 0.6 * (chosen[:, 3:6] != 0).any(axis=1)
    chances = interest.astype(np.float64) ** 2
    marks = (np.arange(_DRAWN_ROWS) + random.random()) * (chances.sum() / _DRAWN_ROWS)
    rows = np.searchsorted(chances.cumsum(), marks).clip(max=len(chances) - 1)
    # A coarse step leaves few bits to save, and each then matters more.
    importance = np.sqrt(chances.mean()) / chances[rows, None] * 0.5
    return features[rows], guides[rows], chosen[rows], importance.astype(np.float32)
