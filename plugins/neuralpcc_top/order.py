"""The order of the rows and their repeats, which an octree forgets.

`cells` are the octree's distinct cells in Morton order, and row i lies in `cells[leaf_of_row[i]]`. `origin` is the
cell where the coordinates are 0. The stream is described in docs/order.md.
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


def encode_order(
    cells: NDArray[np.int64],
    leaf_of_row: NDArray[np.int32],
    origin: NDArray[np.int64],
    keep_order: bool,
    workers: Workers,
) -> bytes:
    """What turns the cells back into rows. Without `keep_order`, `leaf_of_row` must be sorted."""
    if not keep_order:
        return encode_counts(cells, leaf_of_row, origin)
    sort = find_sort(cells, leaf_of_row)
    if sort is not None:
        return bytes([sort]) + encode_counts(cells, leaf_of_row, origin)
    route = choose_route(cells, leaf_of_row, origin)
    walk = encode_walk(route, cells, leaf_of_row, origin, workers) if route else None
    if walk is not None and 8 * len(walk) < shuffle_bits(len(leaf_of_row)):
        return bytes([_WALKED]) + walk
    writer = Writer()
    writer.unsigned(_SHUFFLED)
    writer.block(encode_counts(cells, leaf_of_row, origin))
    writer.raw(encode_shuffle(leaf_of_row))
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
