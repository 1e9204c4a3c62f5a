"""Kriging: the best linear guess at a point from its neighbours, if values differ more the further apart they lie.

Values are relative to the nearest neighbour's. A Cholesky factor turns the further neighbours' values into *surprises*:
how far each lies from what the nearer ones suggest, in standard deviations. The guess is a weighted sum of those.
"""

from neuralpcc_predictive.lanes import LARGEST, dot, get, get_three, less, put, within, zeros
from neuralpcc_predictive.learner import Singles
from neuralpcc_predictive.nearest import NEIGHBOURS
from neuralpcc_predictive.strand import MOST_CHANNELS
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, kernel
from o3d_neuralpcc.coding.vectors import Vector, magnitude, maximum, sqrt

TERMS = NEIGHBOURS - 1
# A system has a line of `NEIGHBOURS` vectors for each further neighbour, for the point, and for each channel.
_LINES = NEIGHBOURS + MOST_CHANNELS
SYSTEM, _WEIGHTS = _LINES * NEIGHBOURS, TERMS * NEIGHBOURS


@inline
def surprises(model: int, channel: int) -> int:
    """The first of their rows. `solve` expects the values there."""
    return model * SYSTEM + (NEIGHBOURS + channel) * NEIGHBOURS


@kernel
def solve(systems: Singles, model: int, places: Singles, smoothness: float, noise: float) -> None:
    """`places` has the neighbours and then the point. Within `smoothness` of a place, values hardly change."""
    systems, places = borrow((systems, places))
    first, rounding, offset = model * SYSTEM, float32(smoothness * smoothness), float32(smoothness - noise)
    for line in range(NEIGHBOURS):
        # The last column is free until the end, and holds how much each differs from the nearest neighbour.
        at, own = first + line * NEIGHBOURS, _apart(places, line + 1, 0, rounding) - offset
        put(systems, at + TERMS, own)
        for column in range(line):
            both = own + get(systems, first + column * NEIGHBOURS + TERMS) + offset
            put(systems, at + column, both - _apart(places, line + 1, column + 1, rounding))
        put(systems, at + line, own + own)
    for column in range(NEIGHBOURS):
        pivot_at = first + column * NEIGHBOURS
        pivot = sqrt(maximum(_unexplained(systems, pivot_at, pivot_at, column), float32(noise)))
        put(systems, pivot_at + column, pivot)
        inverse = 1 / pivot
        for line in range(column + 1, _LINES if column < TERMS else 0):
            at = first + line * NEIGHBOURS
            put(systems, at + column, within(_unexplained(systems, at, pivot_at, column) * inverse, LARGEST))


@inline
def guess(systems: Singles, model: int, channel: int) -> Vector:
    total = zeros()
    for term in range(TERMS):
        total += get(systems, model * SYSTEM + _WEIGHTS + term) * get(systems, surprises(model, channel) + term)
    return within(total, LARGEST)


@inline
def deviation(systems: Singles, model: int) -> Vector:
    """Of the guess, where the surprises' is 1."""
    return get(systems, model * SYSTEM + _WEIGHTS + TERMS)


@inline
def likely_miss(systems: Singles, model: int, channel: int, first_term: int, end_term: int) -> Vector:
    """The size of the guess's miss, going by some of the surprises."""
    total = zeros()
    for term in range(first_term, end_term):
        total += magnitude(get(systems, surprises(model, channel) + term))
    return total * deviation(systems, model) * float32(1 / (end_term - first_term))


@inline
def moments(systems: Singles, model: int, channel: int, known: int) -> tuple[Vector, Vector]:
    """The sums for a regression of one channel's surprises on another's. Near neighbours count for more."""
    product = square = zeros()
    for term in range(TERMS):
        other = get(systems, surprises(model, known) + term)
        weighted = other * float32(2 / (2 + term))
        product += weighted * get(systems, surprises(model, channel) + term)
        square += weighted * other
    return product, square


@inline
def _unexplained(systems: Singles, at: int, pivot_at: int, column: int) -> Vector:
    entry = get(systems, at + column)
    for term in range(column):
        entry -= get(systems, at + term) * get(systems, pivot_at + term)
    return entry


@inline
def _apart(places: Singles, first: int, second: int, rounding: float) -> Vector:
    offset = less(get_three(places, 3 * first), get_three(places, 3 * second))
    return sqrt(dot(offset, offset) + rounding)
