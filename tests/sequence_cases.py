"""Small frames, and a codec with shared state, for the tests of sequences."""

import io
import zlib

import numpy as np

import o3d_neuralpcc as npcc
from conftest import assert_identical
from o3d_neuralpcc.container.packets import find_packets
from o3d_neuralpcc.contracts import AttributeCodec, Encoded, StreamPlan

PLAIN = {"geometry": "plain", "codecs": {"label": "plain"}}
GROUPED = {**PLAIN, "color": "palette", "gop": 3}


class Palette(AttributeCodec):
    """Lossy: the first frame's four commonest colours. Its payload starts with a hash of the frame before."""

    name = "palette"
    version = 1
    options = ("color_quality", "seed")

    def __init__(self, padding=0, yields_to_lossless=False):
        self.padding, self.yields_to_lossless = padding, yields_to_lossless
        self.encoded, self.decoded, self.looked_ahead = [], [], []

    def plan(self, fields, attributes):
        return [StreamPlan((name,), ("positions",)) for name in fields]

    def bid(self, job):
        return -1 if "color_quality" in job.options and "colors" in job.fields else None

    def suits(self, shared, fields):
        return abs(self.table(shared).mean() - fields["colors"].mean()) < 60

    def encode(self, job):
        self.encoded.append(job)
        self.looked_ahead.append([len(fields["colors"]) for fields in job.upcoming()])
        colors = job.fields["colors"]
        distinct, counts = np.unique(colors, axis=0, return_counts=True)
        shared = job.shared or np.resize(distinct[np.argsort(-counts, kind="stable")], (4, 3)).tobytes()
        entries = np.abs(colors[:, None].astype(int) - self.table(shared)).sum(axis=2).argmin(axis=1)
        payload = self.hash_before(job) + np.packbits([entries >> 1, entries & 1]).tobytes() + bytes(self.padding)
        return Encoded(payload, decoded={"colors": self.table(shared)[entries]}, shared=b"" if job.shared else shared)

    def decode(self, job):
        self.decoded.append(job)
        assert job.payload[:4] == self.hash_before(job)
        high, low = np.unpackbits(np.frombuffer(job.payload[4:], np.uint8), count=2 * job.count).reshape(2, -1)
        return {"colors": self.table(job.shared)[2 * high + low]}

    def parts(self, shared, payload):
        return {"table": len(shared), "entries": len(payload) - 4, "side information": 4}

    def table(self, shared):
        return np.frombuffer(shared, np.uint8).reshape(4, 3)

    def hash_before(self, job):
        previous = b"".join(name.encode() + values.tobytes() for name, values in job.previous.items())
        return zlib.crc32(previous).to_bytes(4, "little")


def frame(seed, count=40, shade=0):
    """Its four colours are those of every frame of this shade, so `Palette` loses nothing."""
    random = np.random.default_rng(seed)
    colors = (np.arange(12, dtype=np.uint8).reshape(4, 3) + shade)[random.permutation(count) % 4]
    positions = random.integers(0, 100, (count, 3)).astype(np.float32)
    return npcc.Cloud(positions, {"colors": colors, "label": random.integers(0, 9, count, np.uint8)})


def clip(frames, **options):
    return [frame(seed, **options) for seed in range(frames)]


def recorded(clouds, **options):
    """The bytes of a sequence."""
    file = io.BytesIO()
    npcc.write_sequence(file, clouds, **options)
    return file.getvalue()


def packets(data, kind):
    return [packet for packet in find_packets([data]) if packet.kind == kind]


def zeroed(data, *hit):
    """With the middle of these packets overwritten."""
    altered = bytearray(data)
    for packet in hit:
        altered[packet.start + 7 : packet.end - 7] = bytes(packet.end - packet.start - 14)
    return bytes(altered)


def assert_frames(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_identical(one, other)


class Pipe:
    """Gives bytes a few at a time, and cannot seek."""

    def __init__(self, data, step=4096):
        self.data, self.step, self.passed = data, step, 0

    def read(self, size=None):
        start, self.passed = self.passed, len(self.data) if size is None else self.passed + min(size, self.step)
        return self.data[start : self.passed]
