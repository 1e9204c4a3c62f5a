"""Lists of varying length, as rows padded to the longest."""

from collections.abc import Collection

import numpy as np

from neuralpcc_formats.checks import require_even
from neuralpcc_formats.columns import unused_name


def lengths_name(name: str, properties: Collection[str]) -> str:
    """The field that holds the lengths of the list `name`."""
    return unused_name(f"{name}_count", properties)


def item_mask(lengths: np.ndarray, width: int) -> np.ndarray:
    """Which places of the padded rows hold an item."""
    return np.arange(width) < lengths[:, None]


def padded_rows(source: np.ndarray, starts: np.ndarray, lengths: np.ndarray, stride: int = 1) -> np.ndarray:
    """Row i holds `lengths[i]` items of `source`, from `starts[i]` in steps of `stride`, and then zeros."""
    require_even(lengths, "lists", "items")
    present = item_mask(lengths, int(lengths.max(initial=0)))
    rows, places = np.nonzero(present)
    padded = np.zeros(present.shape, source.dtype)
    padded[present] = source[starts[rows] + places * stride]
    return padded
