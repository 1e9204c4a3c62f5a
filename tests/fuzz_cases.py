"""One case of the fuzzer: a forgery of a valid file, and all that a user would do with it."""

import contextlib
import functools
import io
import sys
import zipfile
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np

import fuzz_changes as changes
import o3d_neuralpcc as npcc
from fuzz_changes import altered_bytes, altered_text, pick
from o3d_neuralpcc.coding import planes
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.wire import Reader
from o3d_neuralpcc.container import frames, records, schema
from o3d_neuralpcc.container.file import ContainerReader, ContainerWriter
from o3d_neuralpcc.container.packets import find_packets, pack_packet
from o3d_neuralpcc.files import RandomAccess
from o3d_neuralpcc.registry import installed

MEANINGFUL_KEYS = ["faces", "face_attributes", "elements", "width", "crs", "crs_unit", "scales", "arrays", "viewpoint"]


def run_case(path, random):
    data = path.read_bytes()
    if path.suffix == ".reno":
        # A forger can compute the checksums of whatever the streams decode to.
        with mock.patch("o3d_neuralpcc.pipeline.decoder.checksum_of", lambda arrays: mock.ANY):
            return _run_container(path, data, random)
    file = io.BytesIO(_altered_archive(data, random) if path.suffix == ".npz" else _altered_file(data, random))
    file.name = path.name
    return _write_back(npcc.read(file, threads=pick([1, None], random)), random)


def _run_container(path, data, random):
    if random.random() < (0.1 if path.name.startswith("bookkeeping") else 0.6):
        with _forging(pick(_readings(path), random), random):
            return _decode(data)
    is_sequence = data.startswith((records.START + frames.FRAME, records.START + frames.STATE))
    data = _altered_sequence(data, random) if is_sequence else _altered_cloud(data, random)
    with contextlib.suppress(npcc.Error):
        npcc.info(data)
    if random.random() < 0.2:
        return _decode(data, bounds=((-50, -50, -50), (50, 50, 0)))
    source = mock.Mock(spec=["read"], read=io.BytesIO(data).read) if random.random() < 0.2 else data  # a pipe
    return _write_back(_decode(source), random)


def _decode(source, **options):
    """The last frame, once all have been tried."""
    clouds = [frame.cloud for frame in list(npcc.open_sequence(source, threads=1, **options).frames())]
    return clouds[-1]


def _write_back(cloud, random):
    """In its source's format, which alone reads that format's bookkeeping, and in another."""
    formats = [format.name for format in installed().formats.all()]
    for format in (*(name for name in formats if name in cloud.metadata), pick(formats, random)):
        with contextlib.suppress(npcc.LossError, npcc.OptionError):
            npcc.write(io.BytesIO(), cloud[:500] if len(cloud) > 500 else cloud, format=format, drop="all", threads=1)


def _altered_file(data, random):
    is_text = random.random() < (0.1 if data.startswith(b"LASF") else 0.7)
    return (altered_text if is_text else altered_bytes)(data, random)


def _altered_archive(data, random):
    if random.random() < 0.5:
        return altered_bytes(data, random)
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        chosen = pick(source.namelist(), random)
        for entry in source.infolist():
            member = source.read(entry)
            archive.writestr(entry, _altered_file(member, random) if entry.filename == chosen else member)
    return file.getvalue()


def _altered_sequence(data, random):
    packets = [(packet.kind, packet.body) for packet in find_packets([data]) if packet.kind]
    at, way = random.integers(len(packets)), random.integers(6)
    kind, body = packets[at]
    if way == 0:
        return altered_bytes(data, random)
    if way == 1:
        packets[at : at + random.integers(2)] = [pick(packets, random)] * random.integers(2)
    elif way == 2 or kind != frames.FRAME:
        packets[at] = kind, altered_bytes(body, random)
    else:
        _, cloud = frames.unpack_frame(body, len(packets))
        packets[at] = kind, body.removesuffix(cloud) + _altered_cloud(cloud, random)
    return b"".join(pack_packet(*packet) for packet in packets)


def _altered_cloud(data, random):
    container = ContainerReader(file := io.BytesIO(data))
    header, metadata, index = container.header, container.metadata, container.index
    chunks = [list(container.chunk(number).streams) for number in range(len(index))]
    way = random.integers(10 if metadata else 5) if chunks else 0
    if way == 0:
        parts = [
            (record.kind, records.read_body(RandomAccess(file), record)) for record in list(records.find_records(file))
        ]
        chosen, file = random.integers(len(parts)), io.BytesIO()
        records.write_start(file)
        for number, (kind, body) in enumerate(parts):
            records.write_record(file, kind, altered_bytes(body, random) if number == chosen else body)
        return file.getvalue()
    if way == 1:
        most = pick([3 * index[0].count] * 19 + [schema.MOST_CHUNK_ROWS], random)
        index = [replace(index[0], count=changes.altered_integer(index[0].count, most, random)), *index[1:]]
    elif way == 2:
        name = pick(list(header.layouts), random)
        dtype, shape = header.layouts[name]
        layouts = [(np.dtype(pick(changes.ODD_DTYPES, random)), shape), (dtype, pick(changes.ODD_SHAPES, random))]
        header = replace(header, layouts={**header.layouts, name: pick(layouts, random)})
        index = [replace(each, bounds=np.zeros((2, 3), header.layouts["positions"][0])) for each in index]
    elif way < 5:
        streams = pick(chunks, random)
        at = random.integers(len(streams))
        streams[at] = _altered_stream(streams[at], streams[:at], random)
    else:
        key = pick(list(metadata), random)
        name = key if random.random() < 0.9 else pick(MEANINGFUL_KEYS, random)
        metadata = metadata | {name: changes.altered_value(metadata[key], random)}
    writer = ContainerWriter(file := io.BytesIO(), header)
    for streams, entry in zip(chunks, index, strict=True):
        writer.add(streams, entry)
    writer.finish(schema.pack_metadata(metadata))
    return file.getvalue()


def _altered_stream(stream, earlier, random):
    table = installed().geometry_codecs if stream.fields == ("positions",) else installed().attribute_codecs
    codec, other = pick(table.all(), random), pick([*earlier, stream], random)
    options = [
        {"codec": schema.Component(codec.name, codec.version)},
        {"context": tuple(name for each in earlier for name in each.fields if random.random() < 0.5)},
        {"models": pick([(), stream.models[::-1], stream.models[1:], stream.models * 2, other.models], random)},
        {"entropy_coder": None},
        {"link": schema.Link(random.integers(3))},
        {"payload": other.payload},
        *({part: altered_bytes(getattr(stream, part), random)} for part in ("payload", "payload", "side", "shared")),
    ]
    return replace(stream, **pick(options, random))


# What decoders read their input through, and how its result may differ in a forged file. Changing it there reaches
# each number however deeply it is nested, compressed or range-coded.
_READERS = {
    (Reader, "unsigned"): lambda value, random, _, most=2**64 - 1: changes.altered_integer(value, most, random),
    (Reader, "real"): lambda value, random, _: float(pick([*changes.ODD_REALS, -value, 1000 * value], random)),
    (Reader, "raw"): lambda value, random, *_: altered_bytes(value, random, keeps_size=True),
    (Reader, "block"): lambda value, random, _: altered_bytes(value, random),
    (planes, "_read_planes"): lambda value, random, *_: changes.altered_integers(value, random),
    (IntegerStream, "read"): lambda value, random, *_, **__: changes.altered_integers(value, random),
}


@contextlib.contextmanager
def _intercepting(intercept):
    """Pass each result through `intercept`, with the place in the source that asked for it."""

    def wrapped(function, alter):
        def read(*arguments, **keywords):
            value, caller = function(*arguments, **keywords), sys._getframe(1)
            if (
                caller.f_code.co_name in ("unsigned", "real", "block")
                and caller.f_globals["__name__"] == Reader.__module__
            ):
                return value
            while caller.f_globals["__name__"] in (Reader.__module__, planes.__name__, __name__):
                caller = caller.f_back
            place = caller.f_globals["__name__"], caller.f_lineno, function.__name__
            return intercept(place, value, lambda random: alter(value, random, *arguments, **keywords))

        return read

    with contextlib.ExitStack() as stack:
        for (owner, name), alter in _READERS.items():
            stack.enter_context(mock.patch.object(owner, name, wrapped(getattr(owner, name), alter)))
        yield


@functools.cache
def _readings(path):
    """Each place that reads from the valid file, and how often. The container counts only in the plain files."""
    counts = Counter()
    with _intercepting(lambda place, value, _: counts.update([place]) or value):
        try:
            _decode(path.read_bytes())
        except npcc.Error as error:
            raise AssertionError("the file is not valid to start with") from error
    return [each for each in counts.items() if ".container." not in each[0][0] or path.name.startswith("plain")]


def _forging(reading, random):
    """One of the readings at this place is altered, and now and then a later one."""
    chosen, count = reading
    left = int(random.integers(count))

    def intercept(place, value, alter):
        nonlocal left
        left -= place == chosen
        is_hit = (left == -1 and place == chosen) or (left < 0 and random.random() < 0.005)
        return alter(random) if is_hit else value

    return _intercepting(intercept)
