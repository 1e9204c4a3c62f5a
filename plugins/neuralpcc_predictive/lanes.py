"""Steps for kernels that keep a different point in each lane of a vector."""

import numpy as np

from o3d_neuralpcc.coding.jit import float32, inline
from o3d_neuralpcc.coding.vectors import LANES, Vector, load, maximum, minimum, spread, store

LARGEST = 1e9
Triple = tuple[Vector, Vector, Vector]


@inline
def zeros() -> Vector:
    return spread(float32(0))


@inline
def get(table: np.ndarray, row: int) -> Vector:
    return load(table, row * LANES)


@inline
def put(table: np.ndarray, row: int, vector: Vector) -> None:
    store(table, row * LANES, vector)


@inline
def get_three(table: np.ndarray, row: int) -> Triple:
    return get(table, row), get(table, row + 1), get(table, row + 2)


@inline
def put_each(table: np.ndarray, row: int, vectors: tuple[Vector, ...]) -> None:
    for index in range(len(vectors)):
        put(table, row + index, vectors[index])


@inline
def plus(first: Triple, second: Triple) -> Triple:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2]


@inline
def less(first: Triple, second: Triple) -> Triple:
    return first[0] - second[0], first[1] - second[1], first[2] - second[2]


@inline
def times(triple: Triple, factor: Vector) -> Triple:
    return triple[0] * factor, triple[1] * factor, triple[2] * factor


@inline
def dot(first: Triple, second: Triple) -> Vector:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inline
def within(values: Vector, limit: float) -> Vector:
    """Clipped, and rounded to a multiple of 2 ** -24. What passes through here cannot overflow or be denormal."""
    return minimum(maximum(values, -limit), limit) + 1 - 1


@inline
def within_three(triple: Triple, limit: float) -> Triple:
    return within(triple[0], limit), within(triple[1], limit), within(triple[2], limit)
