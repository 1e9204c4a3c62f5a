"""NumPy's .npy and .npz files. Pickled arrays are refused."""

import contextlib
import math
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from tokenize import TokenError
from typing import IO, TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from neuralpcc_formats.bookkeeping import are_names, is_spelling, source_of
from neuralpcc_formats.checks import require_size, seems_transposed
from neuralpcc_formats.columns import KNOWN_SPELLINGS, Table, gather, in_source_order, numbered_columns, scatter
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import DamagedFileError, FormatError
from o3d_neuralpcc.limits import MOST_FIELDS, is_possible, require_at_most
from o3d_neuralpcc.metadata import metadata_losses

if TYPE_CHECKING:
    from zipfile import ZipInfo

LONGEST_HEADER = 2**18
UNNAMED_ARRAY = "arr_0"
MOST_EXPANSION = {0: 1, 8: 1032}
"""By the ZIP methods that NumPy writes: stored, and deflate."""


class NpyFormat(FileFormat):
    """One NumPy array: (N, 3), (N, 4), wider, or structured."""

    name = "npy"
    suffixes = (".npy",)

    def recognises(self, head: bytes) -> bool:
        return head.startswith(npy.MAGIC_PREFIX)

    def read(self, file: BinaryIO, name: str, **options: Any) -> Cloud:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        array = _read_array(file, size)
        if array.dtype.names is None:
            positions, attributes = _split_matrix(array)
            return Cloud(positions, attributes)
        if array.ndim != 1:
            raise FormatError(f"expected a structured array of the shape (N,), not {array.shape}")
        positions, attributes, spellings = gather({field: array[field] for field in array.dtype.names})
        source = {"order": list(array.dtype.names), "spellings": spellings}
        return Cloud(positions, attributes, metadata={self.name: source})

    def losses(self, cloud: Cloud, name: str, **options: Any) -> Mapping[str, str]:
        unnamed = {"": "a field needs a name"} if "" in cloud.attributes else {}
        return metadata_losses(cloud.metadata) | unnamed

    def write(self, cloud: Cloud, file: BinaryIO, name: str, **options: Any) -> None:
        source = _source(cloud, self.name)
        array = None if source else _join_matrix(cloud, 3 + len(cloud.attributes))
        if array is None:
            spellings = source.get("spellings", {POSITIONS: ["x", "y", "z"]})
            table = in_source_order(scatter(cloud, spellings), source.get("order", []))
            array = np.empty(len(cloud), [(field, values.dtype, values.shape[1:]) for field, values in table.items()])
            for field, values in table.items():
                array[field] = values
        npy.write_array(file, array, allow_pickle=False)


class NpzFormat(FileFormat):
    """A NumPy archive with one array for each field, such as `xyz` and `rgb`."""

    name = "npz"
    suffixes = (".npz",)
    write_options = ("compressed",)

    def recognises(self, head: bytes) -> bool:
        first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        return head.startswith(b"PK\x03\x04") and first_member.endswith(b".npy")

    def read(self, file: BinaryIO, name: str, **options: Any) -> Cloud:
        arrays, compressed = _read_archive(file)
        source: dict[str, Any] = {"order": list(arrays), "compressed": compressed}
        metadata: dict[str, Any] = {self.name: source}
        if "faces" in arrays and arrays["faces"].ndim == 2 and arrays["faces"].dtype.kind in "iu":
            metadata["faces"] = arrays.pop("faces")

        key = _key_of_points(arrays)
        matrix = arrays[key]
        if matrix.ndim == 2:
            arrays[key], columns = _split_matrix(matrix)
            if not columns.keys().isdisjoint(arrays):
                raise FormatError(f"the columns of {key!r} after z are named {list(columns)}, as other arrays are")
            arrays |= columns
            source["columns"] = matrix.shape[1]
        table = {field: values for field, values in arrays.items() if values.shape[:1] == matrix.shape[:1]}
        if len(table) < len(arrays):
            metadata["arrays"] = {field: values for field, values in arrays.items() if field not in table}
        if key == UNNAMED_ARRAY:
            table = {POSITIONS if field == key else field: values for field, values in table.items()}
        positions, attributes, source["spellings"] = gather(table)
        if key == UNNAMED_ARRAY:
            source["spellings"][POSITIONS] = [key]
        return Cloud(positions, attributes, metadata=metadata)

    def losses(self, cloud: Cloud, name: str, **options: Any) -> Mapping[str, str]:
        losses = metadata_losses(cloud.metadata, held=("faces", "arrays"))
        if not _are_arrays(cloud.metadata.get("arrays", {})):
            losses["arrays"] = "it holds only a dict of arrays with no objects"
            cloud = Cloud(cloud.positions, cloud.attributes, metadata={**cloud.metadata, "arrays": {}})
        others = _other_arrays(cloud)
        for field in cloud.attributes:
            if not _is_file_name(field) or field in others:
                losses[field] = "its arrays need different names, which must also serve as file names"
        if not all(_is_file_name(key) and key != POSITIONS for key in others):
            losses["arrays"] = "the names of its arrays must serve as file names"
        return losses

    def write(self, cloud: Cloud, file: BinaryIO, name: str, **options: Any) -> None:
        import zipfile

        source = _source(cloud, self.name)
        spellings = source.get("spellings", {})
        table = scatter(cloud, spellings)
        columns = source.get("columns", 3)
        if columns > 3 and (matrix := _join_matrix(cloud, columns)) is not None:
            table[next(iter(table))] = matrix
            table = {key: values for key, values in table.items() if key not in _matrix_attributes(columns)}
        compressed = options.get("compressed", source.get("compressed", False))
        with zipfile.ZipFile(file, "w") as archive:
            for key, values in in_source_order(_other_arrays(cloud) | table, source.get("order", [])).items():
                entry = zipfile.ZipInfo(f"{key}.npy")  # with a fixed date, so that equal clouds give equal bytes
                entry.compress_type = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
                with archive.open(entry, "w", force_zip64=True) as member:
                    npy.write_array(member, np.asarray(values), allow_pickle=False)


def _source(cloud: Cloud, format: str) -> Mapping[str, Any]:
    forms = {"order": are_names, "spellings": {str: is_spelling}, "columns": range(MOST_FIELDS + 1)}
    return source_of(cloud, format, compressed=bool, **forms)


@contextlib.contextmanager
def _reporting_damage(kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise DamagedFileError(f"it is cut short, damaged or not {kind}: {error}") from None


def _read_array(file: IO[bytes], size: int) -> np.ndarray:
    """Read a .npy file of `size` bytes, having checked its header's claim before anything is allocated."""
    with _reporting_damage("a NumPy array", ValueError, TypeError, SyntaxError, OverflowError, TokenError):
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file, max_header_size=LONGEST_HEADER)
        if dtype.hasobject:
            raise FormatError("it holds pickled Python objects, which are not safe to load: save plain arrays")
        require_size(file.tell() + math.prod(shape) * dtype.itemsize, size, "bytes")
        if not is_possible(dtype, shape):
            raise FormatError(f"an array with no values cannot have the shape {shape}")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False, max_header_size=LONGEST_HEADER)


def _read_archive(file: BinaryIO) -> tuple[Table, bool]:
    """The arrays by name, and whether they were compressed."""
    import zipfile

    arrays = {}
    errors = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)
    with _reporting_damage("a NumPy archive", *errors), zipfile.ZipFile(file) as archive:
        _check_entries(archive.infolist(), file.seek(0, os.SEEK_END))
        for entry in archive.infolist():
            with archive.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = _read_array(member, entry.file_size)
        return arrays, any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist())


def _check_entries(entries: Sequence["ZipInfo"], size: int) -> None:
    """That they claim no more than the file can hold, as entries that overlap do."""
    require_at_most(len(entries), MOST_FIELDS, "arrays")
    for entry in entries:
        if entry.compress_type not in MOST_EXPANSION:
            raise FormatError(f"{entry.filename!r} is compressed by the method {entry.compress_type}, not by deflate")
        if entry.header_offset < 0 or entry.file_size > MOST_EXPANSION[entry.compress_type] * entry.compress_size:
            raise DamagedFileError(f"{entry.filename!r} claims {entry.file_size:,} bytes that the archive cannot hold")
    if (claimed := sum(entry.compress_size for entry in entries)) > size:
        require_size(claimed, size, "bytes or more")


def _key_of_points(arrays: Table) -> str:
    """The array that holds the coordinates, or x if each has its own."""
    for spelling in (POSITIONS, *KNOWN_SPELLINGS[POSITIONS], UNNAMED_ARRAY):
        first, *others = spelling.split()
        for key, values in arrays.items():
            if key.lower() == first and values.ndim == (1 if others else 2):
                return key
    shapes = {key: values.shape for key, values in arrays.items()}
    raise FormatError(f"it has no coordinates: expected an (N, 3) array named positions, points or xyz, not {shapes}")


def _matrix_attributes(columns: int) -> list[str]:
    return ["intensity"] if columns == 4 else numbered_columns(range(3, columns))


def _split_matrix(matrix: np.ndarray) -> tuple[np.ndarray, Table]:
    if matrix.ndim != 2 or matrix.shape[1] < 3 or matrix.dtype.kind not in "iuf":
        raise FormatError(f"expected numbers of the shape (N, 3) or wider, not {matrix.dtype} of {matrix.shape}")
    if seems_transposed(*matrix.shape):
        raise FormatError(f"the shape {matrix.shape} seems to have a point in each column: save it transposed")
    require_at_most(matrix.shape[1], MOST_FIELDS, "columns")
    columns = {field: matrix[:, index].copy() for index, field in enumerate(_matrix_attributes(matrix.shape[1]), 3)}
    return np.ascontiguousarray(matrix[:, :3]), columns


def _join_matrix(cloud: Cloud, columns: int) -> np.ndarray | None:
    """Undo `_split_matrix`, if the cloud has those attributes, in the dtype of its positions."""
    parts = [cloud.positions]
    for field in _matrix_attributes(columns):
        values = cloud.attributes.get(field)
        if values is None or values.ndim != 1 or values.dtype != cloud.positions.dtype:
            return None
        parts.append(values)
    return np.column_stack(parts)


def _other_arrays(cloud: Cloud) -> Table:
    faces = {"faces": cloud.metadata["faces"]} if "faces" in cloud.metadata else {}
    return {**cloud.metadata.get("arrays", {}), **faces}


def _are_arrays(arrays: object) -> bool:
    try:
        return isinstance(arrays, Mapping) and not any(np.asarray(each).dtype.hasobject for each in arrays.values())
    except ValueError:  # lists of uneven lengths
        return False


def _is_file_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[^/\\]{1,200}", name) is not None and name.isprintable()
