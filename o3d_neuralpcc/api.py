"""The verbs: `read`, `write`, `encode`, `decode` and `info`. Numba is imported only once there is something to code."""

import os
from io import SEEK_END, BytesIO
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from o3d_neuralpcc import files, formats
from o3d_neuralpcc.cloud import Cloud, as_cloud
from o3d_neuralpcc.errors import OptionError, naming
from o3d_neuralpcc.options import Names, box_of, given, prepare, require_taken, workers_of
from o3d_neuralpcc.summary import Summary, summarise_cloud, summarise_container


def read(
    source: files.Source,
    *,
    format: str | None = None,
    fields: Names | None = None,
    bounds: ArrayLike | None = None,
    threads: int | None = None,
    **options: Any,
) -> Cloud:
    """Read a path, an open binary file or bytes, in any known format.

    `fields` names the attributes to read. `bounds` is (least corner, greatest corner), and keeps the points in that
    box. Other options go to the format (`columns`) or the codecs (`weights`).
    """
    name = files.name_of(source)
    with files.reading(source) as file:
        box, workers = None if bounds is None else box_of(bounds), workers_of(threads)
        if foreign := formats.format_to_read(file, name, format):
            return formats.read_foreign(
                foreign, file, formats.name_for(foreign, name, format), fields, box, given(options)
            )
        from o3d_neuralpcc.pipeline.decoder import read_container

        return read_container(file, fields, box, workers, given(options))


def write(target: files.Target, cloud: Cloud | ArrayLike, *, format: str | None = None, **options: Any) -> None:
    """Write a cloud to a path, atomically, or to an open binary file. The options are those of `encode`.

    The suffix gives the format unless `format` does. What the format cannot hold is refused unless `drop` names it.
    """
    name = files.name_of(target)
    with naming(name):
        foreign = formats.format_to_write(name, format, isinstance(target, str | os.PathLike))
        checked, settings = prepare(as_cloud(cloud), **options)
    with files.writing(target) as file:
        if foreign:
            formats.write_foreign(foreign, file, formats.name_for(foreign, name, format), checked, settings)
        else:
            from o3d_neuralpcc.pipeline.encoder import write_container

            write_container(file, checked, settings)


@overload
def encode(cloud: Cloud | ArrayLike, *, return_order: Literal[False] = False, **options: Any) -> bytes: ...
@overload
def encode(cloud: Cloud | ArrayLike, *, return_order: Literal[True], **options: Any) -> tuple[bytes, np.ndarray]: ...
def encode(cloud: Cloud | ArrayLike, *, return_order: bool = False, **options: Any) -> Any:
    """Return the `.reno` bytes of a cloud, an (N, 3) array, or an (N, 4) array that ends in intensity.

    With no options nothing is lost.

    - `precision`: a grid step, or one for each axis. No point moves farther than half a cell's diagonal.
    - `keep_order=False` lets the codec reorder the rows. `return_order=True` adds each stored point's source row.
    - `merge=True` keeps only the first point in each cell, in any order.
    - `fields`: the attributes to store. `drop`: the attributes or metadata that may be lost if need be.
    - `geometry`, `color`, `codecs={field: codec}`: codecs, by name or as objects. Otherwise the best bid wins.
    - `threads`: all cores by default. It never changes the bytes.
    - Any other option, such as `weights` or `entropy_coder`, goes to the codecs that take it.
    """
    from o3d_neuralpcc.pipeline.encoder import write_container

    buffer = BytesIO()
    order = write_container(buffer, *prepare(as_cloud(cloud), **options), return_order)
    return (buffer.getvalue(), order) if return_order else buffer.getvalue()


def decode(data: bytes | bytearray | memoryview, **options: Any) -> Cloud:
    """Return the cloud in `.reno` bytes. The options are those of `read`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise OptionError(f"decode takes bytes, not {type(data).__name__}; `read` takes paths and files")
    return read(data, format=formats.NATIVE, **options)


def info(source: files.Source, *, format: str | None = None, **options: Any) -> Summary:
    """Describe a file: its points, fields, bounds and metadata, and for `.reno`, without decoding, its streams."""
    name = files.name_of(source)
    with files.reading(source) as file:
        if foreign := formats.format_to_read(file, name, format):
            cloud = formats.read_foreign(
                foreign, file, formats.name_for(foreign, name, format), None, None, given(options)
            )
            return summarise_cloud(cloud, foreign.name, file.seek(0, SEEK_END))
        require_taken(given(options), (), f"`info` of .{formats.NATIVE} files")
        return summarise_container(file, formats.NATIVE)
