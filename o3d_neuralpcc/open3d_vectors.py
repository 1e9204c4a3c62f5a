"""Makes room in a legacy Open3D cloud's own vectors, so that values are converted straight into them.

The usual `pcd.points = Vector3dVector(array)` holds three float64 copies at once.
"""

import ctypes
import functools
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

BLOCK_ROWS = 2**11
HUGE_PAGE_BYTES = 2**21


class _Reservation:
    """No items, and the promise of many: Open3D's `extend` reserves room for as many as are promised."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __iter__(self) -> Iterator[None]:
        return iter(())

    def __length_hint__(self) -> int:
        return self._count


def grown(vector: Any, count: int, row_shape: tuple[int, ...]) -> np.ndarray:
    """Give an empty vector `count` rows, and return its memory."""
    if count:
        vector_type: type = type(vector)
        block = _block(vector_type, row_shape)
        later_blocks, rest = divmod(count - 1, BLOCK_ROWS)
        vector.extend(_Reservation(count))
        vector.extend(block[: rest + 1])
        _ask_for_huge_pages(np.asarray(vector), count)
        for _ in range(later_blocks):
            vector.extend(block)
    return np.asarray(vector)


@functools.cache
def _block(vector_type: type, row_shape: tuple[int, ...]) -> Any:
    return vector_type(np.zeros((BLOCK_ROWS, *row_shape)))


def _ask_for_huge_pages(first_rows: np.ndarray, count: int) -> None:
    """As NumPy does for its arrays. It is only a hint, and faults on small pages take longer than the copy itself."""
    if (size := count * first_rows[0].nbytes) >= 2 * HUGE_PAGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        address = first_rows.ctypes.data
        skipped = -address % mmap.PAGESIZE
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
