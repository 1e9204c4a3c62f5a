"""Show what files hold. A .reno file has its checksums verified, and is not decoded."""

import argparse
from pathlib import Path

import numpy as np

from o3d_neuralpcc import api
from o3d_neuralpcc.cli.arguments import add_columns
from o3d_neuralpcc.cli.terminal import say, say_table, size_text
from o3d_neuralpcc.container.schema import Component
from o3d_neuralpcc.summary import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+")
    add_columns(parser)


def run(arguments: argparse.Namespace) -> None:
    for number, path in enumerate(arguments.files):
        summary = api.info(path, columns=arguments.columns)
        if number:
            say()
        say_table([("file", str(path)), *_facts(summary)])
        if summary.streams:
            say()
            say_table([("stream", "size", "codec", "entropy coder", "models"), *_streams(summary)])


def _facts(summary: Summary) -> list[tuple[str, str]]:
    fields = [f"{name} ({' x '.join(map(str, (*shape, dtype)))})" for name, (dtype, shape) in summary.fields.items()]
    facts = [
        ("format", summary.format),
        ("points", f"{summary.count:,}" + (f" in {summary.chunks:,} chunks" if summary.chunks > 1 else "")),
        ("size", size_text(summary.size, summary.count)),
        ("fields", ", ".join(fields)),
    ]
    if summary.bounds is not None:
        facts.append(("bounds", " to ".join(map(_point, summary.bounds))))
    if summary.lattice is not None:
        facts.append(("lattice", f"scale {summary.lattice.scale}, offset {summary.lattice.offset}"))
    if "crs" in summary.metadata:
        facts.append(("crs", " ".join(str(summary.metadata["crs"]).split())))
    if summary.metadata:
        facts.append(("metadata", ", ".join(summary.metadata)))
    return facts


def _streams(summary: Summary) -> list[tuple[str, ...]]:
    return [
        (
            ", ".join(stream.fields),
            size_text(stream.size, summary.count),
            _component(stream.codec),
            _component(stream.entropy_coder),
            ", ".join(stream.models) or "-",
        )
        for stream in summary.streams
    ]


def _point(coordinates: np.ndarray) -> str:
    return f"({', '.join(map(str, coordinates))})"


def _component(component: Component | None) -> str:
    return f"{component.name} v{component.version}" if component else "-"
