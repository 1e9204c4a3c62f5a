"""The predictor in PyTorch. With `exact` it rounds as the executor does, and gradients pass the rounding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralpcc_top.model import Model
from neuralpcc_top.shape import NIBBLES, LayerShape, Shape
from neuralpcc_top.training_data import Batch, Graph
from o3d_neuralpcc.coding.layers import ACTIVATION_LIMIT, ONE, Layer

_LIMIT = ACTIVATION_LIMIT / ONE
Taps = Sequence[tuple[Tensor, Tensor]]  # for each tap, the output rows that have it and their input rows


def _replaced(values: Tensor, rounded: Tensor) -> Tensor:
    """`rounded`, with the gradient of `values`."""
    return rounded.detach() + (values - values.detach())


def _on_activation_grid(values: Tensor) -> Tensor:
    return _replaced(values, torch.floor(values * ONE + 0.5) / ONE)


class TorchLayer(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.shape = shape
        used_inputs = shape.inputs * min(shape.taps, 9)  # a surface leaves most taps empty
        self.weights = nn.Parameter(torch.randn(shape.outputs, shape.taps * shape.inputs) / math.sqrt(2 * used_inputs))
        self.bias = nn.Parameter(torch.randn(shape.biases, shape.outputs) * (0.3 if shape.biases > 1 else 0.02))

    def quantised(self) -> Layer:
        weights = self.weights.detach().cpu().numpy().T.reshape(self.shape.taps, self.shape.inputs, -1)
        return Layer.quantise(weights, self.bias.detach().cpu().numpy(), self.shape.relu)

    def forward(
        self,
        inputs: Tensor,
        exact: bool,
        choices: Tensor | None = None,
        taps: Taps = (),
        residual: Tensor | None = None,
    ) -> Tensor:
        weights, bias = self._rounded_parameters() if exact else (self.weights, self.bias)
        weights, bias = weights.to(inputs.dtype), bias.to(inputs.dtype)
        if taps:
            sums = bias.repeat(len(inputs), 1)
            for (rows, sources), tap in zip(taps, weights.split(self.shape.inputs, dim=1), strict=True):
                sums.index_add_(0, rows, functional.linear(inputs.index_select(0, sources), tap))
        elif choices is None:
            sums = functional.linear(inputs, weights, bias[0])
        else:
            one_hot = torch.eye(len(bias), dtype=bias.dtype, device=bias.device).index_select(0, choices)
            sums = torch.addmm(one_hot @ bias, inputs, weights.T)
        outputs = _on_activation_grid(sums) if exact else sums
        if residual is not None:
            outputs = outputs + residual
        return functional.hardtanh(outputs, 0 if self.shape.relu else -_LIMIT, _LIMIT)

    def _rounded_parameters(self) -> tuple[Tensor, Tensor]:
        layer = self.quantised()
        weights = layer.weights.reshape(-1, self.shape.outputs).T / 2**layer.shift
        bias = (layer.bias - 2 ** (layer.shift - 1)) / (2**layer.shift * ONE)
        return (
            _replaced(self.weights, torch.from_numpy(weights).to(self.weights)),
            _replaced(self.bias, torch.from_numpy(bias).to(self.bias)),
        )


@dataclass(frozen=True)
class Arithmetic:
    """In float64 with `exact`, every value is a short binary fraction, so the result equals the executor's."""

    dtype: torch.dtype
    exact: bool


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = nn.ParameterDict({name: torch.randn(size) / 2 for name, size in shape.embeddings.items()})
        self.parts = {name: [TorchLayer(layer) for layer in layers] for name, layers in shape.parts.items()}
        self.layers = nn.ModuleList(layer for layers in self.parts.values() for layer in layers)

    def forward(self, batch: Batch, arithmetic: Arithmetic) -> tuple[Tensor, Tensor]:
        """The logits, in base 2, of the low nibbles and of the high ones."""
        hidden = self._tensor(batch.inputs).to(arithmetic.dtype) / ONE
        if batch.graph is not None:
            hidden = torch.cat([self._convolve_both_scales(batch.graph, arithmetic), hidden], dim=1)
        for layer in self.parts["hidden"]:
            hidden = layer(hidden, arithmetic.exact)
        (low_head, low_logits), (high_head, high_logits) = self.parts["low"], self.parts["high"]
        low = low_head(hidden, arithmetic.exact)
        high = high_head(hidden, arithmetic.exact, choices=self._indices(batch.codes % NIBBLES))
        return low_logits(low, arithmetic.exact), high_logits(high, arithmetic.exact)

    def bits(self, batch: Batch, arithmetic: Arithmetic) -> Tensor:
        """The mean cross-entropy of a code."""
        nibbles = self._indices(np.concatenate([batch.codes % NIBBLES, batch.codes // NIBBLES]))
        logits = torch.cat(self(batch, arithmetic)).float() * math.log(2)
        return 2 * functional.cross_entropy(logits, nibbles) / math.log(2)

    def quantised(self) -> Model:
        tables = {name: self._embedding(name, exact=True).detach().cpu().numpy() for name in self.embeddings}
        parts = {name: [layer.quantised() for layer in layers] for name, layers in self.parts.items()}
        return Model(self.shape, {name: (table * ONE).astype(np.int16) for name, table in tables.items()}, parts)

    def _convolve_both_scales(self, graph: Graph, arithmetic: Arithmetic) -> Tensor:
        codes, octants = (
            self._embedding(name, arithmetic.exact).to(arithmetic.dtype) for name in self.shape.embeddings
        )
        embedded = codes.index_select(0, self._indices(graph.parent_codes))
        parents = self._run_stack("parents", embedded, graph.parent_neighbours, arithmetic.exact)
        targets = parents.index_select(0, self._indices(graph.parents)) + octants.index_select(
            0, self._indices(graph.octants)
        )
        return self._run_stack("children", targets.clamp(max=_LIMIT), graph.neighbours, arithmetic.exact)

    def _run_stack(self, name: str, values: Tensor, neighbours: np.ndarray, exact: bool) -> Tensor:
        taps = [(self._indices(np.flatnonzero(tap >= 0)), self._indices(tap[tap >= 0])) for tap in neighbours.T]
        layers = self.parts[name]
        values = layers[0](values, exact, taps=taps)
        for first, second in zip(layers[1::2], layers[2::2], strict=True):
            values = second(first(values, exact, taps=taps), exact, taps=taps, residual=values)
        return values

    def _embedding(self, name: str, exact: bool) -> Tensor:
        table = self.embeddings[name].clamp(-_LIMIT, _LIMIT)
        return _on_activation_grid(table) if exact else table

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(next(self.parameters()).device)

    def _indices(self, values: np.ndarray) -> Tensor:
        return self._tensor(values).long()
