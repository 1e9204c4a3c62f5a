"""Reads doubles that are written in full. NumPy's parser takes three times as long on more than 15 digits."""

import re

import fastnumbers
import numpy as np

_LONG = re.compile(r"(?<![0-9.])(?=[0-9]*\.)[0-9.]{17}")
_ROW_END = "\0"


def has_long_decimals(line: str) -> bool:
    return _LONG.search(line) is not None


def read_long_decimals(text: str, width: int, separator: str | None = None) -> np.ndarray | None:
    """A float64 table, or None unless every line is `width` plain numbers."""
    gap, rows = separator or " ", text.count("\n") + 1
    words = text.replace("\n", f"{gap}{_ROW_END}{gap}").split(separator)
    is_even = len(words) + 1 == rows * (width + 1) and words[width :: width + 1].count(_ROW_END) == rows - 1
    if not (is_even and text.isascii()):
        return None
    del words[width :: width + 1]
    try:
        return fastnumbers.try_array(words, dtype=np.float64).reshape(rows, width)
    except ValueError:
        return None
