"""A trained network in whole numbers, and its safetensors file. A model is known by the hash of that file."""

import dataclasses
import functools
import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import safetensors
import safetensors.numpy

from neuralpcc_top.shape import Shape
from o3d_neuralpcc.coding.layers import ACTIVATION_LIMIT, Activations, Chain, Layer
from o3d_neuralpcc.errors import Error, PluginError

_SHAPE_TENSOR = "top.shape"  # JSON as bytes, because safetensors reads metadata only from a path


@dataclass(frozen=True, eq=False)
class Model:
    shape: Shape
    embeddings: dict[str, Activations]
    parts: dict[str, list[Layer]]

    @cached_property
    def chains(self) -> dict[str, Chain]:
        return {name: Chain(self.parts[name]) for name in ("hidden", "low", "high") if self.parts[name]}

    def to_bytes(self) -> bytes:
        tensors = {_SHAPE_TENSOR: np.frombuffer(json.dumps(dataclasses.asdict(self.shape)).encode(), np.uint8)}
        for name, layers in self.parts.items():
            for index, layer in enumerate(layers):
                tensors[f"{name}.{index}.weights"] = np.ascontiguousarray(layer.weights)
                tensors[f"{name}.{index}.bias"] = np.ascontiguousarray(layer.bias)
                tensors[f"{name}.{index}.shift"] = np.array([layer.shift], np.int32)
        return safetensors.numpy.save({**tensors, **self.embeddings})


@functools.lru_cache(maxsize=8)
def hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.lru_cache(maxsize=8)
def parse_model(data: bytes) -> Model:
    """Read a weights file, and check that it fits its shape and that no sum can overflow."""
    try:
        return _model_of(safetensors.numpy.load(data))
    except (safetensors.SafetensorError, Error, ValueError, TypeError) as error:
        raise PluginError(f"not a usable model for top: {error}") from None
    except KeyError as error:
        raise PluginError(f"not a usable model for top: it lacks {error}") from None


def _model_of(tensors: dict[str, np.ndarray]) -> Model:
    def tensor(name: str, dtype: type, *dimensions: int) -> np.ndarray:
        if tensors[name].dtype != dtype or tensors[name].shape != dimensions:
            raise Error(f"{name} is not {np.dtype(dtype)} of the shape {dimensions}")
        return tensors[name].copy()

    settings = json.loads(tensors[_SHAPE_TENSOR].tobytes())
    shape = Shape(**{**settings, "hidden": tuple(settings["hidden"])})
    embeddings = {name: tensor(name, np.int16, *dimensions) for name, dimensions in shape.embeddings.items()}
    if any(np.abs(table.astype(np.int32)).max() > ACTIVATION_LIMIT for table in embeddings.values()):
        raise Error("an embedding is beyond the limit of activations")
    parts = {
        name: [
            Layer(
                tensor(f"{name}.{index}.weights", np.int16, layer.taps, layer.inputs, layer.outputs),
                tensor(f"{name}.{index}.bias", np.int32, layer.biases, layer.outputs),
                int(tensor(f"{name}.{index}.shift", np.int32, 1)[0]),
                layer.relu,
            )
            for index, layer in enumerate(layers)
        ]
        for name, layers in shape.parts.items()
    }
    return Model(shape, embeddings, parts)
