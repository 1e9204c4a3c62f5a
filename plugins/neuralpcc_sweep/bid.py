"""What `sweep` tells `geometry="auto"`, from the pairs of points that the fit starts with."""

import math

import numpy as np

from neuralpcc_sweep.codec import starts_of
from neuralpcc_sweep.fit_frame import Start
from neuralpcc_sweep.fit_points import quantile
from neuralpcc_sweep.model import MODELS
from o3d_neuralpcc.coding.distributions import rough_log2
from o3d_neuralpcc.contracts import GeometryJob

_FINEST_STEP = 1 / 1500  # of the usual range: sensors seldom resolve more
# The highest prices that overstate no training scan by more than 15%.
_BITS_A_POINT, _BITS_A_RANGE_DOUBLING, _BITS_A_GAP_DOUBLING = 0.34, 1.6, 0.17
_LEAST_OUTLINE_BITS, _MOST_OUTLINE_BITS = 1000, 6500


def bid(job: GeometryJob) -> float | None:
    """A fit takes too long for a bid. So this is the price if the fit succeeds, and a poor one shows in encoding."""
    if job.is_fast or not MODELS.suit(job.options.get("weights")) or (start := next(starts_of(job), None)) is None:
        return None
    range_doublings, gap_doublings = _doublings(start, min(job.precision or [0]))
    price = _BITS_A_POINT + _BITS_A_RANGE_DOUBLING * range_doublings
    if not job.keep_order:  # then points may have been merged, which leaves gaps
        price += _BITS_A_GAP_DOUBLING * gap_doublings
    outline = min(_LEAST_OUTLINE_BITS + len(start.rows) / 4, _MOST_OUTLINE_BITS)
    return outline + len(start.rows) * start.distinct_share * price


def _doublings(start: Start, precision: float) -> tuple[float, float]:
    """The mean logarithms of a close pair's change in range, in steps, and of a pair's angle, in the least angles."""
    first, second = (start.frame.local(start.positions[rows]) for rows in start.short_pairs)
    near, far = (np.sqrt(np.square(end).sum(axis=0)) + 1e-300 for end in (first, second))
    angles = np.sqrt(np.square(first / near - second / far).sum(axis=0))
    step = max(3**0.5 * precision, _FINEST_STEP * quantile(near))
    changes = np.abs(far - near)[angles <= 1.5 * quantile(angles, 0.2)] / step
    gaps = (angles / (1.4 * quantile(angles, 0.04) + 1e-12)).clip(1, 16)
    return math.fsum(rough_log2(1 + changes)) / len(changes), math.fsum(rough_log2(gaps)) / len(gaps)
