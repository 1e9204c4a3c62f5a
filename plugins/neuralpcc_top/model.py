"""A trained network in whole numbers, and its file."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from neuralpcc_top.shape import Shape
from o3d_neuralpcc.coding.kept import Kept
from o3d_neuralpcc.coding.layers import ACTIVATION_LIMIT, Activations, Chain, Layer
from o3d_neuralpcc.coding.models import Models, Tensors, model_file
from o3d_neuralpcc.errors import Error

SPARSE, DENSE = "top_sparse.safetensors", "top_dense.safetensors"


@dataclass(frozen=True, eq=False)
class Model:
    shape: Shape
    embeddings: dict[str, Activations]
    parts: dict[str, list[Layer]]

    @Kept
    def chains(self) -> dict[str, Chain]:
        return {name: Chain(self.parts[name]) for name in ("hidden", "low", "high") if self.parts[name]}

    def to_bytes(self) -> bytes:
        return model_file("top", dataclasses.asdict(self.shape), self.parts, **self.embeddings)


def _model_of(tensors: Tensors) -> Model:
    shape = Shape(**{**tensors.shape, "hidden": tuple(tensors.shape["hidden"])})
    embeddings = {name: tensors.take(name, np.int16, *dimensions) for name, dimensions in shape.embeddings.items()}
    if any(np.abs(table.astype(np.int32)).max() > ACTIVATION_LIMIT for table in embeddings.values()):
        raise Error("an embedding is beyond the limit of activations")
    return Model(shape, embeddings, {name: tensors.layers(name, layers) for name, layers in shape.parts.items()})


MODELS = Models("top", _model_of, "neuralpcc_weights", SPARSE, DENSE)
