"""Writes a sequence, from frames at hand or as they arrive."""

import contextlib
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from o3d_neuralpcc import files, formats
from o3d_neuralpcc.cloud import Cloud, as_cloud
from o3d_neuralpcc.container.frames import Extent, pack_ending
from o3d_neuralpcc.errors import OptionError, naming, naming_frame
from o3d_neuralpcc.options import listed_names, prepare, workers_of
from o3d_neuralpcc.sequences.fields import for_fields
from o3d_neuralpcc.sequences.folders import FrameFolder
from o3d_neuralpcc.sequences.reader import SequenceReader

if TYPE_CHECKING:
    from o3d_neuralpcc.sequences.encoder import SourceFrame

DEFAULT_GOP = 16

Points = Cloud | ArrayLike


class SequenceWriter:
    """Takes frames in turn. Each is in the target when its `write` returns."""

    def __init__(
        self,
        append: Callable[[bytes], None],
        name: str,
        *,
        gop: int | None = None,
        on_frame: Callable[[int], None] = lambda points: None,
        **options: Any,
    ) -> None:
        from o3d_neuralpcc.sequences.encoder import SequenceEncoder

        if gop is not None and not (isinstance(gop, numbers.Integral) and gop >= 1):
            raise OptionError(f"gop must be a positive integer, not {gop!r}")
        self._append, self._name, self._on_frame = append, name, on_frame
        listed = {key: listed_names(key, options[key]) for key in ("fields", "drop") if options.get(key) is not None}
        self._options = options | listed  # an iterator would serve one frame only
        self._encoder, self._workers = SequenceEncoder(int(gop or DEFAULT_GOP)), workers_of(options.get("threads"))
        self._extents: list[Extent] = []
        self._first_with_points: int | None = None
        self._is_open = True

    @property
    def count(self) -> int:
        """The number of frames written."""
        return len(self._extents)

    def write(self, cloud: Points, name: str | None = None) -> None:
        """Append a frame. Its arrays may be reused afterwards."""
        self.write_all([cloud], [name])

    def write_all(self, clouds: Sequence[Points], names: Sequence[str | None] | None = None) -> None:
        """Append frames that are at hand, which lets codecs look ahead and threads share the frames."""
        first = self.count

        def load(number: int) -> "SourceFrame":
            return self._prepare(number, None if names is None else names[number - first], clouds[number - first])

        with naming(self._name):
            self._require_open()
            if names is not None and len(names) != len(clouds):
                raise OptionError(f"there are {len(names):,} names for {len(clouds):,} frames")
            for frame, packets in self._encoder.encode(range(first, first + len(clouds)), load):
                self._is_open, start = False, self._extents[-1].end if self._extents else 0
                self._append(packets)
                self._extents.append(Extent(start, start + len(packets), frame.name))
                self._is_open = True
                self._on_frame(len(frame.cloud))

    def finish(self) -> None:
        self._require_open()
        if not self._extents:
            raise OptionError("no frame was written")
        self._is_open = False
        self._append(pack_ending(self._extents))

    def _prepare(self, number: int, name: str | None, points: Points) -> "SourceFrame":
        from o3d_neuralpcc.sequences.encoder import SourceFrame

        if not isinstance(name, str | None):
            raise OptionError(f"a frame's name must be text, not {name!r}")
        with naming_frame(number, name or ""):
            cloud = as_cloud(points)
            if self._first_with_points is None and len(cloud):
                self._first_with_points = number
            is_strict = number == self._first_with_points  # which shows up a misspelt field
            cloud, options = prepare(
                cloud, **(self._options if is_strict else for_fields(self._options, cloud.attributes))
            )
        return SourceFrame(number, name or "", cloud, replace(options, workers=self._workers))

    def _require_open(self) -> None:
        if not self._is_open:
            raise OptionError("the writer is closed, or an earlier write failed")


def open_sequence_writer(target: files.Target, **options: Any) -> contextlib.AbstractContextManager[SequenceWriter]:
    """Open a `.reno` sequence to `write` frames to as they arrive. The options are those of `write_sequence`.

    A path is replaced once the first frame is written. If the block raises after that, the finished frames stay.
    """
    return _open_writer(target, False, options)


def write_sequence(
    target: files.Target,
    clouds: Iterable[Points] | str | os.PathLike[str],
    *,
    names: Iterable[str | None] | None = None,
    gop: int | None = None,
    **options: Any,
) -> None:
    """Write clouds as the frames of one `.reno` file: from a list, an open sequence, a generator or a folder's path.

    `names` has one for each frame; a folder or a sequence brings its own. `gop` is the most frames, 16 by default,
    that share a codec's state. Other options are those of `encode`, and apply to each frame.
    """
    with naming(files.name_of(target)):
        if isinstance(clouds, str | os.PathLike):
            clouds = FrameFolder(Path(clouds), output=Path(files.name_of(target)))
        is_one_cloud = isinstance(clouds, np.ndarray) and clouds.ndim < 3
        if is_one_cloud or isinstance(clouds, Mapping) or not isinstance(clouds, Iterable):
            raise OptionError(f"expected a list or a generator of clouds, not one {type(clouds).__name__}")
        if not isinstance(names, Iterable | None) or isinstance(names, str):
            raise OptionError(f"names must have one name for each frame, not be {names!r}")
    if isinstance(clouds, Sequence) and not (isinstance(clouds, SequenceReader) and clouds.is_pipe):
        if names is None and isinstance(clouds, FrameFolder | SequenceReader):
            names = clouds.names
        # These frames can be written again after a failure, so an existing file is kept until the new one is whole.
        with _open_writer(target, Path(files.name_of(target)).is_file(), {"gop": gop, **options}) as writer:
            writer.write_all(clouds, None if names is None else list(names))
            if isinstance(clouds, SequenceReader):
                clouds.require_end()
    else:
        with open_sequence_writer(target, gop=gop, **options) as writer:
            for cloud, name in _named(clouds, names):
                writer.write(cloud, name)


@contextlib.contextmanager
def _open_writer(target: files.Target, atomic: bool, options: Mapping[str, Any]) -> Iterator[SequenceWriter]:
    name = files.name_of(target)
    with naming(name):
        if foreign := formats.format_by_suffix(name):
            raise OptionError(f"a sequence is a .{formats.NATIVE} file, and {foreign.name} files hold one cloud")
    with files.recording(target, atomic) as append:
        writer = SequenceWriter(append, name, **options)
        yield writer
        writer.finish()


def _named(clouds: Iterable[Points], names: Iterable[str | None] | None) -> Iterator[tuple[Points, str | None]]:
    if names is None and isinstance(clouds, SequenceReader):
        yield from ((frame.cloud, frame.name) for frame in clouds.frames())
        clouds.require_end()
        return
    remaining = iter(() if names is None else names)
    for number, cloud in enumerate(clouds):
        try:
            yield cloud, None if names is None else next(remaining)
        except StopIteration:
            raise OptionError(f"there is no name for frame {number:,}") from None
