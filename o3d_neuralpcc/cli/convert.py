"""Convert a point cloud from one format to another. With no options nothing is lost."""

import argparse
from pathlib import Path

from o3d_neuralpcc import api, files, formats
from o3d_neuralpcc.cli.arguments import add_columns, names, numbers
from o3d_neuralpcc.cli.terminal import progress_bar, say, size_text
from o3d_neuralpcc.contracts import ChunkedFormat
from o3d_neuralpcc.errors import OptionError, naming

CODEC_OPTIONS = {
    "weights": "a model file to use in place of the shipped ones, also for decoding",
    "entropy_coder": "the entropy coder, for the codecs that offer a choice",
    "effort": "fast: much quicker, and larger, for the codecs that offer a choice",
    "device": "where to compute, for the codecs that offer a choice",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path, help="its suffix gives the format")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--threads", type=int, metavar="N", help="default: all cores; never changes the bytes")
    add_columns(parser)

    add = parser.add_argument_group("what may be lost").add_argument
    add("--precision", type=numbers, metavar="STEP", help="grid step in the cloud's units, or X,Y,Z (default: exact)")
    add("--any-order", action="store_true", help="let the codec reorder the points")
    add("--merge", action="store_true", help="keep only the first point in each cell; implies --any-order")
    add("--fields", type=names, action="extend", metavar="A,B", help="attributes to keep, or none (default: all)")
    add("--bounds", type=float, nargs="+", metavar="N", help="keep the points in a box: X Y [Z] X Y [Z]")
    add("--drop", type=names, action="extend", metavar="A,B", help="attributes or metadata that may be lost, or all")

    add = parser.add_argument_group("codecs (see `neuralpcc plugins`)").add_argument
    add("--geometry", metavar="NAME", help="the geometry codec (default: auto, the best bid)")
    add("--color", metavar="NAME", help="the codec for colours (default: lossless)")
    add("--codec", type=assignment, action="append", default=[], metavar="FIELD=NAME", help="the codec for a field")
    for name, purpose in CODEC_OPTIONS.items():
        add(f"--{name.replace('_', '-')}", help=purpose)


def run(arguments: argparse.Namespace) -> None:
    source, target = arguments.input, arguments.output
    with files.reading(source) as file:
        with naming(str(target)):
            if target.exists() and target.samefile(source):
                raise OptionError("the output is the input, which is never overwritten")
            if target.is_file() and not arguments.overwrite:
                raise OptionError("the output exists; pass --overwrite to replace it")
            target_format = formats.format_to_write(str(target), None, is_path=True)
        source_format = formats.format_to_read(file, str(source), None)
        encodes, decodes = target_format is None, source_format is None
        reads_columns = source_format is not None and "columns" in source_format.read_options
        # A codec's option goes to each side that runs codecs. If neither does, the writer refuses it.
        codec_options = {name: getattr(arguments, name) for name in CODEC_OPTIONS}
        corners, precision = arguments.bounds, arguments.precision
        with (
            progress_bar(source.name) as report,
            api.open_reader(
                file,
                fields=arguments.fields,
                bounds=corners and (corners[: len(corners) // 2], corners[len(corners) // 2 :]),
                threads=arguments.threads,
                columns=arguments.columns if reads_columns else None,
                **(codec_options if decodes else {}),
            ) as reader,
            api.open_writer(
                target,
                precision=precision[0] if precision and len(precision) == 1 else precision,
                keep_order=not arguments.any_order,
                merge=arguments.merge,
                drop=arguments.drop,
                geometry=arguments.geometry,
                color=arguments.color,
                codecs=dict(arguments.codec),
                threads=arguments.threads,
                columns=None if reads_columns else arguments.columns,
                **(codec_options if encodes or not decodes else {}),
            ) as writer,
        ):
            if reader.is_large and (encodes or isinstance(target_format, ChunkedFormat)):
                for chunk in reader:
                    writer.write(chunk, shared=False)
                    report(reader.passed, reader.count)
            else:
                writer.write(reader.read(), shared=False)
    if target.is_file():
        points = f"{writer.count:,}" + (f" of {reader.count:,}" if writer.count != reader.count else "")
        say(f"{source} ({points} points) -> {target} ({size_text(target.stat().st_size, writer.count)})")


def assignment(text: str) -> tuple[str, str]:
    field, codec = text.rsplit("=", 1)
    return field, codec
