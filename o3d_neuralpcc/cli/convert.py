"""Convert a point cloud from one format to another, or a folder of frames to a sequence and back."""

import argparse
import os
from pathlib import Path
from typing import BinaryIO

from o3d_neuralpcc import api, files, formats
from o3d_neuralpcc.cli import sequences
from o3d_neuralpcc.cli.arguments import add_columns, names, numbers
from o3d_neuralpcc.cli.conversion import CODEC_OPTIONS, ENCODING_OPTIONS, read_options, require_free, write_options
from o3d_neuralpcc.cli.terminal import progress_bar, say, size_text
from o3d_neuralpcc.container.stores import is_sequence
from o3d_neuralpcc.contracts import ChunkedFormat, FileFormat
from o3d_neuralpcc.errors import OptionError, naming
from o3d_neuralpcc.sequences.writer import DEFAULT_GOP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no options nothing is lost."
    parser.add_argument("input", type=Path, help="a file, or a folder of frames")
    parser.add_argument("output", help="a file, whose suffix gives the format, or a folder/ for a sequence's frames")
    parser.add_argument("--to", metavar="FORMAT", help="the format of the output, or of the frames in a folder")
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
    for name, purpose in ENCODING_OPTIONS.items():
        add(f"--{name.replace('_', '-')}", type=int, metavar="N", help=purpose)
    add("--gop", type=int, metavar="N", help=f"the most frames that share a codec's state (default: {DEFAULT_GOP})")


def run(arguments: argparse.Namespace) -> None:
    source, target = arguments.input, Path(arguments.output)
    if target.is_dir() or arguments.output.endswith(("/", os.sep)):
        with naming(str(source)):
            if source.is_dir() or formats.format_by_suffix(source.name):
                raise OptionError(f"only a .{formats.NATIVE} file converts to a folder; name a file as the output")
        sequences.to_folder(arguments, source)
    elif source.is_dir():
        with naming(str(target)):
            if not (target.suffix or arguments.to) or _target_format(arguments) is not None:
                raise OptionError(f"a folder of frames converts only to a .{formats.NATIVE} file")
        sequences.from_folder(arguments)
    else:
        with files.reading(source) as file:
            source_format = formats.format_to_read(file, str(source), None)
            has_frames = source_format is None and is_sequence(file)
            if has_frames and not (target.suffix or target.exists()):
                sequences.to_folder(arguments, file)
            elif (target_format := _target_format(arguments)) is None and has_frames:
                sequences.between_sequences(arguments, file)
            else:
                _convert_cloud(arguments, file, source_format, target_format)


def _target_format(arguments: argparse.Namespace) -> FileFormat | None:
    """Of an output file that may be written."""
    target = Path(arguments.output)
    require_free(target, arguments)
    with naming(str(target)):
        return formats.format_to_write(str(target), arguments.to, is_path=True)


def _convert_cloud(
    arguments: argparse.Namespace, file: BinaryIO, source_format: FileFormat | None, target_format: FileFormat | None
) -> None:
    source, target = arguments.input, Path(arguments.output)
    with (
        progress_bar(source.name) as report,
        api.open_reader(file, fields=arguments.fields, **read_options(arguments, source_format)) as reader,
        api.open_writer(
            target, format=arguments.to, **write_options(arguments, source_format, target_format)
        ) as writer,
    ):
        if reader.is_large and isinstance(target_format, ChunkedFormat | None):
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
