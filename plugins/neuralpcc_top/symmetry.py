"""The 48 symmetries of a cube. Features turn each voxel into a standard pose, so a small network learns each case once.

Symmetry `8 * p + m` takes the axes in the order `AXIS_ORDERS[p]`, then mirrors each new axis `i` whose bit `m` has set.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from neuralpcc_top.octree import CODE_BITS, OCTANTS

AXIS_ORDERS = np.array(list(itertools.permutations(range(3))))


def turn(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """The (48, n, 3) images of (n, 3) offsets."""
    reordered = offsets[:, AXIS_ORDERS].transpose(1, 0, 2)
    return (reordered[:, None] * (1 - 2 * OCTANTS)[:, None]).reshape(48, -1, 3)


TURNED_CODES = np.ascontiguousarray((1 << (turn(2 * OCTANTS - 1) > 0) @ [1, 2, 4]) @ CODE_BITS.T, np.uint8)
RESTORED_CODES = np.argsort(TURNED_CODES, axis=1).astype(np.uint8)
