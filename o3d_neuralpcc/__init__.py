"""Neural point cloud compression for Open3D, in real time on a CPU."""

from o3d_neuralpcc.cloud import Cloud, Lattice
from o3d_neuralpcc.errors import DamagedFileError, Error, FormatError, LossError, LossWarning, OptionError, PluginError
from o3d_neuralpcc.hookspecs import hookimpl

__all__ = [
    "Cloud",
    "DamagedFileError",
    "Error",
    "FormatError",
    "Lattice",
    "LossError",
    "LossWarning",
    "OptionError",
    "PluginError",
    "hookimpl",
]
