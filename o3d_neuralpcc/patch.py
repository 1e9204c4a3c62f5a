"""Teaches Open3D's own functions the formats that it lacks."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from o3d_neuralpcc import files, io, t
from o3d_neuralpcc.open3d_clouds import import_open3d
from o3d_neuralpcc.open3d_files import LEGACY_FORMATS, TENSOR_FORMATS, extension, is_known

BYTES_FORMATS = ("xyz",)


def patch_open3d() -> None:
    """Make `o3d.io` and `o3d.t.io` read and write `.reno`, `.las`, `.bin` and our other formats, with our options.

    The formats that Open3D knows stay with Open3D. Calling this again changes nothing.
    """
    open3d = import_open3d()
    function: Callable[..., Any]
    for function in (io.read_point_cloud, io.write_point_cloud):
        _share(open3d.io, function, LEGACY_FORMATS)
    for function in (io.read_point_cloud_from_bytes, io.write_point_cloud_to_bytes):
        _share(open3d.io, function, BYTES_FORMATS)
    for function in (t.io.read_point_cloud, t.io.write_point_cloud):
        _share(open3d.t.io, function, TENSOR_FORMATS)


def _share(module: Any, ours: Callable[..., Any], their_formats: Collection[str]) -> None:
    theirs = inspect.unwrap(getattr(module, ours.__name__), stop=lambda found: not hasattr(found, "neuralpcc"))
    signature = inspect.signature(ours)

    @functools.wraps(theirs)
    def either(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind_partial(*arguments, **keywords).arguments
        name, format = files.name_of(given.get("filename", "")), given.get("format", "auto")
        nameless = "filename" not in given and format == "auto"  # Open3D cannot tell the format of bytes
        is_ours = nameless or (extension(name, format) not in their_formats and is_known(name, format))
        return (ours if is_ours else theirs)(*arguments, **keywords)

    either.__dict__["neuralpcc"] = True
    setattr(module, ours.__name__, either)
