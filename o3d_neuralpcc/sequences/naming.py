"""File names for frames. A frame's name comes from a file, so it is never trusted as a path."""

import os
import re

from o3d_neuralpcc import files, formats

DEFAULT_SUFFIX = ".ply"
_MOST_NAME_BYTES = 255
_UNSAFE = re.compile(r"[\0-\x1f\x7f-\x9f\ud800-\udc7f\udd00-\udfff]" + (r'|[<>:"|?*]' if os.name == "nt" else ""))
_WINDOWS_DEVICE = re.compile(r"(?i)^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$))")


class FileNamer:
    """Gives each frame a visible name within one folder, unlike all before it even where case is ignored."""

    def __init__(self, suffix: str | None) -> None:
        """`suffix` replaces that of the frames' names."""
        self._suffix = suffix
        self._taken: set[str] = set()

    def name(self, number: int, frame_name: str) -> str:
        name = _UNSAFE.sub("_", re.split(r"[/\\]", frame_name)[-1])
        cut = len(name) - len(formats.known_suffix(name))
        stem, suffix = name[:cut].lstrip(".") or f"{number:06}", self._suffix or name[cut:] or DEFAULT_SUFFIX
        if os.name == "nt":
            stem = _WINDOWS_DEVICE.sub("_", stem)
        name, attempt = _fitted(stem, suffix), 0
        while (key := files.folded(name)) in self._taken:
            name, attempt = _fitted(stem, f"-{number}{f'-{attempt}' if attempt else ''}{suffix}"), attempt + 1
        self._taken.add(key)
        return name


def _fitted(stem: str, ending: str) -> str:
    stem = stem[:_MOST_NAME_BYTES]
    while len(os.fsencode(stem + ending)) > _MOST_NAME_BYTES:
        stem = stem[:-1]
    return stem + ending
