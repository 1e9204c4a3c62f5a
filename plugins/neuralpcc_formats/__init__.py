"""File formats: KITTI and nuScenes scans, LAS and LAZ, PCD, PLY, text, and NumPy arrays."""

from collections.abc import Callable

from neuralpcc_formats.kitti import KittiFormat
from neuralpcc_formats.las import LasFormat
from neuralpcc_formats.numpy_files import NpyFormat, NpzFormat
from neuralpcc_formats.pcd import PcdFormat
from neuralpcc_formats.ply import PlyFormat
from neuralpcc_formats.text import TextFormat
from neuralpcc_formats.text.kinds import KINDS
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.hookspecs import hookimpl


@hookimpl
def register_formats(register: Callable[[FileFormat], None]) -> None:
    for file_format in (KittiFormat(), LasFormat(), PcdFormat(), PlyFormat(), NpyFormat(), NpzFormat()):
        register(file_format)
    for kind in KINDS:
        register(TextFormat(kind))
