"""A grid over a chart, for listing the cells near a spot from the nearest on.

Cells lie in slots, band after band, and within a band column after column. Bands hold about equal shares of the
cells, and so do columns. A window is a run of slots from each of two bands, and one vector holds all its distances.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from neuralpcc_top.order_chart import ACROSS, ALONG, TURN, Spots
from o3d_neuralpcc.coding.jit import inline, intrinsic, kernel
from o3d_neuralpcc.coding.vectors import LANES, Vector, convert, load, maximum, minimum, shuffler, where

WINDOW_SLOTS = 2 * LANES
MARGIN = LANES // 2  # of empty slots at each end, so that every window can be loaded
FAR = (1 << 15) // WINDOW_SLOTS - 1  # the distance at which a key is full
_BIN_BITS = 4
_BINS = MOST_BANDS = TURN >> _BIN_BITS
_SAMPLE_STRIDE = 7
_LANE_NUMBERS = np.arange(LANES, dtype=np.int16)

# The first slot of each of the two runs.
Window = tuple[int, int]


class Grid(NamedTuple):
    places: NDArray[np.int16]  # (2, slots): the spot in each slot
    leaf_at: NDArray[np.int32]  # for each slot
    slot_of: NDArray[np.int32]  # for each leaf
    starts: NDArray[np.int32]  # (bands, columns): the first slot of each box
    shares: NDArray[np.int32]  # (2, bins): the column at each place along the lines, and the half band across


def build_grid(spots: Spots, bands: int) -> Grid:
    """A grid of 2 or more bands, with about one cell in each box."""
    leaves = spots.shape[1]
    slots, columns = leaves + 2 * MARGIN, min(leaves // bands + 1, _BINS)
    grid = Grid(
        places=np.zeros((2, slots), np.int16),
        leaf_at=np.empty(slots, np.int32),
        slot_of=np.empty(leaves, np.int32),
        starts=np.zeros((bands, columns), np.int32),
        shares=np.stack([_equal_shares(spots[ALONG], columns), _equal_shares(spots[ACROSS], 2 * bands)]),
    )
    _sort_into_boxes(grid, grid.starts.reshape(-1), spots)
    return grid


def _equal_shares(places: NDArray[np.int32], parts: int) -> NDArray[np.int32]:
    sample = places[::_SAMPLE_STRIDE]
    counts = np.bincount(sample + TURN // 2 >> _BIN_BITS & _BINS - 1, minlength=_BINS)
    return ((np.cumsum(counts) - counts // 2) * parts // (len(sample) + 1)).astype(np.int32)


@kernel
def _sort_into_boxes(grid: Grid, boxes: NDArray[np.int32], spots: Spots) -> None:
    """A counting sort. Until a leaf has its slot, `slot_of` holds its box."""
    places, leaf_at, slot_of, starts, shares = grid
    for leaf in range(len(slot_of)):
        band, column = _share(shares, ACROSS, spots[ACROSS, leaf]) >> 1, _share(shares, ALONG, spots[ALONG, leaf])
        slot_of[leaf] = band * starts.shape[1] + column
        boxes[np.uint32(slot_of[leaf])] += 1
    end = MARGIN
    for box in range(len(boxes)):
        end += boxes[box]
        boxes[box] = end
    for leaf in range(len(slot_of)):
        home = np.uint32(slot_of[leaf])
        slot = np.uint32(boxes[home] - 1)
        boxes[home] = slot_of[leaf] = slot
        leaf_at[slot], places[ALONG, slot], places[ACROSS, slot] = leaf, spots[ALONG, leaf], spots[ACROSS, leaf]


@inline
def _share(shares: NDArray[np.int32], axis: int, place: int) -> int:
    return int(shares[axis, np.uint64(place + TURN // 2 >> _BIN_BITS & _BINS - 1)])


@inline
def band_at(grid: Grid, across: int) -> int:
    return _share(grid.shares, ACROSS, across) >> 1


@inline
def slot_at(grid: Grid, band: int, along: int) -> int:
    return int(grid.starts[np.uint64(band), np.uint64(_share(grid.shares, ALONG, along))])


@inline
def window_at(grid: Grid, along: int, across: int) -> Window:
    band = max(0, min(_share(grid.shares, ACROSS, across) - 1 >> 1, len(grid.starts) - 2))
    return slot_at(grid, band, along) - MARGIN, slot_at(grid, band + 1, along) - MARGIN


@inline
def holds(window: Window, slot: int) -> bool:
    return 0 <= slot - window[0] < LANES or 0 <= slot - window[1] < LANES


@inline
def keys_in(grid: Grid, visited: NDArray[np.uint8], window: Window, along: int, across: int, penalty: int) -> Vector:
    """For each slot, its distance from a spot times `WINDOW_SLOTS`, plus its lane: so no two keys are equal."""
    distances = convert(_load_window(visited, window, 0), np.int16) * penalty
    distances += _gaps(_load_window(grid.places, window, 0), along)
    distances += _gaps(_load_window(grid.places, window, len(visited)), across)
    lanes = load(_LANE_NUMBERS, 0)
    return minimum(distances, FAR) * WINDOW_SLOTS + _joined(lanes, lanes + LANES)


@inline
def key_after(keys: Vector, key: int) -> int:
    """The lowest key above `key`, or a full one."""
    return _lowest(where(keys > key, keys, (1 << 15) - 1))


@inline
def slot_with(window: Window, key: int) -> int:
    return (window[1] if key & LANES else window[0]) + (key & LANES - 1)


_joined = shuffler(range(WINDOW_SLOTS))


@inline
def _load_window(values: NDArray[Any], window: Window, offset: int) -> Vector:
    return _joined(load(values, offset + window[0]), load(values, offset + window[1]))


@inline
def _gaps(places: Vector, place: int) -> Vector:
    offsets = minimum(maximum(places - place, -FAR), FAR)
    return maximum(offsets, 0 - offsets)


@intrinsic
def _lowest(_: Any, keys: Any) -> Any:
    """The lowest of a window's keys. None is negative, and x86 has an instruction for the unsigned kind."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(16), [values[0].type])
        lowest = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.umin.v{WINDOW_SLOTS}i16")
        return builder.zext(builder.call(lowest, values), ir.IntType(64))

    return types.int64(keys), emit
