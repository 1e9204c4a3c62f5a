"""KITTI and nuScenes scans: rows of little-endian float32, with no header."""

import math
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from neuralpcc_formats.bookkeeping import source_of
from neuralpcc_formats.columns import numbered_columns
from neuralpcc_formats.exact import holds_exactly
from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.errors import DamagedFileError, FormatError, OptionError
from o3d_neuralpcc.metadata import metadata_losses

VALUE = np.dtype("<f4")
KITTI_COLUMNS, NUSCENES_COLUMNS, MOST_COLUMNS = 4, 5, 1024
NUSCENES_SUFFIX = ".pcd.bin"
OTHER_USUAL_COLUMNS = (3, 5, 6, 7)
SAMPLED_VALUES = 8400
FEWEST_VALUES_TO_JUDGE = 60


class KittiFormat(FileFormat):
    """KITTI scans (x, y, z, intensity) and nuScenes scans (those and ring), as float32."""

    name = "kitti"
    suffixes = (".bin", NUSCENES_SUFFIX)
    read_options = write_options = ("columns",)
    position_dtype = VALUE

    def read(self, file: BinaryIO, name: str, **options: Any) -> Cloud:
        data = file.read()
        values = np.frombuffer(data, VALUE, len(data) // VALUE.itemsize)
        columns = _stated_columns(name, options)
        if columns is None:
            columns = KITTI_COLUMNS
            if likelier := _likelier_columns(values):
                raise FormatError(
                    f"its values look like rows of {likelier} columns, not KITTI's {columns}: "
                    f"say which with columns={likelier} (--columns {likelier})"
                )
        row_size = columns * VALUE.itemsize
        if len(data) % row_size:
            raise DamagedFileError(
                f"expected a multiple of {row_size} bytes for {columns} float32 columns, found {len(data):,}: "
                "it is cut short, or needs another number of columns (--columns)"
            )
        table = values.reshape(-1, columns)
        attributes = {field: table[:, index].copy() for index, field in enumerate(_attribute_names(columns), 3)}
        metadata = {} if columns == KITTI_COLUMNS else {self.name: {"columns": columns}}
        return Cloud(table[:, :3].copy(), attributes, metadata=metadata)

    def losses(self, cloud: Cloud, name: str, **options: Any) -> Mapping[str, str]:
        held = self._stored_attributes(cloud, name, options)
        losses = metadata_losses(cloud.metadata)
        if not holds_exactly(VALUE, cloud.positions):
            losses[POSITIONS] = (
                f"it has float32 coordinates, which would round these {cloud.positions.dtype} values; "
                f"allow that with a precision (--precision) of {_finest_step(cloud.positions):g} or more"
            )
        for field, values in cloud.attributes.items():
            if field not in held:
                losses[field] = f"its columns are {', '.join(['x', 'y', 'z', *held])}"
            elif values.size != len(cloud) or not holds_exactly(VALUE, values):
                losses[field] = "it has one float32 a point for this, which cannot hold these values"
        return losses

    def write(self, cloud: Cloud, file: BinaryIO, name: str, **options: Any) -> None:
        fields = self._stored_attributes(cloud, name, options)
        table = np.zeros((len(cloud), 3 + len(fields)), VALUE)
        table[:, :3] = cloud.positions
        for index, field in enumerate(fields, 3):
            if field in cloud.attributes:
                table[:, index] = cloud.attributes[field].ravel()
        file.write(table.data)

    def _stored_attributes(self, cloud: Cloud, name: str, options: Mapping[str, Any]) -> list[str]:
        """The attribute for each column after z. One that the cloud lacks is written as zeros."""
        columns = _stated_columns(name, options)
        if columns is None:
            columns = _checked(source_of(cloud, self.name, columns=int).get("columns", KITTI_COLUMNS))
            source_fields = _attribute_names(columns)
            if not (source_fields[-1] in cloud.attributes if source_fields else not cloud.attributes):
                columns = KITTI_COLUMNS
        fields = _attribute_names(columns)
        if fields and "intensity" not in cloud.attributes and "reflectance" in cloud.attributes:
            fields[0] = "reflectance"  # KITTI's own word for it
        return fields


def _stated_columns(name: str, options: Mapping[str, Any]) -> int | None:
    if options.get("columns") is not None:
        return _checked(options["columns"])
    return NUSCENES_COLUMNS if name.lower().endswith(NUSCENES_SUFFIX) else None


def _checked(columns: object) -> int:
    if not isinstance(columns, int | np.integer) or not 3 <= int(columns) <= MOST_COLUMNS:
        raise OptionError(f"columns must be a whole number from 3 to {MOST_COLUMNS}, not {columns!r}")
    return int(columns)


def _attribute_names(columns: int) -> list[str]:
    extra = ["ring"] if columns == NUSCENES_COLUMNS else numbered_columns(range(4, columns))
    return ["intensity", *extra][: columns - 3]


def _finest_step(positions: np.ndarray) -> float:
    """The spacing of float32 at the farthest point, rounded up to one digit."""
    farthest = np.abs(positions[np.isfinite(positions)].astype(np.float64)).max()
    spacing = math.ldexp(1, max(math.frexp(farthest)[1] - 24, -149))
    digit = 10.0 ** math.floor(math.log10(spacing))
    return math.ceil(spacing / digit) * digit


def _likelier_columns(values: np.ndarray) -> int | None:
    """A number of columns that fits the values clearly better than four, if there is one."""
    start = max(0, len(values) - SAMPLED_VALUES) // 2 // NUSCENES_COLUMNS * NUSCENES_COLUMNS
    with np.errstate(invalid="ignore"):
        sample = np.nan_to_num(values[start : start + SAMPLED_VALUES].astype(np.float64), posinf=0, neginf=0)
    if len(values) % NUSCENES_COLUMNS == 0 and _ends_in_rings(sample.reshape(-1, NUSCENES_COLUMNS)):
        return NUSCENES_COLUMNS
    if len(sample) < FEWEST_VALUES_TO_JUDGE:
        return None
    # A value resembles the one a row before it more than it resembles those of other columns.
    companded = np.arcsinh(sample)
    fitting = [columns for columns in OTHER_USUAL_COLUMNS if len(values) % columns == 0]
    roughness = {lag: np.abs(companded[lag:] - companded[:-lag]).mean() for lag in (KITTI_COLUMNS, *fitting)}
    beyond_chance = 0.9 - 5 / len(sample) ** 0.5
    smoothest = min(roughness, key=roughness.__getitem__)
    return smoothest if roughness[smoothest] < beyond_chance * roughness[KITTI_COLUMNS] else None


def _ends_in_rings(rows: np.ndarray) -> bool:
    """Whether the last column holds laser numbers while the coordinates are mostly fractions, in any order of rows."""
    whole, rings = rows == np.round(rows), rows[:, -1]
    return len(rows) > 0 and whole[:, :3].mean() < 0.25 and bool((whole[:, -1] & (rings >= 0) & (rings < 256)).all())
