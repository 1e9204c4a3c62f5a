"""Between `Cloud` and Open3D's two kinds of point cloud. Open3D is imported on first use."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, Cloud
from o3d_neuralpcc.errors import OptionError, PluginError
from o3d_neuralpcc.metadata import OPEN3D_BOOKKEEPING
from o3d_neuralpcc.open3d_vectors import grown

LEGACY_ROW_SHAPES = {"colors": (3,), "normals": (3,), "covariances": (3, 3)}
CACHED_ROWS = 2**13


@dataclass(frozen=True)
class Kind:
    """A kind of Open3D point cloud."""

    title: str
    advice: str
    """How to read what it cannot hold."""
    holds: Callable[[str, np.dtype, tuple[int, ...]], bool]
    """Whether it can hold an attribute of this name, dtype and row shape."""
    to_cloud: Callable[[Any], Cloud]
    from_cloud: Callable[[Cloud], tuple[Any, list[str]]]
    """Returns the Open3D object, and the attributes that it had to leave out."""


def import_open3d() -> Any:
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise PluginError(
            f"the Open3D helpers need Open3D, which cannot be imported ({error}). Run `pip install open3d`; "
            "on Debian and Ubuntu it also needs `apt install libusb-1.0-0 libegl1 libgl1 libgomp1`. "
            "`npcc.read` and `npcc.write` work without it"
        ) from error
    return open3d


def _require_type(pointcloud: Any, expected: type, spelling: str) -> None:
    if not isinstance(pointcloud, expected):
        raise OptionError(
            f"expected an {spelling}, not {type(pointcloud).__module__}.{type(pointcloud).__name__}: `npcc.io` "
            "takes legacy clouds, `npcc.t.io` tensor clouds, and `npcc.write` arrays"
        )


def _legacy_holds(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    return LEGACY_ROW_SHAPES.get(name) == shape and dtype.kind in "iuf"


def _legacy_to_cloud(pointcloud: Any) -> Cloud:
    _require_type(pointcloud, import_open3d().geometry.PointCloud, "open3d.geometry.PointCloud")
    vectors = {name: getattr(pointcloud, name) for name in LEGACY_ROW_SHAPES}
    attributes = {name: np.asarray(vector) for name, vector in vectors.items() if len(vector)}
    if "colors" in attributes:
        attributes["colors"] = _as_bytes(attributes["colors"])
    return Cloud(np.asarray(pointcloud.points), attributes)


def _legacy_from_cloud(cloud: Cloud) -> tuple[Any, list[str]]:
    pointcloud, left_out = import_open3d().geometry.PointCloud(), []
    grown(pointcloud.points, len(cloud), (3,))[:] = cloud.positions
    for name, values in cloud.attributes.items():
        if not _legacy_holds(name, values.dtype, values.shape[1:]):
            left_out.append(name)
            continue
        room = grown(getattr(pointcloud, name), len(cloud), values.shape[1:])
        if name == "colors" and (white := _white_level(values)):
            np.divide(values, white, out=room, dtype=np.float64)
        else:
            room[:] = values
    return pointcloud, left_out


def _as_bytes(colors: np.ndarray) -> np.ndarray:
    """uint8 colours if `unit_colors` turns them back into these bit for bit, and otherwise these."""
    levels, scratch = np.empty(colors.shape, np.uint8), np.empty_like(colors[:CACHED_ROWS])
    with np.errstate(all="ignore"):
        for start in range(0, len(colors), CACHED_ROWS):
            units, part = colors[start : start + CACHED_ROWS], levels[start : start + CACHED_ROWS]
            floats = scratch[: len(part)]
            part[:] = np.multiply(units, 255.5, out=floats)  # k / 255 gives k to k + 0.5, which the cast cuts to k
            if (np.divide(part, 255.0, out=floats).view(np.int64) != units.view(np.int64)).any():
                return colors
    return levels


def unit_colors(colors: np.ndarray) -> np.ndarray:
    """Colours from 0 to 1."""
    white = _white_level(colors)
    return np.divide(colors, white, dtype=np.float64) if white else colors


def _white_level(colors: np.ndarray) -> int | None:
    """None for colours from 0 to 1. Many files use only 8 of their 16 bits, or keep 8-bit levels in float32."""
    if colors.dtype == np.float64:
        return None
    brightest = 255 if colors.dtype == np.uint8 else colors.max(initial=0)
    if colors.dtype.kind == "f" and not (brightest > 1 and np.array_equal(colors, np.round(colors))):
        return None
    return 255 if brightest <= 255 else 65535


def _tensor_holds(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def _tensor_to_cloud(pointcloud: Any) -> Cloud:
    _require_type(pointcloud, import_open3d().t.geometry.PointCloud, "open3d.t.geometry.PointCloud")
    fields, verbatim = {}, []
    for name in sorted(pointcloud.point):  # Open3D's own order is that of a hash table
        values = pointcloud.point[name].cpu().numpy()
        fields[name] = values[:, 0] if values.shape[1:] == (1,) else values
        usual = _tensor_form(name, fields[name])
        if (usual.dtype, usual.shape) != (values.dtype, values.shape):
            fields[name] = values
            verbatim.append(name)
    positions = fields.pop(POSITIONS, np.empty((0, 3), np.float32))
    return Cloud(positions, fields, metadata={OPEN3D_BOOKKEEPING: {"verbatim": verbatim}} if verbatim else {})


def _tensor_from_cloud(cloud: Cloud) -> tuple[Any, list[str]]:
    open3d = import_open3d()
    pointcloud = open3d.t.geometry.PointCloud()
    match cloud.metadata.get(OPEN3D_BOOKKEEPING):
        case {"verbatim": [*names]}:
            verbatim = [name for name in names if isinstance(name, str)]
        case _:
            verbatim = []
    for name, values in {POSITIONS: cloud.positions, **cloud.attributes}.items():
        if _tensor_holds(name, values.dtype, values.shape[1:]):
            array = np.require(values if name in verbatim else _tensor_form(name, values), requirements=["C", "A", "W"])
            with contextlib.suppress(KeyError):  # Open3D reserves a few names, such as "items"
                pointcloud.point[name] = open3d.core.Tensor.from_numpy(array)
    return pointcloud, [name for name in cloud.attributes if name not in pointcloud.point]


def _tensor_form(name: str, values: np.ndarray) -> np.ndarray:
    """The same values in the dtype and shape that Open3D's algorithms and viewers expect."""
    if name == POSITIONS or values.dtype == np.float16:
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
    elif name == "colors" and values.dtype == np.uint16 and values.max(initial=0) <= 255:
        values = values.astype(np.uint8)  # as 16 bits they would show black
    return values[:, None] if values.ndim == 1 else values


LEGACY = Kind(
    "a legacy Open3D cloud",
    "`npcc.t.io` keeps all attributes, and `npcc.read` everything",
    _legacy_holds,
    _legacy_to_cloud,
    _legacy_from_cloud,
)
TENSOR = Kind(
    "an Open3D tensor cloud", "`npcc.read` keeps everything", _tensor_holds, _tensor_to_cloud, _tensor_from_cloud
)
