"""`convert` with a sequence on either side. From a damaged one it rescues all that it can, and then fails."""

import argparse
import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from o3d_neuralpcc import api, files, formats
from o3d_neuralpcc.cli.conversion import read_options, reads_columns, require_free, write_options
from o3d_neuralpcc.cli.frame_lists import frames_text
from o3d_neuralpcc.cli.terminal import complain, progress_bar, say, size_text
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import DamagedFileError, DamageWarning, OptionError, naming
from o3d_neuralpcc.sequences.fields import for_fields
from o3d_neuralpcc.sequences.folders import FrameFolder
from o3d_neuralpcc.sequences.naming import FileNamer
from o3d_neuralpcc.sequences.reader import SequenceReader, open_sequence
from o3d_neuralpcc.sequences.writer import write_sequence


def from_folder(arguments: argparse.Namespace) -> None:
    def read(path: Path) -> Cloud:
        with files.reading(path) as file:
            return api.read(file, **read_options(arguments, formats.format_to_read(file, str(path), None)))

    folder = FrameFolder(arguments.input, Path(arguments.output), read)
    source_format = max(map(formats.format_by_suffix, folder.names), key=reads_columns)
    _write(arguments, folder, source_format, arguments.fields)


def between_sequences(arguments: argparse.Namespace, file: BinaryIO) -> None:
    summary = api.info(file)
    file.seek(0)
    with _rescuing(arguments, file, summary.lost) as sequence:
        if intact := sorted(set(range(len(sequence))).difference(summary.lost)):
            _write(arguments, sequence[intact], None, None)


def to_folder(arguments: argparse.Namespace, source: files.Source) -> None:
    folder, suffix = Path(arguments.output), arguments.to and formats.suffix_for(arguments.to)
    lost: list[int] = []
    with _rescuing(arguments, source, lost) as sequence, _progress(arguments, sequence) as advance:
        namer, points, written = FileNamer(suffix), 0, 0
        for number, name in enumerate([] if sequence.is_pipe else sequence.names):  # before anything is written
            _require_free_in_folder(folder / namer.name(number, name), arguments)
        namer = FileNamer(suffix)
        for frame in sequence.frames():
            path = folder / namer.name(frame.number, frame.name)
            if frame.error:
                lost.append(frame.number)
                complain("warning", str(frame.error))
            else:
                _require_free_in_folder(path, arguments)
                folder.mkdir(parents=True, exist_ok=True)
                options = write_options(arguments, None, formats.format_by_suffix(path.name))
                api.write(path, frame.cloud, **for_fields(options, frame.cloud.attributes))
                points, written = points + len(frame.cloud), written + 1
            advance()
    say(f"{arguments.input} ({_amount(written, points)}) -> {folder}")


def _write(
    arguments: argparse.Namespace, clouds: Sequence[Cloud], source: FileFormat | None, fields: list[str] | None
) -> None:
    target, counts = Path(arguments.output), []
    with _progress(arguments, clouds) as advance:

        def on_frame(points: int) -> None:
            counts.append(points)
            advance()

        write_sequence(target, clouds, fields=fields, on_frame=on_frame, **write_options(arguments, source, None))
    if target.is_file():
        size = size_text(target.stat().st_size, sum(counts))
        say(f"{arguments.input} ({_amount(len(counts), sum(counts))}) -> {target} ({size})")


@contextlib.contextmanager
def _rescuing(arguments: argparse.Namespace, source: files.Source, lost: list[int]) -> Iterator[SequenceReader]:
    """Open the input. After the block, tell of its damage, and fail if it was cut or any frames are in `lost`."""
    with warnings.catch_warnings(), naming(str(arguments.input)):
        warnings.simplefilter("ignore", DamageWarning)
        with open_sequence(source, fields=arguments.fields, **read_options(arguments, None)) as sequence:
            yield sequence
        if lost:
            cut = ", and the recording is cut short" if sequence.is_cut else ""
            raise DamagedFileError(f"damage has cost {frames_text(lost)}{cut}; any others were converted")
        sequence.require_end()
        for damage in sequence.damage:
            complain("warning", f"{arguments.input}: {damage}, which cost no frame")


@contextlib.contextmanager
def _progress(arguments: argparse.Namespace, clouds: Sequence[Cloud]) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each frame."""
    total, done = 0 if isinstance(clouds, SequenceReader) and clouds.is_pipe else len(clouds), 0
    with progress_bar(arguments.input.name) as report:

        def advance() -> None:
            nonlocal done
            done += 1
            if total:
                report(done, total)

        yield advance


def _require_free_in_folder(path: Path, arguments: argparse.Namespace) -> None:
    """The file chooses the name, so it must not lead through a link or into a device."""
    with naming(str(path)):
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise OptionError("something other than a plain file has this frame's name")
    require_free(path, arguments)


def _amount(frames: int, points: int) -> str:
    return f"{frames:,} {'frame' if frames == 1 else 'frames'}, {points:,} points"
