"""What a survey's other fields tell of each point before its place is known."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from neuralpcc_predictive import CLASS, RETURNS, TIME
from o3d_neuralpcc.coding.jit import kernel

KINDS = 16
"""A return's kind: its number up to 4, less 1; 4 if it is its pulse's last; and 8 if it shares the last row's pulse."""
IS_LAST, IS_SAME_PULSE = 4, 8


class Pulses(NamedTuple):
    kinds: np.ndarray
    classes: np.ndarray
    gaps: np.ndarray
    """The pulses since the row before."""

    @staticmethod
    def of(context: Mapping[str, np.ndarray], count: int) -> "Pulses":
        """Fields that are absent, or are not what their names suggest, tell nothing."""

        def small(name: str) -> np.ndarray:
            values = context.get(name)
            is_usable = values is not None and values.ndim == 1 and values.dtype.kind in "iu"
            return values.astype(np.uint8) if values is not None and is_usable else np.ones(count, np.uint8)

        kinds, times = _kinds(*map(small, RETURNS)), context.get(TIME)
        if times is None or times.ndim != 1 or times.dtype != np.float64:
            times = np.empty(0)
        times = np.require(times, requirements=["C", "W"])
        return Pulses(kinds, small(CLASS), _gaps(kinds, times, _period(times, kinds)))


def _period(times: np.ndarray, kinds: np.ndarray) -> float:
    """The usual time between pulses, or 0 if the clock is too coarse or the rows are not in its order."""
    rows = np.arange(1, len(times), len(times) // 2001 * 2 + 1)
    rows = rows[kinds[rows] < IS_SAME_PULSE]
    with np.errstate(all="ignore"):
        steps = times[rows] - times[rows - 1]
        rising = np.sort(steps[(steps > 1e-12) & (steps < 1e6)])
    if len(rising) < 0.8 * len(rows) + 1:
        return 0.0
    usual = rising[rising < 1.5 * rising[len(rising) // 3]]
    return float(usual.cumsum()[-1] / len(usual))


@kernel
def _kinds(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    kinds = np.empty(len(numbers), np.uint8)
    for row in range(len(numbers)):
        kinds[row] = min(max(numbers[row], 1), 4) - 1 + IS_LAST * (numbers[row] >= counts[row])
    for row in range(len(numbers) - 1):
        kinds[row + 1] += IS_SAME_PULSE * ((numbers[row + 1] > numbers[row]) & (counts[row + 1] == counts[row]))
    return kinds


@kernel
def _gaps(kinds: np.ndarray, times: np.ndarray, period: float) -> np.ndarray:
    gaps = np.empty(len(kinds), np.float32)
    for row in range(len(kinds)):
        gaps[row] = kinds[row] < IS_SAME_PULSE
    for row in range(len(kinds) - 1 if period else 0):
        pulses = (times[row + 1] - times[row]) / period
        # A clock that is rounded to microseconds jitters, and the pulses do not.
        gaps[row + 1] = np.rint(pulses) if 0.5 < pulses < 1000 else 0.0 if 0 <= pulses <= 0.5 else 1000.0
    return gaps
