"""The networks and their loss in PyTorch."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralpcc_sweep.model import Shape
from o3d_neuralpcc.coding.layers import ONE
from o3d_neuralpcc.coding.mixture import CURVES, FURTHEST_SCALES, OUTPUTS, POWER_LIMITS, TAIL_POWER
from o3d_neuralpcc.training.layers import Arithmetic, TorchLayer
from o3d_neuralpcc.training.pool import Tables

_FIRST_SCALES = (-1, 1, 1, 3, 3, 3, 3, 5)  # as powers of 2, so that the curves start apart
_LEAST_CHANCE = 2e-7


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.parts = {name: [TorchLayer(layer) for layer in layers] for name, layers in shape.parts.items()}
        self.layers = nn.ModuleList(layer for layers in self.parts.values() for layer in layers)
        with torch.no_grad():
            for *_, last in self.parts.values():
                last.weights.mul_(0.1)
                last.bias[0, CURVES : 2 * CURVES] = torch.tensor(_FIRST_SCALES)

    def bits(self, batch: Mapping[str, Tables], arithmetic: Arithmetic) -> Tensor:
        """The mean bits a point, summed over the networks that have examples."""
        return torch.stack([self._bits_of(name, examples, arithmetic) for name, examples in batch.items()]).sum()

    def to_bytes(self) -> bytes:
        return self.shape.to_bytes(
            {name: [layer.quantised() for layer in layers] for name, layers in self.parts.items()}
        )

    def _bits_of(self, name: str, examples: Tables, arithmetic: Arithmetic) -> Tensor:
        features, guesses, answers = (torch.from_numpy(array).to(self.parts[name][0].bias.device) for array in examples)
        outputs = features.to(arithmetic.dtype) / ONE
        for layer in self.parts[name]:
            outputs = layer(outputs, arithmetic.exact)
        # With the examples along the last axis, the small sums over curves are vectorised.
        outputs, answers = outputs.T.contiguous().float(), answers.T.contiguous()
        bits = -torch.log2(_chances(outputs, guesses.T.contiguous(), *answers[:4]) + _LEAST_CHANCE).mean()
        if len(outputs) > OUTPUTS:
            logits = outputs[None, OUTPUTS:] * math.log(2)
            steps = functional.cross_entropy(logits, answers[None, 4].long(), ignore_index=-1, reduction="sum")
            bits = bits + steps / (len(features) * math.log(2))
        return bits


def _chances(outputs: Tensor, guesses: Tensor, value: Tensor, lowest: Tensor, highest: Tensor, unit: Tensor) -> Tensor:
    """As `coding.mixture` has them."""
    weights, scales = torch.exp2(outputs[: 2 * CURVES].clamp(*POWER_LIMITS)).split(CURVES)
    width = 1 / (scales * unit)
    middle = (value - guesses) * width - outputs[2 * CURVES : 3 * CURVES]
    upper = torch.where(value == highest, 0.5, _share_from_middle(middle + width / 2))
    lower = torch.where(value == lowest, -0.5, _share_from_middle(middle - width / 2))
    return ((upper - lower) * weights).sum(0).clamp(min=0) / weights.sum(0)


def _share_from_middle(away: Tensor) -> Tensor:
    odds = (away.abs().clamp(max=FURTHEST_SCALES) / TAIL_POWER + 1).square().square().square()
    return (0.5 - 1 / (1 + odds)) * away.sign()
