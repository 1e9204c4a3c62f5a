"""Reads LAS and LAZ, some rows at a time."""

import io
from collections.abc import Collection
from typing import Any, BinaryIO

import numpy as np
import xxhash

from neuralpcc_formats.las import NAME
from neuralpcc_formats.las.coordinates import suits_float32, suits_float64, unpack_positions
from neuralpcc_formats.las.crs import read_crs
from neuralpcc_formats.las.envelope import Envelope, read_head
from neuralpcc_formats.las.notes import Notes
from neuralpcc_formats.las.records import COORDINATES, allocate, in_blocks, slots_of
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import DamagedFileError, FormatError

BUFFER_BYTES = 2**25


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
        self._lattice, self._record_size, self._position = header.lattice, header.record_size, header.points_start
        if not suits_float64(self._lattice):
            raise FormatError(f"float64 cannot resolve steps of {header.scale} at the offset {header.offset}")
        self._read_into = self._open_compressed(envelope) if header.is_compressed else self._open_plain(envelope)
        self._slots = slots_of(envelope)
        extents = np.reshape(header.extents, (3, 2)).T
        self._narrow = Notes.read(envelope).float32 and suits_float32(extents, self._lattice)
        self._metadata: dict[str, Any] = read_crs(envelope) | {NAME: {"head": envelope.head(), "tail": envelope.tail}}
        self._buffer = np.empty((0, self._record_size), np.uint8)

    def read(self, rows: int, fields: Collection[str] | None = None) -> Cloud:
        rows = min(rows, self._rows_left)
        positions = np.empty((rows, 3), np.float32 if self._narrow else np.float64)
        attributes = allocate(self._slots, [name for name in self._slots if fields is None or name in fields], rows)
        cloud, step = Cloud(positions, attributes, self._lattice, self._metadata), BUFFER_BYTES // self._record_size
        if len(self._buffer) < min(rows, step):
            self._buffer = np.empty((min(rows, step), self._record_size), np.uint8)
        for start in range(0, rows, step):
            self._fill(cloud[start : start + step])
        self._rows_left -= rows
        digest = {} if self._rows_left else {"digest": self._digest.digest()}
        cloud.metadata[NAME] = self._metadata[NAME] | digest
        return cloud

    def _fill(self, cloud: Cloud) -> None:
        records = self._buffer[: len(cloud)]
        self._read_into(records)
        self._digest.update(records.data)

        def unpack(rows: slice) -> None:
            unpack_positions(COORDINATES.view(records[rows]), self._lattice, cloud.positions[rows])
            for name, values in cloud.attributes.items():
                self._slots[name].unpack(records[rows], values[rows])

        in_blocks(unpack, records, self._workers)
        if self._narrow and not suits_float32(cloud.positions, self._lattice):
            raise DamagedFileError("the points lie far outside the header's bounds")

    def _open_plain(self, envelope: Envelope) -> Any:
        header, size = envelope.header, self._file.seek(0, io.SEEK_END)
        if size < header.points_end:
            raise DamagedFileError(
                f"the file is cut short: expected {header.points_end:,} bytes for {header.count:,} points, "
                f"found {size:,}"
            )
        envelope.read_tail(self._file, header.points_end)
        uncounted, rest = divmod(len(envelope.unclaimed), header.record_size)
        if uncounted and not rest and envelope.unclaimed.strip(b"\0"):
            raise DamagedFileError(f"the header counts {self.count:,} points, but there are {self.count + uncounted:,}")
        return self._read_plain

    def _read_plain(self, records: np.ndarray) -> None:
        file: Any = self._file
        file.seek(self._position)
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
        starts = [max(header.evlr_start, decompressor.least_end)] if header.evlr_count else []
        starts += [header.waveform_start] if decompressor.least_end <= header.waveform_start < size else []
        envelope.read_tail(self._file, min([*starts, size]))
        envelope.remove(laz.is_about_compression)
        header.format_byte = header.point_format
        envelope.head()
        envelope.move_tail(header.points_end)
        return decompressor.read_into
