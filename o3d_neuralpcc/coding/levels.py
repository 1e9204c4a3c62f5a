"""The distinct values of a field, told apart by their bits."""

from dataclasses import dataclass

import numpy as np

from o3d_neuralpcc.coding.floats import bits_of, from_bits, in_order
from o3d_neuralpcc.coding.integers import IntegerStream, read_series, write_series
from o3d_neuralpcc.coding.jit import kernel
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

MOST_LEVELS = 2**16


@dataclass(frozen=True)
class Levels:
    values: np.ndarray
    """Rising."""
    ranks: np.ndarray

    @staticmethod
    def of(field: np.ndarray, most: int = MOST_LEVELS) -> "Levels | None":
        """None if there are too many."""
        bits = bits_of(field.reshape(-1)).astype(np.int64)
        numbers, firsts = _number_levels(bits, most, (2 * most - 1).bit_length())
        if len(firsts) > most:
            return None
        values = field.reshape(-1)[firsts]
        # Floats are sorted by their bits, since CPUs differ on comparing denormals.
        order = (in_order(bits[firsts], field.itemsize) if field.dtype.kind == "f" else values).argsort()
        return Levels(values[order], order.argsort().astype(np.int32).take(numbers))

    def to_bytes(self) -> bytes:
        head, stream = Writer(), IntegerStream()
        head.unsigned(len(self.values))
        write_series(head, stream, bits_of(self.values))
        return stream.finish_before(head)

    @staticmethod
    def read_values(data: bytes, dtype: np.dtype, most: int) -> np.ndarray:
        head = Reader(data)
        stream, count = IntegerStream(head.block()), head.unsigned(min(most, MOST_LEVELS))
        if count == 0:
            raise DamagedFileError("a field has no values")
        values = from_bits(read_series(head, stream, count), dtype)
        head.finish()
        return values


@kernel
def _number_levels(bits: np.ndarray, most: int, slot_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's level, counted as they first appear, and those first rows. It stops past `most`."""
    slots, firsts = np.full(1 << slot_bits, -1, np.int32), np.empty(most + 1, np.int64)
    numbers, count = np.empty(len(bits), np.int32), 0
    for row in range(len(bits)):
        slot = np.uint64(bits[row] * 0x61C8864680B583EB) >> np.uint64(64 - slot_bits)
        while slots[slot] >= 0 and bits[firsts[slots[slot]]] != bits[row]:
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count], count = count, row, count + 1
            if count > most:
                break
        numbers[row] = slots[slot]
    return numbers, firsts[:count]
