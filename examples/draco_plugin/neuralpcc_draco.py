"""Draco as a geometry codec. The payload is the least cell, and then a Draco file of the cells relative to it."""

from collections.abc import Callable

import numpy as np

from o3d_neuralpcc import DamagedFileError, OptionError, hookimpl
from o3d_neuralpcc.contracts import DecodeJob, Encoded, GeometryCodec, GeometryJob

MOST_BITS = 23
"""Draco quantises in float32, which rounds wider cells."""
CORNER = np.dtype(("<i8", 3))


class Draco(GeometryCodec):
    """Google's Draco, on a grid whose step is one cell, so that it loses nothing."""

    name = "draco"
    version = 1
    options = ("draco_level",)

    def bid(self, job: GeometryJob) -> float | None:
        """Used only when named, so that no file needs this plugin by surprise."""
        return None

    def encode(self, job: GeometryJob) -> Encoded:
        import DracoPy

        level = job.options.get("draco_level", 7)
        if not isinstance(level, int) or not 0 <= level <= 10:
            raise OptionError(f"draco_level must be a whole number from 0 to 10, not {level!r}")
        corner = job.cells.min(axis=0)
        cells = job.cells - corner
        bits = max(int(cells.max()).bit_length(), 1)
        if bits > MOST_BITS:
            raise OptionError(f"draco holds {MOST_BITS} bits an axis, and these points need {bits}; coarsen precision")

        # Draco's tree is the smaller coding, but it reorders the points and joins those that repeat.
        uses_tree = not job.keep_order and len(np.unique(cells, axis=0)) == job.count
        data = DracoPy.encode(
            cells.astype(np.float32),
            quantization_bits=bits,
            quantization_range=2**bits - 1,
            quantization_origin=[0, 0, 0],
            compression_level=level,
            preserve_order=not uses_tree,
        )
        order = None
        if uses_tree:
            order = np.empty(job.count, np.int64)
            order[np.lexsort(cells_in(data).T)] = np.lexsort(cells.T)
        return Encoded(corner.astype(CORNER.base).tobytes() + data, order)

    def decode(self, job: DecodeJob) -> np.ndarray:
        cells = cells_in(job.payload[CORNER.itemsize :])
        return cells + np.frombuffer(job.payload, CORNER, 1)


def cells_in(data: bytes) -> np.ndarray:
    import DracoPy

    try:
        points = DracoPy.decode(data).points
    except (DracoPy.FileTypeException, ValueError) as error:
        raise DamagedFileError(f"Draco cannot read the stream: {error}") from None
    return np.rint(points).astype(np.int64).reshape(-1, 3)


@hookimpl
def register_geometry_codecs(register: Callable[[GeometryCodec], None]) -> None:
    register(Draco())
