"""Encodes and decodes a `top` stream: the root, the small scales as they are, the strands, and the order of the rows."""

import numpy as np

from neuralpcc_top.choice import choose_models, find_models
from neuralpcc_top.model import hash_of, parse_model
from neuralpcc_top.octree import Codes, Octree, Voxels, build_octree
from neuralpcc_top.order import decode_order, encode_order
from neuralpcc_top.scale import MOST_STRANDS, Scale
from neuralpcc_top.walk import Exchange, walk
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import CELL_LIMIT, DecodeJob, Encoded, EntropyCoder, GeometryJob, SymbolEncoder
from o3d_neuralpcc.errors import DamagedFileError

DEFAULT_ENTROPY_CODER = "range"
_MOST_HEIGHT = CELL_LIMIT.bit_length()  # signed cells span twice the limit


def encode(job: GeometryJob) -> Encoded:
    octree = build_octree(job.cells)
    files, last_model_height = choose_models(octree, job.options.get("weights"))
    coder = job.find_entropy_coder(job.options.get("entropy_coder", DEFAULT_ENTROPY_CODER))
    origin, height = np.array(job.origin), len(octree.codes)

    side = _Encoder(octree, coder)
    root = Scale.root(octree.root, height, origin + octree.shift, job.workers)
    walk(root, [parse_model(data) for data in files], last_model_height, job.count, side)

    leaf_of_row = octree.leaf_of_rank
    if job.keep_order:
        leaf_of_row = np.empty_like(leaf_of_row)
        leaf_of_row[octree.row_of_rank] = octree.leaf_of_rank
    order = encode_order(octree.leaves, leaf_of_row, origin, job.keep_order, job.workers)

    payload = Writer()
    for number in (job.keep_order, height, last_model_height, octree.shift.bit_length(), *octree.root[0].tolist()):
        payload.unsigned(int(number))
    payload.unsigned(len(side.streams))
    for block in (b"".join(side.plain_codes), *(stream.finish() for stream in side.streams), order):
        payload.block(block)
    source_rows = None if job.keep_order else octree.row_of_rank
    return Encoded(payload.finish(), source_rows, tuple(map(hash_of, files)), coder.name)


def decode(job: DecodeJob) -> Voxels:
    if not job.models or job.entropy_coder is None:
        raise DamagedFileError("a stream of top names no model or no entropy coder")
    models = find_models(job.models, job.options.get("weights"))
    origin = np.array(job.origin)

    payload = Reader(job.payload)
    keep_order, height = bool(payload.unsigned(1)), payload.unsigned(_MOST_HEIGHT)
    last_model_height, shift = payload.unsigned(height), 1 << payload.unsigned(_MOST_HEIGHT) >> 1
    root_voxel = np.array([[payload.unsigned(CELL_LIMIT + shift - 1 >> height) for _ in range(3)]])
    strands = payload.unsigned(MOST_STRANDS)
    plain_codes, *streams, order = (payload.block() for _ in range(strands + 2))
    payload.finish()

    side = _Decoder(plain_codes, streams, job.find_entropy_coder(job.entropy_coder))
    leaves = walk(Scale.root(root_voxel, height, origin + shift, job.workers), models, last_model_height, job.count, side)
    leaves -= shift
    return leaves.take(decode_order(order, leaves, job.count, origin, keep_order, job.workers), axis=0)


class _Encoder:
    def __init__(self, octree: Octree, coder: EntropyCoder) -> None:
        self._octree, self._coder = octree, coder
        self.plain_codes: list[bytes] = []
        self.streams: list[SymbolEncoder] = []

    def start(self, scale: Scale, is_plain: bool) -> None:
        codes = scale.codes[:-1] = self._octree.codes[-scale.height]
        if is_plain:
            self.plain_codes.append(codes.tobytes())

    def exchange(self, strand: int) -> Exchange:
        if strand == len(self.streams):
            self.streams.append(self._coder.encoder())

        def write(cdfs: np.ndarray, nibbles: Codes) -> Codes:
            self.streams[strand].put(cdfs, nibbles)
            return nibbles

        return write


class _Decoder:
    def __init__(self, plain_codes: bytes, streams: list[bytes], coder: EntropyCoder) -> None:
        self._plain_codes = Reader(plain_codes)
        self._streams = [coder.decoder(stream) for stream in streams]

    def start(self, scale: Scale, is_plain: bool) -> None:
        if is_plain:
            scale.codes[:-1] = np.frombuffer(self._plain_codes.raw(len(scale)), np.uint8)

    def exchange(self, strand: int) -> Exchange:
        if strand >= len(self._streams):
            raise DamagedFileError("the octree has more strands than streams")
        return lambda cdfs, _: self._streams[strand].take(cdfs)
