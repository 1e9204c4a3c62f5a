"""The latents' network and its loss in PyTorch."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralpcc_nerf import symbols
from neuralpcc_nerf.features import GUESS, NEWS, SIZE
from neuralpcc_nerf.model import Shape
from neuralpcc_nerf.symbols import BIT_WORTH, CORRECTION, FALL, LIFTS, OFFSET, OWN_CLASSES, PAST, SHARES, SIGN, TRUST
from o3d_neuralpcc.coding.layers import ONE, Chain
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.training.layers import Arithmetic, TorchLayer
from o3d_neuralpcc.training.pool import Tables

_TAUGHT_CLASSES = 10
_KNEE = 1.2  # a squared miss beyond this is mended by a latent, whose bits grow with its logarithm


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.stack = shape, [TorchLayer(layer) for layer in shape.layers]
        self.layers = nn.ModuleList(self.stack)
        with torch.no_grad():
            self.stack[-1].weights.mul_(0.05)
            self.stack[-1].bias[0, PAST::LANES] = -2

    def bits(self, batch: Mapping[str, Tables], arithmetic: Arithmetic) -> Tensor:
        """The bits a point, and its error at its worth in bits."""
        features, *tables = (torch.from_numpy(array).to(self.stack[0].bias.device) for array in batch["splits"])
        outputs = features.to(arithmetic.dtype) / ONE
        for layer in self.stack:
            outputs = layer(outputs, arithmetic.exact)
        # With the examples along the last axis, each step below is vectorised.
        each = outputs.T.contiguous().float().view(3, LANES, -1).unbind(1)
        guides, chosen, importance = (table.T.contiguous() for table in tables)
        details, latents, values = chosen.split(3)
        corrections = symbols.CORRECTION_UNIT * each[CORRECTION] * guides[SIZE : SIZE + 3]
        carried = each[SHARES] * _after(values + corrections, 0) + each[SHARES + 1] * _after(values, 1)
        predicted = guides[GUESS : GUESS + 3] + corrections + each[TRUST] * guides[NEWS : NEWS + 3]
        misses = details - predicted - symbols.SHARE_UNIT * carried
        offset_errors = (misses.detach() - latents - latents.sign() * symbols.OFFSET_UNIT * each[OFFSET]).clamp(-1, 1)
        errors = _KNEE * torch.log1p(misses.square() / _KNEE) + offset_errors.square() * (latents != 0)
        return ((errors / BIT_WORTH + _latent_bits(each, latents)) * importance).sum(0).mean()

    def chain(self) -> Chain:
        return Chain([layer.quantised() for layer in self.stack])

    def to_bytes(self) -> bytes:
        return self.shape.to_bytes([layer.quantised() for layer in self.stack])


def _after(values: Tensor, channel: int) -> Tensor:
    """One channel's values, as each channel knows them when it is coded."""
    return values[channel] * (torch.arange(3, device=values.device)[:, None] > channel)


def _latent_bits(each: tuple[Tensor, ...], latents: Tensor) -> Tensor:
    """As `symbols` codes them, without the digits within a class."""
    sizes = latents.abs()
    classes = torch.where(sizes < OWN_CLASSES, sizes, (sizes - 2).clamp(min=1).log2().floor() + 3)
    by_luma, by_blue = (
        each[LIFTS + 2 * channel] * _after(classes, channel).clamp(max=1)
        + each[LIFTS + 2 * channel + 1] * _after(classes, channel) / 2
        for channel in range(2)
    )
    lift = by_luma + by_blue
    bits = _decision_bits(each[PAST] + lift, classes > 0)
    coded = classes.flatten().nonzero()[:, 0]  # most are 0, and need nothing more
    *pasts, fall, sign, lift, classes, latents = (
        values.flatten()[coded] for values in (*each[PAST + 1 : FALL + 1], each[SIGN], lift, classes, latents)
    )
    odds = torch.stack(pasts + [pasts[-1] - (fall + 1) * beyond for beyond in range(1, _TAUGHT_CLASSES - OWN_CLASSES)])
    passed = torch.arange(1, len(odds) + 1, device=odds.device)[:, None]
    rest = (_decision_bits(odds + lift, classes > passed) * (classes >= passed)).sum(0)
    return bits.flatten().index_add(0, coded, rest + _decision_bits(sign, latents < 0)).view(3, -1)


def _decision_bits(odds: Tensor, bits: Tensor) -> Tensor:
    nats = functional.binary_cross_entropy_with_logits(odds * math.log(2), bits.float(), reduction="none")
    return nats / math.log(2)
