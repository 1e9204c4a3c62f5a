"""Compressed point records. lazrs does the work, but for the variants that only LASzip gets right."""

import contextlib
import functools
import io
import shutil
import struct
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import lazrs
import numpy as np
import xxhash

from neuralpcc_formats.las.envelope import Envelope, Vlr, read_head, require_size
from neuralpcc_formats.las.header import Header
from neuralpcc_formats.las.records import standard_size
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import DamagedFileError, FormatError, LossError
from o3d_neuralpcc.process import is_forked

KEY = (b"laszip encoded", 22204)
COPC = b"copc"
COMPRESSED_BIT = 0x80
SETTINGS = struct.Struct("<H10xI16xH")
"""The compressor, the points in a chunk, and the number of items."""
ITEM = struct.Struct("<3H")
"""The type, size and version of a part of the record."""
UNCHUNKED, LAYERED = 1, 3
WAVE_PACKET_ITEMS = (9, 13)
POINTER = struct.Struct("<q")
CHUNK_COUNT = struct.Struct("<I")
TABLE_START = struct.Struct("<2I")
"""The chunk table's version and length."""
WAVE_PACKET_FORMATS = (4, 5, 9, 10)
VERIFIED_ROWS = 2**16


def is_about_compression(vlr: Vlr) -> bool:
    return vlr.key == KEY or vlr.user == COPC


class Decompressor:
    """Checks a LAZ file's structure, and then gives its records in turn."""

    def __init__(self, file: BinaryIO, envelope: Envelope, workers: Workers) -> None:
        header, found = envelope.header, envelope.find(KEY)
        if not found or len(found[0]) < SETTINGS.size:
            raise DamagedFileError("the header says that the points are compressed, but there is no LASzip VLR")
        self._file, self._settings, self._start, self._workers = file, found[0], header.points_start, workers
        compressor, self._chunk_rows, item_count = SETTINGS.unpack_from(self._settings)
        if not UNCHUNKED <= compressor <= LAYERED:
            raise FormatError(f"the LAZ compressor {compressor} is not supported")
        item_bytes = self._settings[SETTINGS.size :][: item_count * ITEM.size]
        items = list(ITEM.iter_unpack(item_bytes)) if len(item_bytes) == item_count * ITEM.size else []
        if (size := sum(size for _, size, _ in items)) != header.record_size:
            raise DamagedFileError(f"the header has records of {header.record_size} bytes, the LASzip VLR of {size}")
        self._needs_laszip = compressor == UNCHUNKED or any(
            kind in WAVE_PACKET_ITEMS or version not in (2, 3) for kind, _, version in items
        )
        self.least_end = self._start
        """The compressed data reaches at least this far."""
        if header.count and compressor != UNCHUNKED:
            self._check_chunk_table(header, compressor == LAYERED)
        elif not header.count:
            self._check_empty(header, compressor)
        self._decompress: Any = None

    def read_into(self, records: np.ndarray) -> None:
        with _reporting_damage():
            self._decompress = self._decompress or self._open()
            self._decompress(records.reshape(-1))

    def _open(self) -> Any:
        if self._needs_laszip:
            return _unzipper(self._file)
        self._file.seek(self._start)
        kind = lazrs.ParLasZipDecompressor if _may_use_all_cores(self._workers) else lazrs.LasZipDecompressor
        return kind(self._file, self._settings).decompress_many

    def _check_empty(self, header: Header, compressor: int) -> None:
        """A writer that is stopped leaves its points under a count of 0. An empty file need not have a chunk table."""
        size = self._file.seek(0, io.SEEK_END)
        end = min(each for each in (header.evlr_start, header.waveform_start, size) if each >= self._start)
        if end - self._start > POINTER.size + header.record_size:
            if compressor == UNCHUNKED:
                raise DamagedFileError(f"the header counts 0 points, but there are {end - self._start:,} bytes of them")
            self._check_chunk_table(header, compressor == LAYERED)

    def _check_chunk_table(self, header: Header, is_layered: bool) -> None:
        """The libraries trust the table, and would read past the data or ask for any amount of memory."""
        file, count = self._file, header.count
        (table,) = _read_at(file, self._start, POINTER)
        if table == -1:  # a writer that could not seek left the pointer at the end
            (table,) = _read_at(file, file.seek(0, io.SEEK_END) - POINTER.size, POINTER)
        if table <= self._start:
            raise DamagedFileError("the LAZ chunk table is missing: the file was not finished")
        version, chunks = _read_at(file, table, TABLE_START)
        if version or chunks > table - self._start:
            raise DamagedFileError(f"the LAZ chunk table at byte {table:,} is damaged")
        self.least_end = table
        with _reporting_damage():
            settings = lazrs.LazVlr(self._settings)
            file.seek(table)
            entries = lazrs.read_chunk_table_only(file, settings)
        if sum(size for _, size in entries) > table - self._start:
            raise DamagedFileError(f"the LAZ chunk table at byte {table:,} is damaged")
        least = most = sum(rows for rows, _ in entries)
        if not settings.uses_variable_size_chunks():
            least, most = (chunks - 1) * self._chunk_rows, chunks * self._chunk_rows
            # A chunk starts with one plain record. Only a layered one goes on to say how many it has.
            if entries and entries[-1][1] > header.record_size:
                last = self._start + POINTER.size + sum(size for _, size in entries[:-1])
                rows = _read_at(file, last + header.record_size, CHUNK_COUNT)[0] if is_layered else None
                least, most = (least + 1, most) if rows is None else (least + rows, least + rows)
        if not least <= count <= most:
            held = f"{most:,}" if least == most else f"{max(least, 0):,} to {most:,}"
            raise DamagedFileError(f"the header counts {count:,} points, but the LAZ chunks hold {held}")


class Compressor:
    """Writes compressed records from where the file stands at `start`. `vlr` keeps its size."""

    def __init__(self, header: Header, workers: Workers) -> None:
        extra_size = header.record_size - standard_size(header.point_format)
        self._settings = lazrs.LazVlr.new_for_compression(header.point_format, extra_size, False)
        self._header, self._workers = header, workers
        self.vlr = Vlr.of(KEY, bytes(self._settings.record_data()), b"LAZ compression")

    def start(self, file: BinaryIO) -> None:
        kind = lazrs.ParLasZipCompressor if _may_use_all_cores(self._workers) else lazrs.LasZipCompressor
        self._file = file
        self._engine = kind(file, self._settings)
        self._engine.reserve_offset_to_chunk_table()

    def write(self, records: np.ndarray) -> None:
        with _reporting_write_failure():
            self._engine.compress_many(records.reshape(-1))

    def finish(self) -> None:
        with _reporting_write_failure():
            self._engine.done()


class WavePacketCompressor(Compressor):
    """lazrs alters some wave packets. LASzip writes a whole file, so its points are checked and then copied over."""

    def start(self, file: BinaryIO) -> None:
        import laszip

        header = Header.blank()
        header.format_byte, header.record_size = self._header.point_format, self._header.record_size
        header.scale = (1.0, 1.0, 1.0)
        self._file, self._digest, self._count = file, xxhash.xxh3_64(), 0
        self._draft: Any = tempfile.TemporaryFile()  # noqa: SIM115 (`finish` closes it)
        self._engine = laszip.LasZipper(self._draft, Envelope(header, [], b"").head())

    def write(self, records: np.ndarray) -> None:
        self._digest.update(records.data)
        self._count += len(records)
        with _reporting_write_failure():
            self._engine.compress(records.reshape(-1))

    def finish(self) -> None:
        super().finish()
        with self._draft as draft:
            envelope = read_head(draft)
            envelope.header.extended_count = self._count
            envelope.header.legacy_count = 0
            draft.seek(0)
            draft.write(envelope.header.data)
            self._verify(draft)
            self.vlr, start = Vlr(self.vlr.prefix, envelope.find(KEY)[0]), envelope.header.points_start
            (table,) = _read_at(draft, start, POINTER)
            self._file.write(POINTER.pack(table - start + self._file.tell()))
            shutil.copyfileobj(draft, self._file)

    def _verify(self, draft: BinaryIO) -> None:
        digest, decompress = xxhash.xxh3_64(), _unzipper(draft)
        for start in range(0, self._count, VERIFIED_ROWS):
            records = bytearray(min(VERIFIED_ROWS, self._count - start) * self._header.record_size)
            decompress(records)
            digest.update(records)
        if digest.digest() != self._digest.digest():
            raise LossError("LAZ compression would change these points' wave packets; write .las or .reno instead")


def compressor_for(header: Header, workers: Workers) -> Compressor:
    return (WavePacketCompressor if header.point_format in WAVE_PACKET_FORMATS else Compressor)(header, workers)


def _unzipper(file: BinaryIO) -> Any:
    import laszip

    file.seek(0)
    return laszip.LasUnZipper(file).decompress_into


def _may_use_all_cores(workers: Workers) -> bool:
    """lazrs has one pool of all cores. A forked child inherits it without its threads, and would wait for ever."""
    return workers.threads >= Workers().threads > 1 and not is_forked()


def _read_at(file: BinaryIO, start: int, layout: struct.Struct) -> tuple[Any, ...]:
    require_size(file, start + layout.size)
    file.seek(start)
    return layout.unpack(file.read(layout.size))


@contextlib.contextmanager
def _reporting(kind: type[Exception], fault: str) -> Iterator[None]:
    """Name the fault when a library fails. A Rust panic has no class to import, and is not an `Exception`."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ in ("LazrsError", "LaszipError", "PanicException"):
            raise kind(f"the compressed points {fault} ({error})") from None
        raise


_reporting_damage = functools.partial(_reporting, DamagedFileError, "are cut short or damaged")
_reporting_write_failure = functools.partial(_reporting, OSError, "could not be written")
