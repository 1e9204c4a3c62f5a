"""The outer layer of a sequence: packets between marks that occur nowhere else, so that damage never hides the next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from o3d_neuralpcc.container.records import CHECKSUM_BYTES, MAGIC, START, checksum

CLOSE = MAGIC + b"\xff"
_ESCAPED = MAGIC + b"\0"


@dataclass(frozen=True)
class Packet:
    """A packet that passed its checksum, and where it lies in its file."""

    kind: bytes
    body: bytes
    start: int
    end: int


def pack_packet(kind: bytes, body: bytes) -> bytes:
    return START + (kind + body + checksum(kind, body)).replace(MAGIC, _ESCAPED) + CLOSE


def find_packets(blocks: Iterable[bytes], position: int = 0) -> Iterator[Packet]:
    """Yield each intact packet as soon as its last byte has come, and then one of no kind where the data ends.

    `position` is that of the first block in the file. Each byte is searched once and checked at most once.
    """
    held, searched, is_open = bytearray(), 0, False
    for block in blocks:
        held += block
        while (mark := held.find(MAGIC, searched, len(held) - 1)) >= 0:
            searched = mark + len(MAGIC)
            if held.startswith(START, mark):
                del held[:mark]
                position, searched, is_open = position + mark, len(START), True
            elif is_open and held.startswith(CLOSE, mark):
                content, is_open = bytes(held[len(START) : mark].replace(_ESCAPED, MAGIC)), False
                kind, body = content[:1], content[1:-CHECKSUM_BYTES]
                if len(content) > CHECKSUM_BYTES and content.endswith(checksum(kind, body)):
                    yield Packet(kind, body, position, position + mark + len(CLOSE))
        searched = max(searched, len(held) - len(MAGIC))  # the block may end within a mark
        if not is_open:
            del held[:searched]
            position, searched = position + searched, 0
    yield Packet(b"", b"", position + len(held), position + len(held))
