"""Opens what callers pass as a source or a target. A path is written atomically and durably."""

import contextlib
import errno
import io
import os
import shutil
import stat
import threading
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from o3d_neuralpcc.errors import OptionError, naming

Target = str | os.PathLike[str] | BinaryIO
Source = Target | bytes | bytearray | memoryview

_PIPE_BLOCK_BYTES = 2**16
_FILE_BLOCK_BYTES = 2**20
_OPEN_FILES = Path("/proc/self/fd")


def folded(name: str) -> str:
    """The same for names that some disks take for one file."""
    return unicodedata.normalize("NFC", name).casefold()


def name_of(place: Source) -> str:
    """The path, an open file's name, or ""."""
    name = place if isinstance(place, str | os.PathLike) else getattr(place, "name", "")
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""


@contextlib.contextmanager
def opened(source: Source) -> Iterator[BinaryIO]:
    """Yield the rest of the source: as a pipe if it is one, and otherwise as a seekable file at 0."""
    with contextlib.ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            file: BinaryIO = stack.enter_context(Path(source).open("rb"))
        elif isinstance(source, bytes | bytearray | memoryview):
            file = io.BytesIO(source)
        else:
            file = _binary(source, "read")
        yield _in_memory(file) if is_seekable(file) and file.tell() else file


@contextlib.contextmanager
def reading(source: Source) -> Iterator[BinaryIO]:
    """Yield the rest of the source as a seekable file at 0. Errors in the block name the source."""
    with naming(name_of(source)), opened(source) as file:
        yield file if is_seekable(file) else _in_memory(file)


def is_seekable(file: BinaryIO) -> bool:
    return hasattr(file, "seekable") and file.seekable()


def arriving_blocks(pipe: BinaryIO) -> Iterator[bytes]:
    """The rest of a pipe, without waiting for more than it has."""
    read = getattr(pipe, "read1", pipe.read)
    while block := read(_PIPE_BLOCK_BYTES):
        yield block


class RandomAccess:
    """Reads parts of a seekable file, for several threads at once, and where the system allows for forked processes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self._has_descriptor = hasattr(os, "pread") and type(file) is io.BufferedReader and type(file.raw) is io.FileIO
        self.size = file.seek(0, io.SEEK_END)

    def blocks(self, start: int, end: int) -> Iterator[bytes]:
        for place in range(start, min(end, self.size), _FILE_BLOCK_BYTES):
            yield self._read(place, min(end - place, _FILE_BLOCK_BYTES))

    def read(self, start: int, end: int) -> bytes:
        return b"".join(self.blocks(start, end))

    def _read(self, start: int, size: int) -> bytes:
        if self._has_descriptor:  # forked processes share the file's position, which this leaves alone
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@contextlib.contextmanager
def writing(target: Target) -> Iterator[BinaryIO]:
    """Yield an empty, seekable file. The target gets its content only if the block succeeds."""
    with naming(name_of(target)), contextlib.ExitStack() as stack:
        if (stream := _stream(target, stack)) is None:
            yield stack.enter_context(_replacing(Path(name_of(target))))
            return
        buffer = io.BytesIO()
        yield buffer
        stream.write(buffer.getvalue())


@contextlib.contextmanager
def recording(target: Target, atomic: bool) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that appends to the target at once. What it has appended outlasts a failure.

    A path is replaced when the first bytes are whole or, if `atomic`, when the block succeeds.
    """
    name = name_of(target)
    with naming(name), contextlib.ExitStack() as stack:
        stream, final = _stream(target, stack), Path(os.path.realpath(name))
        draft = stack.enter_context(contextlib.ExitStack())
        file = draft.enter_context(_replacing(Path(name))) if stream is None else stream
        is_waiting = is_growing = stream is None and not atomic

        def append(data: bytes) -> None:
            nonlocal file, is_waiting
            with _blaming(name):
                file.write(data)
                getattr(file, "flush", tuple)()
                if is_waiting:
                    draft.close()
                    file, is_waiting = final.open("ab"), False
                    stack.callback(_close_quietly, file)

        yield append
        if is_growing:
            with _blaming(name):
                os.fsync(file.fileno())


def _in_memory(file: BinaryIO) -> BinaryIO:
    copy = io.BytesIO(file.read())
    copy.name = name_of(file)
    return copy


def _stream(target: Target, stack: contextlib.ExitStack) -> BinaryIO | None:
    """The target if it is an open file, or a pipe or a device, which cannot be replaced."""
    if not isinstance(target, str | os.PathLike):
        return _binary(target, "write")
    path = Path(target)
    return stack.enter_context(path.open("wb")) if path.exists() and not path.is_file() else None


def _close_quietly(file: BinaryIO) -> None:
    """All was flushed, or that failed and has been raised."""
    with contextlib.suppress(OSError):
        file.close()


@contextlib.contextmanager
def _blaming(name: str, draft: str | None = None) -> Iterator[None]:
    """Make the system's errors name this file, if they name none or its draft."""
    try:
        yield
    except OSError as error:
        if name and error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, name) from None
        raise


def _binary(file: BinaryIO, method: str) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise OptionError(f"expected a path or a file opened in binary mode, not {type(file).__name__}")
    return file


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    final = Path(os.path.realpath(path))  # a link keeps pointing at the file
    draft = final.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with _blaming(str(path), str(draft)):
            if final.exists() and not os.access(final, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            nameless = _nameless_file(final.parent)
            with nameless or draft.open("x+b") as file:
                if final.exists():
                    (_link_to(file) if nameless else draft).chmod(stat.S_IMODE(final.stat().st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
                if nameless:
                    _give_name(file, draft)
            draft.replace(final)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _nameless_file(folder: Path) -> BinaryIO | None:
    """A draft that vanishes if the process is killed, where the system has such files."""
    if not (hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir()):
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    except OSError:
        return None


def _link_to(file: BinaryIO) -> Path:
    return _OPEN_FILES / str(file.fileno())


def _give_name(file: BinaryIO, path: Path) -> None:
    try:
        # Only with a descriptor, which the absolute path overrides, does every Python follow the link.
        os.link(_link_to(file), path, src_dir_fd=file.fileno(), follow_symlinks=True)
    except OSError:  # a file system with no hard links
        with path.open("xb") as copy:
            shutil.copymode(_link_to(file), path)
            file.seek(0)
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())
