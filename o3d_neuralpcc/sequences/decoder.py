"""From stored frames to clouds, going back through a frame's group only as far as it must."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.container.stores import Store, StoredFrame
from o3d_neuralpcc.errors import DamagedFileError, Error, naming_frame
from o3d_neuralpcc.limits import within_memory
from o3d_neuralpcc.options import chosen_fields
from o3d_neuralpcc.pipeline.boxes import rows_inside
from o3d_neuralpcc.pipeline.decoder import ContainerDecoder, needs_relay, require_decoding_options
from o3d_neuralpcc.pipeline.groups import Predecessors, Relay
from o3d_neuralpcc.pipeline.rows import is_full_batch
from o3d_neuralpcc.sequences.fields import for_fields

Outcome = tuple[int, Cloud | Error]


class SequenceDecoder:
    """Several threads may use it at once."""

    def __init__(
        self,
        store: Store,
        fields: tuple[str, ...] | None,
        box: np.ndarray | None,
        workers: Workers,
        options: Mapping[str, Any],
    ) -> None:
        require_decoding_options(options)
        self._store, self._fields, self._box, self._workers, self._options = store, fields, box, workers, options
        self._handed_on: dict[int, Predecessors | int] = {}
        """By the latest frames of a group. A number is that of the damaged frame which broke the chain."""
        self._are_fields_checked = fields is None
        for number in () if store.count is None else store.numbers():
            if self._are_fields_checked:
                break
            self._load(number)

    def decode(self, numbers: Iterable[int]) -> Iterator[Outcome]:
        """Give each frame's cloud or error. Those that need no other go side by side, unless they come from a pipe."""
        batch: list[StoredFrame] = []
        for place, number in enumerate(numbers):
            frame = self._load(number)
            if isinstance(frame, Error) or frame.label.follows or frame.label.brings_state:
                yield from self._flush(batch)
                yield (number, frame) if isinstance(frame, Error) else self._attempt(frame)
                continue
            batch.append(frame)
            is_urgent = place == 0 or self._store.count is None
            if is_urgent or is_full_batch([frame.container.count for frame in batch], self._workers):
                yield from self._flush(batch)
        yield from self._flush(batch)

    def _load(self, number: int) -> StoredFrame | Error:
        try:
            with naming_frame(number, self._store.name(number)):
                frame = self._store.frame(number)
        except Error as error:
            return error
        if not self._are_fields_checked and frame.container.count:  # which shows up a misspelt field
            chosen_fields(self._fields, list(frame.container.header.layouts)[1:])
            self._are_fields_checked = True
        return frame

    def _flush(self, batch: list[StoredFrame]) -> list[Outcome]:
        outcomes = self._workers.map(self._attempt, batch)
        batch.clear()
        return outcomes

    def _attempt(self, frame: StoredFrame) -> Outcome:
        try:
            with naming_frame(frame.label.number, frame.label.name), within_memory():
                return frame.label.number, self._decode(frame)
        except Error as error:
            return frame.label.number, error

    def _decode(self, frame: StoredFrame) -> Cloud:
        number, container = frame.label.number, frame.container
        fields = for_fields({"fields": self._fields}, container.header.layouts)["fields"]
        if not ((frame.label.follows or frame.label.brings_state) and needs_relay(container, fields)):
            return ContainerDecoder(container, fields, self._box, self._workers, self._options).whole()
        before = self._before(frame)
        if isinstance(before, int):
            self._handed_on = {number: before}
            raise DamagedFileError(f"it depends on frame {before:,}, which is damaged")
        relay = Relay(before)
        cloud = ContainerDecoder(container, fields, None, self._workers, self._options, relay).whole()
        self._handed_on = {number - 1: before, number: relay.after} if frame.label.follows else {number: relay.after}
        return cloud if self._box is None else cloud[rows_inside(cloud.positions, self._box)]

    def _before(self, frame: StoredFrame) -> Predecessors | int:
        """What the frame before hands on, or the number of the damaged frame in the way."""
        known, chain, number = self._handed_on, [], frame.label.number
        try:
            while frame.label.follows and (number := frame.label.number - 1) not in known:
                chain.append(frame := self._store.frame(number))
            before = known[number] if frame.label.follows else {}
            if isinstance(before, int):
                return before
            for frame in reversed(chain):
                number, relay = frame.label.number, Relay(before)
                ContainerDecoder(frame.container, (), None, self._workers, self._options, relay).whole()
                before = relay.after
        except DamagedFileError:
            return number
        return before
