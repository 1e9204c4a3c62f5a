"""The PLY format. Its reader and writer load on first use."""

import re
from collections.abc import Mapping
from typing import Any, BinaryIO

from neuralpcc_formats.checks import content
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import FormatError

FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?ply[ \t]*(?:\r\n|\r|\n)")


class PlyFormat(FileFormat):
    """PLY, in ASCII and both byte orders, with every property and element."""

    name = "ply"
    suffixes = (".ply",)
    write_options = ("ascii", "big_endian")

    def recognises(self, head: bytes) -> bool:
        return FIRST_LINE.match(head) is not None

    def read(self, file: BinaryIO, name: str, **options: Any) -> Cloud:
        from neuralpcc_formats.ply.reader import read_cloud

        data = content(file)
        start = FIRST_LINE.match(data)
        if not start:
            raise FormatError(f"a PLY file starts with the line 'ply', not {data[:16]!r}")
        return read_cloud(data, start)

    def losses(self, cloud: Cloud, name: str, **options: Any) -> Mapping[str, str]:
        from neuralpcc_formats.ply.writer import losses

        return losses(cloud)

    def write(self, cloud: Cloud, file: BinaryIO, name: str, **options: Any) -> None:
        from neuralpcc_formats.ply.writer import write_cloud

        write_cloud(cloud, file, options.get("ascii"), options.get("big_endian"))
