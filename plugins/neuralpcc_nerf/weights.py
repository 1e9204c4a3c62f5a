"""A network's weights, or the changes to them, as whole multiples of one step for each layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.wire import Reader, Writer

FINEST = 28
_MOST_MULTIPLE = 2**15


def step_of(fineness: int) -> float:
    """1, 3/4, 1/2, 3/8 and so on."""
    return math.ldexp(0.75 if fineness % 2 else 1, -(fineness // 2))


@dataclass(frozen=True)
class Matrix:
    """One layer's (inputs + 1, outputs). The last row is the bias."""

    multiples: np.ndarray
    fineness: int = 0

    @property
    def values(self) -> np.ndarray:
        return self.multiples * step_of(self.fineness)


def pack_matrices(matrices: Sequence[Matrix]) -> bytes:
    """Pruning empties whole rows and columns, so those in use are named first. With none, there are no bytes."""
    used = [(matrix.multiples.any(axis=1), matrix.multiples.any(axis=0)) for matrix in matrices]
    if not any(rows.any() for rows, _ in used):
        return b""
    stream = IntegerStream()
    stream.write([matrix.fineness for matrix in matrices])
    stream.write(np.concatenate([flags for pair in used for flags in pair]))
    for matrix, pair in zip(matrices, used, strict=True):
        stream.write(matrix.multiples[np.ix_(*pair)])
    return stream.finish_before(Writer())


def unpack_matrices(data: bytes, shapes: Sequence[tuple[int, ...]]) -> list[Matrix]:
    tables = [np.zeros(shape, np.int64) for shape in shapes]
    if not data:
        return list(map(Matrix, tables))
    stream, sides = IntegerStream(Reader(data).block()), np.ravel(shapes)
    finenesses = stream.read(len(shapes)).clip(0, FINEST).tolist()
    used = np.split(stream.read(sides.sum()) != 0, sides.cumsum()[:-1])
    for table, rows, columns in zip(tables, used[::2], used[1::2], strict=True):
        multiples = stream.read(rows.sum() * columns.sum()).clip(-_MOST_MULTIPLE, _MOST_MULTIPLE)
        table[np.ix_(rows, columns)] = multiples.reshape(rows.sum(), columns.sum())
    return list(map(Matrix, tables, finenesses))
