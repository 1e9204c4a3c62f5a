"""The two networks of a sweep model, and its file."""

import dataclasses
from dataclasses import dataclass

from neuralpcc_sweep.features import INTENSITY_FEATURES, RANGE_FEATURES
from o3d_neuralpcc.coding import mixture
from o3d_neuralpcc.coding.layers import Chain, Layer
from o3d_neuralpcc.coding.models import LayerShape, Models, Tensors, are_widths, layer_stack, model_file
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.errors import Error

SHIPPED = "sweep.safetensors"


@dataclass(frozen=True)
class Shape:
    """The widths of each network's hidden layers."""

    range: tuple[int, ...] = (96, 64)
    intensity: tuple[int, ...] = (96, 64)

    def __post_init__(self) -> None:
        if not are_widths(self.range + self.intensity):
            raise Error(f"no network has the shape {self}")

    @property
    def parts(self) -> dict[str, list[LayerShape]]:
        """After the mixture, the range network gives the odds of each class of step to the next column."""
        return {
            "range": layer_stack(RANGE_FEATURES, self.range, mixture.OUTPUTS + LANES),
            "intensity": layer_stack(INTENSITY_FEATURES, self.intensity, mixture.OUTPUTS),
        }

    def to_bytes(self, parts: dict[str, list[Layer]]) -> bytes:
        return model_file("sweep", dataclasses.asdict(self), parts)


@dataclass(frozen=True)
class Model:
    range: Chain
    intensity: Chain


def _model_of(tensors: Tensors) -> Model:
    shape = Shape(tuple(tensors.shape["range"]), tuple(tensors.shape["intensity"]))
    return Model(**{name: Chain(tensors.layers(name, layers)) for name, layers in shape.parts.items()})


MODELS = Models("sweep", _model_of, "neuralpcc_weights", SHIPPED)
