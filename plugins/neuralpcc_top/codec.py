"""Encodes and decodes a `top` stream: the root, the small scales as they are, the strands, and the rows' order."""

import math

import numpy as np

from neuralpcc_top.choice import choose_models, count_dense_scales, find_models, sparse_model
from neuralpcc_top.model import hash_of, parse_model
from neuralpcc_top.octree import Codes, Octree, Voxels, build_octree
from neuralpcc_top.order import OrderEncoder, decode_order
from neuralpcc_top.order_chart import SPINNING
from neuralpcc_top.scale import MOST_STRANDS, PLAIN_BELOW, Scale
from neuralpcc_top.viewpoint import find_viewpoint
from neuralpcc_top.walk import Exchange, walk
from o3d_neuralpcc.coding.distributions import rough_log2
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import CELL_LIMIT, DecodeJob, Encoded, EntropyCoder, GeometryJob, SymbolEncoder
from o3d_neuralpcc.errors import DamagedFileError

DEFAULT_ENTROPY_CODER = "range"
_MOST_HEIGHT = CELL_LIMIT.bit_length()  # signed cells span twice the limit
_HEADER_BITS = 256
_BID_CODES = 4096  # sampled from each scale
_SHARE_LEFT = 0.65  # of the codes' entropy in a LiDAR scan
_LEAST_BITS_A_CODE = 0.25


class _Plan:
    """What the bid and the encoder both need."""

    def __init__(self, job: GeometryJob) -> None:
        self.octree = octree = build_octree(job.cells)
        self.viewpoint = np.array(job.origin)
        # A shipped model judges viewpoints, since during a bid the caller's `weights` may be another codec's.
        if count_dense_scales(octree) == 0:
            self.viewpoint = find_viewpoint(job.cells, octree, self.viewpoint, sparse_model(), job.workers)
        leaf_of_row = octree.leaf_of_rank
        if job.keep_order:
            leaf_of_row = np.empty_like(leaf_of_row)
            leaf_of_row[octree.row_of_rank] = octree.leaf_of_rank
        self.order = OrderEncoder(octree.leaves, leaf_of_row, self.viewpoint, job.keep_order)


def bid(job: GeometryJob) -> float:
    """The entropy of each scale's codes, less what the network usually saves, and a guess at the order."""
    plan = job.notes["plan"] = _Plan(job)
    is_survey_or_image = plan.order.route is not None and plan.order.route.chart.kind != SPINNING
    bits = _HEADER_BITS + plan.order.rough_bits()
    for codes in plan.octree.codes:
        counts = np.bincount(codes[:: 1 + len(codes) // _BID_CODES])
        shares = counts[counts > 0] / counts.sum()
        entropy = -math.fsum(shares * rough_log2(shares))
        predicted = max(entropy * (1.0 if is_survey_or_image else _SHARE_LEFT), _LEAST_BITS_A_CODE)
        bits += len(codes) * (8 if len(codes) < PLAIN_BELOW else predicted)
    return bits


def encode(job: GeometryJob) -> Encoded:
    plan: _Plan = job.notes.get("plan") or _Plan(job)
    octree, height = plan.octree, len(plan.octree.codes)
    files, last_model_height = choose_models(octree, job.options.get("weights"))
    coder = job.find_entropy_coder(job.options.get("entropy_coder", DEFAULT_ENTROPY_CODER))
    side = _Encoder(octree, coder)

    def encode_octree() -> bytes:
        root = Scale(octree.root, height, plan.viewpoint + octree.shift, job.workers)
        walk(root, [parse_model(data) for data in files], last_model_height, job.count, side)
        return b"".join(side.plain_codes)

    # The first scales are too small to share between threads, so the order is coded meanwhile.
    plain_codes, order = job.workers.map(lambda task: task(), [encode_octree, lambda: plan.order.encode(job.workers)])

    payload = Writer()
    for number in (job.keep_order, height, last_model_height, octree.shift.bit_length(), *octree.root[0].tolist()):
        payload.unsigned(int(number))
    for offset in (plan.viewpoint - job.origin).tolist():
        payload.signed(offset)
    payload.unsigned(len(side.streams))
    for block in (plain_codes, *(stream.finish() for stream in side.streams), order):
        payload.block(block)
    source_rows = None if job.keep_order else octree.row_of_rank
    return Encoded(payload.finish(), source_rows, tuple(map(hash_of, files)), coder.name)


def decode(job: DecodeJob) -> Voxels:
    if not job.models or job.entropy_coder is None:
        raise DamagedFileError("a stream of top names no model or no entropy coder")
    models = find_models(job.models, job.options.get("weights"))

    payload = Reader(job.payload)
    keep_order, height = bool(payload.unsigned(1)), payload.unsigned(_MOST_HEIGHT)
    last_model_height, shift = payload.unsigned(height), (1 << payload.unsigned(_MOST_HEIGHT)) // 2
    root_voxel = np.array([[payload.unsigned((CELL_LIMIT + shift - 1) >> height) for _ in range(3)]])
    viewpoint = np.array([min(max(cell + payload.signed(), -CELL_LIMIT), CELL_LIMIT) for cell in job.origin])
    strands = payload.unsigned(MOST_STRANDS)
    plain_codes, *streams, order = (payload.block() for _ in range(strands + 2))
    payload.finish()

    side = _Decoder(plain_codes, streams, job.find_entropy_coder(job.entropy_coder))
    leaves = walk(Scale(root_voxel, height, viewpoint + shift, job.workers), models, last_model_height, job.count, side)
    leaves -= shift
    return leaves.take(decode_order(order, leaves, job.count, viewpoint, keep_order, job.workers), axis=0)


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
