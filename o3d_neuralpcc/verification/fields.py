"""Pairs the fields and metadata of a result with those of its source."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, ROW_LAYOUT, ROW_REFERENCES, Cloud
from o3d_neuralpcc.container.schema import layouts_of, pack_metadata
from o3d_neuralpcc.formats import is_filler
from o3d_neuralpcc.metadata import metadata_losses
from o3d_neuralpcc.metrics.hashes import canonical
from o3d_neuralpcc.open3d_clouds import unit_colors
from o3d_neuralpcc.options import COLORS
from o3d_neuralpcc.verification.allowance import Allowance, VerificationError

Pair = tuple[np.ndarray, np.ndarray]
"""The source's and the result's values, in one dtype, such that rows which count as the same have the same bytes."""


def paired_fields(source: Cloud, result: Cloud, allowance: Allowance) -> dict[str, Pair]:
    """The positions, and the attributes that must not have changed."""
    if allowance.is_native:
        expected, found = layouts_of(source), layouts_of(result)
        if odd := [name for name in {**expected, **found} if expected.get(name) != found.get(name)]:
            raise VerificationError.of(f"{odd[0]!r} is missing or new, or has another dtype or shape")
        exact = [name for name in source.attributes if name not in allowance.lossy]
        pairs = {name: (source.attributes[name], result.attributes[name]) for name in exact}
        return {POSITIONS: (source.positions, result.positions), **pairs}

    positions = source.positions.astype(np.float64) if allowance.reach else source.positions
    pairs = {POSITIONS: _by_value(POSITIONS, positions, result.positions)}
    renamed = [values for name, values in result.attributes.items() if name not in source.attributes]
    for name, values in source.attributes.items():
        held = result.attributes.get(name)
        if (allowance.may_drop(name) and _is_blank(held)) or (held is None and is_filler(source, name)):
            continue
        pairs[name] = _by_value(name, values, _take_renamed(name, values, renamed) if held is None else held)
    return pairs


def compare_metadata(source: Cloud, result: Cloud, allowance: Allowance) -> None:
    if allowance.is_native and not allowance.reach and source.lattice != result.lattice:
        raise VerificationError.of("the lattice differs")
    for key in source.metadata if allowance.is_native else metadata_losses(source.metadata):
        if key in result.metadata:
            expected, found = source.metadata[key], result.metadata[key]
            is_same = _is_identical(expected, found) if allowance.is_native else _is_equal(expected, found)
            if not (is_same or (not allowance.is_native and _may_go(key, source, allowance))):
                raise VerificationError.of(f"metadata[{key!r}] differs")
        elif not _may_go(key, source, allowance):
            raise VerificationError.of(f"metadata[{key!r}] is missing")


def _take_renamed(name: str, values: np.ndarray, renamed: list[np.ndarray]) -> np.ndarray:
    """A reader gives some columns its own names: `reflectance` in KITTI's layout, or `nx`, `ny` and `nz` together."""
    if not renamed:
        raise VerificationError.of(f"{name!r} is missing")
    if values.ndim == 1 and renamed[0].ndim == 2:
        renamed[:1] = renamed[0].T
    fitting = (place for place, each in enumerate(renamed) if np.array_equal(each, values))
    return renamed.pop(next(fitting, 0))


def _may_go(key: str, source: Cloud, allowance: Allowance) -> bool:
    if not allowance.keep_order and key in ROW_LAYOUT + ROW_REFERENCES:
        return True
    return not allowance.is_native and (allowance.may_drop(key) or is_filler(source, key))


def _is_blank(values: np.ndarray | None) -> bool:
    """A format with fixed columns has zeros for a field that was dropped."""
    return values is None or (values.dtype.kind in "iuf" and not values.any())


def _by_value(name: str, expected: np.ndarray, found: np.ndarray) -> Pair:
    if math.prod(expected.shape[1:]) != math.prod(found.shape[1:]):
        raise VerificationError.of(f"a row of {name!r} has the shape {found.shape[1:]}, not {expected.shape[1:]}")
    found = found.reshape(len(found), *expected.shape[1:])
    if name == COLORS and expected.dtype.kind in "iu" and found.dtype.kind == "f" and found.max(initial=0) <= 1:
        expected = unit_colors(expected).astype(found.dtype)
    if found.dtype != expected.dtype:
        try:
            with np.errstate(all="ignore"):
                cast = found.astype(expected.dtype)
                is_exact = canonical(cast.astype(found.dtype)).tobytes() == canonical(found).tobytes()
        except (TypeError, ValueError):
            is_exact = False
        if not is_exact:
            raise VerificationError.of(f"{name!r} has values that are no {expected.dtype}")
        found = cast
    return canonical(expected), canonical(found)


def _is_identical(expected: Any, found: Any) -> bool:
    return pack_metadata({"": expected}) == pack_metadata({"": found})


def _is_equal(expected: Any, found: Any) -> bool:
    if isinstance(expected, Mapping):
        return isinstance(found, Mapping) and all(_is_equal(value, found.get(key)) for key, value in expected.items())
    try:
        return np.array_equal(expected, found, equal_nan=True)
    except (TypeError, ValueError):  # not numbers
        return _is_identical(expected, found)
