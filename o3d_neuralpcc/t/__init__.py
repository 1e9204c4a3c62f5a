"""The helpers for Open3D's tensor clouds, named like `open3d.t`."""

from . import io

__all__ = ["io"]
