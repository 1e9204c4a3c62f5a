"""The `softmax-nerf` plugin: lossy colour. Start reading at `codec`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neuralpcc_nerf.payload import part_sizes
from neuralpcc_nerf.settings import NAME, Settings
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.contracts import (
    AttributeCodec,
    AttributeJob,
    DecodeJob,
    Encoded,
    StreamPlan,
    TrainingReport,
    TrainingSettings,
)
from o3d_neuralpcc.errors import needing_torch
from o3d_neuralpcc.hookspecs import hookimpl
from o3d_neuralpcc.options import COLORS


@dataclass(frozen=True, kw_only=True)
class SoftmaxNerf(Settings, AttributeCodec):
    """Lossy colour: a network that is fitted to the cloud blends a table of colours, guided by coded latents."""

    name = NAME
    version = 1
    options = ("color_quality", "seed", "effort", "device", "color_weights")
    yields_to_lossless = True

    @staticmethod
    def published(**settings: object) -> "SoftmaxNerf":
        """As in the paper: no latents, and a network that learns each point's entry in the table."""
        return SoftmaxNerf(**{"latents": False, "loss": "cross-entropy", **settings})  # type: ignore[arg-type]

    def plan(self, fields: Sequence[str], attributes: Sequence[str]) -> Sequence[StreamPlan]:
        return [StreamPlan((name,), (POSITIONS,)) for name in fields]

    def bid(self, job: AttributeJob) -> float | None:
        """To ask for a quality is to ask for this codec."""
        return 0 if "color_quality" in job.options and COLORS in job.fields else None

    def encode(self, job: AttributeJob) -> Encoded:
        from neuralpcc_nerf.codec import encode

        return encode(job, self.completed(job))

    def decode(self, job: DecodeJob) -> Mapping[str, np.ndarray]:
        from neuralpcc_nerf.codec import decode

        return decode(job)

    def suits(self, shared: bytes, fields: Mapping[str, np.ndarray]) -> bool:
        from neuralpcc_nerf.group import Group

        return all(map(Group.unpack(shared).suits, fields.values()))

    def parts(self, shared: bytes, payload: bytes) -> Mapping[str, int]:
        return part_sizes(shared, payload)

    def train(self, clouds: Sequence[tuple[str, Cloud]], settings: TrainingSettings, report: TrainingReport) -> None:
        with needing_torch():
            from neuralpcc_nerf.training import train
        train(clouds, settings, report)


@hookimpl
def register_attribute_codecs(register: Callable[[AttributeCodec], None]) -> None:
    register(SoftmaxNerf())
