"""Turns a square of vectors, so that each lane's items become one vector."""

import numpy as np

from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.vectors import LANES, Vector, load, shuffler, store

_lower_pairs, _upper_pairs = (
    shuffler([first + lane // 2 + LANES * (lane % 2) for lane in range(LANES)]) for first in (0, LANES // 2)
)


@kernel
def transpose(source: np.ndarray, at: int, stride: int, target: np.ndarray, target_at: int, target_stride: int) -> None:
    """A square of `LANES` rows, which start at flat indices `stride` apart. Two rounds of `_weave` turn it."""
    source, target = borrow((source, target))
    a, b = _weave_rows(source, at, 4 * stride), _weave_rows(source, at + stride, 4 * stride)
    c, d = _weave_rows(source, at + 2 * stride, 4 * stride), _weave_rows(source, at + 3 * stride, 4 * stride)
    _store_four(target, target_at, target_stride, _weave(a[0], b[0], c[0], d[0]))
    _store_four(target, target_at + 4 * target_stride, target_stride, _weave(a[1], b[1], c[1], d[1]))
    _store_four(target, target_at + 8 * target_stride, target_stride, _weave(a[2], b[2], c[2], d[2]))
    _store_four(target, target_at + 12 * target_stride, target_stride, _weave(a[3], b[3], c[3], d[3]))


@inline
def _weave_rows(source: np.ndarray, at: int, stride: int) -> tuple[Vector, ...]:
    return _weave(
        load(source, at), load(source, at + stride), load(source, at + 2 * stride), load(source, at + 3 * stride)
    )


@inline
def _weave(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    """The first lane of each, then the second of each, and so on."""
    low, high, other_low, other_high = _lower_pairs(a, c), _upper_pairs(a, c), _lower_pairs(b, d), _upper_pairs(b, d)
    return (
        _lower_pairs(low, other_low),
        _upper_pairs(low, other_low),
        _lower_pairs(high, other_high),
        _upper_pairs(high, other_high),
    )


@inline
def _store_four(target: np.ndarray, at: int, stride: int, vectors: tuple[Vector, ...]) -> None:
    store(target, at, vectors[0])
    store(target, at + stride, vectors[1])
    store(target, at + 2 * stride, vectors[2])
    store(target, at + 3 * stride, vectors[3])
