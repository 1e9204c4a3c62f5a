"""The helpers for Open3D's tensor clouds, named like `open3d.t`."""

from o3d_neuralpcc.t import io

__all__ = ["io"]
