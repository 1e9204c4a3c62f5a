"""Tells the metadata that would be missed from the bookkeeping, which is no loss."""

from collections.abc import Collection, Mapping
from typing import Any

from o3d_neuralpcc.registry import installed

OPEN3D_BOOKKEEPING = "open3d"

_PART_OF = {"face_attributes": "faces", "crs_unit": "crs"}


def metadata_losses(metadata: Mapping[str, Any], held: Collection[str] = ()) -> dict[str, str]:
    """The keys lost by a target that has a place only for those `held`, with the reasons.

    A key that is part of another, as `crs_unit` is of `crs`, goes with it unnamed, so that one `drop` allows both.
    """
    kept = {*held, OPEN3D_BOOKKEEPING, *(each.name for each in installed().formats.all())}
    lost = [key for key in metadata if key not in kept]
    return {key: "there is no place for it" for key in lost if _PART_OF.get(key) not in lost}
