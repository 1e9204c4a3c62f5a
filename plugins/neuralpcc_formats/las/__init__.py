"""The LAS and LAZ format. Its parts, and the libraries that they use, load on first use."""

from collections.abc import Collection, Mapping
from typing import Any, BinaryIO

from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.contracts import ChunkedFormat, RowReader, RowWriter

NAME = "las"
SIGNATURE = b"LASF"


class LasFormat(ChunkedFormat):
    """LAS 1.0 to 1.5 and LAZ, with every point format, extra bytes, VLRs and EVLRs. COPC is read as LAZ."""

    name = NAME
    suffixes = (".las", ".laz")
    needs_lattice = True

    def recognises(self, head: bytes) -> bool:
        return head.startswith(SIGNATURE)

    def fixed_fields(self) -> Collection[str]:
        from neuralpcc_formats.las.records import POINT_FORMATS, standard_slots

        return {name for point_format in POINT_FORMATS for name in standard_slots(point_format)}

    def meanings(self, cloud: Cloud) -> Mapping[str, str]:
        from neuralpcc_formats.las.plan import meanings

        return meanings(cloud)

    def losses(self, cloud: Cloud, name: str, **options: Any) -> Mapping[str, str]:
        from neuralpcc_formats.las.plan import losses

        return losses(cloud)

    def row_reader(self, file: BinaryIO, name: str, workers: Workers, **options: Any) -> RowReader:
        from neuralpcc_formats.las.reader import LasReader

        return LasReader(file, workers)

    def row_writer(self, first: Cloud, file: BinaryIO, name: str, workers: Workers, **options: Any) -> RowWriter:
        from neuralpcc_formats.las.writer import LasWriter

        return LasWriter(first, file, name.lower().endswith(".laz"), workers)
