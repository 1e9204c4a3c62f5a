"""The contract of an attribute codec. Its cases are few and small, since a codec may train on each."""

import io
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pytest

from o3d_neuralpcc import api
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.contracts import AttributeCodec, AttributeJob, Encoded
from o3d_neuralpcc.options import COLORS, prepare
from o3d_neuralpcc.pipeline.codecs import Candidates, job_basics
from o3d_neuralpcc.pipeline.geometry import GeometryEncoder
from o3d_neuralpcc.pipeline.points import Source
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.sequences.reader import open_sequence
from o3d_neuralpcc.sequences.writer import write_sequence
from o3d_neuralpcc.testing.assertions import assert_identical
from o3d_neuralpcc.testing.common import Contract, damaged, decode_job, refusing
from o3d_neuralpcc.verification.allowance import is_lossy

_ROWS = 200
_OTHER_FIELDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floats": lambda ramp: np.concatenate([[np.nan, -0.0, np.inf, 1e-42], ramp[4:] / 100]).astype(np.float32),
    "extremes": lambda ramp: np.where(ramp % 3, ramp + np.iinfo(np.int64).min, np.iinfo(np.int64).max),
    "flags": lambda ramp: ramp % 3 == 0,
    "matrices": lambda ramp: np.arange(4 * len(ramp), dtype=np.uint16).reshape(-1, 2, 2),
    "words": lambda ramp: ramp.astype("U3"),
}


class AttributeCodecContract(Contract):
    geometry: str | None = None
    """The geometry codec whose hints it needs, if any."""

    def sample(self, number: int) -> Cloud:
        """Frame 0 or 1 of a clip, with one field that the codec takes. Override it unless that is 8-bit colours."""
        x, y = np.divmod(np.arange(_ROWS + number), 16)
        positions = np.column_stack([x + number, y, (x + y) // 3]).astype(np.float32)
        return Cloud(positions, {COLORS: (127 + 120 * np.sin(positions / 9)).astype(np.uint8)})

    @pytest.fixture
    def codec(self) -> AttributeCodec:
        return installed().attribute_codecs.find(self.name)

    def test_its_plan_has_each_field_once(self, codec: AttributeCodec) -> None:
        fields = [*self.sample(0).attributes, "other"]
        assert sorted(name for plan in codec.plan(fields, fields) for name in plan.fields) == sorted(fields)

    def test_a_stream_decodes_as_promised_on_any_threads_and_withstands_damage(self, codec: AttributeCodec) -> None:
        job = self._job(codec, self.sample(0))
        encoded, values = self._round_trip(codec, job)
        again = codec.encode(replace(job, workers=Workers(3), notes={}))
        assert (again.payload, again.shared) == (encoded.payload, encoded.shared)
        assert sum(codec.parts(encoded.shared, encoded.payload).values()) <= len(encoded.shared + encoded.payload)
        harmed = [replace(encoded, payload=payload) for payload in damaged(encoded.payload)]
        for each in harmed + [replace(encoded, shared=shared) for shared in damaged(encoded.shared)]:
            with refusing():
                assert codec.decode(decode_job(codec, job, each, values, hints=job.hints)).keys() == values.keys()

    def test_one_row_decodes_as_promised(self, codec: AttributeCodec) -> None:
        self._round_trip(codec, self._job(codec, self.sample(0)[:1]))

    @pytest.mark.parametrize("kind", _OTHER_FIELDS)
    def test_other_fields_return_or_are_declined(self, codec: AttributeCodec, kind: str) -> None:
        positions = self.sample(0).positions
        cloud = Cloud(positions, {kind: _OTHER_FIELDS[kind](np.arange(len(positions)))})
        self._round_trip(codec, self._job(codec, cloud))

    def test_nothing_is_lost_unasked(self, codec: AttributeCodec) -> None:
        job = replace(self._job(codec, self.sample(0)), options={})
        if codec.bid(replace(job, context={})) is not None:
            for name, values in self._round_trip(codec, job)[1].items():
                assert_identical(values, job.fields[name])

    def test_a_later_frame_goes_on_from_shared_state(self, codec: AttributeCodec) -> None:
        first, second = self.sample(0), self.sample(1)
        job = self._job(codec, first)
        encoded, values = self._round_trip(codec, replace(job, upcoming=lambda: [second.attributes]))
        if encoded.shared:
            assert codec.suits(encoded.shared, first.attributes), "a frame does not suit the state that it made"
            previous = {POSITIONS: first.positions, **values}
            later = replace(self._job(codec, second), shared=encoded.shared, previous=previous)
            assert self._round_trip(codec, later)[0].shared in (b"", encoded.shared)

    def test_a_sequence_is_read_in_any_order(self, codec: AttributeCodec) -> None:
        frames, file = [self.sample(0), self.sample(1)], io.BytesIO()
        codecs = dict.fromkeys(frames[0].attributes, self.name)
        write_sequence(file, frames, geometry=self.geometry, codecs=codecs, **self.options)
        assert not api.info(file.getvalue()).damage
        with open_sequence(file.getvalue(), weights=self.options.get("weights")) as sequence:
            assert_identical(sequence[1], list(sequence)[1])
            for found, frame in zip(sequence, frames, strict=True):
                assert_identical(*((found.positions, frame.positions) if is_lossy(codec) else (found, frame)))

    def _job(self, codec: AttributeCodec, cloud: Cloud) -> AttributeJob:
        (plan,) = codec.plan(list(cloud.attributes), list(cloud.attributes))
        has_positions = POSITIONS in plan.context
        return AttributeJob(
            **job_basics(codec, len(cloud), Workers(1), self.options),
            context={POSITIONS: np.ascontiguousarray(cloud.positions)} if has_positions else {},
            hints=self._hints(cloud) if has_positions else {},
            fields={name: np.ascontiguousarray(values) for name, values in cloud.attributes.items()},
        )

    def _hints(self, cloud: Cloud) -> dict[str, np.ndarray]:
        if self.geometry is None:
            return {}
        source, options = (
            Source(cloud.positions, slice(0, len(cloud)), None, None),
            prepare(cloud, geometry=self.geometry)[1],
        )
        return GeometryEncoder(source, Candidates.of(options).geometry, options, True).encode({}).hints

    def _round_trip(self, codec: AttributeCodec, job: AttributeJob) -> tuple[Encoded, Mapping[str, np.ndarray]]:
        def has_not_bid() -> None:
            assert codec.bid(replace(job, context={}, notes={})) is None, "it bids for what it refuses"

        given = {name: values.copy() for name, values in job.fields.items()}
        with self.declining(has_not_bid):
            encoded = codec.encode(job)
        assert not encoded.decoded or is_lossy(codec), "a lossy codec takes color_quality, or yields_to_lossless"
        promised = {**given, **(encoded.decoded or {})}
        decoded = codec.decode(decode_job(codec, job, encoded, given, hints=job.hints))
        for name, values in given.items():
            assert_identical(job.fields[name], values)
            assert_identical(decoded[name], promised[name])
            assert (decoded[name].dtype, decoded[name].shape) == (values.dtype, values.shape)
        return encoded, promised
