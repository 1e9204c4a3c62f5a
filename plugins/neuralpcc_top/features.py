"""Picks a network's features. The encoder, the decoder and training all get theirs here."""

from collections.abc import Callable

import numpy as np

from neuralpcc_top.octree import Codes, Rows
from neuralpcc_top.scale import Scale
from neuralpcc_top.shape import Shape
from o3d_neuralpcc.coding.layers import Activations

Features = Callable[[Rows], tuple[Activations, Codes]]
"""Gives the inputs of some rows, and the symmetry in which the network sees each."""


def features_of(scale: Scale, shape: Shape) -> Features:
    """The features of a scale whose turns are assigned. Only the kind in use is imported, since that builds tables."""
    if shape.features == "sparse":
        from neuralpcc_top.features_sparse import SparseFeatures

        return SparseFeatures(scale, shape.posed)
    if shape.features == "dense":
        from neuralpcc_top.features_dense import DenseFeatures

        return DenseFeatures(scale, shape.posed)
    return lambda rows: (np.empty((len(rows), 0), np.int16), np.zeros(len(rows), np.uint8))
