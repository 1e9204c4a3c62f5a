"""`open3d.io`'s point-cloud functions for legacy clouds, in all of our formats.

The arguments are Open3D's. Further keywords are those of `npcc.read` and `npcc.write`, such as `precision`.
Unlike Open3D's, these functions raise on failure.
"""

from typing import Any

from o3d_neuralpcc import open3d_files
from o3d_neuralpcc.files import Source, Target
from o3d_neuralpcc.open3d_clouds import LEGACY


def read_point_cloud(
    filename: Source,
    format: str = "auto",
    remove_nan_points: bool = False,
    remove_infinite_points: bool = False,
    print_progress: bool = False,
    **options: Any,
) -> Any:
    """Return an `open3d.geometry.PointCloud`. A `LossWarning` names what it cannot hold, such as intensity."""
    return open3d_files.read(
        LEGACY, filename, format, remove_nan_points, remove_infinite_points, print_progress, options
    )


def read_point_cloud_from_bytes(
    bytes: bytes,
    format: str = "auto",
    remove_nan_points: bool = False,
    remove_infinite_points: bool = False,
    print_progress: bool = False,
    **options: Any,
) -> Any:
    """`read_point_cloud` for a file's content, which tells the format unless `format` does."""
    return open3d_files.read(LEGACY, bytes, format, remove_nan_points, remove_infinite_points, print_progress, options)


def write_point_cloud(
    filename: Target,
    pointcloud: Any,
    format: str = "auto",
    write_ascii: bool = False,
    compressed: bool = False,
    print_progress: bool = False,
    **options: Any,
) -> bool:
    """Save points, colours, normals and covariances, and return True.

    Replacing a file that holds something a legacy cloud cannot, such as intensity, is refused unless `drop` names it.
    """
    open3d_files.write(LEGACY, filename, pointcloud, format, write_ascii, compressed, print_progress, options)
    return True


def write_point_cloud_to_bytes(
    pointcloud: Any,
    format: str = "auto",
    write_ascii: bool = False,
    compressed: bool = False,
    print_progress: bool = False,
    **options: Any,
) -> bytes:
    """Return what `write_point_cloud` would save, as `.reno` unless `format` names another."""
    return open3d_files.to_bytes(LEGACY, pointcloud, format, write_ascii, compressed, print_progress, options)
