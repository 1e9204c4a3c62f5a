"""The order of the rows and their repeats, which an octree forgets.

`cells` are the octree's distinct cells in Morton order, and row i lies in `cells[leaf_of_row[i]]`. `origin` is the
cell where the coordinates are 0. The stream is described in docs/order.md.
"""

import numpy as np
from numpy.typing import NDArray

from neuralpcc_top.order_shuffle import decode_shuffle, encode_shuffle
from neuralpcc_top.order_sorted import SORTS, decode_counts, encode_counts, find_sort, sorted_leaves
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import DamagedFileError

_SHUFFLED = len(SORTS)


def encode_order(
    cells: NDArray[np.int64],
    leaf_of_row: NDArray[np.int32],
    origin: NDArray[np.int64],
    keep_order: bool,
    workers: Workers,
) -> bytes:
    """What turns the cells back into rows. Without `keep_order`, `leaf_of_row` must be sorted."""
    counts = np.bincount(leaf_of_row)
    repeats = encode_counts(cells, counts, origin)
    if not keep_order:
        return repeats
    sort = find_sort(cells, leaf_of_row)
    if sort is not None:
        return bytes([sort]) + repeats
    return bytes([_SHUFFLED]) + len(repeats).to_bytes(4, "little") + repeats + encode_shuffle(leaf_of_row, counts)


def decode_order(
    data: bytes, cells: NDArray[np.int64], count: int, origin: NDArray[np.int64], keep_order: bool, workers: Workers
) -> NDArray[np.int32]:
    """The leaf of each of the `count` rows."""
    if not keep_order:
        data = b"\0" + data
    if not data or data[0] > _SHUFFLED:
        raise DamagedFileError("the order of the points is stored in no known way")
    if data[0] == _SHUFFLED:
        end = 5 + int.from_bytes(data[1:5], "little")
        counts = decode_counts(data[5:end], cells, count, origin)
        return decode_shuffle(data[end:], np.repeat(sorted_leaves(cells, 0), counts))
    leaves = sorted_leaves(cells, data[0])
    return np.repeat(leaves, decode_counts(data[1:], cells, count, origin)[leaves])
