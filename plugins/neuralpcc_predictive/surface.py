"""The shape of a patch: its plane, and the direction in which its values change. Both bend kriging's distances."""

from neuralpcc_predictive.lanes import Triple, dot, get_three, less, plus, times, within_three, zeros
from neuralpcc_predictive.learner import Singles
from neuralpcc_predictive.nearest import NEIGHBOURS
from o3d_neuralpcc.coding.jit import float32, inline
from o3d_neuralpcc.coding.vectors import Vector, maximum, sqrt, where

Matrix = tuple[Triple, Triple, Triple]
_THICKNESS = 0.01  # squared; it gives a patch that is a line or a point some plane
_FLAT_CHANGE, _STEEP_CHANGE = 40.0, 100.0  # squared gradients: less is no direction, and more counts for little more


@inline
def normal_of(offsets: Singles) -> Triple:
    """Of the plane through the point and its neighbours."""
    total, spread = (zeros(), zeros(), zeros()), _diagonal(zeros() + _THICKNESS)
    for rank in range(NEIGHBOURS):
        offset = get_three(offsets, 3 * rank)
        total, spread = plus(total, offset), _add_square(spread, offset, offset)
    x, y, z = _add_square(spread, total, times(total, float32(-1 / (NEIGHBOURS + 1))))
    # The normal dominates the inverse of the spread. Its longest column is near it, and one product brings that nearer.
    inverse = _cross(y, z), _cross(z, x), _cross(x, y)
    longest = _choose(inverse[0][0] > inverse[1][1], inverse[0], inverse[1])
    longest = _choose(inverse[2][2] > maximum(inverse[0][0], inverse[1][1]), inverse[2], longest)
    return _unit(_apply(inverse, _unit(longest)))


@inline
def edges_of(table: Singles, first: int, stride: int) -> Matrix:
    """The structure tensor of the neighbours' gradients, which lie `stride` rows apart. Its trace is under 1."""
    tensor = _diagonal(zeros())
    for rank in range(NEIGHBOURS):
        gradient = get_three(table, first + rank * stride)
        weight = 1 / sqrt(dot(gradient, gradient) * (1 / _STEEP_CHANGE) + 1)
        tensor = _add_square(tensor, gradient, times(gradient, weight))
    share = 1 / (tensor[0][0] + tensor[1][1] + tensor[2][2] + _FLAT_CHANGE)
    return times(tensor[0], share), times(tensor[1], share), times(tensor[2], share)


@inline
def bent(offset: Triple, normal: Triple, flattening: float, edges: Matrix, steering: float) -> Triple:
    """Points that lie above each other are nearer than they seem, and those across an edge are further."""
    flat = less(offset, times(normal, dot(offset, normal) * flattening))
    return within_three(plus(times(flat, float32(1 - steering / 3)), times(_apply(edges, flat), float32(steering))), 32)


@inline
def _diagonal(entry: Vector) -> Matrix:
    return (entry, zeros(), zeros()), (zeros(), entry, zeros()), (zeros(), zeros(), entry)


@inline
def _add_square(matrix: Matrix, vector: Triple, scaled: Triple) -> Matrix:
    x, y, z = matrix
    return plus(x, times(scaled, vector[0])), plus(y, times(scaled, vector[1])), plus(z, times(scaled, vector[2]))


@inline
def _apply(matrix: Matrix, vector: Triple) -> Triple:
    return dot(matrix[0], vector), dot(matrix[1], vector), dot(matrix[2], vector)


@inline
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _choose(mask: Vector, chosen: Triple, other: Triple) -> Triple:
    return where(mask, chosen[0], other[0]), where(mask, chosen[1], other[1]), where(mask, chosen[2], other[2])


@inline
def _unit(vector: Triple) -> Triple:
    return within_three(times(vector, 1 / sqrt(dot(vector, vector) + 1e-12)), 1)
