"""Makes forks safe. A child inherits every lock and thread pool, but of the threads only the one that forked."""

import _imp
import contextlib
import logging  # noqa: F401 (its hook for forks takes a lock, so it must be older than ours, and thus run later)
import os
import sys
import threading
import time
import traceback

_IMPORTING_PROCESS = os.getpid()
_LONGEST_IMPORT_SECONDS = 30
_LOCKING_MODULES = ("importlib._bootstrap", "_frozen_importlib", "llvmlite")


class _Held(threading.local):
    def __init__(self) -> None:
        self.locks = contextlib.ExitStack()


_held = _Held()


def is_forked() -> bool:
    """Any child of `multiprocessing` counts, since it may have imported this package only after its fork."""
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _IMPORTING_PROCESS or bool(multiprocessing and multiprocessing.parent_process())


def _wait_for_other_threads() -> None:
    """Until none is compiling, or importing on our behalf: the child would wait for ever for it to finish."""
    deadline = time.monotonic() + _LONGEST_IMPORT_SECONDS
    while True:
        if (compiler := _compiler_lock()) is not None:
            _held.locks.enter_context(compiler)
        _imp.acquire_lock()  # so that no import starts
        _held.locks.callback(_release_import_lock)
        if time.monotonic() > deadline or (compiler is _compiler_lock() and not _is_another_thread_importing()):
            return
        _held.locks.close()
        time.sleep(0.01)


def _compiler_lock() -> contextlib.AbstractContextManager[None] | None:
    return getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)


def _release_import_lock() -> None:
    with contextlib.suppress(RuntimeError):  # some versions of Python give the child a new lock
        _imp.release_lock()


def _is_another_thread_importing() -> bool:
    for thread, top in sys._current_frames().items():
        modules = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(top)]
        is_ours = thread != threading.get_ident() and any("neuralpcc" in name for name in modules)
        if is_ours and any(name.startswith(_LOCKING_MODULES) for name in modules):
            return True
    return False


def _release() -> None:
    _held.locks.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_other_threads, after_in_parent=_release, after_in_child=_release)
