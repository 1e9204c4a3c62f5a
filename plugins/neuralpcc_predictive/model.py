"""The weights that the networks start from, and their file."""

import numpy as np

from neuralpcc_predictive.learner import HIDDEN, WEIGHT_LIMIT, Singles, layer_sizes
from neuralpcc_predictive.patches import PATCH_FEATURES
from neuralpcc_predictive.strand import FEATURES, MOST_CHANNELS, Strand
from o3d_neuralpcc.coding.models import Models, Tensors, model_file
from o3d_neuralpcc.errors import Error

SHIPPED = "predictive.safetensors"
PARTS = {
    "height_first": (3, FEATURES),
    "height_last": (3, FEATURES),
    "values": (1, FEATURES),
    "patches": (MOST_CHANNELS, PATCH_FEATURES),
}
"""For each task: how many networks it has, and their features."""
_SHAPE = [FEATURES, PATCH_FEATURES, HIDDEN]
_SCALE = 1024  # weights are stored as int16, so that none is denormal or NaN

Model = dict[str, Singles]


def part_for(strand: Strand) -> str:
    return list(PARTS)[strand.task]


def weights_for(model: Model, strand: Strand) -> Singles:
    return model[part_for(strand)][: strand.values.shape[1]]


def to_bytes(model: Model) -> bytes:
    parts = {
        name: np.rint(weights.clip(-WEIGHT_LIMIT, WEIGHT_LIMIT) * _SCALE).astype(np.int16)
        for name, weights in model.items()
    }
    return model_file("predictive", _SHAPE, {}, **parts)


def _model_of(tensors: Tensors) -> Model:
    if tensors.shape != _SHAPE:
        raise Error(f"no network has the shape {tensors.shape}")
    return {
        name: tensors.take(name, np.int16, count, sum(layer_sizes(features))) / np.float32(_SCALE)
        for name, (count, features) in PARTS.items()
    }


MODELS = Models("predictive", _model_of, "neuralpcc_weights", SHIPPED)
