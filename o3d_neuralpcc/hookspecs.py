"""The hooks through which a plugin registers what it offers. See `contracts` for what it registers.

A plugin is a module named by an entry point in the group `o3d_neuralpcc`. It is imported whenever the registry loads,
so it imports Numba, torch and the like only inside the methods that do the work.

    @hookimpl
    def register_geometry_codecs(register):
        register(MyCodec())
"""

from collections.abc import Callable

import pluggy

from o3d_neuralpcc.contracts import AttributeCodec, EntropyCoder, FileFormat, GeometryCodec

PROJECT = "o3d_neuralpcc"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def register_formats(register: Callable[[FileFormat], None]) -> None:
    """Call `register` with each file format."""


@hookspec
def register_geometry_codecs(register: Callable[[GeometryCodec], None]) -> None:
    """Call `register` with each geometry codec."""


@hookspec
def register_attribute_codecs(register: Callable[[AttributeCodec], None]) -> None:
    """Call `register` with each attribute codec."""


@hookspec
def register_entropy_coders(register: Callable[[EntropyCoder], None]) -> None:
    """Call `register` with each entropy coder."""
