"""The two networks of a sweep model, and its file."""

import dataclasses
from dataclasses import dataclass

from neuralpcc_sweep.features import INTENSITY_FEATURES, RANGE_FEATURES
from o3d_neuralpcc.coding import mixture
from o3d_neuralpcc.coding.layers import Chain, Layer
from o3d_neuralpcc.coding.models import LayerShape, Models, Tensors, model_file
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.errors import Error

SHIPPED = "sweep.safetensors"
_WIDEST = 4096


@dataclass(frozen=True)
class Shape:
    """The widths of each network's hidden layers."""

    range: tuple[int, ...] = (96, 64)
    intensity: tuple[int, ...] = (96, 64)

    def __post_init__(self) -> None:
        if not all(type(width) is int and 0 < width <= _WIDEST for width in self.range + self.intensity):
            raise Error(f"no network has the shape {self}")

    @property
    def parts(self) -> dict[str, list[LayerShape]]:
        """After the mixture, the range network gives the odds of each class of step to the next column."""
        return {
            "range": _stack(RANGE_FEATURES, self.range, mixture.OUTPUTS + LANES),
            "intensity": _stack(INTENSITY_FEATURES, self.intensity, mixture.OUTPUTS),
        }

    def to_bytes(self, parts: dict[str, list[Layer]]) -> bytes:
        return model_file("sweep", dataclasses.asdict(self), parts)


@dataclass(frozen=True)
class Model:
    range: Chain
    intensity: Chain


def _stack(inputs: int, hidden: tuple[int, ...], outputs: int) -> list[LayerShape]:
    widths = (inputs, *hidden)
    return [
        *(LayerShape(1, *pair) for pair in zip(widths, hidden, strict=False)),
        LayerShape(1, widths[-1], outputs, relu=False),
    ]


def _model_of(tensors: Tensors) -> Model:
    shape = Shape(tuple(tensors.shape["range"]), tuple(tensors.shape["intensity"]))
    return Model(**{name: Chain(tensors.layers(name, layers)) for name, layers in shape.parts.items()})


MODELS = Models("sweep", _model_of, "neuralpcc_weights", SHIPPED)
