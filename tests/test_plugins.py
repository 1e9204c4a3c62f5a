"""The registry, and what the pipeline does for codecs that outsiders write."""

from dataclasses import replace

import numpy as np
import pytest

import o3d_neuralpcc as npcc
from conftest import assert_identical, round_trip
from neuralpcc_plain.codecs import PlainAttributes, PlainGeometry
from o3d_neuralpcc import registry
from o3d_neuralpcc.contracts import AttributeCodec, Encoded, GeometryCodec, StreamPlan

MODEL = "0123456789abcdef"


class Spy(PlainGeometry):
    """Keeps its jobs, and uses a model, an entropy coder, context and hints."""

    name = "spy"
    options = ("weights", "entropy_coder")

    def __init__(self):
        self.jobs = []

    def context(self, attributes):
        return ["time"]

    def encode(self, job):
        self.jobs.append(job)
        encoded = super().encode(job)
        job.hints["x"] = job.cells[slice(None) if encoded.order is None else encoded.order, 0]
        return replace(encoded, models=(MODEL,), entropy_coder="range")

    def decode(self, job):
        self.jobs.append(job)
        cells = super().decode(job)
        job.hints["x"] = cells[:, 0]
        return cells


class Follower(AttributeCodec):
    """Codes all its int64 fields in one stream, masked with the geometry's positions and hints."""

    name = "follower"
    version = 1

    def plan(self, fields, attributes):
        return [StreamPlan(tuple(fields), ("positions",))]

    def bid(self, job):
        return None

    def encode(self, job):
        return Encoded(b"".join((values ^ self.mask(job)).tobytes() for values in job.fields.values()))

    def decode(self, job):
        rows = np.frombuffer(job.payload, np.int64).reshape(-1, job.count)
        return dict(zip(job.layouts, rows ^ self.mask(job), strict=True))

    def mask(self, job):
        return job.context["positions"][:, 1].view(np.int64) ^ job.hints.get("x", 0) if job.context else 0


class Halves(GeometryCodec):
    """Quantises for itself, to float16."""

    name = "halves"
    version = 1
    quantises = True

    def bid(self, job):
        return 48 * job.count

    def encode(self, job):
        halves = job.positions.astype(np.float16)
        return Encoded(halves.tobytes(), decoded={"positions": halves.astype(job.positions.dtype)})

    def decode(self, job):
        return np.frombuffer(job.payload, np.float16).reshape(-1, 3).astype(job.layouts["positions"][0])


class Coarse(PlainAttributes):
    """Lossy, with a setting of its own."""

    name = "coarse"

    def __init__(self, mask=0xF0):
        self.mask = mask

    def bid(self, job):
        return None

    def encode(self, job):
        fields = {name: values & self.mask for name, values in job.fields.items()}
        return replace(super().encode(replace(job, fields=fields)), decoded=fields)


class Boaster:
    """Bids nothing, and then pads its payload."""

    name = "boaster"

    def bid(self, job):
        return 0

    def encode(self, job):
        return Encoded(bytes(10**5))


@pytest.fixture
def cloud(random):
    attributes = {name: random.integers(0, 256, 200) for name in ("time", "colors", "label")}
    return npcc.Cloud(random.random((200, 3)), attributes)


def codecs_of(data):
    return {stream.fields: stream.codec and stream.codec.name for stream in npcc.info(data).streams}


def test_our_own_plugins_load_through_entry_points():
    installed = registry.installed()
    assert installed.broken == {}
    assert ("plain", "plain") in [(entry.plugin, entry.item.name) for entry in installed.geometry_codecs.entries]
    assert installed.entropy_coders.find("range")


def test_a_broken_entry_point_stops_nothing_else(tmp_path, monkeypatch):
    (folder := tmp_path / "broken-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[o3d_neuralpcc]\nbroken = no_such_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    loaded = registry.installed.__wrapped__()
    assert loaded.broken == {"broken": "ModuleNotFoundError: No module named 'no_such_module'"}
    assert loaded.geometry_codecs.find("plain")
    with pytest.raises(npcc.PluginError, match="'broken' failed to load"):
        loaded.geometry_codecs.find("absent")


def test_a_plugin_that_fails_halfway_registers_nothing(plug_in):
    nameless = Coarse()
    nameless.name = ""
    plug_in(Spy(), nameless)
    assert "AttributeCodec with a name" in registry.installed().broken["throwaway"]
    assert "spy" not in [codec.name for codec in registry.installed().geometry_codecs.all()]


def test_a_name_clash_is_an_error(cloud, plug_in):
    plug_in(PlainGeometry())
    with pytest.raises(npcc.PluginError, match="'plain' and 'throwaway' both register the geometry codec 'plain'"):
        npcc.encode(cloud)


def test_a_file_names_the_codec_and_version_it_needs(cloud, plug_in):
    plug_in(spy := Spy())
    data = npcc.encode(cloud, geometry="spy")
    spy.version = 2
    with pytest.raises(npcc.PluginError, match="version 1 of the geometry codec 'spy'"):
        npcc.decode(data)
    registry.installed().remove("throwaway")
    with pytest.raises(npcc.PluginError, match="geometry codec 'spy'"):
        npcc.decode(data)
    assert codecs_of(data)[("positions",)] == "spy"


def test_a_codec_gets_its_job_and_its_records_back(plug_in):
    plug_in(spy := Spy())
    lattice = npcc.Lattice(0.5, (10, -20, 0))
    cloud = npcc.Cloud([[11, -19, 1], [np.nan, 0, 0], [12, -18, 2]], {"time": [7, 8, 9]}, lattice)
    data = npcc.encode(cloud, geometry="spy", precision=1, weights="model")
    npcc.decode(data, weights="other", fields=[])
    encoding, decoding = spy.jobs
    assert encoding.cells.tolist() == [[1, 1, 1], [2, 2, 2]]
    assert encoding.origin == decoding.origin == (-10, 20, 0)
    assert encoding.context["time"].tolist() == decoding.context["time"].tolist() == [7, 9]
    assert (encoding.options, decoding.options) == ({"weights": "model"}, {"weights": "other"})
    assert (decoding.count, decoding.models, decoding.entropy_coder) == (2, (MODEL,), "range")
    assert npcc.info(data).streams[0].models == (MODEL,)
    with pytest.raises(npcc.PluginError, match="entropy coder 'absent'"):
        npcc.encode(cloud, entropy_coder="absent")


@pytest.mark.parametrize("options", [{}, {"precision": 0.1}, {"keep_order": False}, {"precision": 0.3, "merge": True}])
@pytest.mark.parametrize("with_nan", [False, True])
def test_streams_use_other_streams_as_context(cloud, options, with_nan, plug_in):
    plug_in(Spy(), Follower())
    cloud.positions[5] = np.nan if with_nan else 0
    codecs = dict.fromkeys(cloud.attributes, "follower")
    data, order = npcc.encode(cloud, geometry="spy", codecs=codecs, return_order=True, **options)
    assert any({"colors", "label"} <= set(fields) for fields in codecs_of(data))
    assert_identical(npcc.decode(data, fields="label").attributes["label"], cloud.attributes["label"][order])


@pytest.mark.parametrize("keep_order", [True, False])
def test_hints_are_blank_at_rows_without_a_place(cloud, keep_order, plug_in):
    seen = []

    class Hinter(Spy):
        def encode(self, job):
            job.hints["ones"] = np.ones((job.count, 2), np.float32)
            return super().encode(job)

        def decode(self, job):
            job.hints["ones"] = np.ones((job.count, 2), np.float32)
            return super().decode(job)

    class Watcher(Follower):
        def mask(self, job):
            seen.append(job)
            return super().mask(job)

    plug_in(Hinter(), Watcher())
    cloud.positions[[0, 7]] = np.nan
    npcc.decode(npcc.encode(cloud, geometry="spy", codecs={"label": "follower"}, precision=0.1, keep_order=keep_order))
    assert len(seen) == 2
    for job in seen:
        positions = job.context["positions"]
        assert_identical(job.hints["x"], np.nan_to_num(np.rint(positions[:, 0] / 0.1), nan=-1).astype(np.int64))
        assert_identical(job.hints["ones"], np.isfinite(positions[:, :2]).astype(np.float32))


def test_a_codec_may_quantise_for_itself(cloud, plug_in):
    plug_in(Halves())
    cloud.positions[5] = np.inf
    data = npcc.encode(cloud)  # its bid beats cells and their remainder
    assert_identical(npcc.decode(data).positions, cloud.positions.astype(np.float16).astype(np.float64))
    assert codecs_of(npcc.encode(cloud, precision=0.1))[("positions",)] != "halves"


def test_a_lossy_codec_object_carries_its_settings(cloud, plug_in):
    with pytest.raises(npcc.PluginError, match="'coarse'"):
        npcc.encode(cloud, color=Coarse())
    plug_in(Coarse())
    assert_identical(round_trip(cloud), cloud)
    assert_identical(round_trip(cloud, color=Coarse(0xC0)).attributes["colors"], cloud.attributes["colors"] & 0xC0)


def test_a_false_bid_cannot_make_a_file_large(cloud, plug_in):
    plug_in(type("Geometry", (Boaster, PlainGeometry), {})(), type("Fields", (Boaster, PlainAttributes), {})())
    data = npcc.encode(cloud)
    assert "boaster" not in codecs_of(data).values()
    assert_identical(npcc.decode(data), cloud)


def test_a_decoder_that_differs_fails_the_checksum(cloud, plug_in, monkeypatch):
    plug_in(spy := Spy())
    data = npcc.encode(cloud, geometry="spy", precision=0.01)
    monkeypatch.setattr(spy, "decode", lambda job: PlainGeometry().decode(job) + 1)
    with pytest.raises(npcc.DamagedFileError, match="decoded values of 'positions'"):
        npcc.decode(data)
