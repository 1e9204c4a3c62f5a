"""Compares the rows of a result with those of its source, in their order or in any."""

from dataclasses import replace

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.metrics.hashes import are_permutations, bytes_of, row_hashes
from o3d_neuralpcc.metrics.nearest import are_measurable, nearest_alike
from o3d_neuralpcc.verification.allowance import Allowance, VerificationError
from o3d_neuralpcc.verification.fields import Pair, paired_fields

_LATTICE_SLACK = 2e-4
"""On a lattice the bound holds for the integers, and their float64 values may pass it by this fraction."""
_ROUNDING = 2.0**-50


def compare_rows(source: Cloud, result: Cloud, allowance: Allowance, first_row: int = 0) -> None:
    """`first_row` is for the message, if these clouds are parts of files."""
    is_merged = allowance.merge and 0 < len(result) < len(source)
    if len(result) != len(source) and not is_merged:
        raise VerificationError.of(f"expected {first_row + len(source):,} points, found {first_row + len(result):,}")
    if not len(source):
        return
    if allowance.snaps and not allowance.reach and source.positions.dtype == np.float64:
        rounding = 2 * _ROUNDING * float(np.abs(source.positions[np.isfinite(source.positions)]).max(initial=0))
        allowance = replace(allowance, reach=rounding, merged_reach=rounding)
    pairs = paired_fields(source, result, allowance)
    if allowance.keeps_rows:
        _compare_in_order(pairs, allowance.reach, first_row)
    else:
        _compare_in_any_order(pairs, allowance)


def _compare_in_order(pairs: dict[str, Pair], reach: float, first_row: int) -> None:
    for name, (expected, found) in pairs.items():
        changed = np.flatnonzero((bytes_of(expected) != bytes_of(found)).any(axis=1))
        may_move = name == POSITIONS and reach
        if may_move:
            changed = changed[~_is_within(expected[changed], found[changed], reach)]
        if len(changed):
            row, limit = changed[0], f", and may move by {reach:g}" if may_move else ""
            raise VerificationError.of(
                f"{name!r} of point {first_row + row:,} is {found[row].tolist()}, not {expected[row].tolist()}{limit}"
            )


def _compare_in_any_order(pairs: dict[str, Pair], allowance: Allowance) -> None:
    """Each point needs one on the other side that has the same attributes and is near enough."""
    source, result = (
        _Points(pairs[POSITIONS][side], [pair[side] for name, pair in pairs.items() if name != POSITIONS], allowance)
        for side in (0, 1)
    )
    if not result.are_all_near(source, allowance.reach):
        raise VerificationError.of("a point has moved too far, or has attributes that no point near it had")
    if allowance.merge:
        source, result = (_Points(side + side.dtype.type(0), [], allowance) for side in pairs[POSITIONS])  # -0 is 0
    elif not are_permutations(source.keys, result.keys):
        raise VerificationError.of("some points are missing, and others repeated")
    if not source.are_all_near(result, allowance.merged_reach if allowance.merge else allowance.reach):
        raise VerificationError.of("a point is missing")


class _Points:
    """Each row as a hash of all that must stay the same, and a place if it may move."""

    def __init__(self, positions: np.ndarray, attributes: list[np.ndarray], allowance: Allowance) -> None:
        self.places: np.ndarray | None = None
        if allowance.reach:
            may_move = are_measurable(positions)[:, None]  # the others are stored exactly
            self.places, positions = (
                np.where(may_move, positions, 0).astype(np.float64),
                np.where(may_move, 0, positions),
            )
        self.keys = row_hashes([positions, *attributes], len(positions))

    def are_all_near(self, other: "_Points", reach: float) -> bool:
        if self.places is None or other.places is None:
            return bool(np.isin(self.keys, other.keys).all())
        nearest = nearest_alike(self.places, self.keys, other.places, other.keys, reach)
        return nearest is not None and bool(_is_within(self.places, other.places[nearest], reach).all())


def _is_within(expected: np.ndarray, found: np.ndarray, reach: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        distances = np.linalg.norm(np.subtract(found, expected, dtype=np.float64), axis=1)
        rounding = _ROUNDING * np.abs(expected, dtype=np.float64).max(axis=1)
        return np.isfinite(distances) & (distances <= reach * (1 + _LATTICE_SLACK) + rounding)
