"""The point cloud that formats, codecs and users exchange."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from o3d_neuralpcc.coding.wire import triple
from o3d_neuralpcc.errors import OptionError

POSITIONS = "positions"
"""The name that stands for the geometry wherever fields are named. No attribute may have it."""

ROW_LAYOUT = ("width", "height")
ROW_REFERENCES = ("faces", "face_attributes", "elements")


@dataclass(frozen=True)
class Lattice:
    """Says that each coordinate is `integer * scale + offset`, computed in float64, as in a LAS file."""

    scale: tuple[float, float, float]
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        for name in ("scale", "offset"):
            try:
                values = triple(getattr(self, name))
            except (TypeError, ValueError):
                raise OptionError(f"a lattice's {name} is one number or three") from None
            object.__setattr__(self, name, values)
        if not all(map(math.isfinite, self.scale + self.offset)) or 0 in self.scale:
            raise OptionError("a lattice's scale and offset must be finite, and its scale not zero")


class Cloud:
    """Points with their attributes. Arrays keep their dtypes, and are copied only to get native byte order.

    `positions` is (N, 3), of floats or integers. Each attribute is an array of N rows, of any fixed-size dtype.
    `metadata` nests dicts, lists, tuples, str, bytes, numbers, None and NumPy arrays. These keys have a meaning:

    - `faces`: an (F, corners) integer array of row numbers; a face with fewer corners is padded with -1.
    - `face_attributes`: a dict of arrays with one row for each face.
    - `elements`: any other tables that may refer to rows by number, such as a PLY file's edges.
    - `width`, `height`: the rows form an image.
    - `crs`: the coordinate reference system, as WKT or "EPSG:n". `crs_unit` is "degree" where x and y are angles.
    - `scales`: {attribute: {"scale": [...], "offset": [...]}}, by column, where stored values are not the real ones.

    A format keeps its bookkeeping (spellings, column order, comments) under its own name, as in `metadata["ply"]`.
    That must not depend on the rows, and its writer must allow for fields that have since come or gone.
    """

    def __init__(
        self,
        positions: ArrayLike,
        attributes: Mapping[str, ArrayLike] | None = None,
        lattice: Lattice | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.positions = _native(POSITIONS, positions)
        self.attributes = _table("attributes", attributes)
        self.lattice = lattice
        self.metadata = _dict("metadata", metadata)
        if "faces" in self.metadata:
            self.metadata["faces"] = _native("faces", self.metadata["faces"])
        if "face_attributes" in self.metadata:
            self.metadata["face_attributes"] = _table("face_attributes", self.metadata["face_attributes"])
        self._check()

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Any) -> "Cloud":
        """The rows chosen by a mask, a slice or row numbers, with metadata that is still true.

        Faces are renumbered, and those that lose a corner go. `width`, `height` and `elements` go unless every row
        stays in its place.
        """
        chosen = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        if not isinstance(chosen, slice) and chosen.size == 0:
            chosen = chosen.astype(np.intp)
        metadata = self.metadata
        if depends_on_rows(metadata):
            metadata = metadata_of_rows(metadata, np.arange(len(self))[chosen], len(self))
        attributes = {name: values[chosen] for name, values in self.attributes.items()}
        return Cloud(self.positions[chosen], attributes, self.lattice, metadata)

    def __repr__(self) -> str:
        return f"Cloud({len(self):,} points, {self.positions.dtype}, attributes={list(self.attributes)})"

    def _check(self) -> None:
        shape, dtype = self.positions.shape, self.positions.dtype
        if len(shape) != 2 or shape[1] != 3:
            raise OptionError(f"positions must have the shape (N, 3), not {shape}")
        if dtype.kind not in "iuf" or dtype.itemsize > 8:
            raise OptionError(f"positions must be integers or floats of at most 64 bits, not {dtype}")
        if not isinstance(self.lattice, Lattice | None):
            raise OptionError(f"lattice must be a Lattice or None, not {type(self.lattice).__name__}")
        for name, values in self.attributes.items():
            if not isinstance(name, str) or name == POSITIONS:
                raise OptionError(f"an attribute cannot be named {name!r}")
            if values.shape[:1] != shape[:1]:
                raise OptionError(f"attribute {name!r} has the shape {values.shape}, but there are {shape[0]} points")
        if (faces := self.metadata.get("faces")) is not None:
            if faces.ndim != 2 or faces.dtype.kind not in "iu":
                raise OptionError(f"faces must be integers of the shape (F, corners), not {faces.dtype} {faces.shape}")
            for name, values in self.metadata.get("face_attributes", {}).items():
                if values.shape[:1] != faces.shape[:1]:
                    raise OptionError(f"{name!r} has the shape {values.shape}, but there are {len(faces)} faces")


def as_cloud(points: Cloud | ArrayLike) -> Cloud:
    """A checked cloud with its own dicts, from a cloud, an (N, 3) array, or an (N, 4) array that ends in intensity."""
    if isinstance(points, Cloud):
        return Cloud(points.positions, points.attributes, points.lattice, points.metadata)
    if type(points).__module__.startswith("open3d") and type(points).__name__ == "PointCloud":
        raise OptionError("an Open3D cloud is saved by `npcc.io`, or by `npcc.t.io` if it is a tensor cloud")
    table = _native("a cloud", points)
    if table.ndim != 2 or table.shape[1] not in (3, 4):
        raise OptionError(f"expected a Cloud or an array of the shape (N, 3) or (N, 4), not {table.shape}")
    return Cloud(table[:, :3], {"intensity": table[:, 3]} if table.shape[1] == 4 else {})


def joined(clouds: Sequence[Cloud]) -> Cloud:
    """The rows of clouds with the same fields, under the last one's lattice and metadata."""
    last = clouds[-1]
    if len(clouds) == 1:
        return last
    attributes = {
        name: np.concatenate([cloud.attributes[name] for cloud in clouds], dtype=values.dtype)
        for name, values in last.attributes.items()
    }
    return Cloud(np.concatenate([cloud.positions for cloud in clouds]), attributes, last.lattice, last.metadata)


def _dict(name: str, entries: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(entries, Mapping | None):
        raise OptionError(f"{name} must be a dict, not {type(entries).__name__}")
    return dict(entries or {})


def _table(name: str, columns: Mapping[str, ArrayLike] | None) -> dict[str, np.ndarray]:
    return {key: _native(key, values) for key, values in _dict(name, columns).items()}


def _native(name: str, values: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise OptionError(f"{name} must be an array: {error}") from None
    if array.dtype.hasobject:
        raise OptionError(f"{name} must be an array of a fixed-size dtype, not {type(values).__name__} of objects")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def depends_on_rows(metadata: Mapping[str, Any]) -> bool:
    return any(key in metadata for key in ROW_LAYOUT + ROW_REFERENCES)


def metadata_of_rows(metadata: dict[str, Any], rows: np.ndarray, count: int) -> dict[str, Any]:
    """The metadata that is true of these rows out of `count`."""
    if not depends_on_rows(metadata) or np.array_equal(rows, np.arange(count)):
        return metadata
    kept = {key: value for key, value in metadata.items() if key not in ROW_LAYOUT + ROW_REFERENCES}
    if "faces" in metadata:
        faces = np.asarray(metadata["faces"])
        new_row = np.full(count + 1, -1)  # the last entry serves padding, and corners that name no row
        new_row[rows] = np.arange(len(rows))
        corners = new_row[np.clip(faces.astype(np.int64), -1, count)]
        whole = ((corners >= 0) | (faces < 0)).all(axis=1)
        fits = len(rows) - 1 <= np.iinfo(faces.dtype).max
        kept["faces"] = corners[whole].astype(faces.dtype if fits else np.int64)
        if "face_attributes" in metadata:
            kept["face_attributes"] = {name: values[whole] for name, values in metadata["face_attributes"].items()}
    return kept
