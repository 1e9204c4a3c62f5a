"""Point records: where each attribute lies in one, and the way between records and a cloud's arrays."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from laspy.point import dims

from neuralpcc_formats.columns import unused_name
from neuralpcc_formats.exact import holds_exactly
from neuralpcc_formats.las.envelope import Envelope
from neuralpcc_formats.las.extra_bytes import read_extras, read_scales
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import DamagedFileError, FormatError

POINT_FORMATS = range(11)
BLOCK_BYTES = 2**20
"""Records are worked on in blocks that stay in the cache while each field is copied."""
BLOCKS_PER_THREAD = 2
COMPRESSED_BLOCKS_PER_THREAD = 12
"""lazrs gives each thread 50,000 records at a time."""


@dataclass(frozen=True)
class Slot:
    """The place of an attribute in a record."""

    start: int
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    mask: int = 0
    """For a field that shares its byte, its bits."""

    def view(self, records: np.ndarray) -> np.ndarray:
        """Of (N, record size) bytes, as a column for each value of a row."""
        width = math.prod(self.shape)
        return records[:, self.start : self.start + width * self.dtype.itemsize].view(self.dtype)

    def holds(self, values: np.ndarray) -> bool:
        if values.shape[1:] != self.shape or not holds_exactly(self.dtype, values):
            return False
        return not self.mask or values.max(initial=0) <= self.mask >> self._shift

    def unpack(self, records: np.ndarray, values: np.ndarray) -> None:
        # Column by column, since NumPy is slow along an axis of three.
        for source, target in zip(self.view(records).T, values.reshape(len(values), -1).T, strict=True):
            target[:] = source
        if self.mask:
            values &= self.mask
            values >>= self._shift

    def pack(self, values: np.ndarray, records: np.ndarray) -> None:
        """Into records whose bits for this slot are zero."""
        for source, target in zip(values.reshape(len(values), -1).T, self.view(records).T, strict=True):
            if not self.mask:
                target[:] = source
            elif source.any():
                target |= source.astype(np.uint8) * np.uint8(1 << self._shift)

    @property
    def _shift(self) -> int:
        return (self.mask & -self.mask).bit_length() - 1


COORDINATES = Slot(0, np.dtype("<i4"), (3,))


def standard_size(point_format: int) -> int:
    return dims.ALL_POINT_FORMATS_DTYPE[point_format].itemsize


@functools.cache
def standard_slots(point_format: int) -> Mapping[str, Slot]:
    """Under laspy's names, but for `colors`."""
    slots, packed = {}, dims.COMPOSED_FIELDS[point_format]
    for name, (dtype, start) in dims.ALL_POINT_FORMATS_DTYPE[point_format].fields.items():
        if name in packed:
            slots.update({part.name: Slot(start, dtype, mask=part.mask) for part in packed[name]})
        elif name == "red":
            slots["colors"] = Slot(start, dtype, (3,))
        elif name not in ("X", "Y", "Z", "green", "blue"):
            slots[name] = Slot(start, dtype)
    return slots


def slots_of(envelope: Envelope) -> dict[str, Slot]:
    """Attributes that cover every bit of a record but the coordinates."""
    point_format, size = envelope.header.point_format, envelope.header.record_size
    if point_format not in POINT_FORMATS:
        raise FormatError(f"the point format {point_format} is not supported, only 0 to {POINT_FORMATS[-1]}")
    standard, start = standard_slots(point_format), standard_size(point_format)
    if size < start:
        raise DamagedFileError(f"a record of point format {point_format} has at least {start} bytes, not {size}")
    extras = {}
    for extra in read_extras(envelope, size - start, standard):
        extras[extra.name] = Slot(start, extra.dtype, extra.shape)
        start += extra.size
    return {unused_name(name, extras): slot for name, slot in standard.items()} | extras


def scales_of(envelope: Envelope) -> dict[str, dict[str, list[float]]]:
    point_format = envelope.header.point_format
    room = envelope.header.record_size - standard_size(point_format)
    return read_scales(read_extras(envelope, room, standard_slots(point_format)))


class Buffer:
    """Room for some records. It is used again and again, since touching new memory costs as much as the work."""

    def __init__(self, record_size: int, compressed: bool, workers: Workers) -> None:
        self._workers, self._block_rows = workers, BLOCK_BYTES // record_size
        blocks = workers.threads * (COMPRESSED_BLOCKS_PER_THREAD if compressed else BLOCKS_PER_THREAD)
        self._records = np.empty((blocks * self._block_rows, record_size), np.uint8)

    def runs(self, count: int) -> Iterator[np.ndarray]:
        """The records for each run of so many rows."""
        return (self._records[: count - start] for start in range(0, count, len(self._records)))

    def fills(self, cloud: Cloud) -> Iterator[tuple[Cloud, np.ndarray]]:
        """Each run of rows that fits, with the records for it."""
        for start, records in zip(itertools.count(0, len(self._records)), self.runs(len(cloud))):
            yield cloud[start : start + len(records)], records

    def in_blocks(self, work: Callable[[Cloud, np.ndarray], None], cloud: Cloud, records: np.ndarray) -> None:
        blocks = [slice(start, start + self._block_rows) for start in range(0, len(records), self._block_rows)]
        self._workers.map(lambda rows: work(cloud[rows], records[rows]), blocks)


def allocate(slots: Mapping[str, Slot], names: Iterable[str], count: int) -> dict[str, np.ndarray]:
    return {name: np.empty((count, *slots[name].shape), slots[name].dtype) for name in names}
