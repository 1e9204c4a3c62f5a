"""File formats: KITTI and nuScenes scans, LAS and LAZ, PCD, PLY, and NumPy arrays."""

from collections.abc import Callable

from neuralpcc_formats.kitti import KittiFormat
from neuralpcc_formats.las import LasFormat
from neuralpcc_formats.numpy_files import NpyFormat, NpzFormat
from neuralpcc_formats.pcd import PcdFormat
from neuralpcc_formats.ply import PlyFormat
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.hookspecs import hookimpl


@hookimpl
def register_formats(register: Callable[[FileFormat], None]) -> None:
    for file_format in (KittiFormat(), LasFormat(), PcdFormat(), PlyFormat(), NpyFormat(), NpzFormat()):
        register(file_format)
