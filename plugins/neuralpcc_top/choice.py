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
_DENSE_CHILDREN = 3.2  # a voxel's mean number of children; a smooth, full surface has 4
_DENSE_SHARE = 0.02  # of all codes; below it, a second model gains less than it takes to load


def choose_models(octree: Octree, weights: object) -> tuple[list[bytes], int]:
    """The files of one or two models, and the height from which on down the last one codes."""
    if weights is not None:
        return [_read_weights(weights)], len(octree.codes)
    counts = [len(codes) for codes in octree.codes] + [len(octree.leaves)]
    # Seen from far enough a scan is a surface, so the dense model takes the scales down to the last that is one.
    is_dense = [children >= _DENSE_CHILDREN * voxels for voxels, children in itertools.pairwise(counts)]
    dense_scales = max((scale + 1 for scale, dense in enumerate(is_dense) if dense), default=0)
    if dense_scales == 0 or counts[dense_scales - 1] < max(PLAIN_BELOW, _DENSE_SHARE * sum(counts[:-1])):
        return [_shipped(SPARSE)], len(octree.codes)
    if dense_scales == len(octree.codes):
        return [_shipped(DENSE)], len(octree.codes)
    return [_shipped(DENSE), _shipped(SPARSE)], len(octree.codes) - dense_scales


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
