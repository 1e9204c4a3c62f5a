"""Reads a sequence: any frame of a file, or each frame of a pipe as it arrives."""

import contextlib
import operator
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, overload

from numpy.typing import ArrayLike

from o3d_neuralpcc import files
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.container.stores import open_store
from o3d_neuralpcc.errors import DamagedFileError, DamageWarning, Error, OptionError, naming
from o3d_neuralpcc.options import Names, box_of, given, listed_names, workers_of


class NoSuchFrameError(OptionError, IndexError):
    """An index is beyond the frames."""


class IndexingError(OptionError, TypeError):
    """An index is no integer, or the frames come from a pipe. As a `TypeError`, it lets `list` do without a length."""


@dataclass(frozen=True)
class Frame:
    """A frame that may be lost."""

    number: int
    name: str
    _content: Cloud | DamagedFileError

    @property
    def error(self) -> DamagedFileError | None:
        """Why it is lost, if it is."""
        return self._content if isinstance(self._content, DamagedFileError) else None

    @property
    def cloud(self) -> Cloud:
        """Raises `error` if the frame is lost."""
        if isinstance(self._content, DamagedFileError):
            raise self._content
        return self._content


class _OpenFile:
    """What a sequence and its slices share. The file closes with the last of them."""

    def __init__(
        self, source: files.Source, fields: Names | None, bounds: ArrayLike | None, threads: int | None, options: Any
    ) -> None:
        from o3d_neuralpcc.sequences.decoder import SequenceDecoder

        self.name, self._told, self._is_used = files.name_of(source), 0, False
        with naming(self.name), contextlib.ExitStack() as stack:
            wanted = None if fields is None else listed_names("fields", fields)
            box, workers = None if bounds is None else box_of(bounds), workers_of(threads)
            self.store = open_store(stack.enter_context(files.opened(source)))
            self._decoder = SequenceDecoder(self.store, wanted, box, workers, given(options))
            self.close = weakref.finalize(self, stack.pop_all().close)
        self._warn()

    def frames(self, numbers: Iterable[int] | None) -> Iterator[Frame]:
        with naming(self.name):
            if self.store.count is None and self._is_used:
                raise OptionError("a pipe gives its frames once")
            self._is_used = True
            self._require_open()
            for number, content in self._decoder.decode(self.store.numbers() if numbers is None else numbers):
                if isinstance(content, DamagedFileError):
                    content.filename, self._told = self.name, len(self.store.damage)
                elif isinstance(content, Error):
                    raise content
                self._warn()
                yield Frame(number, self.store.name(number), content)
                self._require_open()
        self._warn()

    def _require_open(self) -> None:
        if not self.close.alive:
            raise OptionError("the sequence is closed; read inside the `with` block")

    def _warn(self) -> None:
        """Of the damage that no error has told of."""
        if news := self.store.damage[self._told :]:
            self._told += len(news)
            more = f" (and {len(news) - 1:,} more: see `damage`)" if len(news) > 1 else ""
            warnings.warn(f"{self.name or 'the data'}: {news[-1]}{more}", DamageWarning, stacklevel=4)


class SequenceReader(Sequence[Cloud]):
    """The frames of a `.reno` file as clouds, each decoded when it is asked for.

    A slice, or a list of numbers, gives a sequence of those frames. Iterating raises `DamagedFileError` at a lost
    frame, and after the last frame of a recording that was cut off. `frames` goes on past both.
    """

    def __init__(self, file: _OpenFile, numbers: Sequence[int] | None = None) -> None:
        self._file, self._chosen = file, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Cloud: ...
    @overload
    def __getitem__(self, index: slice | list[int]) -> "SequenceReader": ...
    def __getitem__(self, index: SupportsIndex | slice | list[int]) -> "Cloud | SequenceReader":
        if isinstance(index, slice):
            return SequenceReader(self._file, self._numbers[index])
        if isinstance(index, list):
            return SequenceReader(self._file, [self._number(each) for each in index])
        (frame,) = self._file.frames([self._number(index)])
        return frame.cloud

    def __iter__(self) -> Iterator[Cloud]:
        for frame in self.frames():
            yield frame.cloud
        self.require_end()

    def __enter__(self) -> "SequenceReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def frames(self) -> Iterator[Frame]:
        """Each frame with its number and name, lost ones included."""
        return self._file.frames(self._chosen)

    @property
    def names(self) -> list[str]:
        """Empty for a frame that has none."""
        return [self._file.store.name(number) for number in self._numbers]

    @property
    def is_pipe(self) -> bool:
        """If true it can only be iterated, once."""
        return self._file.store.count is None

    @property
    def is_cut(self) -> bool:
        """Whether the recording has no end, so that frames may be missing. Of a pipe, this is known once it is read."""
        return self._file.store.cut is not None

    @property
    def damage(self) -> list[str]:
        """The damaged bytes met so far. `info` checks them all."""
        return list(self._file.store.damage)

    def require_end(self) -> None:
        """Raise if the recording was cut off, unless this is a slice of it."""
        with naming(self._file.name):
            if self.is_cut and self._chosen is None:
                raise DamagedFileError(self._file.store.cut)

    def close(self) -> None:
        """Close the file, for its slices too, if it was opened from a path."""
        self._file.close()

    @property
    def _numbers(self) -> Sequence[int]:
        with naming(self._file.name):
            if self._file.store.count is None:
                raise IndexingError("a pipe has no length, names or indexing; iterate over it or over its `frames()`")
        return range(self._file.store.count) if self._chosen is None else self._chosen

    def _number(self, index: SupportsIndex) -> int:
        numbers = self._numbers
        with naming(self._file.name):
            try:
                return numbers[operator.index(index)]
            except IndexError:
                raise NoSuchFrameError(f"there is no frame {index} among {len(numbers):,}") from None
            except TypeError:
                raise IndexingError(f"frames are indexed by number, not by {index!r}") from None


def open_sequence(
    source: files.Source,
    *,
    fields: Names | None = None,
    bounds: ArrayLike | None = None,
    threads: int | None = None,
    **options: Any,
) -> SequenceReader:
    """Open a `.reno` path, open binary file, pipe or bytes. A single cloud is one frame. The options are `read`'s."""
    return SequenceReader(_OpenFile(source, fields, bounds, threads, options))
