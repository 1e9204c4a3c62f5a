"""Quick coding of integer columns with no model: byte planes through zstd. All arithmetic wraps at 64 bits."""

import threading

import numpy as np
import zstandard

from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.errors import DamagedFileError

SAMPLE_RUNS = 8
SAMPLE_RUN_ROWS = 512
SHORTEST_COMPRESSED_BYTES = 24
READ_BYTES = 2**22


class _Zstd(threading.local):
    """Contexts are costly to make, and cannot be shared between threads."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_content_size=False)
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()


def write_bytes(writer: Writer, data: bytes) -> None:
    """Write a zstd frame, or the data itself where that is no longer. The reader must know the data's size."""
    frame = _zstd.compressor.compress(data) if len(data) >= SHORTEST_COMPRESSED_BYTES else data
    writer.block(frame if len(frame) < len(data) else data)


def read_bytes(reader: Reader, size: int) -> bytes:
    frame = reader.block()
    if len(frame) == size:
        return frame
    # Reading in pieces allocates only what the frame really holds, whatever size is claimed.
    pieces, found = [], 0
    try:
        with _zstd.decompressor.stream_reader(frame) as stream:
            while found <= size and (piece := stream.read(min(READ_BYTES, size + 1 - found))):
                pieces.append(piece)
                found += len(piece)
    except zstandard.ZstdError as error:
        raise DamagedFileError(f"compressed data is invalid ({error})") from None
    if found != size:
        raise DamagedFileError(f"expected {size:,} bytes of compressed data, found {found:,}")
    return b"".join(pieces)


def write_integers(writer: Writer, values: np.ndarray) -> None:
    """Write a column of int64 as it is or as differences, whichever a sample finds smaller."""
    if len(values) == 0:
        return
    sample = sample_rows(values)
    differences = _planes_size(_folded_differences(sample)) < _planes_size(sample)
    writer.unsigned(differences)
    if differences:
        writer.signed(int(values[0]))
    _write_planes(writer, _folded_differences(values) if differences else values)


def read_integers(reader: Reader, count: int) -> np.ndarray:
    if count == 0:
        return np.empty(0, np.int64)
    if not reader.unsigned(1):
        return _read_planes(reader, count)
    first = reader.signed()
    steps = _unfolded(_read_planes(reader, count))
    steps[0] = first
    return np.cumsum(steps, out=steps)


def write_rising(writer: Writer, places: np.ndarray) -> None:
    """Write how many places there are, and the places, which rise strictly."""
    writer.unsigned(len(places))
    write_integers(writer, places)


def read_rising(reader: Reader, count: int) -> np.ndarray:
    """Return places that are all below `count`."""
    places = read_integers(reader, reader.unsigned(count))
    if len(places) and (places[0] < 0 or places[-1] >= count or (places[1:] <= places[:-1]).any()):
        raise DamagedFileError("a list of exceptions is out of order")
    return places


def write_sparse(writer: Writer, values: np.ndarray) -> None:
    """Write a column of signed integers that are mostly zero, and otherwise mostly small."""
    places = np.flatnonzero(values != 0)
    write_rising(writer, places)
    write_integers(writer, _folded(values[places].astype(np.int64, copy=False)))


def read_sparse(reader: Reader, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the values that are not zero, and those values."""
    places = read_rising(reader, count)
    return places, _unfolded(read_integers(reader, len(places)))


def integers_size(values: np.ndarray) -> float:
    """Estimate from a sample the bytes that `write_integers` takes."""
    sample = sample_rows(values)
    return min(_planes_size(sample), _planes_size(_folded_differences(sample))) * len(values) / len(sample)


def sample_rows(values: np.ndarray) -> np.ndarray:
    """A few runs of rows from all over the array, so that neighbours stay neighbours."""
    if len(values) <= SAMPLE_RUNS * SAMPLE_RUN_ROWS:
        return values
    stride = len(values) // SAMPLE_RUNS
    return np.concatenate([values[run * stride : run * stride + SAMPLE_RUN_ROWS] for run in range(SAMPLE_RUNS)])


def _write_planes(writer: Writer, values: np.ndarray) -> None:
    least = int(values.min())
    planes = ((int(values.max()) - least).bit_length() + 7) // 8
    writer.signed(least)
    writer.unsigned(planes)
    digits = (values - least).astype("<i8", copy=False).view(np.uint8)
    for plane in range(planes):
        write_bytes(writer, digits[plane::8].copy().tobytes())


def _read_planes(reader: Reader, count: int) -> np.ndarray:
    least = reader.signed()
    digits = np.zeros(8 * count, np.uint8)
    for plane in range(reader.unsigned(8)):
        digits[plane::8] = np.frombuffer(read_bytes(reader, count), np.uint8)
    values = digits.view("<i8").astype(np.int64, copy=False)
    values += least
    return values


def _planes_size(values: np.ndarray) -> int:
    writer = Writer()
    _write_planes(writer, values)
    return len(writer.finish())


def _folded_differences(values: np.ndarray) -> np.ndarray:
    steps = np.zeros(len(values), np.int64)
    np.subtract(values[1:], values[:-1], out=steps[1:])
    return _folded(steps)


def _folded(values: np.ndarray) -> np.ndarray:
    """0, -1, 1, -2, ... become 0, 1, 2, 3, ..., so that small values of either sign have empty high planes."""
    return (values << 1) ^ (values >> 63)


def _unfolded(values: np.ndarray) -> np.ndarray:
    return (values.view(np.uint64) >> 1).view(np.int64) ^ -(values & 1)
