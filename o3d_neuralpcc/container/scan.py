"""One pass over a sequence's bytes, which finds the intact frames and notes all else as damage."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from o3d_neuralpcc.container import frames
from o3d_neuralpcc.container.file import States
from o3d_neuralpcc.container.frames import Extent, FrameLabel
from o3d_neuralpcc.container.packets import Packet, find_packets
from o3d_neuralpcc.errors import DamagedFileError

_MOST_VANISHED_FRAMES = 2**16


@dataclass(frozen=True)
class FoundFrame:
    label: FrameLabel
    cloud: bytes
    states: States
    """Empty if it brings none, or both copies are damaged."""
    extent: Extent


def most_frames(size: int) -> int:
    """Frames that left no bytes still count, but a forged number must not make a small file endless."""
    return size + _MOST_VANISHED_FRAMES


class Scan:
    """Iterating gives frames with rising numbers, each as soon as it can be decoded."""

    def __init__(
        self, blocks: Iterable[bytes], report: Callable[[str], None], position: int = 0, first: int = 0
    ) -> None:
        """`position` and `first` are the byte and the frame at which the blocks start."""
        self._blocks, self._report = blocks, report
        self._state: tuple[int, States, Packet] | None = None
        self._waiting: FoundFrame | None = None
        self._is_ended = False
        self.passed = position
        """The end of the last packet that was of use."""
        self.size = position
        self.count = first
        """Of the frames so far, lost ones included."""
        self.index: list[Extent] = []
        self.is_closed = False
        """Whether the index or the end has come, so that `count` is final."""

    def __iter__(self) -> Iterator[FoundFrame]:
        for packet in find_packets(self._blocks, self.passed):
            self.size = packet.end
            if packet.kind and not self._is_ended:
                with contextlib.suppress(DamagedFileError):  # the packet then lies in the next stretch of damage
                    yield from self._take(packet)
        yield from self._release()

    def report_rest(self) -> None:
        """After the pass, note what follows the last packet."""
        if self._is_ended and self.passed < self.size:
            self._report(f"data follows the end: expected {self.passed:,} bytes, found {self.size:,}")
        elif self.is_closed and not self._is_ended and self.passed == self.size:
            self._report(f"the end is missing after byte {self.size:,}")
        else:
            self._pass(self.size, self.size)

    def _take(self, packet: Packet) -> list[FoundFrame]:
        """Return the frames that the packet completes."""
        limit = most_frames(packet.start)
        if packet.kind == frames.STATE:
            self._state = (*frames.unpack_states(packet.body), packet)
            ready = self._release()
        elif packet.kind == frames.FRAME and not self.is_closed:
            label, cloud = frames.unpack_frame(packet.body, limit)
            self._count_to(label.number, packet)
            ready, self.count = self._release(), label.number + 1
            self._waiting = FoundFrame(label, cloud, {}, Extent(packet.start, packet.end, label.name))
            if not label.brings_state or (self._state and self._state[0] == label.number):
                ready += self._release()
        elif packet.kind == frames.INDEX and not self.is_closed:
            index = frames.unpack_extents(packet.body)
            self._count_to(len(index), packet)
            ready, self.index, self.is_closed = self._release(), index, True
        elif packet.kind == frames.END:
            self._count_to(frames.unpack_end(packet.body, limit)[0], packet)
            ready, self.is_closed, self._is_ended = self._release(), True, True
        else:
            return []
        self._pass(packet.start, packet.end)
        return ready

    def _count_to(self, count: int, packet: Packet) -> None:
        if count < self.count:
            raise DamagedFileError("a packet is out of order")
        if count > self.count and packet.start == self.passed:  # otherwise the damaged bytes are reported
            self._report(f"frames are missing before byte {packet.start:,}")
        self.count = count

    def _release(self) -> list[FoundFrame]:
        """The frame that was waiting for a copy of its state, with that copy if it is the latest."""
        frame, self._waiting = self._waiting, None
        if frame and self._state and self._state[0] == frame.label.number:
            _, states, copy = self._state
            extent = Extent(min(frame.extent.start, copy.start), max(frame.extent.end, copy.end), frame.label.name)
            return [replace(frame, states=states, extent=extent)]
        return [frame] if frame else []

    def _pass(self, start: int, end: int) -> None:
        if self.passed < start:
            self._report(f"bytes {self.passed:,} to {start - 1:,} are damaged")
        self.passed = end
