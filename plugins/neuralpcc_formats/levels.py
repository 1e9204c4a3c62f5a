"""Colours of more than 8 bits, in a form that other programs show and that loses nothing.

Viewers expect 8-bit levels in `red`, `green` and `blue`. The exact values get columns of their own.
"""

from collections.abc import Collection, Sequence

import numpy as np

from neuralpcc_formats.columns import Table
from o3d_neuralpcc.open3d_clouds import unit_colors

LEVELS = ("red", "green", "blue")
EXACT = tuple(f"exact_{name}" for name in LEVELS)


def with_levels(table: Table, types: Collection[type]) -> Table:
    """The table with colours of these types as levels and exact values. Any other table is unchanged."""
    levels = None if any(name in table for name in EXACT) else _levels(table, LEVELS, types)
    if levels is None:
        return table
    return table | levels | {exact: table[name] for name, exact in zip(LEVELS, EXACT, strict=True)}


def without_levels(table: Table, types: Collection[type]) -> Table:
    """Undo `with_levels`, unless another program has changed the levels since."""
    levels = _levels(table, EXACT, types)
    if levels is None or not all(name in table and np.array_equal(table[name], levels[name]) for name in LEVELS):
        return table
    colors = {name: table[exact] for name, exact in zip(LEVELS, EXACT, strict=True)}
    return {name: values for name, values in table.items() if name not in EXACT} | colors


def _levels(table: Table, names: Sequence[str], types: Collection[type]) -> Table | None:
    if not all(name in table and table[name].ndim == 1 and table[name].dtype.type in types for name in names):
        return None
    colors = unit_colors(np.stack([table[name] for name in names]))
    if not ((colors >= 0) & (colors <= 1)).all():
        return None
    return dict(zip(LEVELS, np.rint(colors * 255).astype(np.uint8), strict=True))
