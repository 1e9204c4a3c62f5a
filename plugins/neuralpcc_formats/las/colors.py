"""LAS colours have 16 bits, and other programs show anything less as black."""

import numpy as np

from neuralpcc_formats.exact import holds_exactly
from neuralpcc_formats.las.envelope import Envelope
from neuralpcc_formats.las.records import slots_of, standard_slots
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.errors import LossError

WIDENING = 257
"""It takes 255 to 65,535, and leaves the level in both bytes."""


def has_byte_colors(cloud: Cloud, source: Envelope) -> bool:
    """Whether its colours are 8-bit levels that are bound for the RGB fields. As uint16 they are stored as they are."""
    colors = cloud.attributes.get("colors", np.empty(0))
    if colors.dtype.kind not in "iu" or colors.dtype == np.uint16 or colors.shape[1:] != (3,):
        return False
    return "colors_" not in slots_of(source) and holds_exactly(np.uint8, colors)


def with_visible_colors(cloud: Cloud) -> Cloud:
    """Colours from 0 to 1 go into extra bytes, so the RGB fields get their 16-bit levels for other programs to show."""
    colors = cloud.attributes.get("colors", np.empty(0))
    if colors.dtype.kind != "f" or colors.shape[1:] != (3,) or not ((colors >= 0) & (colors <= 1)).all():
        return cloud
    if "colors_" in cloud.attributes or standard_slots(2)["colors"].holds(colors):
        return cloud
    levels = np.rint(colors.astype(np.float64) * 65535).astype(np.uint16)
    return Cloud(cloud.positions, {**cloud.attributes, "colors_": levels}, cloud.lattice, cloud.metadata)


def with_widened_colors(cloud: Cloud) -> Cloud:
    if not holds_exactly(np.uint8, colors := cloud.attributes["colors"]):
        raise LossError("'colors' goes beyond the 8 bits of the first points' colours; give all points uint16 colours")
    attributes = {**cloud.attributes, "colors": colors.astype(np.uint16) * np.uint16(WIDENING)}
    return Cloud(cloud.positions, attributes, cloud.lattice, cloud.metadata)


def are_widened(colors: np.ndarray) -> bool:
    return colors.dtype.kind in "iuf" and not (colors % np.uint16(WIDENING)).any()
