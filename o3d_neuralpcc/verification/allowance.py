"""The loss that a conversion's options ask for."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.contracts import AttributeCodec, FileFormat
from o3d_neuralpcc.errors import Error
from o3d_neuralpcc.options import COLORS, given, listed_names
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.summary import StreamSummary


class VerificationError(Error):
    """A result cannot be read back, or differs from its source by more than the options allow."""

    @staticmethod
    def of(difference: str) -> "VerificationError":
        return VerificationError(f"verification failed: {difference}")


@dataclass(frozen=True, kw_only=True)
class Allowance:
    is_native: bool
    """`.reno` keeps dtypes and bits. Other formats keep values."""
    reach: float = 0
    """How far a point may move."""
    merged_reach: float = 0
    """How far a point that was merged away may be from the nearest one left."""
    snaps: bool = False
    """Whether the format has a lattice, which takes away the rounding errors of float64."""
    keep_order: bool = True
    merge: bool = False
    drop: Collection[str] = ()
    lossy: Collection[str] = ()
    """The fields given to a lossy codec, which promises no bound."""

    @staticmethod
    def of(options: Mapping[str, Any], format: FileFormat | None, streams: Sequence[StreamSummary]) -> "Allowance":
        """From the options of `write`, and the result's format or, for `.reno`, its streams."""
        registry, coded = installed(), [(each.fields, each.codec.name) for each in streams if each.codec]
        reach = math.hypot(*np.broadcast_to(np.asarray(options.get("precision", 0), np.float64), 3)) / 2
        leaves_grid = any(registry.geometry_codecs.find(name).quantises for kept, name in coded if POSITIONS in kept)
        named = given({COLORS: options.get("color"), **options.get("codecs", {})})
        return Allowance(
            is_native=format is None,
            snaps=format is not None and format.needs_lattice,
            reach=reach,
            # Off the grid, the point that stays may be in the cell's far corner, and move on from there.
            merged_reach=3 * reach if leaves_grid else reach,
            keep_order=bool(options.get("keep_order", True) and not options.get("merge")),
            merge=bool(options.get("merge")),
            drop=listed_names("drop", options.get("drop", ())),
            lossy={
                field
                for fields, name in coded
                if POSITIONS not in fields and is_lossy(codec := registry.attribute_codecs.find(name))
                for field in fields
                if field in named or options.keys() & codec.options
            },
        )

    @property
    def keeps_rows(self) -> bool:
        """Whether row i of the source is row i of the result. Only codecs reorder."""
        return self.keep_order or not (self.is_native or self.merge)

    def may_drop(self, name: str) -> bool:
        return name in self.drop or "all" in self.drop


def is_lossy(codec: AttributeCodec) -> bool:
    return codec.yields_to_lossless or "color_quality" in codec.options
