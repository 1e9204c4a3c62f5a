"""Prints text that may come from a file. Control characters are shown as escapes, so they never act on a terminal."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

_BARS_LOCK = threading.Lock()


def say(text: str = "", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(_printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def complain(level: str, text: str) -> None:
    say(f"neuralpcc: {level}: {text}", sys.stderr)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def size_text(size: int, count: int) -> str:
    return f"{size:,} bytes" + (f", {8 * size / count:.2f} bits per point" if count else "")


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of the work done and the total. The bar shows only on a terminal, and goes when it ends."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda done, total: None
        return
    with _BARS_LOCK:
        progress = _bars(os.getpid())
        task = progress.add_task(_printable(title), total=None)
        progress.start()
    try:
        yield lambda done, total: progress.update(task, completed=done, total=total)
    finally:
        with _BARS_LOCK:
            if len(progress.tasks) == 1:
                progress.stop()
                _bars.cache_clear()
            progress.remove_task(task)


@functools.cache
def _bars(process: int) -> Any:
    """Bars that are open at once share a display, or they would draw over each other."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:])
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
