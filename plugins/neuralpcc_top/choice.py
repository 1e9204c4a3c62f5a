"""Which model codes which scales."""

import itertools

from neuralpcc_top.model import DENSE, MODELS, SPARSE, Model
from neuralpcc_top.octree import Octree
from neuralpcc_top.scale import PLAIN_BELOW

# A voxel's mean number of children. A smooth surface has 4, and fewer in its last scales as the points run out.
_FULL_CHILDREN, _THIN_CHILDREN = 3.2, 2.3
_DENSE_SHARE = 0.02  # of all codes; below it, a second model gains less than it takes to load


def choose_models(octree: Octree, weights: object) -> tuple[list[bytes], int]:
    """The files of one or two models, and the height from which on down the last one codes."""
    if weights is not None:
        return [MODELS.given(weights)], len(octree.codes)
    dense_scales, height = count_dense_scales(octree), len(octree.codes)
    if dense_scales in (0, height):
        return [MODELS.shipped(DENSE if dense_scales else SPARSE)], height
    return [MODELS.shipped(DENSE), MODELS.shipped(SPARSE)], height - dense_scales


def count_dense_scales(octree: Octree) -> int:
    """How many scales, from the root down, show a surface. Most clouds do when seen from far enough."""
    counts = [len(codes) for codes in octree.codes] + [len(octree.leaves)]
    growth = [children / voxels for voxels, children in itertools.pairwise(counts)]
    full = max((scale + 1 for scale, children in enumerate(growth) if children >= _FULL_CHILDREN), default=0)
    if full == 0 or counts[full - 1] < max(PLAIN_BELOW, _DENSE_SHARE * sum(counts[:-1])):
        return 0
    return full + len(list(itertools.takewhile(lambda children: children >= _THIN_CHILDREN, growth[full:])))


def sparse_model() -> Model:
    return MODELS.parse(MODELS.shipped(SPARSE))
