"""Deals the options of a conversion to its reader and its writer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from o3d_neuralpcc.contracts import Codec, FileFormat
from o3d_neuralpcc.options import given, listed_names, require_taken
from o3d_neuralpcc.registry import installed

MODEL_OPTIONS = ("weights", "color_weights")
DECODING_OPTIONS = (*MODEL_OPTIONS, "entropy_coder", "effort", "device")
"""They go to each side that runs codecs. If neither does, the writer refuses them."""

_SELECTION = ("fields", "bounds")


@dataclass(frozen=True)
class Sides:
    """Wherever a format is given, None stands for `.reno`."""

    reading: Mapping[str, Any]
    writing: Mapping[str, Any]

    @staticmethod
    def of(
        sources: Collection[FileFormat | None],
        target: FileFormat | None,
        *,
        read_options: Mapping[str, Any] | None = None,
        write_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> "Sides":
        """An option that a source's format takes is for reading, and any other for writing, unless its side is said."""
        options, read_options = given(options), given(read_options or {})
        options |= {name: listed_names(name, options[name]) for name in ("fields", "drop") if name in options}
        require_taken(read_options, [name for source in sources for name in _read_by(source)], "the input's reader")
        only_read = {*_SELECTION, *(name for source in sources if source for name in source.read_options)}
        decoding = DECODING_OPTIONS if None in sources else ()
        reading = {name: value for name, value in options.items() if name in (*only_read, *decoding, "threads")}
        only_read.update(decoding if target else ())
        writing = {name: value for name, value in options.items() if name not in only_read}
        return Sides(reading | read_options, writing | given(write_options or {}))

    def reading_of(self, source: FileFormat | None) -> dict[str, Any]:
        """Among sources of several formats, each gets the options that it takes."""
        taken = (*_SELECTION, "threads", *_read_by(source))
        return {name: value for name, value in self.reading.items() if name in taken}

    def reading_back(self, target: FileFormat | None) -> dict[str, Any]:
        """What reading the result needs, such as the `weights` or `columns` that it was written with."""
        taken = ("threads", *(target.read_options if target else DECODING_OPTIONS))
        return {name: value for name, value in self.writing.items() if name in taken}

    def on_threads(self, threads: int) -> "Sides":
        return Sides({**self.reading, "threads": threads}, {**self.writing, "threads": threads})


def _read_by(source: FileFormat | None) -> Collection[str]:
    if source:
        return source.read_options
    codecs: list[Codec] = [*installed().geometry_codecs.all(), *installed().attribute_codecs.all()]
    return [*DECODING_OPTIONS, *(name for codec in codecs for name in codec.options)]
