"""Finds the geometry codec with the smallest stream, doing as little as it can for the others.

Each codec has a floor, the fewest bits that it may need. A bid gives a loose one, an estimate a tight one, and encoding
the truth. Only the codec with the lowest floor takes its next step, until the best stream is below all floors.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from o3d_neuralpcc.contracts import GeometryCodec, GeometryJob

BID_SLACK = 1.25 / 1.03
"""A bid may be a quarter too high, and a rival that would save under 3% is not worth its time."""


@dataclass
class _Entry:
    codec: GeometryCodec
    job: GeometryJob
    payload_bits: float
    estimated: bool = False
    slack: float = BID_SLACK


class Contest:
    """`side_bits(codec, closely)` is what the pipeline would store beside that codec's payload."""

    def __init__(
        self, jobs: Sequence[tuple[GeometryCodec, GeometryJob]], side_bits: Callable[[GeometryCodec, bool], float]
    ) -> None:
        self._entries = [_Entry(codec, job, bits) for codec, job in jobs if (bits := codec.bid(job)) is not None]
        self._side_bits = side_bits
        self._mixed = len({entry.codec.quantises for entry in self._entries}) > 1

    def favourite(self) -> GeometryCodec | None:
        """The codec to run first."""
        # Among codecs of one kind, the side data is much the same.
        floor = self._floor if self._mixed else lambda entry: entry.payload_bits / entry.slack
        while True:
            self._entries.sort(key=floor)
            if len(self._entries) < 2:
                break
            first, second = self._entries[:2]
            if first.estimated or floor(first) * BID_SLACK**2 <= floor(second):
                break
            self._estimate(first)
        return self._entries[0].codec if self._entries else None

    def runners(self, bits_to_beat: Callable[[], float]) -> Iterator[GeometryCodec]:
        """The favourite, and then each codec that may still beat the best stream so far."""
        if self._entries:
            yield self._entries.pop(0).codec
        while self._entries:
            self._entries.sort(key=self._floor)
            if self._floor(self._entries[0]) >= bits_to_beat():
                return
            if self._entries[0].estimated:
                yield self._entries.pop(0).codec
            else:
                self._estimate(self._entries[0])

    def _floor(self, entry: _Entry) -> float:
        return entry.payload_bits / entry.slack + self._side_bits(entry.codec, entry.estimated)

    @staticmethod
    def _estimate(entry: _Entry) -> None:
        entry.estimated = True
        if (bits := entry.codec.estimate(entry.job)) is not None:
            entry.payload_bits, entry.slack = bits, 1.0
