"""Prints text that may come from a file. Control characters are shown as escapes, so they never act on a terminal."""

import sys
from collections.abc import Sequence
from typing import TextIO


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


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
