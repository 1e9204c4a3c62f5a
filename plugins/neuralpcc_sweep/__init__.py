"""The `sweep` plugin: a spinning LiDAR's scan in the sensor's own terms. `codec` is the place to start reading."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from neuralpcc_sweep.pattern import PatternCodec
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.contracts import (
    AttributeCodec,
    AttributeJob,
    DecodeJob,
    Encoded,
    GeometryCodec,
    GeometryJob,
    StreamPlan,
    TrainingReport,
    TrainingSettings,
)
from o3d_neuralpcc.errors import needing_torch
from o3d_neuralpcc.hookspecs import hookimpl


class SweepCodec(GeometryCodec):
    """Fits a spinning LiDAR to the scan, and codes the ranges that it measured with a small exact network."""

    name = "sweep"
    version = 1
    options = ("weights", "effort")
    quantises = True

    def bid(self, job: GeometryJob) -> float | None:
        from neuralpcc_sweep.bid import bid

        return bid(job)

    def encode(self, job: GeometryJob) -> Encoded:
        from neuralpcc_sweep.codec import encode

        return encode(job)

    def decode(self, job: DecodeJob) -> np.ndarray:
        from neuralpcc_sweep.codec import decode

        return decode(job)

    def train(self, clouds: Sequence[tuple[str, Cloud]], settings: TrainingSettings, report: TrainingReport) -> None:
        with needing_torch():
            from neuralpcc_sweep.training import train
        train(clouds, settings, report)


class EchoCodec(AttributeCodec):
    """A LiDAR's intensity, bit for bit, from its laser, its neighbours and the ranges. It goes with `sweep`."""

    name = "echo"
    version = 1
    options = ("weights",)

    def plan(self, fields: Sequence[str], attributes: Sequence[str]) -> Sequence[StreamPlan]:
        return [StreamPlan((name,), (POSITIONS,)) for name in fields]

    def bid(self, job: AttributeJob) -> float | None:
        if "sighting" not in job.hints:
            return None
        from neuralpcc_sweep.echo import bid

        return bid(job)

    def encode(self, job: AttributeJob) -> Encoded:
        from neuralpcc_sweep.echo import encode

        return encode(job)

    def decode(self, job: DecodeJob) -> Mapping[str, np.ndarray]:
        from neuralpcc_sweep.echo import decode

        return decode(job)


@hookimpl
def register_geometry_codecs(register: Callable[[GeometryCodec], None]) -> None:
    register(SweepCodec())


@hookimpl
def register_attribute_codecs(register: Callable[[AttributeCodec], None]) -> None:
    register(EchoCodec())
    register(PatternCodec())
