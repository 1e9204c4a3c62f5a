"""What the legacy and the tensor helpers share: the meaning of Open3D's arguments, and the guards against loss."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from o3d_neuralpcc import api, files, formats
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.container.schema import Layout, layouts_of
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import FormatError, LossWarning, OptionError, naming
from o3d_neuralpcc.metadata import metadata_losses
from o3d_neuralpcc.open3d_clouds import Kind, import_open3d
from o3d_neuralpcc.options import prepare
from o3d_neuralpcc.reading import Reader

LEGACY_FORMATS = ("pcd", "ply", "pts", "xyz", "xyzn", "xyzrgb")
TENSOR_FORMATS = (*LEGACY_FORMATS, "npz", "splat", "spz", "xyzd", "xyzi")


def read(
    kind: Kind,
    source: files.Source,
    format: str,
    remove_nan_points: bool,
    remove_infinite_points: bool,
    print_progress: bool,
    options: dict[str, Any],
) -> Any:
    import_open3d()
    name = files.name_of(source)
    with _pointing_to_open3d(name, format), _progress(print_progress, "Reading", name):
        cloud = api.read(source, format=our_format(format), **options)
    unheld = list(metadata_losses(cloud.metadata))
    for wanted, is_bad in ((remove_nan_points, np.isnan), (remove_infinite_points, np.isinf)):
        if wanted and (bad := is_bad(cloud.positions)).any():
            cloud = cloud[~bad.any(axis=1)]
    pointcloud, left_out = kind.from_cloud(cloud)
    if lost := [key for key in left_out + unheld if not formats.is_filler(cloud, key)]:
        message = f"{name or 'the data'}: {kind.title} cannot hold {lost}; {kind.advice}"
        warnings.warn(message, LossWarning, stacklevel=3)
    return pointcloud


def write(
    kind: Kind,
    target: files.Target,
    pointcloud: Any,
    format: str,
    write_ascii: bool,
    compressed: bool,
    print_progress: bool,
    options: dict[str, Any],
) -> None:
    name, is_path = files.name_of(target), isinstance(target, str | os.PathLike)
    with naming(name), _pointing_to_open3d(name, format):
        cloud = kind.to_cloud(pointcloud)
        if write_ascii or compressed:
            options = _encoding(formats.format_to_write(name, our_format(format), is_path), write_ascii) | options
        if is_path and Path(name).is_file():
            checked = prepare(cloud, **options)[1]
            if "all" not in checked.drop:
                checked.allow_loss(_losses_by_overwriting(kind, name, format, cloud, options))
        with _progress(print_progress, "Writing", name):
            api.write(target, cloud, format=our_format(format), **options)


def to_bytes(
    kind: Kind,
    pointcloud: Any,
    format: str,
    write_ascii: bool,
    compressed: bool,
    print_progress: bool,
    options: dict[str, Any],
) -> bytes:
    buffer = BytesIO()
    write(kind, buffer, pointcloud, format, write_ascii, compressed, print_progress, options)
    return buffer.getvalue()


def our_format(format: str) -> str | None:
    """Open3D says "auto" for no format, and puts "mem::" before that of bytes."""
    return None if format == "auto" else str(format).removeprefix("mem::")


def extension(name: str, format: str) -> str:
    """How Open3D would name this file's format."""
    return (our_format(format) or Path(name).suffix[1:]).lower()


def is_known(name: str, format: str) -> bool:
    try:
        formats.format_to_write(name, our_format(format), is_path=True)
    except FormatError:
        return False
    return True


def _encoding(foreign: FileFormat | None, write_ascii: bool) -> dict[str, Any]:
    """The option for `write_ascii`, or else for `compressed`, which as in Open3D means nothing without a choice."""
    option = "ascii" if write_ascii else "compressed"
    if foreign and option in foreign.write_options:
        return {option: True}
    if write_ascii:
        raise OptionError(f"write_ascii is set, but {foreign.name if foreign else formats.NATIVE} is binary")
    return {}


def _losses_by_overwriting(kind: Kind, path: str, format: str, cloud: Cloud, options: dict[str, Any]) -> dict[str, str]:
    """What the file holds and this kind of cloud cannot: reading, editing and saving it would destroy that."""
    foreign = formats.format_to_write(path, our_format(format), is_path=True)
    taken = foreign.read_options if foreign else ()
    as_written = {"format": our_format(format), **{name: options[name] for name in taken if name in options}}

    def is_unheld(name: str, layout: Layout) -> bool:
        return name != POSITIONS and name not in cloud.attributes and not kind.holds(name, *layout)

    try:
        lost = _contents(path, is_unheld, as_written)
    except FormatError:
        if not taken:
            return {}  # it cannot have been read
        return {"all": f"what the existing file holds is unknown without the right {' or '.join(taken)}"}
    return dict.fromkeys(lost, f"the existing file has it, and {kind.title} cannot")


def _contents(path: str, is_wanted: Callable[[str, Layout], bool], options: dict[str, Any]) -> list[str]:
    """The wanted fields that a file has, and its metadata, from as little of the file as will tell."""
    with files.reading(path) as file:
        if formats.format_to_read(file, path, options["format"]) is None:
            summary = api.info(file, **options)
            wanted = [name for name, layout in summary.fields.items() if is_wanted(name, layout)]
            return [*wanted, *metadata_losses(summary.metadata)]
        used: set[str] = set()  # a format with fixed columns fills the others with zeros
        for chunk in Reader(file, path, **options):
            wanted = [name for name, layout in layouts_of(chunk).items() if is_wanted(name, layout)]
            used.update(name for name in wanted if chunk.attributes[name].tobytes().strip(b"\0"))
            if len(used) == len(wanted):
                break
        return [*(name for name in wanted if name in used), *metadata_losses(chunk.metadata)]


@contextlib.contextmanager
def _pointing_to_open3d(name: str, format: str) -> Iterator[None]:
    """Open3D's readers and writers round values and skip fields unasked, so using them is the caller's choice."""
    try:
        yield
    except FormatError as error:
        if extension(name, format) in TENSOR_FORMATS and not is_known(name, format):
            error.args = (f"{error.args[0]}; Open3D's own `o3d.t.io` handles it, though not losslessly",)
        raise


@contextlib.contextmanager
def _progress(shown: bool, verb: str, name: str) -> Iterator[None]:
    if not shown:
        yield
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()) as progress:
        task = progress.add_task(f"{verb} {repr(Path(name).name) if name else 'bytes'}", total=None)
        yield
        progress.update(task, total=1, completed=1)
