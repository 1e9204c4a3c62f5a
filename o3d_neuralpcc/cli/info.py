"""Show what files hold. A .reno file has its checksums verified, and is not decoded."""

import argparse
from pathlib import Path

import numpy as np

from o3d_neuralpcc import api
from o3d_neuralpcc.cli.arguments import add_reading_flags, reading_options
from o3d_neuralpcc.cli.frame_lists import frames_text, runs_text
from o3d_neuralpcc.container.schema import Component
from o3d_neuralpcc.errors import DamagedFileError
from o3d_neuralpcc.summary import SIDE_INFORMATION, Summary
from o3d_neuralpcc.terminal import say, say_table, size_text

_MOST_DAMAGE_LINES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+")
    add_reading_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    damaged = []
    options = reading_options(arguments)
    for number, path in enumerate(arguments.files):
        summary = api.info(path, **options)
        if number:
            say()
        say_table([("file", str(path)), *_facts(summary)])
        if summary.streams:
            say()
            say_table([("stream", "size", "codec", "entropy coder", "models"), *_streams(summary)])
        if summary.parts.keys() - {SIDE_INFORMATION, *(", ".join(stream.fields) for stream in summary.streams)}:
            say()
            say_table([("part", "size"), *((name, size_text(n, summary.count)) for name, n in summary.parts.items())])
        damaged += [str(path)] if summary.damage or summary.lost else []
    if damaged:
        raise DamagedFileError(f"{', '.join(damaged)}: damaged or cut short; converting to a folder rescues the rest")


def _facts(summary: Summary) -> list[tuple[str, str]]:
    fields = [f"{name} ({' x '.join(map(str, (*shape, dtype)))})" for name, (dtype, shape) in summary.fields.items()]
    facts = [
        ("format", summary.format),
        *_frames(summary),
        (
            "points",
            f"{summary.count:,}" + (f" in {summary.chunks:,} chunks" if summary.chunks > summary.frames else ""),
        ),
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


def _frames(summary: Summary) -> list[tuple[str, str]]:
    facts = []
    if summary.frames > 1 or summary.damage:
        groups = f"{len(summary.groups):,}: frames {runs_text(summary.groups)}"
        facts += [("frames", f"{summary.frames:,}"), ("groups", groups if summary.groups else "none share state")]
    facts += [("damage", text) for text in summary.damage[:_MOST_DAMAGE_LINES]]
    if len(summary.damage) > _MOST_DAMAGE_LINES:
        facts.append(("damage", f"and {len(summary.damage) - _MOST_DAMAGE_LINES:,} more"))
    return [*facts, ("lost", frames_text(summary.lost))] if summary.lost else facts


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
