"""The plain codecs: byte planes and zstd, with no model. They take any data, so no field is left without a codec."""

from collections.abc import Callable

from neuralpcc_plain.codecs import PlainAttributes, PlainGeometry
from o3d_neuralpcc import hookimpl
from o3d_neuralpcc.contracts import AttributeCodec, GeometryCodec


@hookimpl
def register_geometry_codecs(register: Callable[[GeometryCodec], None]) -> None:
    register(PlainGeometry())


@hookimpl
def register_attribute_codecs(register: Callable[[AttributeCodec], None]) -> None:
    register(PlainAttributes())
