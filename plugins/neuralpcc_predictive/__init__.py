"""The `predictive` plugin: geometry in the file's order, and lossless attributes. Start reading at `walk`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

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
from o3d_neuralpcc.hookspecs import hookimpl

# The fields of LAS that tell of the others.
RETURNS = ("return_number", "number_of_returns")
TIME, CLASS = "gps_time", "classification"


class PredictiveGeometry(GeometryCodec):
    """Each point from the scanner's motion and its neighbours, by a small network that learns as it codes."""

    name = "predictive"
    version = 1
    options = ("weights", "effort")

    def context(self, attributes: Sequence[str]) -> Sequence[str]:
        return [name for name in (*RETURNS, TIME, CLASS) if name in attributes]

    def bid(self, job: GeometryJob) -> float | None:
        from neuralpcc_predictive.geometry import bid

        return bid(job)

    def encode(self, job: GeometryJob) -> Encoded:
        from neuralpcc_predictive.geometry import encode

        return encode(job)

    def decode(self, job: DecodeJob) -> np.ndarray:
        from neuralpcc_predictive.geometry import decode

        return decode(job)

    def train(self, clouds: Sequence[tuple[str, Cloud]], settings: TrainingSettings, report: TrainingReport) -> None:
        from neuralpcc_predictive.training import train

        train(clouds, settings, report)


class PredictiveAttributes(AttributeCodec):
    """Any field, bit for bit: measurements from their neighbours in space, and flags and clocks from what recurs."""

    name = "predictive"
    version = 1
    options = ("weights", "effort")

    def plan(self, fields: Sequence[str], attributes: Sequence[str]) -> Sequence[StreamPlan]:
        returns = tuple(name for name in RETURNS if name in fields)
        plans = [StreamPlan(returns)] if returns else []
        plans += [StreamPlan((name,), RETURNS) for name in (TIME, CLASS) if name in fields]
        others = [name for name in fields if name not in (*RETURNS, TIME, CLASS)]
        return plans + [StreamPlan((name,), (POSITIONS, *RETURNS, CLASS)) for name in others]

    def bid(self, job: AttributeJob) -> float | None:
        from neuralpcc_predictive.attributes import bid

        return bid(job)

    def encode(self, job: AttributeJob) -> Encoded:
        from neuralpcc_predictive.attributes import encode

        return encode(job)

    def decode(self, job: DecodeJob) -> Mapping[str, np.ndarray]:
        from neuralpcc_predictive.attributes import decode

        return decode(job)


@hookimpl
def register_geometry_codecs(register: Callable[[GeometryCodec], None]) -> None:
    register(PredictiveGeometry())


@hookimpl
def register_attribute_codecs(register: Callable[[AttributeCodec], None]) -> None:
    register(PredictiveAttributes())
