"""The lasers' lists of points, and the order in which they are coded.

Each laser keeps a few firings behind the one above it. So every point sees both sides of itself in the lasers above,
and the network still takes the next points of many lasers in one batch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import float32, inline, kernel, uint64
from o3d_neuralpcc.coding.vectors import LANES

ABOVE = 2
"""How many lasers above a point it sees. As many empty lists come first."""
WINDOW_BEFORE = 3
"""A window on a laser above starts this many points before the nearest one."""
FAR = float32(2**20)
"""The angle, either way, of the places beyond a list's ends."""
_LEAD = 4.5  # firings

# A laser's place in the lists: of its next point, of its end, and of the points nearest to its next and its last point.
NEXT, END, NEAREST, LAST_NEAREST = 0, 1, 2, 2 + ABOVE
SOURCE = 2 + 2 * ABOVE
"""What takes a place in the lists to the point's index in the strand."""

Singles = NDArray[np.float32]


class Lists(NamedTuple):
    """All the lasers' points, with `LANES` spare places before and after each laser. Angles are in firings."""

    values: Singles
    """What is being coded. The places ahead of a laser's next point repeat its last value."""
    angles: Singles
    ranges: Singles
    """Where it is the intensity that is being coded."""
    places: NDArray[np.int64]


@kernel
def empty_lists(sizes: np.ndarray, usual_value: float, has_ranges: bool) -> Lists:
    places, end, count = np.empty((ABOVE + len(sizes), SOURCE + 1), np.int64), -LANES, 0
    for laser in range(len(places)):
        start, size = end + 2 * LANES, sizes[laser - ABOVE] if laser >= ABOVE else 0
        places[laser, NEXT], places[laser, END], places[laser, SOURCE] = start, start + size, count - start
        for step in range(ABOVE):
            places[laser, NEAREST + step] = places[max(laser - 1 - step, 0), NEXT] - 1
        end, count = start + size, count + size
    values, angles = np.full(end + LANES, usual_value, np.float32), np.full(end + LANES, FAR, np.float32)
    for laser in range(len(places)):
        angles[places[laser, NEXT] - LANES : places[laser, NEXT]] = -FAR
    return Lists(values, angles, np.zeros(end + LANES if has_ranges else 0, np.float32), places)


@inline
def find_ready(lists: Lists, ready: np.ndarray) -> int:
    """List the lasers whose next point can be coded, and return how many. The first unfinished laser always can."""
    places, angles, count = lists.places, lists.angles, 0
    for laser in range(uint64(ABOVE), uint64(len(places))):
        above, at = laser - uint64(1), uint64(places[laser, NEXT])
        is_led = angles[uint64(places[above, NEXT])] > angles[at] + _LEAD
        ready[uint64(count)] = laser
        count += (places[laser, NEXT] < places[laser, END]) & (is_led | (places[above, NEXT] == places[above, END]))
    return count


@inline
def look_above(lists: Lists, laser: int) -> None:
    """Move on to the coded points above that are nearest to the laser's next one."""
    places, angles, own = lists.places, lists.angles, uint64(laser)
    limit = angles[uint64(places[own, NEXT])] + float32(0.5)
    for step in range(ABOVE):
        at, coded_end = places[own, NEAREST + step], places[uint64(laser - 1 - step), NEXT]
        places[own, LAST_NEAREST + step] = at
        at += (at + 1 < coded_end) & (angles[uint64(at + 1)] <= limit)  # the usual step, with no branch
        while (at + 1 < coded_end) & (angles[uint64(at + 1)] <= limit):
            at += 1
        places[own, NEAREST + step] = at
