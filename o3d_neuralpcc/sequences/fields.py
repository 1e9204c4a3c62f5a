"""Options that name fields, in a sequence whose frames need not all have them."""

from collections.abc import Collection, Mapping
from typing import Any

from o3d_neuralpcc.options import COLORS, listed_names


def for_fields(options: Mapping[str, Any], attributes: Collection[str]) -> dict[str, Any]:
    """The options, without what `fields`, `color` and `codecs` say of attributes that a frame lacks."""
    narrowed = dict(options)
    if options.get("fields") is not None:
        narrowed["fields"] = [name for name in listed_names("fields", options["fields"]) if name in attributes]
    if isinstance(options.get("codecs"), Mapping):
        narrowed["codecs"] = {name: codec for name, codec in options["codecs"].items() if name in attributes}
    if COLORS not in attributes:
        narrowed.pop("color", None)
    return narrowed
