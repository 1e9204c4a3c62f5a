"""Text files with a point on each line. The reader and writer load on first use."""

from collections.abc import Collection, Mapping
from typing import Any, BinaryIO

from neuralpcc_formats.text.kinds import Kind
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import OptionError


class TextFormat(FileFormat):
    """Text with a point on each line."""

    read_options = ("names", "decimal", "encoding")
    write_options = ("ascii",)

    def __init__(self, kind: Kind) -> None:
        self.name, self.suffixes, self._kind = kind.name, (f".{kind.name}", *kind.other_suffixes), kind
        self.__doc__ = kind.description

    def fixed_fields(self) -> Collection[str]:
        return self._kind.fillers

    def read(self, file: BinaryIO, name: str, **options: Any) -> Cloud:
        from neuralpcc_formats.text.reader import read_cloud

        return read_cloud(self._kind, file, name, **options)

    def losses(self, cloud: Cloud, name: str, **options: Any) -> Mapping[str, str]:
        from neuralpcc_formats.text.writer import plan

        return plan(self._kind, cloud).losses

    def write(self, cloud: Cloud, file: BinaryIO, name: str, **options: Any) -> None:
        from neuralpcc_formats.text.writer import write_cloud

        if not options.get("ascii", True):
            raise OptionError(f"{self.name} files are always text")
        write_cloud(self._kind, cloud, file)
