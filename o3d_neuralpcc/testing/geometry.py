"""The contract of a geometry codec."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytest

from o3d_neuralpcc import api
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.contracts import GeometryCodec, GeometryJob
from o3d_neuralpcc.pipeline.codecs import job_basics
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.testing.assertions import assert_identical, assert_within
from o3d_neuralpcc.testing.common import Contract, damaged, decode_job, refusing


class GeometryCodecContract(Contract):
    @pytest.fixture
    def codec(self) -> GeometryCodec:
        return installed().geometry_codecs.find(self.name)

    @pytest.mark.parametrize("count", [0, 1, 2, 5])
    def test_tiny_clouds_return_with_their_repeats_and_fields(self, count: int, random: np.random.Generator) -> None:
        positions = random.normal(size=(count, 3)).astype(np.float32)
        positions[-1:] = positions[:1]
        cloud = Cloud(positions, {"colors": np.ones((count, 3), np.uint8)})
        assert_identical(api.decode(self._encode(cloud)[0]), cloud)

    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    @pytest.mark.parametrize("on_lattice", [False, True])
    def test_odd_rows_stay_in_place(self, dtype: str, on_lattice: bool, random: np.random.Generator) -> None:
        x, y = random.uniform(-4, 4, (2, 1200))
        positions = np.column_stack([x, y, np.sin(x) + y / 3])
        positions = (positions.round(3) if on_lattice else positions).astype(dtype)
        odd = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0, 1e30, -1e9, 1e-42, np.finfo(dtype).smallest_subnormal]
        positions[np.arange(10) * 7, np.arange(10) % 3] = odd
        positions[500:600] = np.nan
        cloud = Cloud(positions, metadata={"width": 40, "height": 30})
        restored = api.decode(self._encode(cloud)[0])
        assert_identical(restored, cloud)
        assert restored.metadata == cloud.metadata

    @pytest.mark.parametrize(("least", "span"), [(-(2**40), 100), (0, 2**23), (0, 2**25), (-(2**50), 2**51)])
    def test_far_and_wide_cells_are_exact(self, least: int, span: int, random: np.random.Generator) -> None:
        cloud = Cloud(least + random.integers(0, span, (200, 3)))
        assert_identical(api.decode(self._encode(cloud)[0]), cloud)

    @pytest.mark.parametrize("precision", [None, 0.5])
    @pytest.mark.parametrize("options", [{}, {"keep_order": False}, {"merge": True}], ids=["kept", "any", "merged"])
    def test_the_order_names_each_points_source(
        self, precision: float | None, options: dict[str, Any], random: np.random.Generator
    ) -> None:
        positions = (random.random((1500, 3)) * [30, 10, 1]).round(3).astype(np.float32)
        positions[::97, 1], positions[-3:] = np.nan, positions[1:4]
        cloud = Cloud(positions, {"row": np.arange(len(positions))})
        data, order = self._encode(cloud, precision=precision, **options)
        restored = api.decode(data)
        assert np.array_equal(restored.attributes["row"], order)
        assert_within(restored.positions, positions[order], precision or 0)
        if "merge" not in options:
            assert np.array_equal(np.sort(order) if options else order, np.arange(len(cloud)))
        for threads in (1, 5):
            assert self._encode(cloud, precision=precision, threads=threads, **options)[0] == data

    def test_a_job_is_left_unchanged(self, codec: GeometryCodec) -> None:
        job, pristine = self._job(codec), self._job(codec)
        assert codec.bid(job) == codec.bid(self._job(codec))
        with self.declining():
            codec.encode(job)
        assert np.array_equal(job.cells, pristine.cells)
        assert job.positions is None or np.array_equal(job.positions, np.asarray(pristine.positions))

    def test_a_damaged_payload_is_refused_or_gives_points(self, codec: GeometryCodec) -> None:
        job = self._job(codec)
        with self.declining():
            encoded = codec.encode(job)
        values = encoded.decoded or {POSITIONS: job.cells}
        assert_identical(codec.decode(decode_job(codec, job, encoded, values)), values[POSITIONS])
        for payload in damaged(encoded.payload):
            with refusing():
                found = codec.decode(decode_job(codec, job, replace(encoded, payload=payload), values))
                assert isinstance(found, np.ndarray)

    def _encode(self, cloud: Cloud, **options: Any) -> tuple[bytes, np.ndarray]:
        # With no codec named, one that bids for what it then refuses would fail the whole encoding.
        with self.declining(lambda: api.encode(cloud, **options)):
            return api.encode(cloud, geometry=self.name, return_order=True, **self.options, **options)

    def _job(self, codec: GeometryCodec) -> GeometryJob:
        cells = np.random.default_rng(0).integers(-60, 60, (300, 3))
        return GeometryJob(
            **job_basics(codec, len(cells), Workers(1), self.options),
            cells=cells[:0] if codec.quantises else cells,
            positions=cells.astype(np.float32) if codec.quantises else None,
            origin=(0, 0, 0),
            keep_order=True,
        )
