"""The points that the fit works on, and the robust statistics that its stages share."""

import functools
from dataclasses import dataclass

import numpy as np

from neuralpcc_sweep.sensor import Floats, Integers, Sensor

DEGREE = 1 / 360
SAMPLE_POINTS = 3000
"""Enough to settle a few terms for each laser."""
FEWEST_POINTS, FEWEST_LASER_POINTS = 256, 4
"""Fewer points cost less as strays than a sensor's or a laser's terms do."""


class NoSweep(Exception):
    """The cloud is not a scan that the model can describe."""


@dataclass(frozen=True)
class Points:
    rows: np.ndarray
    local: Floats
    """(3, N), in the sensor's frame."""
    laser: Integers
    spin: Floats
    """As far as it is known."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Points":
        if chosen.dtype == bool:
            return self if chosen.all() else self[np.flatnonzero(chosen)]
        return Points(self.rows[chosen], self.local.take(chosen, axis=1), self.laser[chosen], self.spin[chosen])

    def mirrored(self) -> "Points":
        return Points(self.rows, self.local * [[1], [-1], [1]], self.laser, self.spin)

    def read_by(self, sensor: Sensor) -> Floats:
        return sensor.read(self.local, self.laser, self.spin)


@functools.lru_cache(maxsize=64)
def spread(count: int, wanted: int = SAMPLE_POINTS) -> np.ndarray:
    """Rising indices all over a range, unevenly, so that they keep no step with the firing order. They are shared."""
    if count <= wanted:
        return np.arange(count)
    slots = np.arange(wanted)
    return slots * count // wanted + slots * slots * 40503 // 64 % (count // wanted)


def quantile(values: np.ndarray, share: float = 0.5) -> float:
    if len(values) == 0:
        raise NoSweep
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def medians(values: Floats, labels: np.ndarray, count: int) -> Floats:
    """For each label its values' lower median, or 0 if it has none."""
    order = values.argsort(kind="stable")
    order = order[labels[order].astype(np.int16).argsort(kind="stable")]
    sizes = np.bincount(labels, minlength=count)
    middles = sizes.cumsum() - sizes // 2 - 1
    return np.where(sizes > 0, np.append(values[order], 0)[middles], 0)


def by_label(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The indices of each label from 0 up to `count`. Those of -1 are left out."""
    order = labels.astype(np.int16).argsort(kind="stable")
    return np.split(order, np.bincount(labels + 1, minlength=count + 1).cumsum())[1:-1]


def sharpness(slopes: Floats) -> float:
    """How much nearer the slopes are to each other than an even spread would put them. It is large for true cones."""
    ordered = np.sort(slopes[np.isfinite(slopes)])
    middle = ordered[len(ordered) // 10 : len(ordered) * 9 // 10 : 4]
    gaps = np.diff(middle)
    return quantile(gaps + 1e-9, 0.7) ** -1 * float(middle[-1] - middle[0]) / len(gaps)


def wrap(turns: Floats) -> Floats:
    return turns - np.rint(turns)
