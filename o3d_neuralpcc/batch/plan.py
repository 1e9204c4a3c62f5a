"""Finds a folder's inputs and names their outputs, before any work."""

import fnmatch
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from o3d_neuralpcc import formats
from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.files import folded


@dataclass
class Plan:
    """All paths are relative to their folders."""

    outputs: dict[Path, Path] = field(default_factory=dict)
    """By input."""
    left_out: list[Path] = field(default_factory=list)
    unlisted: list[OSError] = field(default_factory=list)
    """For subfolders that could not be listed."""


def make_plan(source: Path, target: Path, suffix: str, include: Sequence[str], exclude: Sequence[str]) -> Plan:
    plan, is_in_place, inputs = Plan(), target.is_dir() and target.samefile(source), list[Path]()
    for path, is_readable in _entries(source, target, exclude, plan.unlisted):
        known = formats.known_suffix(path.name) if is_readable else ""
        if (is_in_place and known == suffix) or (include and is_readable and not _matches(path, include)):
            continue
        (inputs if known else plan.left_out).append(path)
    clouds = [path for path in inputs if include or not is_note(path)] or inputs
    plan.left_out = sorted({*plan.left_out, *inputs}.difference(clouds))
    if not (clouds or plan.unlisted):
        raise OptionError(f"the folder has no point cloud files to convert (known: {formats.listed_suffixes()})")
    plan.outputs = {
        path: path.with_name(path.name[: -len(formats.known_suffix(path.name))] + suffix) for path in clouds
    }
    _require_apart(plan.outputs)
    return plan


def is_note(path: Path) -> bool:
    return path.suffix.lower() in formats.NOTE_SUFFIXES


def _entries(source: Path, target: Path, exclude: Sequence[str], errors: list[OSError]) -> Iterator[tuple[Path, bool]]:
    """Each visible entry outside the target, and whether it is a file or a link that should lead to one."""
    real_target = target.resolve()
    for name, folders, files in os.walk(source, onerror=errors.append):
        relative = Path(name).relative_to(source)
        wanted = {each for each in folders + files if each[0] != "." and not _matches(relative / each, exclude)}
        folders[:] = sorted(each for each in folders if each in wanted and Path(name, each).resolve() != real_target)
        yield from ((relative / each, False) for each in folders if Path(name, each).is_symlink())
        for each in sorted(wanted.intersection(files)):
            path = os.fspath(Path(name, each))
            yield relative / each, os.path.isfile(path) or not os.path.exists(path)  # noqa: PTH110, PTH113 (never raise)


def _matches(path: Path, patterns: Sequence[str]) -> bool:
    texts = (_folded(path), _folded(Path(path.name)))
    return any(fnmatch.fnmatchcase(text, _folded(Path(pattern))) for pattern in patterns for text in texts)


def _require_apart(outputs: dict[Path, Path]) -> None:
    """Even on a disk that tells them apart, since the outputs may be copied to one that does not."""
    owners = {_folded(folder): path for path, output in outputs.items() for folder in output.parents}
    clashes = [(owner, path) for path in outputs if (owner := owners.setdefault(_folded(outputs[path]), path)) != path]
    if clashes:
        (one, other), more = clashes[0], f" (and {len(clashes) - 1:,} more such pairs)" * (len(clashes) > 1)
        raise OptionError(
            f"{str(one)!r} and {str(other)!r} both need the output {str(outputs[other])!r}{more}; "
            "rename one, or choose with --include or --exclude"
        )


def _folded(path: Path) -> str:
    return folded(path.as_posix())
