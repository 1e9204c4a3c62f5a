"""What the packets of a sequence hold: frames, the state that a group shares, an index and an end."""

from collections.abc import Sequence
from dataclasses import dataclass

from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.container.file import States
from o3d_neuralpcc.container.packets import pack_packet

FRAME, STATE, INDEX, END = b"F", b"S", b"X", b"E"


@dataclass(frozen=True)
class FrameLabel:
    """What is known of a frame without looking into its cloud."""

    number: int
    name: str = ""
    brings_state: bool = False
    follows: bool = False
    """Whether any of its streams needs the frame before."""


@dataclass(frozen=True)
class Extent:
    """The bytes of a frame's packets."""

    start: int
    end: int
    name: str


def pack_frame(label: FrameLabel, cloud: bytes, states: States) -> bytes:
    """The frame lies between the two copies of its state, so a burst that takes both has taken the frame anyway."""
    frame, state = Writer(), Writer()
    frame.unsigned(label.number)
    frame.text(label.name)
    frame.unsigned(label.brings_state + 2 * label.follows)
    frame.raw(cloud)
    state.unsigned(label.number)
    for (chunk, stream), shared in states.items():
        state.unsigned(chunk)
        state.unsigned(stream)
        state.block(shared)
    copy = pack_packet(STATE, state.finish()) if states else b""
    return copy + pack_packet(FRAME, frame.finish()) + copy


def unpack_frame(body: bytes, most_frames: int) -> tuple[FrameLabel, bytes]:
    reader = Reader(body)
    number, name, flags = reader.unsigned(most_frames - 1), reader.text(), reader.unsigned(3)
    return FrameLabel(number, name, bool(flags & 1), bool(flags & 2)), reader.raw(reader.remaining)


def unpack_states(body: bytes) -> tuple[int, States]:
    """The number of the frame that brings them, and the states."""
    reader, states = Reader(body), States()
    number = reader.unsigned()
    while reader.remaining:
        place = reader.unsigned(), reader.unsigned()
        states[place] = reader.block()
    return number, states


def pack_ending(extents: Sequence[Extent]) -> bytes:
    """The index and the end. Either is enough to tell that no frame is missing."""
    index, end = Writer(), Writer()
    for extent in extents:
        index.unsigned(extent.end - extent.start)
        index.text(extent.name)
    end.unsigned(len(extents))
    end.unsigned(extents[-1].end)
    return pack_packet(INDEX, index.finish()) + pack_packet(END, end.finish())


def unpack_extents(body: bytes) -> list[Extent]:
    reader, extents, start = Reader(body), [], 0
    while reader.remaining:
        extents.append(Extent(start, start := start + reader.unsigned(), reader.text()))
    return extents


def unpack_end(body: bytes, most_frames: int) -> tuple[int, int]:
    """The number of frames, and where the index starts."""
    reader = Reader(body)
    return reader.unsigned(most_frames), reader.unsigned()
