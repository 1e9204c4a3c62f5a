"""Compressed point records. lazrs does the work, but for the variants that only LASzip gets right."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import lazrs
import numpy as np
import xxhash

from neuralpcc_formats.las.envelope import Envelope, Vlr, read_head
from neuralpcc_formats.las.header import Header
from neuralpcc_formats.las.laz_layout import KEY, POINTER, Layout, read_at, reporting, reporting_damage, settings_for
from neuralpcc_formats.las.records import BLOCK_BYTES
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import LossError
from o3d_neuralpcc.process import is_forked

COPC = b"copc"
COMPRESSED_BIT = 0x80
WAVE_PACKET_FORMATS = (4, 5, 9, 10)
VERIFIED_ROWS = 2**16
MOST_PARALLEL_CHUNK_BYTES = 2**26
"""On several threads, lazrs makes room for as many points as a chunk may have."""


def is_about_compression(vlr: Vlr) -> bool:
    return vlr.key == KEY or vlr.user == COPC


class Decompressor:
    """Checks a LAZ file's structure, and then gives its records in turn."""

    def __init__(self, file: BinaryIO, envelope: Envelope, workers: Workers) -> None:
        self.layout = Layout(file, envelope)
        self._file, self._start = file, envelope.header.points_start
        has_small_chunks = self.layout.largest_chunk_rows * envelope.header.record_size <= MOST_PARALLEL_CHUNK_BYTES
        self._is_parallel = has_small_chunks and _may_use_all_cores(workers)
        self.rewind()

    def rewind(self) -> None:
        self._decompress: Any = None

    def read_into(self, records: np.ndarray) -> None:
        with reporting_damage():
            self._decompress = self._decompress or self._open()
            self._decompress(records.reshape(-1))

    def _open(self) -> Any:
        if self.layout.needs_laszip:
            return _unzipper(self._file)
        self._file.seek(self._start)
        kind = lazrs.ParLasZipDecompressor if self._is_parallel else lazrs.LasZipDecompressor
        return kind(self._file, self.layout.settings).decompress_many


class Compressor:
    """Writes compressed records from where the file stands at `start`. `vlr` keeps its size."""

    def __init__(self, header: Header, workers: Workers) -> None:
        self._settings = settings_for(header)
        self._header, self._workers = header, workers
        self.vlr = Vlr.of(KEY, bytes(self._settings.record_data()), b"LAZ compression")

    def start(self, file: BinaryIO) -> None:
        kind = lazrs.ParLasZipCompressor if _may_use_all_cores(self._workers) else lazrs.LasZipCompressor
        self._file = file
        self._engine = kind(file, self._settings)
        self._engine.reserve_offset_to_chunk_table()

    def write(self, records: np.ndarray) -> None:
        with _reporting_write_failure(self._file):
            self._engine.compress_many(records.reshape(-1))

    def finish(self) -> None:
        with _reporting_write_failure(self._file):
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
        with _reporting_write_failure(self._draft):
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
            (table,) = read_at(draft, start, POINTER)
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


@contextlib.contextmanager
def _reporting_write_failure(file: BinaryIO) -> Iterator[None]:
    try:
        with reporting(OSError, "could not be written"):
            yield
    except OSError:
        # The libraries hide the system's error, such as a full disk. Writing again brings it out.
        file.write(bytes(BLOCK_BYTES))
        raise
