"""The weights that the networks start from, and their file."""

import numpy as np

from neuralpcc_predictive.learner import FEATURES, HIDDEN, WEIGHT_LIMIT, WEIGHTS, Singles
from neuralpcc_predictive.strand import MOST_CHANNELS, VALUES, Strand
from o3d_neuralpcc.coding.models import Models, Tensors, model_file
from o3d_neuralpcc.errors import Error

SHIPPED = "predictive.safetensors"
CHANNELS = {"height_first": 3, "height_last": 3, "single": 1, "several": MOST_CHANNELS}
_SCALE = 1024  # weights are stored as int16, so that none is denormal or NaN

Model = dict[str, Singles]


def part_for(strand: Strand) -> str:
    return list(CHANNELS)[strand.task + (strand.task == VALUES and strand.values.shape[1] > 1)]


def weights_for(model: Model, strand: Strand) -> Singles:
    return model[part_for(strand)][: strand.values.shape[1]]


def to_bytes(model: Model) -> bytes:
    parts = {
        name: np.rint(weights.clip(-WEIGHT_LIMIT, WEIGHT_LIMIT) * _SCALE).astype(np.int16)
        for name, weights in model.items()
    }
    return model_file("predictive", [FEATURES, HIDDEN, HIDDEN], {}, **parts)


def _model_of(tensors: Tensors) -> Model:
    if tensors.shape != [FEATURES, HIDDEN, HIDDEN]:
        raise Error(f"no network has the shape {tensors.shape}")
    return {name: tensors.take(name, np.int16, count, WEIGHTS) / np.float32(_SCALE) for name, count in CHANNELS.items()}


MODELS = Models("predictive", _model_of, "neuralpcc_weights", SHIPPED)
