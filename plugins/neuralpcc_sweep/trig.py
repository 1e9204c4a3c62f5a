"""Trigonometry in turns, from fixed polynomials, since libm's last bit differs between machines."""

import math

import numpy as np

from o3d_neuralpcc.coding.jit import inline, kernel

TAU = 2 * math.pi
# Taylor series, highest power first. Over the reduced arguments the first term left out is below 1e-16.
_SINE = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(7, -1, -1))
_COSINE = tuple((-1) ** term / math.factorial(2 * term) for term in range(8, -1, -1))
_ARCTANGENT = tuple((-1) ** term / (2 * term + 1) for term in range(9, -1, -1))


@inline
def direction(turns: float) -> tuple[float, float]:
    """The cosine and the sine."""
    quarters = np.rint(4 * turns)
    angle = TAU * (turns - quarters / 4)
    cos, sin = _series(_COSINE, angle * angle), angle * _series(_SINE, angle * angle)
    quadrant = quarters - 4 * np.floor(quarters / 4)
    if (quadrant == 1) | (quadrant == 3):
        cos, sin = -sin, cos
    return (-cos, -sin) if quadrant >= 2 else (cos, sin)


@inline
def bearing(x: float, y: float) -> float:
    """The angle of a vector, from -0.5 to 0.5."""
    tangent = y / (np.sqrt(x * x + y * y) + abs(x) + 1e-150)  # of half the angle from the nearer end of the x axis
    tangent /= 1 + np.sqrt(1 + tangent * tangent)
    tangent /= 1 + np.sqrt(1 + tangent * tangent)
    turns = 8 / TAU * tangent * _series(_ARCTANGENT, tangent * tangent)
    return turns if x >= 0 else (0.5 if y >= 0 else -0.5) - turns


@inline
def wrapped(turns: float) -> float:
    return turns - np.rint(turns)


@kernel
def bearings(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    turns = np.empty(len(x))
    for index in range(len(x)):
        turns[index] = bearing(x[index], y[index])
    return turns


@inline
def _series(coefficients: tuple[float, ...], square: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * square + coefficient
    return total
