"""Opens what callers pass as a source or a target. A path is written atomically and durably."""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from o3d_neuralpcc.errors import OptionError, naming

Target = str | os.PathLike[str] | BinaryIO
Source = Target | bytes | bytearray | memoryview


def name_of(place: Source) -> str:
    """The path, an open file's name, or ""."""
    name = place if isinstance(place, str | os.PathLike) else getattr(place, "name", "")
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""


@contextlib.contextmanager
def reading(source: Source) -> Iterator[BinaryIO]:
    """Yield the rest of the source as a seekable file at 0. Errors in the block name the source."""
    with naming(name_of(source)), contextlib.ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            file: BinaryIO = stack.enter_context(Path(source).open("rb"))
        elif isinstance(source, bytes | bytearray | memoryview):
            file = io.BytesIO(source)
        else:
            file = _binary(source, "read")
        if not (hasattr(file, "seekable") and file.seekable() and file.tell() == 0):
            file = io.BytesIO(file.read())
            file.name = name_of(source)
        yield file


@contextlib.contextmanager
def writing(target: Target) -> Iterator[BinaryIO]:
    """Yield an empty, seekable file. The target gets its content only if the block succeeds."""
    with naming(name_of(target)), contextlib.ExitStack() as stack:
        if not isinstance(target, str | os.PathLike):
            stream = _binary(target, "write")
        elif Path(target).exists() and not Path(target).is_file():  # a pipe or a device cannot be replaced
            stream = stack.enter_context(Path(target).open("wb"))
        else:
            yield stack.enter_context(_replacing(Path(target)))
            return
        buffer = io.BytesIO()
        yield buffer
        stream.write(buffer.getvalue())


def _binary(file: BinaryIO, method: str) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise OptionError(f"expected a path or a file opened in binary mode, not {type(file).__name__}")
    return file


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    final = Path(os.path.realpath(path))  # a link keeps pointing at the file
    draft = final.with_name(f".{os.urandom(6).hex()}.part")
    try:
        if final.exists() and not os.access(final, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with draft.open("x+b") as file:
            if final.exists():
                draft.chmod(stat.S_IMODE(final.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
