"""Follows a laser scanner's beam from point to point.

From one pulse to the next the beam's spot moves by a steady step. A change of height moves a point along the beam,
by the beam's lean. A Kalman filter keeps both, so that x and y follow from the time and z.
"""

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import inline

# Per axis: the step and the lean. Then the filter's covariance, its noise, and how the misses in y follow those in x.
STEP, LEAN, _STEP_DOUBT, _SHARED_DOUBT, _LEAN_DOUBT, NOISE, _BREAKS, _MISS_XX, _MISS_XY, TERMS = (
    0,
    2,
    4,
    5,
    6,
    7,
    8,
    9,
    10,
    11,
)
LONGEST_GAP = 30.0  # pulses

Scanners = NDArray[np.float64]


def new_scanners(count: int) -> Scanners:
    scanners = np.zeros((count, TERMS))
    scanners[:, [_STEP_DOUBT, _LEAN_DOUBT, NOISE, _MISS_XX]] = 1e4, 0.1, 4, 1
    return scanners


@inline
def expected(scanners: Scanners, lane: int, axis: int, pulses: float, rise: float) -> float:
    return scanners[lane, STEP + axis] * min(pulses, LONGEST_GAP) + scanners[lane, LEAN + axis] * rise


@inline
def following_miss(scanners: Scanners, lane: int, miss_x: float) -> float:
    """The miss in y that goes with one in x, since both lie mostly along the scan line."""
    return miss_x * scanners[lane, _MISS_XY] / scanners[lane, _MISS_XX]


@inline
def observe(scanners: Scanners, lane: int, pulses: float, rise: float, miss_x: float, miss_y: float) -> None:
    pulses, noise, square = min(pulses, LONGEST_GAP), scanners[lane, NOISE], miss_x * miss_x + miss_y * miss_y
    step_doubt = scanners[lane, _STEP_DOUBT] + 0.02 * noise * pulses
    shared_doubt, lean_doubt = scanners[lane, _SHARED_DOUBT], min(scanners[lane, _LEAN_DOUBT] + 2e-6 * pulses, 0.1)
    with_step, with_lean = step_doubt * pulses + shared_doubt * rise, shared_doubt * pulses + lean_doubt * rise
    variance = max(with_step * pulses + with_lean * rise, 0.0) + noise
    is_break = square > 40 * variance or pulses == LONGEST_GAP
    if is_break:
        # One wild step is a jump to the next line. Several mean that the beam has turned.
        turned = scanners[lane, _BREAKS] * (0.1 * square if pulses else 0.0)
        scanners[lane, _STEP_DOUBT] = min(step_doubt + turned, 1e15)
        scanners[lane, _LEAN_DOUBT] = min(4 * lean_doubt + 1e-4, 0.1)
    else:
        step_gain, lean_gain = with_step / variance, with_lean / variance
        for axis, miss in enumerate((miss_x, miss_y)):
            scanners[lane, STEP + axis] = _bounded(scanners[lane, STEP + axis] + step_gain * miss, 1e9)
            scanners[lane, LEAN + axis] = _bounded(scanners[lane, LEAN + axis] + lean_gain * miss, 100.0)
        scanners[lane, _STEP_DOUBT] = min(max(step_doubt - step_gain * with_step, 1e-6), 1e15)
        scanners[lane, _SHARED_DOUBT] = _bounded(shared_doubt - step_gain * with_lean, 1e6)
        scanners[lane, _LEAN_DOUBT] = max(lean_doubt - lean_gain * with_lean, 1e-12)
    scanners[lane, _BREAKS] = is_break
    scanners[lane, NOISE] += (min(0.5 * square * noise / variance, 6 * noise) + 0.05 - noise) / 16
    weight = 1 / (square + 4 * noise)
    scanners[lane, _MISS_XX] += (miss_x * miss_x * weight + 1e-3 - scanners[lane, _MISS_XX]) / 32
    scanners[lane, _MISS_XY] = _bounded(
        scanners[lane, _MISS_XY] + (miss_x * miss_y * weight - scanners[lane, _MISS_XY]) / 32, 1.0
    )


@inline
def _bounded(value: float, limit: float) -> float:
    """Also clear of denormals, on which CPUs differ."""
    return min(max(value, -limit), limit) if abs(value) > 1e-30 else 0.0
