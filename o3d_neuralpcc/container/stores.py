"""The frames of a `.reno` file, still encoded: from a seekable file in any order, or from a pipe as they arrive."""

import contextlib
import io
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from o3d_neuralpcc.container import frames, records
from o3d_neuralpcc.container.file import ContainerReader
from o3d_neuralpcc.container.frames import Extent, FrameLabel
from o3d_neuralpcc.container.packets import find_packets
from o3d_neuralpcc.container.scan import FoundFrame, Scan, most_frames
from o3d_neuralpcc.errors import DamagedFileError, FormatError
from o3d_neuralpcc.files import RandomAccess, arriving_blocks, is_seekable

_MOST_END_BYTES = 64
_HEAD_BYTES = len(records.START) + 1


@dataclass(frozen=True)
class StoredFrame:
    label: FrameLabel
    container: ContainerReader


class Store(ABC):
    """Frames by number. A lost one keeps its number."""

    count: int | None = None
    """None for a pipe."""

    def __init__(self) -> None:
        self.damage: list[str] = []
        """What has been found so far, each once."""
        self.cut: str | None = None
        """The complaint, once it is known that the file has no end."""
        self._reported: set[str] = set()

    def numbers(self) -> Iterable[int]:
        return range(self.count or 0)

    @abstractmethod
    def name(self, number: int) -> str:
        """Empty if the frame has none, or it is lost with the frame."""

    @abstractmethod
    def frame(self, number: int) -> StoredFrame:
        """Raise `DamagedFileError` if it is lost."""

    def report(self, damage: str) -> None:
        if damage not in self._reported:
            self._reported.add(damage)
            self.damage.append(damage)

    def _conclude(self, scan: Scan) -> None:
        if not scan.count:
            raise DamagedFileError(f"expected a frame of a .reno file, and found none in {scan.size:,} bytes")
        if scan.is_closed:
            scan.report_rest()
        else:
            self.cut = f"the recording is cut short after frame {scan.count - 1:,}: its {scan.size:,} bytes have no end"
            self.report(self.cut)


class CloudStore(Store):
    """A single cloud, as a sequence of one frame."""

    count = 1

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._frame = StoredFrame(FrameLabel(0), ContainerReader(file))

    def name(self, number: int) -> str:
        return ""

    def frame(self, number: int) -> StoredFrame:
        return self._frame


class FileStore(Store):
    """Goes by the index, and checks a frame when it is read. Without a true index it searches the file first."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file = RandomAccess(file)
        index = self._true_index()
        self._extents, self._names = dict(enumerate(index)), [extent.name for extent in index]
        self.count = len(index)
        if not index:
            self._search()

    def name(self, number: int) -> str:
        return self._names[number]

    def frame(self, number: int) -> StoredFrame:
        found = []
        if extent := self._extents.get(number):
            scan = Scan(self._file.blocks(extent.start, extent.end), self.report, extent.start, number)
            found = [frame for frame in scan if frame.label.number == number]
            scan.report_rest()
        return _opened(found[0] if found else None)

    def _true_index(self) -> list[Extent]:
        """Empty unless it lies where the end says, and the frames fill all before it."""
        size = self._file.size
        with contextlib.suppress(DamagedFileError):
            tail = max(size - _MOST_END_BYTES, 0)
            for end in find_packets(self._file.blocks(tail, size), tail):
                if (end.kind, end.end) == (frames.END, size):
                    count, start = frames.unpack_end(end.body, most_frames(size))
                    index = next(find_packets(self._file.blocks(start, end.start), start))
                    if (index.kind, index.start, index.end) == (frames.INDEX, start, end.start):
                        extents = frames.unpack_extents(index.body)
                        return extents if 0 < count == len(extents) and extents[-1].end == start else []
        return []

    def _search(self) -> None:
        scan = Scan(self._file.blocks(0, self._file.size), self.report)
        self._extents = {frame.label.number: frame.extent for frame in scan}
        self._conclude(scan)
        if not self.damage:
            self.report("the index does not match the frames")
        named = dict(enumerate(scan.index)) | self._extents
        self._names = [named[number].name if number in named else "" for number in range(scan.count)]
        self.count = scan.count


class PipeStore(Store):
    """Holds the frames of the group that `numbers` has reached."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        super().__init__()
        self._scan = Scan(blocks, self.report)
        self._group: dict[int, FoundFrame] = {}

    def numbers(self) -> Iterator[int]:
        number = 0
        for frame in self._scan:
            yield from range(number, frame.label.number)
            if not frame.label.follows:
                self._group = {}
            self._group[frame.label.number] = frame
            yield frame.label.number
            number = frame.label.number + 1
        self._conclude(self._scan)
        yield from range(number, self._scan.count)

    def name(self, number: int) -> str:
        return self._group[number].label.name if number in self._group else ""

    def frame(self, number: int) -> StoredFrame:
        return _opened(self._group.get(number))


def open_store(file: BinaryIO) -> Store:
    """Of a pipe, or of a seekable file that stands at 0."""
    if not is_seekable(file):
        blocks, head = arriving_blocks(file), b""
        while len(head) < _HEAD_BYTES and (block := next(blocks, b"")):
            head += block
        if not head.startswith(records.START + records.Kind.HEADER.value):
            return PipeStore(itertools.chain([head], blocks))
        file = io.BytesIO(b"".join([head, *blocks]))
    return FileStore(file) if is_sequence(file) else CloudStore(file)


def is_sequence(file: BinaryIO) -> bool:
    """Whether a seekable file is made of packets, even if its first bytes are damaged. It is left at 0."""
    data = RandomAccess(file)
    try:
        if data.read(0, _HEAD_BYTES) in (records.START + frames.FRAME, records.START + frames.STATE):
            return True
        records.read_body(data, next(records.find_records(file)))
        return False
    except FormatError:
        return bool(next(find_packets(data.blocks(0, data.size))).kind)
    finally:
        file.seek(0)


def only_cloud(file: BinaryIO) -> ContainerReader:
    """The cloud in a seekable file, which must be all that the file holds."""
    store = open_store(file)
    advice = "read it with `open_sequence`, or convert it to a folder"
    if store.count != 1:
        raise FormatError(f"it is a sequence of {store.count:,} frames, not one cloud: {advice}")
    frame = store.frame(0)
    if store.damage:
        raise DamagedFileError(f"{store.damage[0]}; for what is left of the sequence, {advice}")
    return frame.container


def _opened(frame: FoundFrame | None) -> StoredFrame:
    if frame is None:
        raise DamagedFileError("its bytes are damaged or missing")
    return StoredFrame(frame.label, ContainerReader(io.BytesIO(frame.cloud), frame.states))
