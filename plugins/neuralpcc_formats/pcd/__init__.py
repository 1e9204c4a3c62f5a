"""The Point Cloud Library's PCD format. Its reader and writer load on first use."""

import re
from collections.abc import Mapping
from typing import Any, BinaryIO

from neuralpcc_formats.checks import content
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.contracts import FileFormat

START = re.compile(rb"(?:\xef\xbb\xbf)?(?:# \.PCD v|(?:#[^\n]*\n|\s)*(?:VERSION[ \t]+\S+\s+)?FIELDS[ \t][^\n]*\nSIZE)")


class PcdFormat(FileFormat):
    """PCD, in ASCII, binary and compressed, with every field."""

    name = "pcd"
    suffixes = (".pcd",)
    write_options = ("ascii", "compressed")

    def recognises(self, head: bytes) -> bool:
        return START.match(head) is not None

    def read(self, file: BinaryIO, name: str, **options: Any) -> Cloud:
        from neuralpcc_formats.pcd.reader import read_cloud

        return read_cloud(content(file))

    def losses(self, cloud: Cloud, name: str, **options: Any) -> Mapping[str, str]:
        from neuralpcc_formats.pcd import writer

        return writer.losses(cloud)

    def write(self, cloud: Cloud, file: BinaryIO, name: str, **options: Any) -> None:
        from neuralpcc_formats.pcd import writer

        writer.write_cloud(cloud, file, **options)
