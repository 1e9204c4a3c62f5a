"""The shipped network that predicts the latents, and its file."""

from dataclasses import dataclass

from neuralpcc_nerf.features import FEATURES
from neuralpcc_nerf.settings import NAME
from neuralpcc_nerf.symbols import OUTPUTS
from o3d_neuralpcc.coding.layers import Chain, Layer
from o3d_neuralpcc.coding.models import LayerShape, Models, Tensors, are_widths, layer_stack, model_file
from o3d_neuralpcc.errors import Error

SHIPPED = "nerf_latents.safetensors"


@dataclass(frozen=True)
class Shape:
    hidden: tuple[int, ...] = (128, 96, 64)

    def __post_init__(self) -> None:
        if not are_widths(self.hidden):
            raise Error(f"no network has the shape {self}")

    @property
    def layers(self) -> list[LayerShape]:
        return layer_stack(FEATURES, self.hidden, OUTPUTS)

    def to_bytes(self, layers: list[Layer]) -> bytes:
        return model_file(NAME, self.hidden, {"latents": layers})


def _model_of(tensors: Tensors) -> Chain:
    return Chain(tensors.layers("latents", Shape(tuple(tensors.shape)).layers))


MODELS = Models(NAME, _model_of, "neuralpcc_weights", SHIPPED, option="color_weights")
