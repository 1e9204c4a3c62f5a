"""A small float32 network that goes on learning as it codes, with the same result on every machine.

Every sum has one fixed order, and no product is fused. No denormal can decide anything: each is added to a far larger
number, or compared with one. Inputs, weights and gradients are bounded, so nothing overflows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.mixture import CURVES, OUTPUTS
from o3d_neuralpcc.coding.products import aligned, aligned_rows
from o3d_neuralpcc.coding.squares import transpose
from o3d_neuralpcc.coding.vectors import LANE_NUMBERS, LANES, load, maximum, minimum, spread, sqrt, store, where

HIDDEN = 2 * LANES
"""The first feature is always 1, as is the first unit of each hidden layer, so there are no biases."""
BATCH_ROWS = 4 * LANES
WEIGHT_LIMIT = 16.0
_ACTIVE = 1e-6

Singles = NDArray[np.float32]


class Network(NamedTuple):
    """One for each channel, along the first axis."""

    weights: Singles
    means: Singles
    squares: Singles
    """Adam's two moments."""
    features: Singles
    first: Singles
    second: Singles
    errors: Singles
    """A batch's activations, and the gradients of its outputs."""
    scratch: Singles

    @staticmethod
    def of(weights: Singles) -> "Network":
        """A copy of each channel's weights to learn from."""
        channels, count = weights.shape
        moments = (aligned_rows(channels, count, np.float32) for _ in range(2))
        widths = count // HIDDEN - HIDDEN - OUTPUTS, HIDDEN, HIDDEN, OUTPUTS
        rows = (aligned_rows(channels, BATCH_ROWS * width, np.float32) for width in widths)
        own, scratch = aligned(weights).reshape(weights.shape), aligned_rows(4, count, np.float32)
        return Network._make([own, *moments, *rows, scratch])


def layer_sizes(features: int) -> list[int]:
    """The weights are the three layers' (inputs, outputs) matrices, one after the other."""
    return [features * HIDDEN, HIDDEN * HIDDEN, HIDDEN * OUTPUTS]


def first_weights(channels: int, features: int, random: np.random.Generator) -> Singles:
    """Untrained, with the curves' scales set apart."""
    sizes = layer_sizes(features)
    weights = random.normal(0, 1, (channels, sum(sizes))) * np.repeat([0.1, 0.2, 0.01], sizes)
    weights[:, -sizes[2] :][:, CURVES : 2 * CURVES] = [0, 1, 2, 1, 3, 2, 4, 3]
    return weights.astype(np.float32)


@inline
def _layout(network: Network) -> tuple[int, int, int, int]:
    """The number of features, where the second and third layers start, and the number of weights."""
    features = network.features.shape[1] // BATCH_ROWS
    return features, features * HIDDEN, (features + HIDDEN) * HIDDEN, network.weights.shape[1]


@kernel
def forward(network: Network, channel: int, first_row: int, outputs: Singles) -> None:
    """Of `LANES` rows of the batch."""
    network, outputs = borrow((network, outputs))
    features, second, third, count = _layout(network)
    weights, row = channel * count, channel * BATCH_ROWS + first_row
    _multiply(
        network.features,
        row * features,
        features,
        1,
        network.weights,
        weights,
        features,
        network.first,
        row * HIDDEN,
        LANES,
    )
    _activate(network.first, row * HIDDEN)
    _multiply(
        network.first,
        row * HIDDEN,
        HIDDEN,
        1,
        network.weights,
        weights + second,
        HIDDEN,
        network.second,
        row * HIDDEN,
        LANES,
    )
    _activate(network.second, row * HIDDEN)
    _multiply(network.second, row * HIDDEN, HIDDEN, 1, network.weights, weights + third, HIDDEN, outputs, 0, LANES)


@kernel
def learn(network: Network, channel: int, rate: float, forgetting: float) -> None:
    """One step of Adam on the whole batch."""
    network = borrow(network)
    features, second, third, count = _layout(network)
    weights, row, scratch = channel * count, channel * BATCH_ROWS, network.scratch
    turned, second_errors, first_errors = count, 2 * count, 3 * count  # the gradients come first
    at = row * HIDDEN
    _multiply(network.second, at, 1, HIDDEN, network.errors, at, BATCH_ROWS, scratch, third, HIDDEN)
    _transpose(network.weights, weights + third, scratch, turned)
    _multiply(network.errors, at, OUTPUTS, 1, scratch, turned, OUTPUTS, scratch, second_errors, BATCH_ROWS)
    _mask(scratch, second_errors, network.second, at)
    _multiply(network.first, at, 1, HIDDEN, scratch, second_errors, BATCH_ROWS, scratch, second, HIDDEN)
    _transpose(network.weights, weights + second, scratch, turned)
    _multiply(scratch, second_errors, HIDDEN, 1, scratch, turned, HIDDEN, scratch, first_errors, BATCH_ROWS)
    _mask(scratch, first_errors, network.first, at)
    _multiply(network.features, row * features, 1, features, scratch, first_errors, BATCH_ROWS, scratch, 0, features)
    for item in range(0, count, LANES):
        gradient = load(scratch, item) + 1e-10
        mean = load(network.means, weights + item) * 0.7 + gradient * 0.3
        square = load(network.squares, weights + item)
        square += (gradient * gradient + 1e-4 - square) * forgetting
        weight = load(network.weights, weights + item) - mean * rate / sqrt(square)
        store(network.means, weights + item, mean)
        store(network.squares, weights + item, square)
        store(network.weights, weights + item, minimum(maximum(weight, -WEIGHT_LIMIT), WEIGHT_LIMIT))


@kernel
def _multiply(
    left: Singles,
    left_at: int,
    row_stride: int,
    term_stride: int,
    right: Singles,
    right_at: int,
    terms: int,
    result: Singles,
    result_at: int,
    rows: int,
) -> None:
    """A product that is `HIDDEN` wide. The strides let `left` be taken as it lies, or transposed."""
    flat = borrow(left).reshape(-1)
    for row in range(0, rows, 4):
        a = b = c = d = e = f = g = h = spread(float32(0))
        for term in range(terms):
            low, high = load(right, right_at + term * HIDDEN), load(right, right_at + term * HIDDEN + LANES)
            at, stride = uint64(left_at + row * row_stride + term * term_stride), uint64(row_stride)
            a, b = a + low * flat[at], b + high * flat[at]
            c, d = c + low * flat[at + stride], d + high * flat[at + stride]
            at += stride + stride
            e, f = e + low * flat[at], f + high * flat[at]
            g, h = g + low * flat[at + stride], h + high * flat[at + stride]
        for index, sums in enumerate((a, b, c, d, e, f, g, h)):
            store(result, result_at + row * HIDDEN + index * LANES, sums)


@inline
def _activate(values: Singles, first: int) -> None:
    is_constant = load(LANE_NUMBERS, 0) == 0
    for at in range(first, first + LANES * HIDDEN, HIDDEN):
        store(values, at, where(is_constant, 1, _rectified(load(values, at))))
        store(values, at + LANES, _rectified(load(values, at + LANES)))


@inline
def _rectified(values: Singles) -> Singles:
    return where(values > _ACTIVE, values, 0)


@inline
def _mask(errors: Singles, first: int, activations: Singles, activations_at: int) -> None:
    """No error passes through a unit that is off, or through the constant one, which its inputs cannot change."""
    for item in range(0, BATCH_ROWS * HIDDEN, LANES):
        passed = where(load(activations, activations_at + item) > 0, load(errors, first + item), 0)
        store(errors, first + item, where(load(LANE_NUMBERS, 0) + item % HIDDEN == 0, 0, passed))


@inline
def _transpose(source: Singles, source_at: int, target: Singles, target_at: int) -> None:
    for row in range(0, HIDDEN, LANES):
        for column in range(0, HIDDEN, LANES):
            transpose(
                source, source_at + row * HIDDEN + column, HIDDEN, target, target_at + column * HIDDEN + row, HIDDEN
            )
