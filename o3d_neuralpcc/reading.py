"""Reads a file of any format, whole or chunk by chunk."""

from collections.abc import Iterator
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import ArrayLike

from o3d_neuralpcc import formats
from o3d_neuralpcc.cloud import POSITIONS, Cloud, joined
from o3d_neuralpcc.container import schema
from o3d_neuralpcc.container.stores import only_cloud
from o3d_neuralpcc.contracts import ChunkedFormat, RowReader
from o3d_neuralpcc.errors import OptionError, naming
from o3d_neuralpcc.limits import require_memory, within_memory
from o3d_neuralpcc.options import Names, box_of, chosen_fields, given, require_taken, workers_of
from o3d_neuralpcc.pipeline.boxes import rows_inside


class _Points(Protocol):
    """The wanted fields of a file's points in the wanted box."""

    count: int
    """Of all the file's points."""
    is_divisible: bool
    """Whether its chunks take less memory than the whole, and together say all that it says."""

    def whole(self) -> Cloud: ...

    def chunks(self) -> Iterator[tuple[Cloud, int]]:
        """At least one cloud, each with the number of the file's points that have been passed."""


class Reader:
    """An open file. Iterating gives its points as clouds: at least one, which is empty only if there are no points."""

    def __init__(
        self,
        file: BinaryIO,
        name: str,
        *,
        format: str | None = None,
        fields: Names | None = None,
        bounds: ArrayLike | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        box, workers, options = None if bounds is None else box_of(bounds), workers_of(threads), given(options)
        foreign = formats.format_to_read(file, name, format)
        self._file, self._name, self._is_used = file, name, False
        self._points: _Points
        if foreign is None:
            from o3d_neuralpcc.pipeline.decoder import ContainerDecoder

            self._points = ContainerDecoder(only_cloud(file), fields, box, workers, options)
        else:
            require_taken(options, foreign.read_options, f"the reader of {foreign.name} files")
            name = formats.name_for(foreign, name, format)
            with within_memory():
                if isinstance(foreign, ChunkedFormat):
                    self._points = _Rows(foreign.row_reader(file, name, workers, **options), fields, box)
                else:
                    self._points = _Loaded(foreign.read(file, name, **options), fields, box)
        self.count = self._points.count
        """The number of points in the file, inside `bounds` or not."""
        self.passed = 0
        """How many of those have been read or skipped."""

    def __iter__(self) -> Iterator[Cloud]:
        with naming(self._name), within_memory():
            self._use()
            is_first = True
            for chunk, self.passed in self._points.chunks():  # noqa: B020 (the loop does not change `_points`)
                if len(chunk) or (is_first and self.passed == self.count):
                    is_first = False
                    yield chunk

    def read(self) -> Cloud:
        """All the points as one cloud."""
        with naming(self._name), within_memory():
            self._use()
            cloud, self.passed = self._points.whole(), self.count
        return cloud

    @property
    def is_large(self) -> bool:
        """Whether it is better converted in chunks than whole."""
        return self._points.is_divisible and self.count > schema.MOST_CHUNK_ROWS

    def _use(self) -> None:
        if self._is_used:
            raise OptionError("a reader gives its points once; open the file again")
        if getattr(self._file, "closed", False):
            raise OptionError("the file is closed; read inside the `with` block")
        self._is_used = True


class _Loaded:
    is_divisible = False

    def __init__(self, cloud: Cloud, fields: Names | None, box: np.ndarray | None) -> None:
        cloud.attributes = {field: cloud.attributes[field] for field in chosen_fields(fields, cloud.attributes)}
        self.count, self._cloud = len(cloud), _inside(cloud, box)

    def whole(self) -> Cloud:
        return self._cloud

    def chunks(self) -> Iterator[tuple[Cloud, int]]:
        yield self._cloud, self.count


class _Rows:
    is_divisible = True

    def __init__(self, reader: RowReader, fields: Names | None, box: np.ndarray | None) -> None:
        empty = reader.read(0)
        self.count, self._reader, self._box = reader.count, reader, box
        self._fields, self._header = chosen_fields(fields, empty.attributes), schema.Header.of(empty)
        self._chunk_rows = self._header.chunk_rows

    def whole(self) -> Cloud:
        if self._box is None:
            layouts = (self._header.layouts[name] for name in (POSITIONS, *self._fields))
            require_memory(self.count, schema.row_bytes(layouts))
            return self._reader.read(self.count, self._fields)
        return joined([chunk for chunk, _ in self.chunks()])

    def chunks(self) -> Iterator[tuple[Cloud, int]]:
        for start in range(0, max(self.count, 1), self._chunk_rows):
            chunk = self._reader.read(self._chunk_rows, self._fields)
            yield _inside(chunk, self._box), start + len(chunk)


def _inside(cloud: Cloud, box: np.ndarray | None) -> Cloud:
    return cloud if box is None else cloud[rows_inside(cloud.positions, box)]
