"""What a frame of a sequence hands on to the next frame of its group."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.container.file import States
from o3d_neuralpcc.container.schema import Layout, Stream
from o3d_neuralpcc.contracts import AttributeCodec


@dataclass(frozen=True)
class Predecessor:
    """A stream with shared state, as the same stream of the next frame needs it."""

    codec: AttributeCodec
    shared: bytes
    values: Mapping[str, np.ndarray]
    """The decoded positions and fields."""

    def matches(self, layouts: Mapping[str, Layout]) -> bool:
        return all(layouts.get(name) == (values.dtype, values.shape[1:]) for name, values in self.values.items())


Predecessors = dict[tuple[int, tuple[str, ...]], Predecessor]
"""By the chunk's number and the stream's fields."""


@dataclass
class Relay:
    """Goes with one frame through the encoder or the decoder, which fill in all but `before` and `upcoming`."""

    before: Predecessors = field(default_factory=dict)
    upcoming: Callable[[bool], Iterable[Cloud]] = lambda joins: ()
    """The frames at hand that may come after this one in its group, given whether it joins the present group."""
    after: Predecessors = field(default_factory=dict)
    states: States = field(default_factory=dict)
    """Those that the frame brings. A sequence stores them apart from it."""
    follows: bool = False
    """Whether any stream went on from `before`."""
    was_offered_state: bool = False
    """Whether any codec returned state, even if its stream was not kept."""

    def hand_on(
        self, chunk: int, stream: Stream, codec: AttributeCodec, shared: bytes, decoded: Mapping[str, np.ndarray]
    ) -> None:
        """The values are copied, since the caller may change a cloud's arrays before the next frame."""
        values = {name: decoded[name].copy() for name in (POSITIONS, *stream.fields)}
        self.after[chunk, stream.fields] = Predecessor(codec, shared, values)
