"""From clouds to the packets of a sequence: where groups start, and which frames are encoded side by side."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.container.frames import FrameLabel, pack_frame
from o3d_neuralpcc.container.schema import Layout, layouts_of
from o3d_neuralpcc.errors import Error, naming_frame
from o3d_neuralpcc.options import Options
from o3d_neuralpcc.pipeline.encoder import write_container
from o3d_neuralpcc.pipeline.groups import Predecessors, Relay
from o3d_neuralpcc.pipeline.rows import is_full_batch


@dataclass(frozen=True)
class SourceFrame:
    """A cloud with only the fields to store, and the options as they apply to it."""

    number: int
    name: str
    cloud: Cloud
    options: Options


Load = Callable[[int], SourceFrame]


class SequenceEncoder:
    def __init__(self, gop: int) -> None:
        self._gop = gop
        self._before: Predecessors = {}
        self._group_start = 0
        self._stateless: Mapping[str, Layout] | None = None
        """The fields of the last frame, if no codec had state for them."""

    def encode(self, numbers: range, load: Load) -> Iterator[tuple[SourceFrame, bytes]]:
        """Give the packets of the frames that are at hand, in order."""
        number = numbers.start
        while number < numbers.stop:
            batch = self._batch(range(number, numbers.stop), load)
            attempt = functools.partial(self._attempt, numbers.stop, load)
            for frame, result in zip(batch, batch[0].options.workers.map(attempt, batch), strict=True):
                if isinstance(result, Error):
                    raise result
                packets, relay = result
                self._advance(frame, relay)
                yield frame, packets
                number += 1
                if relay.after:  # the rest of the batch did not know of this state, and is encoded again
                    break

    def _batch(self, numbers: range, load: Load) -> list[SourceFrame]:
        """The next frame, and those after it that are likely to need no other."""
        batch = [load(numbers[0])]
        with contextlib.suppress(Error, OSError):  # it fails again in its turn, with the frames before it written
            for number in numbers[1:] if layouts_of(batch[0].cloud) == self._stateless else ():
                if is_full_batch([len(frame.cloud) for frame in batch], batch[0].options.workers):
                    break
                if layouts_of((frame := load(number)).cloud) != self._stateless:
                    break
                batch.append(frame)
        return batch

    def _attempt(self, stop: int, load: Load, frame: SourceFrame) -> tuple[bytes, Relay] | Error:
        def upcoming(joins: bool) -> Iterator[Cloud]:
            group_stop = (self._group_start if joins else frame.number) + self._gop
            with contextlib.suppress(Error, OSError):
                for number in range(frame.number + 1, min(group_stop, stop)):
                    yield load(number).cloud

        has_room = frame.number - self._group_start < self._gop
        relay, file = Relay(self._before if has_room else {}, upcoming), io.BytesIO()
        try:
            with naming_frame(frame.number, frame.name):
                write_container(file, frame.cloud, frame.options, relay=relay)
        except Error as error:
            return error
        label = FrameLabel(frame.number, frame.name, bool(relay.states), relay.follows)
        return pack_frame(label, file.getvalue(), relay.states), relay

    def _advance(self, frame: SourceFrame, relay: Relay) -> None:
        self._before = relay.after
        if not relay.follows:
            self._group_start = frame.number
        is_stateless = len(frame.cloud) and not (relay.was_offered_state or relay.before)
        self._stateless = layouts_of(frame.cloud) if is_stateless else None
