"""Reads LAS and LAZ, some rows at a time."""

import io
from collections.abc import Collection
from typing import Any, BinaryIO

import numpy as np
import xxhash

from neuralpcc_formats.las import NAME
from neuralpcc_formats.las.colors import are_widened
from neuralpcc_formats.las.crs import read_crs
from neuralpcc_formats.las.envelope import Envelope, read_head
from neuralpcc_formats.las.notes import Notes
from neuralpcc_formats.las.records import COORDINATES, Buffer, allocate, scales_of, slots_of
from neuralpcc_formats.las.scaling import Scaling
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import DamagedFileError, FormatError


class LasReader:
    """The metadata holds the envelope as an uncompressed file would have it.

    Once all rows are read it also has their `digest`. By that the writer knows that nothing has changed, and keeps the
    header even where it was not true.
    """

    def __init__(self, file: BinaryIO, workers: Workers) -> None:
        self._file, self._workers, self._digest = file, workers, xxhash.xxh3_64()
        envelope = read_head(file)
        header = envelope.header
        slots_of(envelope)  # an unknown point format is the first thing to report
        if header.extended_count and header.legacy_count not in (0, header.extended_count):
            raise DamagedFileError(f"the header counts both {header.legacy_count:,} and {header.count:,} points")
        self.count = self._rows_left = header.count
        self._buffer, self._position = Buffer(header.record_size, header.is_compressed, workers), 0
        self._start = header.points_start
        bounds = np.reshape(header.extents, (3, 2)).T
        self._scaling = Scaling(header.lattice, Notes.read(envelope).rounding)
        if not self._scaling.is_reversible(bounds):  # another program may have changed the points, and kept the notes
            self._scaling = Scaling(header.lattice)
        if not self._scaling.is_reversible(bounds):
            raise FormatError(f"float64 cannot resolve steps of {header.scale} at the offset {header.offset}")
        self._rewind, self._read_into = (self._open_compressed if header.is_compressed else self._open_plain)(envelope)
        self._slots = slots_of(envelope)
        self._narrows = Notes.read(envelope).byte_colors and self._has_widened_colors()
        self._metadata: dict[str, Any] = read_crs(envelope) | {NAME: {"head": envelope.head(), "tail": envelope.tail}}
        if scales := scales_of(envelope):
            self._metadata["scales"] = scales

    def read(self, rows: int, fields: Collection[str] | None = None) -> Cloud:
        rows = min(rows, self._rows_left)
        positions: np.ndarray = np.empty((rows, 3), self._scaling.dtype)
        attributes = allocate(self._slots, [name for name in self._slots if fields is None or name in fields], rows)
        cloud = Cloud(positions, attributes, self._scaling.lattice, self._metadata)
        for part, records in self._buffer.fills(cloud):
            self._read_into(records)
            self._digest.update(records.data)
            self._buffer.in_blocks(self._unpack, part, records)
        if not self._scaling.is_reversible(positions):
            raise DamagedFileError("the points lie far outside the header's bounds")
        if self._narrows and "colors" in attributes:
            cloud.attributes["colors"] = attributes["colors"].astype(np.uint8)
        self._rows_left -= rows
        digest = {} if self._rows_left else {"digest": self._digest.digest()}
        cloud.metadata[NAME] = self._metadata[NAME] | digest
        return cloud

    def _has_widened_colors(self) -> bool:
        """Another program may have changed some and kept the notes, and the dtype must be known before any is given."""
        slot = self._slots.get("colors")
        found = slot is not None and slot.dtype == np.uint16
        for records in self._buffer.runs(self.count) if found else ():
            self._read_into(records)
            if not (found := slot is not None and are_widened(slot.view(records))):
                break
        self._rewind()
        return found

    def _unpack(self, cloud: Cloud, records: np.ndarray) -> None:
        self._scaling.unpack(COORDINATES.view(records), cloud.positions)
        for name, values in cloud.attributes.items():
            self._slots[name].unpack(records, values)

    def _open_plain(self, envelope: Envelope) -> Any:
        header, size = envelope.header, self._file.seek(0, io.SEEK_END)
        if size < header.points_end:
            raise DamagedFileError(
                f"the file is cut short: expected {header.points_end:,} bytes for {header.count:,} points, "
                f"found {size:,}"
            )
        envelope.read_tail(self._file, header.points_end)
        if uncounted := envelope.uncounted_points:
            raise DamagedFileError(f"the header counts {self.count:,} points, but there are {self.count + uncounted:,}")
        return self._rewind_plain, self._read_plain

    def _rewind_plain(self) -> None:
        self._position = 0

    def _read_plain(self, records: np.ndarray) -> None:
        file: Any = self._file
        file.seek(self._start + self._position)
        rest = records.reshape(-1).data
        while rest:
            if not (size := file.readinto(rest)):
                raise DamagedFileError("the file became shorter while it was read")
            rest = rest[size:]
        self._position += records.size

    def _open_compressed(self, envelope: Envelope) -> Any:
        from neuralpcc_formats.las import laz

        header, size = envelope.header, self._file.seek(0, io.SEEK_END)
        decompressor = laz.Decompressor(self._file, envelope, self._workers)
        # Compressed data does not say where it ends, so the tail starts at the first thing that the header points to.
        starts = [max(header.evlr_start, decompressor.layout.least_end)] if header.evlr_count else []
        starts += [header.waveform_start] if decompressor.layout.least_end <= header.waveform_start < size else []
        envelope.read_tail(self._file, min([*starts, size]))
        envelope.remove(laz.is_about_compression)
        header.format_byte = header.point_format
        envelope.head()
        envelope.move_tail(header.points_end)
        return decompressor.rewind, decompressor.read_into
