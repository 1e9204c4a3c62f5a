"""Which model codes which scales, and where models are found."""

import functools
import itertools
import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from neuralpcc_top.model import Model, hash_of, parse_model
from neuralpcc_top.octree import Octree
from neuralpcc_top.scale import PLAIN_BELOW
from o3d_neuralpcc.errors import OptionError, PluginError, naming

SPARSE, DENSE = "top_sparse.safetensors", "top_dense.safetensors"
# A voxel's mean number of children. A smooth surface has 4, and fewer in its last scales as the points run out.
_FULL_CHILDREN, _THIN_CHILDREN = 3.2, 2.3
_DENSE_SHARE = 0.02  # of all codes; below it, a second model gains less than it takes to load


def choose_models(octree: Octree, weights: object) -> tuple[list[bytes], int]:
    """The files of one or two models, and the height from which on down the last one codes."""
    if weights is not None:
        return [_read_weights(weights)], len(octree.codes)
    dense_scales, height = count_dense_scales(octree), len(octree.codes)
    if dense_scales in (0, height):
        return [_shipped(DENSE if dense_scales else SPARSE)], height
    return [_shipped(DENSE), _shipped(SPARSE)], height - dense_scales


def count_dense_scales(octree: Octree) -> int:
    """How many scales, from the root down, show a surface. Most clouds do when seen from far enough."""
    counts = [len(codes) for codes in octree.codes] + [len(octree.leaves)]
    growth = [children / voxels for voxels, children in itertools.pairwise(counts)]
    full = max((scale + 1 for scale, children in enumerate(growth) if children >= _FULL_CHILDREN), default=0)
    if full == 0 or counts[full - 1] < max(PLAIN_BELOW, _DENSE_SHARE * sum(counts[:-1])):
        return 0
    return full + len(list(itertools.takewhile(lambda children: children >= _THIN_CHILDREN, growth[full:])))


def sparse_model() -> Model:
    return parse_model(_shipped(SPARSE))


def find_models(hashes: Sequence[str], weights: object) -> list[Model]:
    """The models with these hashes, among the shipped ones and the caller's."""
    files = [_shipped(SPARSE), _shipped(DENSE), *([] if weights is None else [_read_weights(weights)])]
    known = {hash_of(data): data for data in files}
    for wanted in hashes:
        if wanted not in known:
            raise PluginError(f"it needs the model whose SHA-256 starts with {wanted}; pass that file as `weights`")
    return [parse_model(known[wanted]) for wanted in hashes]


@functools.cache
def _shipped(name: str) -> bytes:
    return resources.files("neuralpcc_weights").joinpath(name).read_bytes()


def _read_weights(path: object) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"weights must be the path of a .safetensors file, not {type(path).__name__}")
    data = Path(path).read_bytes()
    with naming(os.fspath(path)):
        parse_model(data)
    return data
