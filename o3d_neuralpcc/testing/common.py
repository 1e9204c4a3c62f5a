"""What the contract tests share."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import pytest

from o3d_neuralpcc.contracts import Codec, DecodeJob, Encoded, Job
from o3d_neuralpcc.errors import Error, OptionError
from o3d_neuralpcc.registry import installed


class Contract:
    name: str
    """What the plugin is registered as."""
    options: Mapping[str, Any] = MappingProxyType({})
    """Options for each encoding or write."""
    may_decline: bool = False
    """If true, a case that the plugin refuses with `OptionError` is skipped. A codec must then not have bid for it."""

    @pytest.fixture
    def random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @contextlib.contextmanager
    def declining(self, check: Callable[[], object] = tuple) -> Iterator[None]:
        """`check` runs before the skip."""
        try:
            yield
        except OptionError as refusal:
            if not self.may_decline:
                raise
            check()
            pytest.skip(f"declined: {refusal}")


def damaged(data: bytes) -> list[bytes]:
    """Cut, and altered, in a few places."""
    places = sorted({0, len(data) // 3, len(data) // 2, len(data) - 1}) if data else []
    return [data[:at] + end for at in places for end in (b"", bytes([data[at] ^ 0x55]) + data[at + 1 :])]


def decode_job(codec: Codec, job: Job, encoded: Encoded, values: Mapping[str, np.ndarray], **more: Any) -> DecodeJob:
    """What a decoder gets for the stream that holds these values."""
    return DecodeJob(
        count=job.count,
        workers=job.workers,
        options={name: value for name, value in job.options.items() if name == "weights" and name in codec.options},
        find_entropy_coder=installed().entropy_coders.find,
        context=job.context,
        shared=job.shared or encoded.shared,
        previous=job.previous,
        payload=encoded.payload,
        models=encoded.models,
        entropy_coder=encoded.entropy_coder,
        layouts={name: (array.dtype, array.shape[1:]) for name, array in values.items()},
        **more,
    )


def refusing() -> contextlib.suppress:
    """Around reading damaged data, which may raise the package's errors and no others."""
    return contextlib.suppress(Error)
