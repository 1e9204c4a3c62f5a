"""Finds rows that repeat, by hashing."""

import numpy as np

from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.errors import OptionError

MOST_ROWS = 2**32 - 2


def first_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (N, 3) int64 keys, return the rows where a key first occurs, and for every row the first with its key."""
    if len(keys) > MOST_ROWS:
        raise OptionError(f"at most {MOST_ROWS:,} points can be merged at once")
    slot_bits = (2 * len(keys) + 1).bit_length()
    distinct, first = np.empty(len(keys), np.int64), np.empty(len(keys), np.uint32)
    table = np.zeros(1 << slot_bits, np.uint32)
    found = _first_rows(np.require(keys, np.int64, ["C", "A", "W"]).reshape(-1), table, slot_bits, distinct, first)
    return distinct[:found], first


@kernel
def _first_rows(keys: np.ndarray, table: np.ndarray, slot_bits: int, distinct: np.ndarray, first: np.ndarray) -> int:
    # Hashing in a loop of its own lets the next loop's cache misses overlap.
    for row in range(len(first)):
        mixed = keys[3 * row] * 0x2545F4914F6CDD1D
        mixed = (mixed ^ (mixed >> 32) ^ keys[3 * row + 1]) * 0x5851F42D4C957F2D
        mixed = (mixed ^ (mixed >> 32) ^ keys[3 * row + 2]) * 0x14057B7EF767814F
        first[row] = np.uint64(mixed) >> np.uint64(64 - min(slot_bits, 32))
    found, last_slot = 0, np.uint64(len(table) - 1)
    for row in range(len(first)):
        slot, own = np.uint64(first[row]), 3 * row
        while table[slot]:  # a slot holds a row plus 1
            other = 3 * (np.int64(table[slot]) - 1)
            if keys[other] == keys[own] and keys[other + 1] == keys[own + 1] and keys[other + 2] == keys[own + 2]:
                break
            slot = (slot + np.uint64(1)) & last_slot
        if not table[slot]:
            table[slot] = row + 1
            distinct[found] = row
            found += 1
        first[row] = table[slot] - 1
    return found
