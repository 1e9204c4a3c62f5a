"""The order of the rows and their repeats, which an octree forgets.

`cells` are the octree's distinct cells in Morton order, and row i lies in `cells[leaf_of_row[i]]`. `origin` is the
sensor's cell. The stream is described in docs/order.md.
"""

import numpy as np
from numpy.typing import NDArray

from neuralpcc_top.order_route import choose_route
from neuralpcc_top.order_shuffle import decode_shuffle, encode_shuffle, shuffle_bits
from neuralpcc_top.order_sorted import SORTS, decode_counts, encode_counts, find_sort, sorted_leaves
from neuralpcc_top.order_walk import decode_walk, encode_walk
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.wire import Reader, Writer

# The methods that follow the sorts.
_SHUFFLED, _WALKED = len(SORTS), len(SORTS) + 1


class OrderEncoder:
    """Codes what turns the cells back into rows. Without `keep_order`, `leaf_of_row` must be sorted."""

    def __init__(
        self, cells: NDArray[np.int64], leaf_of_row: NDArray[np.int32], origin: NDArray[np.int64], keep_order: bool
    ) -> None:
        self._rows, self._count, self._keep_order = (cells, leaf_of_row, origin), len(leaf_of_row), keep_order
        self._sort = find_sort(cells, leaf_of_row) if keep_order else 0
        self.route = choose_route(*self._rows) if self._sort is None else None

    def encode(self, workers: Workers) -> bytes:
        if self._sort is not None:
            return (bytes([self._sort]) if self._keep_order else b"") + encode_counts(*self._rows)
        walk = encode_walk(self.route, *self._rows, workers) if self.route else None
        if walk is not None and 8 * len(walk) < shuffle_bits(self._count):
            return bytes([_WALKED]) + walk
        writer = Writer()
        writer.unsigned(_SHUFFLED)
        writer.block(encode_counts(*self._rows))
        writer.raw(encode_shuffle(self._rows[1]))
        return writer.finish()


def decode_order(
    data: bytes, cells: NDArray[np.int64], count: int, origin: NDArray[np.int64], keep_order: bool, workers: Workers
) -> NDArray[np.int32]:
    """The leaf of each of the `count` rows."""
    reader = Reader(data)
    method = reader.unsigned(_WALKED) if keep_order else 0
    if method == _WALKED:
        return decode_walk(reader, cells, count, origin, workers)
    if method == _SHUFFLED:
        sorted_rows = decode_counts(reader.block(), cells, sorted_leaves(cells, 0), count, origin)
        return decode_shuffle(reader.raw(reader.remaining), sorted_rows)
    return decode_counts(reader.raw(reader.remaining), cells, sorted_leaves(cells, method), count, origin)
