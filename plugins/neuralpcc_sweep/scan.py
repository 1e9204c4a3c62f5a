"""A scan in whole numbers, as it is stored, and what the networks are given of it."""

from dataclasses import dataclass

import numpy as np

from neuralpcc_sweep import features
from neuralpcc_sweep.fit_points import spread
from neuralpcc_sweep.sensor import PHASE, SIDE, SLOPE, Floats, Integers, Sensor
from neuralpcc_sweep.trig import TAU
from neuralpcc_sweep.walk import Beams
from neuralpcc_sweep.wavefront import FAR, Singles
from o3d_neuralpcc.coding.kept import Kept

NOISE_UNIT = 1 / 16
"""Of a range step."""


@dataclass(frozen=True)
class Scan:
    """The points are by laser, and then by column. A spin is a whole number of the sensor's ticks."""

    sensor: Sensor
    sizes: np.ndarray
    """How many points each laser has."""
    column_ticks: np.ndarray
    column: Integers
    dither: np.ndarray
    """Each point's ticks past its column's, or empty if there are none."""
    range_step: float
    ranges: Integers
    longest: int
    usual: int
    noise: int
    """Of the ranges, in `NOISE_UNIT`s."""

    @Kept
    def laser(self) -> Integers:
        return np.arange(len(self.sizes), dtype=np.int32).repeat(self.sizes)

    def spins(self) -> Floats:
        ticks = self.column_ticks.take(self.column)
        return (ticks + self.dither if len(self.dither) else ticks) * self.sensor.tick

    def place(self) -> Floats:
        """Where the model puts the points."""
        return self.sensor.place(self.laser, self.spins(), self.ranges * self.range_step)

    @Kept
    def beams(self) -> Beams:
        lasers, ticks = self.sensor.lasers, self.column_ticks.astype(np.float64)
        steps = np.sort(np.diff(ticks))
        steps = steps[len(steps) // 8 : len(steps) - len(steps) // 8]
        ticks_a_firing = max(steps.cumsum()[-1] / len(steps), 1) if len(steps) else 1.0
        pace = ticks_a_firing * self.sensor.tick
        traits = slope_traits(lasers[:, SLOPE] / (TAU * pace), lasers[:, SLOPE])
        traits[:, features.PHASE] = _tamed(lasers[:, PHASE] / pace)
        traits[:, features.PARALLAX] = _tamed(lasers[:, SIDE] / (TAU * pace * self.range_step))
        traits[:, features.PACE] = _tamed(TAU * pace)
        angles = _tamed((ticks - ticks[0]) / ticks_a_firing)
        return Beams(
            self.sizes, traits, self.ranges, self.longest, self.usual, unit_of(self.noise), angles, self.column
        )

    def sightings(self) -> Singles:
        """For each point: its range in units of the noise, its angle in firings, and its laser's slope."""
        beams, sightings = self.beams, np.empty((len(self.ranges), 3), np.float32)
        ranges, traits = self.ranges.astype(np.float32), beams.traits.T.repeat(self.sizes, axis=1)
        sightings[:, 0] = ranges / np.float32(beams.unit)
        sightings[:, 1] = (
            beams.angles.take(self.column) + traits[features.PHASE] + traits[features.PARALLAX] / (ranges + 1)
        )
        sightings[:, 2] = _tamed(self.sensor.lasers[:, SLOPE]).repeat(self.sizes)
        return sightings


def noise_of(values: Integers) -> int:
    """How far a value usually is from the line through its neighbours, in `NOISE_UNIT`s, less any edges."""
    if len(values) < 3:
        return 0
    firsts = spread(len(values) - 2, 2000)
    bends = np.sort(np.abs(values[firsts] - 2 * values[firsts + 1].astype(np.int64) + values[firsts + 2]))
    kept = bends[: len(bends) * 3 // 4 + 1]
    return int(kept.sum() * 0.6 / NOISE_UNIT / len(kept))


def unit_of(noise: int) -> float:
    return float(np.sqrt((noise * NOISE_UNIT) * (noise * NOISE_UNIT) + 0.5))


def slope_traits(heights: Floats, slopes: Floats) -> Singles:
    """`heights` are the lasers' slopes in the unit in which the network is to see their gaps."""
    traits = np.zeros((len(slopes), features.TRAITS), np.float32)
    traits[:, features.SLOPE] = _tamed(32 * slopes)
    traits[1:, features.FIRST_GAP] = _tamed(heights[:-1] - heights[1:])
    traits[2:, features.SECOND_GAP] = _tamed(heights[:-2] - heights[2:])
    traits[:, features.ROUGHNESS] = 1
    return traits


def _tamed(values: Floats | float) -> Singles:
    """Finite, and never so small that CPUs differ on it, whatever a file claims."""
    return (np.rint(np.nan_to_num(values).clip(-FAR / 4, FAR / 4) * 2**16) / 2**16).astype(np.float32)
