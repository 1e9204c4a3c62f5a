"""The rows of the timing table, and their simulated clouds. A smaller cloud is the start of a larger one."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from o3d_neuralpcc.cloud import Cloud, joined
from o3d_neuralpcc.simulate import Sensor, simulate_surface, simulate_survey, simulate_sweep

DISTINCT_POINTS = 1_000_000
"""Larger clouds repeat these. No chunk of theirs is long enough to see a point twice."""
SENSOR = Sensor(elevations=tuple(np.linspace(-24.8, 2, 64)), firings=1900, numbers="millimetres")
BODY_VOXELS = 256


@functools.cache
def turns() -> Cloud:
    """A recording of a spinning LiDAR, firing by firing, with `intensity` and a colour made from that."""
    cloud = _enough(lambda seed: simulate_sweep(SENSOR, seed))
    colors = (cloud.attributes["intensity"][:, None] * [250, 220, 180]).astype(np.uint8)
    return Cloud(cloud.positions, cloud.attributes | {"colors": colors})


@functools.cache
def survey() -> Cloud:
    return simulate_survey(pulses=DISTINCT_POINTS)


@functools.cache
def bodies() -> Cloud:
    """Voxelised surfaces in a row along x, so that all points stay sorted."""

    def body(seed: int) -> Cloud:
        cloud = simulate_surface(seed, BODY_VOXELS)
        cloud.positions[:, 0] += seed * BODY_VOXELS
        return cloud

    return _enough(body)


def _enough(simulate: Callable[[int], Cloud]) -> Cloud:
    parts: list[Cloud] = []
    while sum(map(len, parts)) < DISTINCT_POINTS:
        parts.append(simulate(len(parts)))
    return joined(parts)


@dataclass(frozen=True)
class Row:
    suffix: str
    simulated: Callable[[], Cloud]
    fields: tuple[str, ...] = ()
    options: Mapping[str, str | bool] = field(default_factory=dict)
    most_points: float = math.inf
    """Above this only arrays are timed, to keep the run short."""
    is_lossy: bool = False
    least_rounds: int = 1
    """More for a quick row, where one wait for memory would outweigh the job."""

    def cloud(self, count: int) -> Cloud:
        distinct = self.simulated()

        def repeated(values: np.ndarray) -> np.ndarray:
            return np.resize(values[:count], (count, *values.shape[1:]))

        positions = repeated(distinct.positions)
        if self.simulated is bodies:  # a repeat would otherwise break the sort
            positions[:, 0] += np.arange(count) // len(distinct) * (distinct.positions[-1, 0] + 1)
        return Cloud(positions, {name: repeated(distinct.attributes[name]) for name in self.fields}, distinct.lattice)


COLORS, INTENSITY = ("colors",), ("intensity",)
LAS_FIELDS = ("intensity", "return_number", "number_of_returns", "classification", "gps_time")
ROWS = {
    "auto": Row(".reno", turns, INTENSITY),
    "sweep": Row(".reno", turns, (), {"geometry": "sweep"}),
    "top": Row(".reno", bodies, (), {"geometry": "top"}),
    "predictive": Row(".reno", survey, LAS_FIELDS, {"geometry": "predictive"}, most_points=1_000_000),
    "predictive-fast": Row(".reno", survey, LAS_FIELDS, {"geometry": "predictive", "effort": "fast"}, least_rounds=2),
    "plain": Row(".reno", turns, (), {"geometry": "plain"}, least_rounds=2),
    "lossless-colour": Row(".reno", bodies, COLORS, most_points=1_000_000),
    "softmax-nerf": Row(".reno", bodies, COLORS, {"color": "softmax-nerf"}, most_points=100_000, is_lossy=True),
    "ply": Row(".ply", turns, COLORS, least_rounds=3),
    "ply-ascii": Row(".ply", turns, COLORS, {"ascii": True}, most_points=1_000_000),
    "pcd": Row(".pcd", turns, COLORS, least_rounds=3),
    "pcd-compressed": Row(".pcd", turns, COLORS, {"compressed": True}, least_rounds=2),
    "pcd-ascii": Row(".pcd", turns, COLORS, {"ascii": True}, most_points=1_000_000),
    "xyz": Row(".xyz", survey, most_points=1_000_000),
    "las": Row(".las", survey, LAS_FIELDS, least_rounds=3),
    "laz": Row(".laz", survey, LAS_FIELDS),
    "kitti": Row(".bin", turns, INTENSITY, least_rounds=3),
    "npy": Row(".npy", turns, COLORS, least_rounds=3),
}
