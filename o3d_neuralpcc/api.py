"""The verbs: `read`, `write`, `encode`, `decode`, `info`, and `open_reader` and `open_writer` for large files.

Numba is imported only once there is something to code.
"""

import contextlib
import os
from collections.abc import Iterator
from io import SEEK_END, BytesIO
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from o3d_neuralpcc import files, formats
from o3d_neuralpcc.cloud import Cloud, as_cloud
from o3d_neuralpcc.errors import OptionError, naming
from o3d_neuralpcc.options import Names, given, prepare, require_taken
from o3d_neuralpcc.reading import Reader
from o3d_neuralpcc.summary import Summary, summarise_chunks, summarise_container
from o3d_neuralpcc.writing import Writer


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
    with open_reader(source, format=format, fields=fields, bounds=bounds, threads=threads, **options) as reader:
        return reader.read()


def write(target: files.Target, cloud: Cloud | ArrayLike, *, format: str | None = None, **options: Any) -> None:
    """Write a cloud to a path, atomically, or to an open binary file. The options are those of `encode`.

    The suffix gives the format unless `format` does. What the format cannot hold is refused unless `drop` names it.
    """
    with open_writer(target, format=format, **options) as writer:
        writer.write(cloud, shared=False)


@contextlib.contextmanager
def open_reader(source: files.Source, **options: Any) -> Iterator[Reader]:
    """Open a file to iterate over its points in chunks. The options are those of `read`."""
    with files.reading(source) as file:
        yield Reader(file, files.name_of(source), **options)


@contextlib.contextmanager
def open_writer(target: files.Target, *, format: str | None = None, **options: Any) -> Iterator[Writer]:
    """Open a file to `write` points to in chunks. The options are those of `write`.

    The target gets its content when the block ends, and stays as it was if the block raises.
    """
    name = files.name_of(target)
    with naming(name):
        foreign = formats.format_to_write(name, format, isinstance(target, str | os.PathLike))
    with files.writing(target) as file:
        writer = Writer(file, name, foreign, format, **options)
        yield writer
        writer.finish()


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
    """Describe a file: its points, fields, bounds and metadata, and for `.reno`, without decoding, its streams.

    Damage to a sequence is listed in the result, and raises only if no frame can be found.
    """
    name = files.name_of(source)
    with files.reading(source) as file:
        if foreign := formats.format_to_read(file, name, format):
            size = file.seek(0, SEEK_END)
            file.seek(0)
            return summarise_chunks(Reader(file, name, format=format, **options), foreign.name, size)
        require_taken(given(options), (), f"`info` of .{formats.NATIVE} files")
        return summarise_container(file, formats.NATIVE)
