"""Writes a file of any format, whole or chunk by chunk."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from o3d_neuralpcc import formats
from o3d_neuralpcc.cloud import Cloud, as_cloud, joined
from o3d_neuralpcc.container.schema import Header, Layout
from o3d_neuralpcc.contracts import ChunkedFormat, FileFormat, RowWriter
from o3d_neuralpcc.errors import LossError, OptionError, naming
from o3d_neuralpcc.options import Options, prepare


class Writer:
    """Takes a file's points in turn. It holds them back until they are too many for one chunk, and then streams."""

    def __init__(self, file: BinaryIO, name: str, foreign: FileFormat | None, format: str | None, **options: Any):
        self._file, self._name, self._foreign, self._given = file, name, foreign, options
        self._plugin_name = formats.name_for(foreign, name, format) if foreign else name
        self._held: list[Cloud] = []
        self._header: Header | None = None
        self._metadata: dict[str, Any] = {}
        self._meanings: dict[str, str] = {}
        self._stream: RowWriter | None = None
        self._is_open = True
        self.count = 0
        """The number of points given so far."""

    def write(self, cloud: Cloud | ArrayLike, *, shared: bool = True) -> None:
        """Append points with the fields, dtypes, lattice and CRS of the first.

        The arrays may be reused afterwards. `shared=False` promises that they are not, which saves a copy.
        """
        with naming(self._name):
            if not self._is_open:
                raise OptionError("the writer is closed, or an earlier write failed")
            checked, self._options = prepare(as_cloud(cloud), **self._given)
            is_first, header = self._header is None, Header.of(checked)
            if not is_first and header != self._header:
                raise OptionError(f"each cloud needs the first one's fields and lattice: {self._difference(header)}")
            for key in () if is_first else ("crs", "scales"):
                if not np.array_equal(checked.metadata.get(key, ()), self._metadata.get(key, ())):
                    raise OptionError(f"each cloud needs the first one's metadata[{key!r}]: a file has only one")
            meanings = formats.meanings(checked)
            for field, meaning in meanings.items():
                if (earlier := self._meanings.get(field, meaning)) != meaning:
                    raise OptionError(f"{field!r} is {meaning} here and {earlier} before: a file has only one kind")
            self._meanings |= meanings
            self._is_open, self._header = False, header
            self._held.append(_copied(checked) if shared else checked)
            self.count += len(checked)
            if not is_first:  # row numbers are true of one cloud only
                for each in (self._held[0], self._held[-1]):
                    each.metadata = self._options.without_row_numbers(each.metadata)
            self._metadata = self._held[-1].metadata
            if not is_first and self.count > header.most_chunk_rows:
                self._flush()
            self._is_open = True

    def finish(self) -> None:
        if not self._is_open:
            raise OptionError("an earlier write failed")
        if self._header is None:
            raise OptionError("no cloud was written; for a file with no points, write an empty one")
        self._is_open = False
        if self._stream:
            self._stream.finish(self._metadata)
        elif self._foreign:
            _ForeignWriter(self._foreign, self._file, self._plugin_name, self._options).write_whole(joined(self._held))
        else:
            from o3d_neuralpcc.pipeline.encoder import write_container

            write_container(self._file, joined(self._held), self._options)

    def _flush(self) -> None:
        self._stream = self._stream or self._open_stream()
        if self._stream:
            for cloud in filter(len, self._held):
                self._stream.write(cloud)
            self._held = []

    def _open_stream(self) -> RowWriter | None:
        """None where the format needs all points at once."""
        foreign, lattice = self._foreign, self._held[0].lattice
        if foreign is None:
            from o3d_neuralpcc.pipeline.streaming import StreamEncoder

            return StreamEncoder(self._file, self._options)
        if isinstance(foreign, ChunkedFormat) and (lattice or not foreign.needs_lattice):
            return _ForeignWriter(foreign, self._file, self._plugin_name, self._options)
        return None

    def _difference(self, header: Header) -> str:
        assert self._header is not None
        first = self._header.layouts
        for name in {**first, **header.layouts}:
            if first.get(name) != header.layouts.get(name):
                return f"{name!r} differs ({_layout(header.layouts.get(name))}, not {_layout(first.get(name))})"
        return f"the lattice differs ({header.lattice}, not {self._header.lattice}); set it to the first one's"


class _ForeignWriter:
    """Applies the common options for a plugin's format."""

    def __init__(self, format: FileFormat, file: BinaryIO, name: str, options: Options) -> None:
        self._format, self._file, self._name, self._options = format, file, name, options
        self._rows: RowWriter | None = None
        self._fields: list[str] = []

    def write_whole(self, cloud: Cloud) -> None:
        if isinstance(self._format, ChunkedFormat):
            self.write(cloud)
            self.finish(cloud.metadata)
        else:
            self._format.write(self._fitted(cloud), self._file, self._name, **self._options.extra)

    def write(self, cloud: Cloud) -> None:
        assert isinstance(self._format, ChunkedFormat)
        cloud, options = self._fitted(cloud), self._options
        if self._rows is None:
            self._rows = self._format.row_writer(cloud, self._file, self._name, options.workers, **options.extra)
            self._fields = list(cloud.attributes)
        if changed := sorted(cloud.attributes.keys() ^ self._fields):
            raise LossError(f"only some of the points' {changed[0]!r} fit the format; leave it out with `fields`")
        self._rows.write(cloud)

    def finish(self, metadata: Mapping[str, Any]) -> None:
        assert self._rows is not None
        self._rows.finish(metadata)

    def _fitted(self, cloud: Cloud) -> Cloud:
        return formats.fitted_to(self._format, self._name, cloud, self._options)


def _layout(layout: Layout | None) -> str:
    return "absent" if layout is None else " x ".join(map(str, (*layout[1], layout[0])))


def _copied(cloud: Cloud) -> Cloud:
    attributes = {name: values.copy() for name, values in cloud.attributes.items()}
    return Cloud(cloud.positions.copy(), attributes, cloud.lattice, cloud.metadata)
