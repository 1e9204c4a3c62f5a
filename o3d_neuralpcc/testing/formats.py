"""The contract of a file format."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from o3d_neuralpcc import api
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.contracts import ChunkedFormat, FileFormat
from o3d_neuralpcc.conversion.sides import Sides
from o3d_neuralpcc.errors import LossError
from o3d_neuralpcc.formats import HEAD_BYTES
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.testing.assertions import assert_identical
from o3d_neuralpcc.testing.common import Contract, damaged, refusing
from o3d_neuralpcc.verification.results import Result, verify_cloud


class FormatContract(Contract):
    @pytest.fixture
    def format(self) -> FileFormat:
        return installed().formats.find(self.name)

    def sample(self, count: int = 40) -> Cloud:
        """Points with Open3D's usual fields. The tests drop those that the format says it cannot hold."""
        random = np.random.default_rng(0)
        positions = random.integers(-99, 99, (count, 3)).astype(np.float32) / 4
        positions[-1:] = positions[:1]
        attributes = {
            "intensity": random.integers(1, 200, count, np.uint16),
            "colors": random.integers(0, 256, (count, 3), np.uint8),
            "dopplers": random.integers(-40, 40, count).astype(np.float32) / 8,
            "normals": np.eye(3, dtype=np.float32)[random.integers(0, 3, count)],
        }
        return Cloud(positions, attributes)

    @pytest.mark.parametrize("count", [0, 1, 2, 5])
    def test_tiny_clouds_keep_their_fields_and_repeats(self, count: int) -> None:
        self._round_trip(self.sample(count))

    def test_a_depth_image_one_metre_across_is_exact_or_refused(self, random: np.random.Generator) -> None:
        pixels = np.indices((12, 16)).reshape(2, -1).T / 16 - 0.5
        depths = random.uniform(0.5, 1, (len(pixels), 1))
        self._round_trip_or_refuse(np.hstack([pixels * depths, depths]).astype(np.float32))

    def test_survey_coordinates_are_exact_or_refused(self, random: np.random.Generator) -> None:
        self._round_trip_or_refuse(random.integers(0, 10**5, (50, 3)) / 1000 + [500_000, 5_800_000, 100])

    def test_rows_that_are_not_finite_stay_or_are_refused(self) -> None:
        self._round_trip_or_refuse(np.array([[1, 2, 3], [np.nan] * 3, [np.inf, 0, -np.inf]], np.float32))

    def test_what_it_cannot_hold_is_named(self, format: FileFormat) -> None:
        cloud = self.sample()
        ramp = np.arange(len(cloud))
        cloud.attributes |= {
            "big": ramp + 2**62 + 1,
            "flag": ramp % 2 == 0,
            "two words": np.outer(ramp, [0.1, 1, 7, 9]),
        }
        cloud.metadata |= {"faces": np.array([[0, 1, 2]]), "crs": "EPSG:32633", "operator": "someone"}
        self._round_trip(cloud)

    def test_a_file_is_known_by_any_suffix_in_any_case(self, format: FileFormat, tmp_path: Path) -> None:
        cloud = self.sample()
        for suffix in format.suffixes:
            assert (suffix, suffix[0]) == (suffix.lower(), ".")
            with self.declining():
                api.write(path := tmp_path / f"扫描{suffix.upper()}", cloud, drop="all", **self.options)
            with path.open("rb") as file:
                assert np.array_equal(api.read(file).positions, cloud.positions)
                assert not file.closed

    def test_it_recognises_no_other_formats_files(self, format: FileFormat) -> None:
        assert not any(map(format.recognises, [b"", bytes(HEAD_BYTES), api.encode(np.empty((0, 3)))]))
        data = self._round_trip(self.sample())
        if format.recognises(data[:HEAD_BYTES]):
            assert api.info(data).format == self.name

    def test_a_damaged_file_is_refused_or_gives_a_cloud(self) -> None:
        for data in damaged(self._round_trip(self.sample())):
            with refusing(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                assert isinstance(api.read(data, format=self.name), Cloud)

    def test_reading_again_gives_the_same_rows_also_in_runs(self, format: FileFormat) -> None:
        data = self._round_trip(self.sample())
        whole = api.read(data, format=self.name)
        assert_identical(api.read(self._round_trip(whole), format=self.name), whole)
        if isinstance(format, ChunkedFormat):
            reader = format.row_reader(io.BytesIO(data), "", Workers())
            assert reader.count == len(whole)
            for start, rows in [(0, 0), (0, 7), (7, len(whole)), (len(whole), 1)]:
                assert_identical(reader.read(rows), whole[start : start + rows])

    def _round_trip(self, cloud: Cloud) -> bytes:
        """Only what `losses` names may be missing."""
        format, file = installed().formats.find(self.name), io.BytesIO()
        options: dict[str, Any] = {"drop": list(format.losses(cloud, "", **self.options)), **self.options}
        with self.declining():
            api.write(file, cloud, format=self.name, **options)
        verify_cloud(cloud, Result(file, "", self.name, Sides({}, options)))
        return file.getvalue()

    def _round_trip_or_refuse(self, positions: np.ndarray) -> None:
        try:
            self._round_trip(Cloud(positions, self.sample(len(positions)).attributes))
        except LossError as refusal:
            assert "positions" in str(refusal)
