"""Which codecs may run, what they are given, and in what order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.container.schema import Component, Stream, checksum_of
from o3d_neuralpcc.contracts import AttributeCodec, Codec, Encoded, GeometryCodec, StreamPlan
from o3d_neuralpcc.errors import OptionError, PluginError
from o3d_neuralpcc.options import Options, require_taken
from o3d_neuralpcc.registry import Table, installed

Plan = TypeVar("Plan", StreamPlan, Stream)

EFFORTS = ("normal", "fast")

LARGEST_EXCESS_BYTES = 64
"""A stream that outgrows its raw data by more than this is coded another way, unless the caller named the codec."""


@dataclass(frozen=True)
class Candidates:
    """The codecs that the caller named, and those that may bid for the rest."""

    geometry: Sequence[GeometryCodec]
    attributes: Sequence[AttributeCodec]
    named: Mapping[str, AttributeCodec]

    @staticmethod
    def of(options: Options) -> "Candidates":
        registry = installed()
        table = registry.geometry_codecs
        geometry = table.all() if options.geometry is None else [_resolve(table, options.geometry)]
        named = {name: _resolve(registry.attribute_codecs, codec) for name, codec in options.codecs.items()}
        candidates = Candidates(geometry, registry.attribute_codecs.all(), named)
        codecs: list[Codec] = [*geometry, *candidates.attributes, *named.values()]
        require_taken(options.extra, [name for codec in codecs for name in codec.options], "the codecs")
        if options.extra.get("effort", EFFORTS[0]) not in EFFORTS:
            raise OptionError(f"effort must be {' or '.join(map(repr, EFFORTS))}, not {options.extra['effort']!r}")
        if "entropy_coder" in options.extra:
            registry.entropy_coders.find(options.extra["entropy_coder"])
        return candidates


def job_basics(codec: Codec, count: int, workers: Workers, options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that every kind of `Job` takes."""
    return {
        "count": count,
        "workers": workers,
        "options": {name: value for name, value in options.items() if name in codec.options},
        "find_entropy_coder": installed().entropy_coders.find,
    }


def stream_of(plan: StreamPlan, codec: Codec, encoded: Encoded, values: Iterable[np.ndarray], side: bytes) -> Stream:
    """Record a codec's result, which decodes to `values`."""
    coder = installed().entropy_coders.find(encoded.entropy_coder) if encoded.entropy_coder else None
    return Stream(
        fields=plan.fields,
        context=plan.context,
        codec=Component(codec.name, codec.version),
        entropy_coder=Component(coder.name, coder.version) if coder else None,
        models=encoded.models,
        checksum=checksum_of(values),
        side=side,
        payload=bytes(encoded.payload),
    )


def stored_bits(stream: Stream) -> int:
    """What differs between two streams of the same fields. In a tiny file, the names and hashes count."""
    names = [component.name for component in (stream.codec, stream.entropy_coder) if component]
    hash_bytes = sum(len(model) // 2 + 1 for model in stream.models)
    return 8 * (stream.size + sum(len(name) + 1 for name in names) + hash_bytes)


def find_recorded(table: Table[Any], recorded: Component) -> Any:
    """The installed codec or entropy coder that a file names."""
    item = table.find(recorded.name)
    if item.version != recorded.version:
        raise PluginError(
            f"the file needs version {recorded.version} of the {table.kind} {recorded.name!r}, "
            f"and version {item.version} is installed"
        )
    return item


def waves(plans: Sequence[Plan]) -> list[list[Plan]]:
    """Group streams, listed after their context, so that those of a group can run side by side."""
    groups: list[list[Plan]] = []
    depths: dict[str, int] = {}
    for plan in plans:
        depth = max((depths[name] + 1 for name in plan.context if name in depths), default=0)
        depths.update(dict.fromkeys(plan.fields, depth))
        if depth == len(groups):
            groups.append([])
        groups[depth].append(plan)
    return groups


def _resolve(table: Table[Any], codec: Any) -> Any:
    if isinstance(codec, str):
        return table.find(codec)
    if not isinstance(codec, table.contract):
        raise OptionError(
            f"expected the {table.kind}'s name or an instance of {table.contract.__name__}, not {codec!r}"
        )
    find_recorded(table, Component(codec.name, codec.version))  # or nothing could decode the file
    return codec
