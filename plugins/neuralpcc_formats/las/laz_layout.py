"""The structure of a LAZ file. The libraries trust it, and would overrun a buffer or ask for any amount of memory."""

import contextlib
import functools
import io
import itertools
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import lazrs

from neuralpcc_formats.las.envelope import Envelope, require_size
from neuralpcc_formats.las.header import FIRST_EXTENDED_FORMAT, Header
from neuralpcc_formats.las.records import BLOCK_BYTES, standard_size
from o3d_neuralpcc.errors import DamagedFileError, FormatError

KEY = (b"laszip encoded", 22204)
SETTINGS = struct.Struct("<H10xI16xH")
"""The compressor, the points in a chunk, and the number of items."""
ITEM = struct.Struct("<3H")
"""The type, size and version of a part of the record."""
UNCHUNKED, LAYERED = 1, 3
WAVE_PACKET_ITEMS = (9, 13)
LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}
"""By the type of an item. Extra bytes have a layer each."""
POINTER = struct.Struct("<q")
TABLE_START = struct.Struct("<2I")
"""The chunk table's version and length."""


class Layout:
    """Raises unless the settings, the chunks and the header agree."""

    def __init__(self, file: BinaryIO, envelope: Envelope) -> None:
        self._file, self._header, found = file, envelope.header, envelope.find(KEY)
        if not found or len(found[0]) < SETTINGS.size:
            raise DamagedFileError("the header says that the points are compressed, but there is no LASzip VLR")
        self.settings = found[0]
        self._compressor, self._chunk_rows, item_count = SETTINGS.unpack_from(self.settings)
        if not UNCHUNKED <= self._compressor <= LAYERED:
            raise FormatError(f"the LAZ compressor {self._compressor} is not supported")
        if len(set(found)) > 1 or len(self.settings) != SETTINGS.size + item_count * ITEM.size:
            raise DamagedFileError("the LASzip VLR is damaged, or there are two")
        self._items = _items_of(self.settings)
        self._check_items()
        self.needs_laszip = self._compressor == UNCHUNKED or any(
            kind in WAVE_PACKET_ITEMS or version not in (2, 3) for kind, _, version in self._items
        )
        self.least_end = self._header.points_start
        """The compressed data reaches at least this far."""
        self.largest_chunk_rows = 0
        if self._header.count and self._compressor != UNCHUNKED:
            self._check_chunks()
        elif not self._header.count:
            self._check_empty()

    def _check_items(self) -> None:
        header = self._header
        if (size := sum(size for _, size, _ in self._items)) != header.record_size:
            raise DamagedFileError(f"the header has records of {header.record_size} bytes, the LASzip VLR of {size}")
        expected = [item[:2] for item in _items_of(bytes(settings_for(header).record_data()))]
        if [item[:2] for item in self._items] != expected:
            raise DamagedFileError(f"the items of the LASzip VLR are not those of point format {header.point_format}")
        is_layered = header.point_format >= FIRST_EXTENDED_FORMAT
        versions = {version for _, _, version in self._items}
        if is_layered != (self._compressor == LAYERED) or not versions <= ({3, 4} if is_layered else {1, 2}):
            raise FormatError(
                f"the LAZ compressor {self._compressor} with items of the versions {sorted(versions)} is not "
                f"supported for point format {header.point_format}"
            )

    def _check_empty(self) -> None:
        """A writer that is stopped leaves its points under a count of 0. An empty file need not have a chunk table."""
        header, size = self._header, self._file.seek(0, io.SEEK_END)
        end = min(each for each in (header.evlr_start, header.waveform_start, size) if each >= header.points_start)
        if (found := end - header.points_start) > POINTER.size + header.record_size:
            if self._compressor == UNCHUNKED:
                raise DamagedFileError(f"the header counts 0 points, but there are {found:,} bytes of them")
            self._check_chunks()

    def _check_chunks(self) -> None:
        count = self._header.count
        is_variable, entries = self._read_table()
        starts = itertools.accumulate((size for _, size in entries), initial=self._header.points_start + POINTER.size)
        chunks = [(start, *entry) for start, entry in zip(starts, entries, strict=False)]
        if chunks and (chunks[-1][1] == 0 if is_variable else chunks[-1][2] <= self._header.record_size):
            chunks.pop()  # some writers end with an empty chunk
        least = most = 0
        for number, (start, rows, size) in enumerate(chunks, 1):
            rows = rows if is_variable else self._chunk_rows
            self.largest_chunk_rows = max(self.largest_chunk_rows, rows)
            is_open_ended = not is_variable and number == len(chunks)
            if self._compressor == LAYERED and (rows or size):
                stated = self._check_layers(start, size)
                if not (0 < stated <= rows if is_open_ended else stated == rows):
                    raise DamagedFileError(f"the LAZ chunk at byte {start:,} is damaged: it counts {stated:,} points")
                rows, is_open_ended = stated, False
            least, most = least + (1 if is_open_ended else rows), most + rows
        if not least <= count <= most:
            held = f"{most:,}" if least == most else f"{least:,} to {most:,}"
            raise DamagedFileError(f"the header counts {count:,} points, but the LAZ chunks hold {held}")
        if least <= count < most and self._ends_early(chunks[-1][0], chunks[-1][2], count - least + 1):
            raise DamagedFileError(f"the header counts {count:,} points, but the LAZ chunks hold more")

    def _read_table(self) -> tuple[bool, list[tuple[int, int]]]:
        """Whether it states the chunks' points, and each one's points and bytes."""
        file, start = self._file, self._header.points_start
        (table,) = read_at(file, start, POINTER)
        if table == -1:  # a writer that could not seek left the pointer at the end
            (table,) = read_at(file, file.seek(0, io.SEEK_END) - POINTER.size, POINTER)
        if table <= start:
            raise DamagedFileError("the LAZ chunk table is missing: the file was not finished")
        version, chunks = read_at(file, table, TABLE_START)
        if version or chunks > (table - start) // self._header.record_size + 1:
            raise DamagedFileError(f"the LAZ chunk table at byte {table:,} is damaged")
        self.least_end = table
        with reporting_damage():
            settings = lazrs.LazVlr(self.settings)
            file.seek(table)
            entries = lazrs.read_chunk_table_only(file, settings)
        if sum(size for _, size in entries) > table - start:
            raise DamagedFileError(f"the LAZ chunk table at byte {table:,} is damaged")
        return settings.uses_variable_size_chunks(), entries

    def _check_layers(self, start: int, size: int) -> int:
        """Return the number of points, which follows one plain record and precedes the sizes of the layers."""
        numbers = struct.Struct(f"<{1 + sum(LAYERS.get(kind, size) for kind, size, _ in self._items)}I")
        rows, *layers = read_at(self._file, start + self._header.record_size, numbers)
        if (claimed := self._header.record_size + numbers.size + sum(layers)) != size:
            raise DamagedFileError(
                f"the LAZ chunk at byte {start:,} is damaged: it claims {claimed:,} of {size:,} bytes"
            )
        return rows

    def _ends_early(self, start: int, size: int, rows: int) -> bool:
        """Such a chunk does not count its points, but only the last of them makes a decoder read its last byte."""
        self._file.seek(start)
        shortened = io.BytesIO(self._file.read(size - 1))
        unchunked = UNCHUNKED.to_bytes(2, "little") + self.settings[2:]
        record_size = self._header.record_size
        block_rows = BLOCK_BYTES // record_size
        try:
            with reporting_damage():
                decompressor = lazrs.LasZipDecompressor(shortened, unchunked)
                for done in range(0, rows, block_rows):
                    decompressor.decompress_many(bytearray(min(block_rows, rows - done) * record_size))
        except DamagedFileError:
            return False
        return True


def settings_for(header: Header) -> Any:
    extra_size = header.record_size - standard_size(header.point_format)
    return lazrs.LazVlr.new_for_compression(header.point_format, extra_size, False)


def read_at(file: BinaryIO, start: int, layout: struct.Struct) -> tuple[Any, ...]:
    require_size(file, start + layout.size)
    file.seek(start)
    return layout.unpack(file.read(layout.size))


@contextlib.contextmanager
def reporting(kind: type[Exception], fault: str) -> Iterator[None]:
    """Name the fault when a library fails. A Rust panic has no class to import, and is not an `Exception`."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ in ("LazrsError", "LaszipError", "PanicException"):
            raise kind(f"the compressed points {fault} ({error})") from None
        raise


reporting_damage = functools.partial(reporting, DamagedFileError, "are cut short or damaged")


def _items_of(settings: bytes) -> list[tuple[Any, ...]]:
    return list(ITEM.iter_unpack(settings[SETTINGS.size :]))
