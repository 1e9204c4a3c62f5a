"""From a PCD file's fields to a cloud."""

from typing import Any

from neuralpcc_formats.columns import Table, gather, unused_name
from neuralpcc_formats.levels import without_levels
from neuralpcc_formats.notes import Note, restored
from neuralpcc_formats.pcd.body import read_body
from neuralpcc_formats.pcd.header import NO_VIEWPOINT, PADDING, parse_header
from neuralpcc_formats.pcd.packing import LEVELLED_TYPES, unpacked
from o3d_neuralpcc.cloud import Cloud


def read_cloud(data: bytes) -> Cloud:
    header, offset = parse_header(data)
    notes = [note for note in map(Note.parse, header.comments) if note]
    table, spare = unpacked(read_body(header, data, offset), skipped={note.stem for note in notes})
    table = restored(table, notes)
    positions, attributes, spellings = gather(_with_scalar_coordinates(without_levels(table, LEVELLED_TYPES)))

    metadata: dict[str, Any] = {"width": header.width, "height": header.height} if header.height > 1 else {}
    if header.viewpoint != NO_VIEWPOINT:
        metadata["viewpoint"] = list(header.viewpoint)
    metadata["pcd"] = {
        "encoding": header.encoding,
        "comments": [comment for comment in header.comments if not Note.parse(comment)],
        "types": {each.name: each.type for each in header.fields if each.name != PADDING},
        "spellings": spellings,
        "spare_byte": spare,
    }
    return Cloud(positions, attributes, metadata=metadata)


def _with_scalar_coordinates(table: Table) -> Table:
    """Of a coordinate with several values the first counts, as in Open3D. The others become an attribute."""
    for axis in "xyz":
        if axis in table and table[axis].ndim == 2:
            table = table | {axis: table[axis][:, 0], unused_name(f"{axis}_rest", table): table[axis][:, 1:]}
    return table
