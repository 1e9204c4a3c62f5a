"""The blocks of a group's shared state and of a frame's payload. `info` reads them, so this loads no Numba."""

from collections.abc import Sequence

from o3d_neuralpcc.coding.wire import Reader, Writer

SHARED_PARTS = ("side information", "table", "INTRA network")
FRAME_PARTS = ("add-ons", "motion", "latents")


def packed(blocks: Sequence[bytes]) -> bytes:
    """The last needs no length."""
    writer = Writer()
    for block in blocks[:-1]:
        writer.block(block)
    return writer.finish() + blocks[-1]


def unpacked(data: bytes) -> tuple[bytes, bytes, bytes]:
    reader = Reader(data)
    return reader.block(), reader.block(), reader.raw(reader.remaining)


def part_sizes(shared: bytes, payload: bytes) -> dict[str, int]:
    sizes = dict(zip(SHARED_PARTS, map(len, unpacked(shared)), strict=True)) if shared else {}
    sizes.update(zip(FRAME_PARTS, map(len, unpacked(payload)), strict=True))
    sizes[SHARED_PARTS[0]] = sizes.get(SHARED_PARTS[0], 0) + len(shared) + len(payload) - sum(sizes.values())
    return {name: size for name, size in sizes.items() if size}
