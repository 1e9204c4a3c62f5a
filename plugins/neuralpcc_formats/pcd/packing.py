"""PCL's colours: the bytes of blue, green, red and alpha in one 32-bit field, whatever its type."""

from collections.abc import Collection, Mapping

import numpy as np

from neuralpcc_formats.columns import Table, unused_name
from neuralpcc_formats.levels import LEVELS

RGB, RGBA = "rgb", "rgba"
LEVELLED_TYPES = (np.float32, np.float64, np.uint16)


def is_packed(name: str, values: np.ndarray) -> bool:
    return name.lower() in (RGB, RGBA) and values.ndim == 1 and values.itemsize == 4


def unpacked(table: Table, skipped: Collection[str]) -> tuple[Table, int]:
    """The table with a column for each byte, and the fourth byte of an `rgb` where it is only a constant."""
    name = next((name for name, values in table.items() if is_packed(name, values) and name not in skipped), None)
    if name is None or any(each in table for each in (*LEVELS, "colors")):
        return table, 0
    blue, green, red, fourth = table[name][:, None].view(np.uint8).T
    channels, spare = dict(zip(LEVELS, (red, green, blue), strict=True)), 0
    if name.lower() == RGBA or _varies(fourth):
        channels[unused_name("alpha", table)] = fourth
    elif len(fourth):
        spare = int(fourth[0])
    return _replaced(table, [name], channels), spare


def packed(table: Table, declared: Mapping[str, np.dtype], spare: int, is_text: bool) -> tuple[str, np.ndarray, Table]:
    """Undo `unpacked`: the field's name and values, and the other columns."""
    alpha = unused_name("alpha", declared)
    has_alpha = are_bytes(table, [alpha])
    source = next((name for name in declared if name.lower() in (RGB, RGBA)), "")
    is_rgb = not has_alpha or (source.lower() == RGB and _varies(table[alpha]))
    name, dtype = (RGB, np.dtype(np.uint32 if is_text else np.float32)) if is_rgb else (RGBA, np.dtype(np.uint32))
    if source.lower() == name and declared[source].itemsize == 4:
        name, dtype = source, declared[source]

    red, green, blue = (table[each] for each in LEVELS)
    fourth = table[alpha] if has_alpha else np.full(len(red), spare, np.uint8)
    values = np.stack([blue, green, red, fourth], axis=1).view(dtype)[:, 0]
    if is_text and not np.isfinite(values).all():  # many opaque colours are NaN as floats
        values = values.view(np.uint32)
    return name, values, _replaced(table, [*LEVELS, alpha] if has_alpha else LEVELS, {})


def are_bytes(table: Table, names: Collection[str]) -> bool:
    return all(name in table and table[name].dtype == np.uint8 and table[name].ndim == 1 for name in names)


def _varies(values: np.ndarray) -> bool:
    return bool((values != values[:1]).any())


def _replaced(table: Table, old: Collection[str], new: Table) -> Table:
    return dict(entry for name, values in table.items() for entry in (new.items() if name in old else [(name, values)]))
