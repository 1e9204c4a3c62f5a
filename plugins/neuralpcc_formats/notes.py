"""Header comments that restore what a PLY or PCD column cannot say of a field: an odd name, a shape, a dtype.

Other programs see plain columns, such as `covariances_0` to `covariances_8`.
"""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from neuralpcc_formats.columns import Table
from neuralpcc_formats.exact import holds_exactly

MARK = " neuralpcc field "
# Open3D and others read a header line into 1,024 bytes, and a note spends up to 13 on each character of a name.
LONGEST_NAME = 64
NOT_IN_A_NAME = re.compile(r"[^!-~]")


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
        _, mark, text = comment.partition(MARK)
        try:
            given = json.loads(text if mark else "")
            element, name, stem = (str(given[key]) for key in ("element", "name", "stem"))
            return cls(element, name, stem, np.dtype(str(given["dtype"])).name, tuple(map(int, given["shape"])))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError, SyntaxError):
            return None

    @classmethod
    def of(cls, element: str, name: str, fields: Table, declared: Collection[str], taken: Collection[str]) -> "Note":
        """With column names that are free, and one ASCII word unless the source `declared` them."""
        stem = name if name in declared else NOT_IN_A_NAME.sub("_", name) or "_"
        note = cls(element, name, stem, fields[name].dtype.name, fields[name].shape[1:])
        while any(each in taken or (each in fields and each != name) for each in (note.stem, *note.scalar_names())):
            note = replace(note, stem=note.stem + "_")
        return note

    def comment(self, keyword: str) -> str:
        return keyword + MARK + json.dumps(asdict(self))

    def scalar_names(self) -> list[str]:
        """Its columns, in a format with one value to a column. In PCD it is the one column `stem`."""
        return list(self._numbered_names()) if self.shape else [self.stem]

    def restore(self, table: Table) -> tuple[list[str], np.ndarray] | None:
        """The names of its columns, and the field. None if another program has altered them."""
        if len(self.shape) > 16 or min(self.shape, default=1) < 1:
            return None
        size = math.prod(self.shape)
        if self.stem in table and math.prod(table[self.stem].shape[1:]) == size:
            names, values = [self.stem], table[self.stem]
        elif self.shape and all(each in table and table[each].ndim == 1 for each in self._numbered_names()):
            names = self.scalar_names()
            values = np.stack([table[name] for name in names], axis=1)
        else:
            return None
        if not self.dtype.startswith(("bool", "int", "uint", "float")) or not holds_exactly(self.dtype, values):
            return None
        return names, values.astype(self.dtype).reshape(len(values), *self.shape)

    def _numbered_names(self) -> Iterator[str]:
        return (f"{self.stem}_{index}" for index in range(math.prod(self.shape)))


def restored(table: Table, notes: Iterable[Note]) -> Table:
    """The table with each note's field in place of its columns."""
    columns, fields, field_of = dict(table), Table(), dict[str, str]()
    for note in {note.stem: note for note in notes}.values():
        if found := note.restore(columns):
            names, values = found
            if note.name not in fields and (note.name not in columns or note.name in names):
                fields[note.name] = values
                for name in names:
                    field_of[name] = note.name
                    del columns[name]
    return {field_of.get(name, name): fields[field_of[name]] if name in field_of else table[name] for name in table}


def column_loss(name: str, values: np.ndarray, has_type: bool, is_declared: bool) -> str | None:
    """Why no column with a note can hold this field."""
    if not has_type:
        return f"it has no type that holds these {values.dtype} values"
    if not is_declared and (len(name) > LONGEST_NAME or 0 in values.shape[1:]):
        return f"a field needs a name of at most {LONGEST_NAME} characters, and a value in each row"
    return None
