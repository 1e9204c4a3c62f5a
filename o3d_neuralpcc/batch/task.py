"""A worker's part: to judge one file's existing output, and if need be to write a draft of a new one."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from o3d_neuralpcc import files, formats
from o3d_neuralpcc.batch.records import Record, digest_of_file, stamp_of
from o3d_neuralpcc.container.schema import MOST_CHUNK_ROWS
from o3d_neuralpcc.contracts import ChunkedFormat
from o3d_neuralpcc.conversion.file import Conversion
from o3d_neuralpcc.conversion.guards import OVERWRITE
from o3d_neuralpcc.conversion.sides import Sides
from o3d_neuralpcc.errors import Error, OptionError, naming
from o3d_neuralpcc.reading import Reader
from o3d_neuralpcc.verification.allowance import VerificationError

LARGE_BYTES = 2**26


@dataclass(frozen=True, kw_only=True)
class Task:
    """Paths are absolute, since a cluster's workers have working folders of their own."""

    source: Path
    target: Path
    drafts: Path
    sides: Sides
    wanted: Record
    """The record to be, with no digests of files yet."""
    earlier: tuple[Record, ...]
    """The records of this output."""
    overwrite: bool
    is_among_inputs: bool
    """Whether the target lies in the input folder."""
    may_be_large: bool = True
    """If false, a large file is handed back."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    record: Record | None = None
    """Of the draft or, with none, of the existing output, which is finished."""
    draft: Path | None = None
    target_stamp: tuple[int, int] | None = None
    """Of the output that was judged."""
    error: str = ""
    is_refuted: bool = False
    """Whether the existing output was made from this very source, and has failed its verification."""
    is_large: bool = False
    warnings: tuple[str, ...] = ()


def perform(task: Task) -> Answer:
    """Whatever goes wrong is in the answer."""
    try:
        return _perform(task)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in a Rust library is no Exception
        return Answer(error=cause_of(error, task.source))


def cause_of(error: BaseException, source: Path) -> str:
    """Without the source's name, which the report adds."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename in (None, str(source)) else f"{error.filename}: {error.strerror}"
    if isinstance(error, Error):
        return Exception.__str__(error)
    return "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"


def _perform(task: Task) -> Answer:
    if not task.drafts.is_dir():
        raise OptionError("a worker does not see the output folder; all need the files under the same paths")
    source_stamp, target_stamp = stamp_of(task.source), stamp_of(task.target)
    is_deferred = not task.may_be_large and _is_large(task)
    if is_deferred and target_stamp is None:
        return Answer(is_large=True)
    wanted = replace(task.wanted, source_digest=digest_of_file(task.source))
    finished = None if target_stamp is None else _finished(task, wanted)
    if finished and (finished.is_verified or not wanted.is_verified):
        return Answer(record=finished, target_stamp=target_stamp)
    if is_deferred:
        return Answer(is_large=True)

    draft, refutation = None if finished else task.drafts / os.urandom(8).hex(), ""
    with files.reading(task.source) as source:
        conversion = Conversion(source, str(task.source), str(task.target), None, task.sides)
        if draft:
            _write(conversion, draft, wanted.is_verified)
        else:
            refutation = _refutation(conversion, task)
    if stamp_of(task.source) != source_stamp:
        raise OptionError("it changed while it was being converted")
    if refutation:
        return Answer(error=refutation, is_refuted=True, target_stamp=target_stamp)
    record = replace(wanted, output_digest=digest_of_file(draft or task.target))
    return Answer(record=record, draft=draft, target_stamp=target_stamp)


def _finished(task: Task, wanted: Record) -> Record | None:
    """The record of the existing output if that is the one wanted, and None if it may be replaced."""
    digest = digest_of_file(task.target) if task.earlier else None
    own = [record for record in task.earlier[::-1] if record.output_digest == digest]
    alike = [each for each in own if (each.source, each.source_digest) == (wanted.source, wanted.source_digest)]
    if finished := [record for record in alike if record.options_digest == wanted.options_digest]:
        return finished[0]
    if task.is_among_inputs and not own:
        raise OptionError(f"its output {wanted.output!r} would replace a file in the input folder, which is never done")
    if task.overwrite:
        return None
    why = "was made with other options" if alike else "was made from other data" if own else "no run here made it"
    why = "has changed since it was made" if task.earlier and not own else why
    raise OptionError(f"its output {wanted.output!r} exists, and {why}; {OVERWRITE}")


def _write(conversion: Conversion, draft: Path, verify: bool) -> None:
    try:
        with files.writing(draft) as file:
            conversion.write(file, verify)
    except OSError as error:
        error.filename = conversion.target if error.filename == str(draft) else error.filename
        raise


def _refutation(conversion: Conversion, task: Task) -> str:
    try:
        with task.target.open("rb") as file:
            conversion.verify(file)
    except VerificationError as error:
        return f"{cause_of(error, task.source)}; the output of an earlier run was removed"
    return ""


def _is_large(task: Task) -> bool:
    """By its bytes or, where a header tells them, by its points."""
    if task.source.stat().st_size > LARGE_BYTES:
        return True
    name = str(task.source)
    with naming(name), task.source.open("rb") as file:
        format = formats.format_to_read(file, name, None)
        tells = isinstance(format, ChunkedFormat | None)
        return tells and Reader(file, name, **task.sides.reading_of(format)).count > MOST_CHUNK_ROWS
