"""Float64 colours, as a legacy Open3D cloud has them, in a form that other programs show and that loses nothing.

Open3D divides `red`, `green` and `blue` by 255 whatever their type. So those hold 8-bit levels, and the exact values
have properties of their own.
"""

from collections.abc import Sequence

import numpy as np

from neuralpcc_formats.columns import Table

LEVELS = ("red", "green", "blue")
EXACT = tuple(f"exact_{name}" for name in LEVELS)


def with_levels(table: Table) -> Table:
    """The table with float64 colours from 0 to 1 as levels and exact values. Any other table is unchanged."""
    if not _are_unit_colors(table, LEVELS) or any(name in table for name in EXACT):
        return table
    levels = {name: _levels(table[name]) for name in LEVELS}
    return table | levels | {exact: table[name] for name, exact in zip(LEVELS, EXACT, strict=True)}


def without_levels(table: Table) -> Table:
    """Undo `with_levels`, unless another program has changed the levels since."""
    if not _are_unit_colors(table, EXACT):
        return table
    colors = {name: table[exact] for name, exact in zip(LEVELS, EXACT, strict=True)}
    if not all(name in table and np.array_equal(table[name], _levels(values)) for name, values in colors.items()):
        return table
    return {name: values for name, values in table.items() if name not in EXACT} | colors


def _are_unit_colors(table: Table, names: Sequence[str]) -> bool:
    columns = (table.get(name) for name in names)
    return all(
        each is not None and each.ndim == 1 and each.dtype.type is np.float64 and ((each >= 0) & (each <= 1)).all()
        for each in columns
    )


def _levels(values: np.ndarray) -> np.ndarray:
    return np.rint(values * 255).astype(np.uint8)
