"""The attribute streams of one chunk: the choice of codecs, and their jobs."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.container.schema import Link, Stream
from o3d_neuralpcc.contracts import AttributeCodec, AttributeJob, StreamPlan
from o3d_neuralpcc.errors import PluginError
from o3d_neuralpcc.options import Options
from o3d_neuralpcc.pipeline.codecs import LARGEST_EXCESS_BYTES, Candidates, job_basics, stored_bits, stream_of, waves
from o3d_neuralpcc.pipeline.groups import Relay

Upcoming = Callable[[tuple[str, ...]], Iterable[Mapping[str, np.ndarray]]]
"""Gives these fields of the same chunk in the frames to come."""

FARTHEST_LOSSLESS_BID, ALWAYS_TRIED_ROWS = 3, 50_000
"""Past those rows, a lossless codec is tried against a lossy stream only if it bids at most thrice its size."""


@dataclass(frozen=True)
class _Result:
    codec: AttributeCodec
    stream: Stream
    changed: Mapping[str, np.ndarray]
    shared: bytes
    """Its own, or that of the stream which it follows."""


class AttributeEncoder:
    """Encodes the fields of chunk `number`, some before its geometry and the others after."""

    def __init__(
        self,
        values: dict[str, np.ndarray],
        number: int,
        candidates: Candidates,
        options: Options,
        relay: Relay | None,
        upcoming: Upcoming,
    ) -> None:
        self.values = values
        """Each field's source values until its stream is done, and then its decoded ones."""
        self.hints: dict[str, np.ndarray] = {}
        self._attributes, self._number, self._candidates, self._options = list(values), number, candidates, options
        self._relay, self._upcoming = relay, upcoming
        self._results: list[_Result] = []
        self._bids: dict[str, list[tuple[float, AttributeCodec]]] = {}
        self._notes: dict[tuple[int, tuple[str, ...]], dict[str, Any]] = {}

    def encode(self, names: Sequence[str], done: Collection[str]) -> list[Stream]:
        """Each stream is given as context only what is `done` or comes before it."""
        workers, done, results = self._options.workers, set(done), []
        winners = dict(zip(names, workers.map(self._winner, names), strict=True))
        for wave in waves([plan for _, plan in self._plans(winners, done)]):
            for kept in workers.map(lambda plan: self._settle(winners[plan.fields[0]], plan, done), wave):
                results += kept
            done.update(name for plan in wave for name in plan.fields)
        self._results += results
        return [result.stream for result in results]

    def hand_on(self) -> None:
        """Once all is encoded, tell the relay of the streams with shared state."""
        for result in self._results:
            if self._relay and result.shared:
                self._relay.hand_on(self._number, result.stream, result.codec, result.shared, self.values)
                self._relay.follows |= result.stream.link is Link.FOLLOWS

    def _winner(self, name: str) -> AttributeCodec:
        if name in self._candidates.named:
            return self._candidates.named[name]
        if not self._ranked(name):
            raise PluginError(f"no attribute codec bids for {name!r}; `neuralpcc plugins` shows what is installed")
        return self._ranked(name)[0][1]

    def _ranked(self, name: str) -> list[tuple[float, AttributeCodec]]:
        """The bids, the lowest first."""
        if name not in self._bids:
            jobs = [
                (codec, replace(self._job(codec, StreamPlan((name,))), hints=dict(self.hints)))
                for codec in self._candidates.attributes
            ]
            bids = [(bits, codec) for codec, job in jobs if (bits := codec.bid(job)) is not None]
            self._bids[name] = sorted(bids, key=lambda bid: bid[0])
        return self._bids[name]

    def _plans(
        self, codecs: Mapping[str, AttributeCodec], done: Collection[str]
    ) -> Iterator[tuple[AttributeCodec, StreamPlan]]:
        known = set(done)
        for codec in {id(codec): codec for codec in codecs.values()}.values():
            fields = [name for name in codecs if codecs[name] is codec]
            plans = codec.plan(fields, self._attributes)
            if sorted(name for plan in plans for name in plan.fields) != sorted(fields):
                raise PluginError(f"the attribute codec {codec.name!r} did not plan each of its fields once")
            for plan in plans:
                yield codec, StreamPlan(tuple(plan.fields), tuple(name for name in plan.context if name in known))
                known.update(plan.fields)

    def _settle(self, codec: AttributeCodec, plan: StreamPlan, done: Collection[str]) -> list[_Result]:
        """Encode a planned stream, and return it or those that take its place."""
        result = self._run(codec, plan)
        kept = self._lossless_instead(result.stream, done) if codec.yields_to_lossless else []
        kept = kept or [self._within_raw_size(result)]
        for each in kept:
            self.values.update(each.changed)
        return kept

    def _within_raw_size(self, result: _Result) -> _Result:
        name, *more = result.stream.fields
        for _, other in () if more or name in self._candidates.named else self._ranked(name)[1:]:
            if result.stream.size > self.values[name].nbytes + LARGEST_EXCESS_BYTES:
                result = self._run(other, StreamPlan((name,)))
        return result

    def _lossless_instead(self, stream: Stream, done: Collection[str]) -> list[_Result]:
        """The streams of the lowest lossless bidders, if they are no larger."""
        bits = stored_bits(stream)
        farthest = FARTHEST_LOSSLESS_BID * bits if len(self.values[stream.fields[0]]) > ALWAYS_TRIED_ROWS else np.inf
        lossy = {codec.name for codec in self._candidates.attributes if codec.yields_to_lossless}
        while True:
            bids = {name: [bid for bid in self._ranked(name) if bid[1].name not in lossy] for name in stream.fields}
            if not all(bids.values()) or sum(each[0][0] for each in bids.values()) > farthest:
                return []
            plans = self._plans({name: each[0][1] for name, each in bids.items()}, done)
            results = [self._run(codec, plan) for codec, plan in plans]
            if not any(result.changed for result in results):
                return results if sum(stored_bits(result.stream) for result in results) <= bits else []
            lossy.update(result.codec.name for result in results if result.changed)

    def _run(self, codec: AttributeCodec, plan: StreamPlan) -> _Result:
        job = self._job(codec, plan)
        encoded = codec.encode(job)
        changed, shared = encoded.decoded or {}, bytes(encoded.shared)
        stream = stream_of(plan, codec, encoded, [changed.get(name, job.fields[name]) for name in plan.fields], b"")
        if job.shared:
            if shared not in (b"", job.shared):
                raise PluginError(f"the attribute codec {codec.name!r} changed its shared state within a group")
            stream = replace(stream, link=Link.FOLLOWS)
        elif shared:
            stream = replace(stream, link=Link.OPENS, shared=shared)
            if self._relay:
                self._relay.was_offered_state = True
        return _Result(codec, stream, changed, job.shared or shared)

    def _job(self, codec: AttributeCodec, plan: StreamPlan) -> AttributeJob:
        fields = {name: self.values[name] for name in plan.fields}
        job = AttributeJob(
            **job_basics(codec, len(fields[plan.fields[0]]), self._options.workers, self._options.extra),
            context={name: self.values[name] for name in plan.context},
            hints=dict(self.hints) if POSITIONS in plan.context else {},
            notes=self._notes.setdefault((id(codec), plan.fields), {}),
            fields=fields,
        )
        before = self._relay.before.get((self._number, plan.fields)) if self._relay else None
        if before and before.codec.name == codec.name:
            return replace(job, shared=before.shared, previous=before.values)
        return replace(job, upcoming=functools.partial(self._upcoming, plan.fields))
