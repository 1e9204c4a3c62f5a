"""Decides which point of one cloud stands for which of the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.metrics.fields import Field, Rows
from o3d_neuralpcc.metrics.geometry import Geometries
from o3d_neuralpcc.metrics.hashes import are_permutations, row_hashes
from o3d_neuralpcc.metrics.nearest import nearest_alike

AUTO, ROW, ALIKE, NEAREST = "auto", "row", "alike", "nearest"
CHOICES = (AUTO, ROW, NEAREST)

# A point's own partner may be farther off than the nearest, but not by more than these factors.
_TIMES_HAUSDORFF = 2
_TIMES_CHAMFER = 4
_ALL = slice(None)

Way = tuple[Rows, Rows]
"""Rows of A and of B that correspond."""


@dataclass(frozen=True)
class Matching:
    kind: str
    ways: Sequence[Way]
    """From A to B and, unless it is the same, from B to A. There is none if no point has a partner."""


def matched(choice: str, geometries: Geometries, positions: Field, attributes: Sequence[Field]) -> Matching:
    counts = len(positions.a), len(positions.b)
    by_row = Matching(ROW, [(_ALL, _ALL)] if counts[0] else [])
    if choice == ROW:
        if counts[0] != counts[1]:
            raise OptionError(
                f"matching by row needs as many points in each cloud, not {counts[0]:,} and {counts[1]:,}"
            )
        return by_row
    if choice == AUTO and counts[0] == counts[1] and geometries.have_distances:
        is_in_order = _is_plausible(by_row, geometries, positions)
        if is_in_order and not any(field.errors(_ALL, _ALL).any() for field in attributes):
            return by_row
        kept = [hashes for hashes in map(Field.hashes, attributes) if are_permutations(*hashes)]
        # Rows that changed places within their cells look as if they were in order, but for their attributes.
        if kept and not (is_in_order and all(np.array_equal(*hashes) for hashes in kept)):
            alike = _by_likeness(geometries, attributes, kept)
            if alike and _is_plausible(alike, geometries, positions):
                return alike
        if is_in_order:
            return by_row
    return _by_nearness(geometries, attributes)


def _is_plausible(matching: Matching, geometries: Geometries, positions: Field) -> bool:
    return all(
        moves.max() <= _TIMES_HAUSDORFF * geometries.hausdorff and moves.mean() <= _TIMES_CHAMFER * geometries.chamfer
        for moves in (positions.errors(*way) for way in matching.ways)
    )


def _by_likeness(
    geometries: Geometries, attributes: Sequence[Field], kept: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Matching | None:
    """The nearest point among those that agree in the fields whose values have only changed rows."""
    sides = []
    for sites, hashes in zip((geometries.a, geometries.b), zip(*kept, strict=True), strict=True):
        is_nowhere = sites.of_rows == len(sites)
        points = np.vstack([sites.points, np.zeros(3)])[sites.of_rows]
        sides.append((points, row_hashes([is_nowhere, *hashes], len(points))))
    a, b = sides
    if not are_permutations(a[1], b[1]):
        return None
    reach = _TIMES_HAUSDORFF * geometries.hausdorff
    forth, back = nearest_alike(*a, *b, reach, geometries.threads), nearest_alike(*b, *a, reach, geometries.threads)
    if forth is None or back is None:
        return None
    if len(kept) < len(attributes):  # the others tell apart the points that are alike so far
        rows = np.arange(len(forth))
        groups_of_a, groups_of_b = (np.unique(row_hashes(side, len(rows)), return_inverse=True)[1] for side in sides)
        forth = _closest_in_value(attributes, rows, groups_of_b[forth], groups_of_b, geometries.threads, is_back=False)
        back = _closest_in_value(attributes, rows, groups_of_a[back], groups_of_a, geometries.threads, is_back=True)
    return Matching(ALIKE, [(_ALL, forth), (back, _ALL)])


def _by_nearness(geometries: Geometries, attributes: Sequence[Field]) -> Matching:
    """Rows that are not finite count as lying at one more place, which only they are near."""
    if not geometries.have_distances:
        return Matching(NEAREST, [])
    ways: list[Way] = []
    sides = geometries.a, geometries.b
    for is_back, nearest in enumerate(geometries.nearest):
        own, other = sides[::-1] if is_back else sides
        wanted = np.append(nearest.sites, len(other))[own.of_rows]
        rows = np.flatnonzero(wanted <= other.of_rows.max(initial=-1))
        if len(rows):
            found = _closest_in_value(attributes, rows, wanted[rows], other.of_rows, geometries.threads, bool(is_back))
            ways.append((found, rows) if is_back else (rows, found))
    return Matching(NEAREST, ways)


def _closest_in_value(
    attributes: Sequence[Field], rows: np.ndarray, wanted: np.ndarray, groups: np.ndarray, threads: int, is_back: bool
) -> np.ndarray:
    """For each row, one of the other cloud's rows whose entry in `groups` is the `wanted` one."""
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    found, has_choice = firsts[wanted], sizes[wanted] > 1
    if attributes and has_choice.any():
        choosers, choices = rows[has_choice], np.flatnonzero(sizes[groups] > 1)
        of_a, of_b = (choices, choosers) if is_back else (choosers, choices)
        values = np.split(np.hstack([field.coordinates(of_a, of_b) for field in attributes]), [len(of_a)])
        own, other = values[::-1] if is_back else values
        closest = nearest_alike(own, wanted[has_choice], other, groups[choices], own.shape[1] ** 0.5, threads)
        found[has_choice] = choices[closest]
    return found
