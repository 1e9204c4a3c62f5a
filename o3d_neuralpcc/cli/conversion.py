"""What every kind of `convert` shares: the flags as options of each side, and the guard on the output."""

import argparse
from pathlib import Path
from typing import Any

from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import OptionError, naming

CODEC_OPTIONS = {
    "weights": "a model file to use in place of the shipped ones, also for decoding",
    "entropy_coder": "the entropy coder, for the codecs that offer a choice",
    "effort": "fast: much quicker, and larger, for the codecs that offer a choice",
    "device": "where to compute, for the codecs that offer a choice",
}
ENCODING_OPTIONS = {
    "color_quality": "allow lossy colour: a higher number is closer, and larger",
    "seed": "for the codecs that train as they encode",
}


def read_options(arguments: argparse.Namespace, source: FileFormat | None) -> dict[str, Any]:
    """All but `fields`, for a file of this format. None stands for `.reno`."""
    corners = arguments.bounds
    return {
        "bounds": corners and (corners[: len(corners) // 2], corners[len(corners) // 2 :]),
        "threads": arguments.threads,
        "columns": arguments.columns if reads_columns(source) else None,
        **{name: getattr(arguments, name) for name in CODEC_OPTIONS if source is None},
    }


def write_options(
    arguments: argparse.Namespace, source: FileFormat | None, target: FileFormat | None
) -> dict[str, Any]:
    """A codec's option goes to each side that runs codecs. If neither does, the writer refuses it."""
    precision = arguments.precision
    return {
        "precision": precision[0] if precision and len(precision) == 1 else precision,
        "keep_order": not arguments.any_order,
        "merge": arguments.merge,
        "drop": arguments.drop,
        "geometry": arguments.geometry,
        "color": arguments.color,
        "codecs": dict(arguments.codec),
        "threads": arguments.threads,
        "columns": None if reads_columns(source) else arguments.columns,
        "gop": arguments.gop,
        **{name: getattr(arguments, name) for name in ENCODING_OPTIONS},
        **{name: getattr(arguments, name) for name in CODEC_OPTIONS if target is None or source is not None},
    }


def reads_columns(source: FileFormat | None) -> bool:
    return source is not None and "columns" in source.read_options


def require_free(target: Path, arguments: argparse.Namespace) -> None:
    with naming(str(target)):
        if target.exists() and target.samefile(arguments.input):
            raise OptionError("the output is the input, which is never overwritten")
        if target.is_file() and not arguments.overwrite:
            raise OptionError("the output exists; pass --overwrite to replace it")
