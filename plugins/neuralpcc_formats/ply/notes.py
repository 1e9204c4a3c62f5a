"""Header comments that restore what a PLY property cannot say of a field: an odd name, a shape, a dtype.

Other programs see plain scalar properties, such as `covariances_0` to `covariances_8`.
"""

import json
import math
from dataclasses import asdict, dataclass

import numpy as np

from neuralpcc_formats.columns import Table
from neuralpcc_formats.exact import holds_exactly

PREFIX = "comment neuralpcc field "


@dataclass(frozen=True)
class Note:
    element: str
    name: str
    stem: str
    dtype: str
    shape: tuple[int, ...]
    """Of one row."""

    @classmethod
    def parse(cls, comment: str) -> "Note | None":
        """The note in a comment line, or None for any other comment."""
        if not comment.startswith(PREFIX):
            return None
        try:
            given = json.loads(comment.removeprefix(PREFIX))
            element, name, stem = (str(given[key]) for key in ("element", "name", "stem"))
            return cls(element, name, stem, np.dtype(str(given["dtype"])).name, tuple(map(int, given["shape"])))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError, SyntaxError):
            return None

    def __str__(self) -> str:
        return PREFIX + json.dumps(asdict(self))

    def property_names(self) -> list[str]:
        return [f"{self.stem}_{index}" for index in range(math.prod(self.shape))] if self.shape else [self.stem]

    def restore(self, table: Table) -> Table:
        """The table with this field in place of its properties, or unchanged if another program has altered them."""
        if len(self.shape) > 16 or min(self.shape, default=1) < 1 or math.prod(self.shape) > len(table):
            return table
        names = self.property_names()
        if not all(name in table and table[name].ndim == 1 for name in names) or self.name in set(table) - set(names):
            return table
        values = np.stack([table[name] for name in names], axis=1)
        if not self.dtype.startswith(("bool", "int", "uint", "float")) or not holds_exactly(self.dtype, values):
            return table
        field = values.astype(self.dtype).reshape(len(values), *self.shape)
        return dict((self.name, field) if name in names else (name, column) for name, column in table.items())
