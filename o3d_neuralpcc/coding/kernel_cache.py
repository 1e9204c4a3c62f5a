"""Keeps compiled kernels on disk, in place of Numba's own cache.

Numba's misses a change in a function called from another file, cannot read a read-only folder, fails on a full disk or
a cut file, and lets two processes that compile at once swap their entries. Here each entry is one file, named after all
that it depends on, and whatever goes wrong costs only a compilation.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

PACKAGE = "o3d_neuralpcc"
KEPT_EDITIONS = 4
"""Of one folder's kernels. A few, since several environments may share the user's cache."""

settings: Any = numba.config  # which Numba's type stubs lack


class KernelCache(NullCache):
    """Of one function. Numba calls it under its compiler lock."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source = function, Path(function.__code__.co_filename).absolute()
        self._edition = _edition(self._source.parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._name(signature, context.codegen())
        for root in _roots(self._source.parent):
            with contextlib.suppress(Exception):  # absent, or of a Numba that has changed
                checksum, _, entry = (root / self._edition / name).read_bytes().partition(b" ")
                if checksum != _digest(entry).encode():
                    continue
                stored_signature, parts = pickle.loads(entry)
                if stored_signature == signature:
                    return CompileResult._rebuild(context, *parts)
        _announce(_writable_root(self._source.parent) is not None)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        root = _writable_root(self._source.parent)
        if root is None or result.library.has_dynamic_globals:
            return
        path = root / self._edition / self._name(signature, result.codegen)
        draft = path.with_suffix(f".{os.urandom(6).hex()}")
        try:
            if not path.parent.exists():
                _remove_old_editions(path.parent)
                path.parent.mkdir(exist_ok=True)
            entry = dumps((signature, result._reduce()))
            draft.write_bytes(_digest(entry).encode() + b" " + entry)
            draft.replace(path)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        captured = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        key = place, function.__code__.co_code, captured, signature, codegen.magic_tuple(), bool(settings.BOUNDSCHECK)
        return f"{self._source.stem}.{_digest(repr(key).encode())}"


@functools.cache
def _edition(folder: Path) -> str:
    """The name of a cache folder, which changes with any source in the kernels' own folder or in the shared one."""
    sources = [path.read_bytes() for each in (folder, Path(__file__).parent) for path in sorted(each.glob("*.py"))]
    versions = f"{sys.implementation.cache_tag} {numba.__version__} {_release()}".encode()
    return f"{folder.name}-kernels-{_digest(b''.join([versions, *sources]))}"


@functools.cache
def _release() -> str:
    """It stands for the constants that kernels import from other folders."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(PACKAGE)
    return ""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _roots(folder: Path) -> Iterator[Path]:
    """Where the editions of a folder's kernels may lie, best first."""
    if settings.CACHE_DIR:
        yield Path(settings.CACHE_DIR, PACKAGE)
        return
    yield folder / "__pycache__"
    if (home := Path(user_cache_dir(PACKAGE, False))).is_absolute():
        yield home
    if private := _private_temporary_folder():
        yield private


def _private_temporary_folder() -> Path | None:
    """The cache holds code, so a folder that another user could have filled will not do."""
    with contextlib.suppress(OSError, AttributeError):  # Windows has no user ids
        path = Path(tempfile.gettempdir(), f"{PACKAGE}-{os.geteuid()}")
        path.mkdir(0o700, exist_ok=True)
        found = path.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
            return path
    return None


@functools.cache
def _writable_root(folder: Path) -> Path | None:
    for root in _roots(folder):
        with contextlib.suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=root).close()
            return root
    return None


def _remove_old_editions(new: Path) -> None:
    prefix = new.name.rpartition("-")[0]
    others = [path for path in new.parent.iterdir() if path.name.rpartition("-")[0] == prefix]
    for path in sorted(others, key=os.path.getmtime, reverse=True)[KEPT_EDITIONS - 1 :]:
        shutil.rmtree(path, ignore_errors=True)


_has_announced = False


def _announce(can_keep: bool) -> None:
    """A logged warning reaches stderr, unless the program has set up logging to do otherwise."""
    global _has_announced
    if not _has_announced:
        _has_announced = True
        later = "later runs reuse the result" if can_keep else "set NUMBA_CACHE_DIR to a writable folder to keep it"
        logging.getLogger(PACKAGE).warning("neuralpcc: compiling for this CPU, which can take half a minute; %s", later)
