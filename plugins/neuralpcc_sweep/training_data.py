"""Examples to train on: fitted scans at random precisions, some changed to look like other sensors' scans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuralpcc_sweep.digits import as_floats
from neuralpcc_sweep.echo_lists import intensity_beams
from neuralpcc_sweep.fit import fit_scan
from neuralpcc_sweep.fit_frame import find_starts
from neuralpcc_sweep.scan import Scan, noise_of, unit_of
from neuralpcc_sweep.sensor import PHASE, SIDE
from neuralpcc_sweep.walk import Beams, Examples
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.mixture import MOST_VALUES
from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.training.pool import Pool, Tables, draw_at

BATCH_ROWS = {"range": 4096, "intensity": 2048}
_STEPS_A_DRAW, _POOL_DRAWS = 12, 128
_COARSEST_STEP = 0.04  # of the usual range
Batch = dict[str, Examples]


class Source:
    """One file's fit. `precisions` are those to train for; with none, it is all from exact to coarse."""

    def __init__(self, name: str, cloud: Cloud, precisions: Sequence[float]) -> None:
        finite = np.flatnonzero(np.isfinite(cloud.positions).all(axis=1))
        if (fit := fit_scan(find_starts(as_floats(cloud.positions[finite])))) is None:
            raise OptionError(f"{name}: no spinning sensor fits these points, so sweep cannot learn from them")
        self._sensor, self._reach, self._precisions = replace(fit.sensor, tick=fit.pace / 64), fit.reach, precisions
        self._ticks = np.rint(fit.column_spins / self._sensor.tick).astype(np.int64)
        self._laser, self._column, self._distance = fit.points.laser, fit.column, fit.points.read_by(fit.sensor)[2]
        intensity = cloud.attributes.get("intensity", np.zeros(len(cloud)))[finite[fit.points.rows]]
        self._ranks = np.unique(intensity.reshape(len(intensity), -1)[:, 0], return_inverse=True)[1].astype(np.int32)

    def draw(self, random: np.random.Generator) -> Batch:
        scan, rows = self._view(random)
        batch = {"range": _sample(scan.beams, _STEPS_A_DRAW * BATCH_ROWS["range"], random)}
        if highest := int(self._ranks.max()):
            ranks = self._ranks[rows]
            beams = intensity_beams(
                ranks, highest, int(np.median(ranks)), unit_of(noise_of(ranks)), scan.sizes, scan.sightings()
            )
            batch["intensity"] = _sample(beams, _STEPS_A_DRAW * BATCH_ROWS["intensity"], random)
        return batch

    def _view(self, random: np.random.Generator) -> tuple[Scan, np.ndarray]:
        """Return the scan, and the source of each of its points."""
        laser, column, ticks, lasers = self._laser, self._column, self._ticks, self._sensor.lasers
        step, kept = self._range_step(random), np.ones(len(laser), bool)
        if random.random() < 0.15:  # fewer lasers
            kept &= laser % random.integers(2, 5) == 0
        if random.random() < 0.1:  # a faster spin
            kept &= column % 2 == 0
            column, ticks = column // 2, ticks[::2]
        if random.random() < 0.06:  # near points merged, or a filter's gaps
            kept &= (
                np.diff((column * self._distance * random.uniform(0.3, 2) / self._reach).astype(int), prepend=-1) != 0
            )
        rows = np.flatnonzero(kept if kept.sum() > 100 else ~np.zeros_like(kept))
        if random.random() < 0.15:  # the other way round
            column, ticks, lasers = len(ticks) - 1 - column, -ticks[::-1], lasers.copy()
            lasers[:, [PHASE, SIDE]] *= -1
            rows = rows[np.lexsort((column[rows], laser[rows]))]
        distance = self._distance[rows]
        if random.random() < 0.05:  # second returns, which mostly repeat the first or else are left out
            behind = np.maximum(np.roll(distance, random.choice([-3, -1, 2])), distance)
            is_other = (behind > 1.05 * distance) & (random.random(len(rows)) < 0.6)
            counts = 1 + (is_other | (random.random() < 0.7))
            rows, distance = rows.repeat(counts), distance.repeat(counts)
            distance[(counts.cumsum() - 1)[is_other]] = behind[is_other]
        ranges = np.rint(distance / step).clip(0, MOST_VALUES - 2).astype(np.int32)
        used, sizes = np.unique(laser[rows], return_counts=True)
        sensor, none = replace(self._sensor, lasers=lasers[used]), np.empty(0, np.int64)
        usual, noise = int(np.median(ranges)), noise_of(ranges)
        return Scan(sensor, sizes, ticks, column[rows], none, step, ranges, int(ranges.max()), usual, noise), rows

    def _range_step(self, random: np.random.Generator) -> float:
        finest = self._sensor.notch or self._reach / 8000
        if self._precisions:
            return max(random.choice(self._precisions) * 3**0.5, finest)
        if random.random() < 0.25:
            return finest
        return finest * (max(_COARSEST_STEP * self._reach, finest) / finest) ** random.triangular(0, 0.45, 1)


def _sample(beams: Beams, count: int, random: np.random.Generator) -> Examples:
    parts = [strand.examples() for strand in beams.strands()]
    counts = random.multinomial(count, [len(part.answers) / len(beams.values) for part in parts])
    chosen = [random.integers(len(part.answers), size=size) for part, size in zip(parts, counts, strict=True)]
    return Examples(
        *(
            np.concatenate([array.take(rows, axis=0) for array, rows in zip(arrays, chosen, strict=True)])
            for arrays in zip(*parts, strict=True)
        )
    )


def batches(sources: Sequence[Source], seed: int, steps: int) -> Callable[[int], Mapping[str, Tables]]:
    def draw(number: int) -> Batch:
        source, random = draw_at(len(sources), seed, number)
        return sources[source].draw(random)

    return Pool(draw, BATCH_ROWS, min(_POOL_DRAWS, 1 + steps // _STEPS_A_DRAW), _STEPS_A_DRAW, seed).batch
