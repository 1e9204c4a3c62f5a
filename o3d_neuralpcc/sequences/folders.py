"""A folder of files as the frames of a sequence."""

import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from o3d_neuralpcc import api, files, formats
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.container.stores import is_sequence
from o3d_neuralpcc.errors import LossWarning, OptionError, naming

_MOST_LISTED = 3
# Suffixes that notes, poses, calibrations and labels have too.
_GENERAL_SUFFIXES = (*formats.NOTE_SUFFIXES, ".bin", ".npy", ".npz")


class FrameFolder(Sequence[Cloud]):
    """The point cloud files, in natural order, each read when it is asked for.

    Hidden files are passed over, and so is an earlier sequence at `output`. Other files and subfolders get a warning.
    """

    def __init__(self, folder: Path, output: Path, read: Callable[[Path], Cloud] = api.read) -> None:
        self._folder, self._read = folder, read
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
        names = sorted((path.name for path in paths if not _is_earlier_output(path, output)), key=_natural)
        self.names = _frames_among([name for name in names if not (folder / name).is_dir()])
        with naming(str(folder)):
            if not self.names:
                raise OptionError(f"the folder has no point cloud files (known: {formats.listed_suffixes()})")
        if others := sorted(set(names).difference(self.names)):
            more = f" and {len(others) - _MOST_LISTED:,} more" if len(others) > _MOST_LISTED else ""
            listed = ", ".join(map(repr, others[:_MOST_LISTED]))
            warnings.warn(f"{folder}: left out {listed}{more}, as not being frames", LossWarning, stacklevel=3)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: Any) -> Any:
        return self._read(self._folder / self.names[number])


def _frames_among(names: list[str]) -> list[str]:
    """Those of a known format, less what stands beside frames: `poses.npy`, or `000001.txt` by `000001.bin`."""
    known = [name for name in names if formats.known_suffix(name)]
    if numbered := {name for name in known if re.search("[0-9]", name)}:
        known = [name for name in known if name in numbered or not name.lower().endswith(_GENERAL_SUFFIXES)]
    return [name for name in known if not name.lower().endswith(formats.NOTE_SUFFIXES)] or known


def _natural(name: str) -> tuple[list[int | str], str]:
    """A key that puts frame_9 before frame_10."""
    stem = name[: len(name) - len(formats.known_suffix(name))]
    parts = re.split(r"([0-9]+)", stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _is_earlier_output(path: Path, output: Path) -> bool:
    if not (output.is_file() and path.is_file() and path.samefile(output)):
        return False
    with files.reading(path) as file:
        if not is_sequence(file):
            raise OptionError("the output is one of the frames, and an input is never overwritten")
    return True
