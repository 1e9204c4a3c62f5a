"""Geometric inputs for sparse scans: a voxel's nearest neighbours, as the sensor sees them.

Offsets are measured *across* the beam, *along* the ground away from the sensor, and *above* the cone that a laser
through the voxel would sweep. Neighbours on that cone belong to the same scan line, and tell most.

Vectors hold one value of 16 voxels. Floats use IEEE `+ - * / sqrt` in a fixed order, and one small enough to be
denormal gives the same int16 as 0 does, so the results are the same on every CPU and in every denormal mode.
"""

import numpy as np
from numpy.typing import NDArray

from neuralpcc_top.neighbours import FLOAT_ONE, MARK_FRACTION_BITS, NEAREST, Marks, offsets_between
from neuralpcc_top.octree import CHILD_COUNTS, CODE_BITS, OCTANTS, Codes, Rows, Voxels
from neuralpcc_top.scale import MOST_GROUPS, Scale
from neuralpcc_top.symmetry import TURNED_CODES, turn
from o3d_neuralpcc.coding.jit import inline, kernel
from o3d_neuralpcc.coding.layers import ONE, Activations
from o3d_neuralpcc.coding.vectors import (
    LANES,
    Vector,
    convert,
    load,
    magnitude,
    maximum,
    minimum,
    reinterpret,
    shuffler,
    spread,
    sqrt,
    store,
    where,
)

# Inputs come in quads of four int16: 10 neighbours, 6 faces, two for each of two trends, and two for the view.
_FACES_AT, _TRENDS_AT, _QUADS = 10, 16, 22
_FACES = 6
_PARTS = 5  # kept of each neighbour: across, along, above, and its weight in each trend
_NOWHERE = _TRENDS_AT  # what has no place goes to a quad that is filled afterwards
_SIDE_STARTS = 0xA8630  # hex digits from the right: the first slot of left, right, over and under, then the end
_LINE_WIDTH_VOXELS = 0.6
_TREND_WIDTH_VOXELS = 1.3
_CENTRE = 0x0004_0004_0004
_SWAP_XY = 16  # the symmetry that exchanges x and y

_interleave = shuffler([lane // 2 + LANES * (lane % 2) for lane in range(2 * LANES)])
Floats = NDArray[np.float32]


def _code_details() -> Marks:
    """What a code adds to its voxel's mark: the children's centroid, and their count, negative if at both heights."""
    counts = np.maximum(CHILD_COUNTS, 1).astype(np.int64)
    centroids = 2 + (8 * CODE_BITS @ OCTANTS + counts[:, None]) // (2 * counts[:, None])
    is_tall = CODE_BITS[:, :4].any(axis=1) & CODE_BITS[:, 4:].any(axis=1)
    status = np.minimum(counts + 1, 6) * (1 - 2 * is_tall)
    return centroids @ [1, 1 << 16, 1 << 32] | status << 56


def _face_quads() -> NDArray[np.int64]:
    """For each face and the code of the voxel beyond it: which children touch the face. Code 0 is not yet known."""
    signs = np.where(CHILD_COUNTS[:, None], ONE * (2 * CODE_BITS - 1), ONE // 3).astype(np.int16)
    touching = [signs[:, OCTANTS[:, face // 2] != face % 2] for face in range(_FACES)]
    return np.ascontiguousarray([*touching, signs[:, :4]]).view(np.int64)[..., 0].copy()  # the last is for no face


def _turned_faces() -> Codes:
    """Where each symmetry takes each face. Face `2 * axis + 1` is on the positive side, and the last is no face."""
    normals = turn(np.kron(np.eye(3, dtype=np.int64), [[-1], [1]]))
    faces = 2 * np.abs(normals).argmax(axis=2) + (normals.sum(axis=2) > 0)
    return np.column_stack([faces, np.full(len(faces), _FACES)]).astype(np.uint8, order="C")


_CODE_DETAILS, _FACE_QUADS, _TURNED_FACES = _code_details(), _face_quads(), _turned_faces()


class SparseFeatures:
    def __init__(self, scale: Scale, posed: bool) -> None:
        assert scale.parent is not None
        growth = len(scale) / len(scale.parent)
        self._arguments = scale.voxels, scale.sensor, scale.marks, scale.nearest, scale.codes, growth, posed

    def __call__(self, rows: Rows) -> tuple[Activations, Codes]:
        """The inputs of these rows, and the symmetry that poses each."""
        quads, symmetries = _describe(rows, *self._arguments)
        return quads.view(np.int16), symmetries


@kernel
def _describe(
    rows: Rows,
    voxels: Voxels,
    sensor: np.ndarray,
    marks: Marks,
    nearest: Rows,
    codes: Codes,
    growth: float,
    posed: bool,
) -> tuple[NDArray[np.int64], Codes]:
    quads = np.zeros((len(rows) + LANES, _QUADS), np.int64)
    symmetries = np.empty(len(rows) + LANES, np.uint8)
    places = np.empty((3, LANES), np.float32)
    gathered = np.empty((NEAREST, LANES), np.int64)
    faces = np.empty((1 + _FACES, LANES), np.int32)  # a neighbour's code, and then the face it touches above that
    offsets = np.empty((NEAREST, _PARTS, LANES), np.float32)
    found = np.empty((NEAREST + _QUADS - _TRENDS_AT, LANES), np.int64)  # the neighbours' quads, and then the last ones
    slots = np.empty((NEAREST, LANES), np.int32)
    for first in range(0, len(rows), LANES):
        for lane in range(LANES):
            row = np.uint32(rows[min(first + lane, len(rows) - 1)])
            for axis in range(3):
                places[axis, lane] = voxels[row, axis] - sensor[axis]
            gathered[0, lane] = marks[row] | _CENTRE
            for rank in range(1, NEAREST):
                neighbour = np.uint32(nearest[row, rank])
                code = codes[neighbour]
                gathered[rank, lane] = marks[neighbour] | _CODE_DETAILS[code]
                if rank <= _FACES:  # nothing is nearer than a voxel that shares a face
                    faces[rank, lane] = code

        view, poses = _view(places, growth, posed, found)
        store(symmetries, first, convert(poses, np.uint8))
        _measure_neighbours(gathered, view, faces, offsets, found, slots)
        for trend in range(2):
            _fit_trend(offsets, trend, found)

        for lane in range(LANES):
            index, symmetry = first + lane, symmetries[first + lane]
            for rank in range(1, NEAREST):
                quads[index, np.uint32(slots[rank, lane])] = found[rank, lane]
            for rank in range(1, 1 + _FACES):
                face = _TURNED_FACES[symmetry, np.uint8(faces[rank, lane] >> 8)]
                quads[index, _FACES_AT + face] = _FACE_QUADS[face, TURNED_CODES[symmetry, np.uint8(faces[rank, lane])]]
            for quad in range(_TRENDS_AT, _QUADS):
                quads[index, quad] = found[NEAREST + quad - _TRENDS_AT, lane]
    return quads[: len(rows)], symmetries[: len(rows)]


@inline
def _view(places: Floats, growth: float, posed: bool, found: Marks) -> tuple[tuple[Vector, ...], Vector]:
    """Find the sensor's frame at each voxel, and the symmetry that brings the beam's azimuth under 45 degrees."""
    x, y, z = load(places, 0), load(places, LANES), load(places, 2 * LANES)
    reach = sqrt(x * x + y * y) + 0.5
    cos, sin, slope = x / reach, y / reach, _within(z / reach, 2)
    zeros = spread(np.int32(0))
    symmetry, handedness, posed_cos, posed_sin = zeros, spread(np.float32(1)), cos, sin
    if posed:
        swaps = magnitude(y) > magnitude(x)
        major, minor = where(swaps, sin, cos), where(swaps, cos, sin)
        symmetry = where(swaps, _SWAP_XY, zeros) | where(major < 0, 1, zeros) | where(minor < 0, 2, zeros)
        handedness = where(swaps ^ (major < 0) ^ (minor < 0), -1, handedness)
        posed_cos, posed_sin = magnitude(major), magnitude(minor)
    tilt = 4 * slope
    direction = _quad(_fixed(4 * posed_cos - 3), _fixed(3 * posed_sin - 1), _fixed(tilt), _fixed(tilt * posed_sin))
    distance = _compand(_within(reach, 1 << 15)) - 4 * ONE
    crowding = _fixed(spread(np.float32(2 * growth - 3)))
    place = _quad(distance, _compand(_within(z, 1 << 13)) >> 1, crowding, _fixed(tilt * posed_cos))
    store(found, found.size - 2 * LANES, direction)
    store(found, found.size - LANES, place)
    return (cos, sin, slope, handedness, 0.5 / reach), symmetry


@inline
def _measure_neighbours(
    gathered: Marks, view: tuple[Vector, ...], faces: Rows, offsets: Floats, found: Marks, slots: Rows
) -> None:
    """Describe each neighbour, and give it the next free slot on its side: left, right, over or under the line."""
    cos, sin, slope, handedness, curvature = view
    own = load(gathered, 0)
    own_turn = convert(own >> 48, np.int32)
    zeros, nearest_distance = spread(np.int32(0)), spread(np.float32(0))
    taken = zeros  # one hex digit for each side
    for rank in range(1, NEAREST):
        mark = load(gathered, rank * LANES)
        its_turn = convert(mark >> 48, np.int32) & 0xFF
        is_known = (its_turn < own_turn) & (its_turn > (own_turn & -MOST_GROUPS) - 1)
        mark = where(is_known, mark, mark & 0xFFF8_FFF8_FFF8 | _CENTRE)
        x, y, z = offsets_between(mark, own)
        if rank <= _FACES:
            store(faces, rank * LANES, _face_towards(x, y, z) << 8 | where(is_known, load(faces, rank * LANES), 0))
        across = (cos * y - sin * x) * handedness * 0.5**MARK_FRACTION_BITS
        along = (cos * x + sin * y) * 0.5**MARK_FRACTION_BITS + across * across * curvature
        above = z * 0.5**MARK_FRACTION_BITS - slope * along
        status = convert(mark >> 56, np.int32) * (ONE // 2)
        store(found, rank * LANES, _quad(_compand(across), _compand(along), _compand(above), status))

        on_line = magnitude(above) < _LINE_WIDTH_VOXELS
        digit = where(on_line, where(across < 0, zeros, 4), where(above > 0, zeros + 8, 12))
        slot = (_SIDE_STARTS >> digit & 15) + (taken >> digit & 15)
        store(slots, rank * LANES, where(slot < (_SIDE_STARTS >> (digit + 4) & 15), slot, _NOWHERE))
        taken += 1 << digit

        distance = across * across + along * along
        if rank == 1:
            nearest_distance = distance + 1
        closeness = nearest_distance / (nearest_distance + distance)
        weight = maximum(1 - above * above * (1 / _TREND_WIDTH_VOXELS**2), 0)
        known_weight = where(is_known, weight, 0)
        near_weight = (weight + known_weight) * closeness * closeness * 4
        for part, values in enumerate((across, along, above, known_weight, near_weight)):
            store(offsets, (_PARTS * rank + part) * LANES, values)


@inline
def _face_towards(x: Vector, y: Vector, z: Vector) -> Vector:
    """The face shared with the voxel at this offset, in eighths, or `_FACES`. A centroid is at most 2 off centre."""
    zeros = spread(np.int32(0))
    off_x, off_y, off_z = where(x * x > 16, 1, zeros), where(y * y > 16, 1, zeros), where(z * z > 16, 1, zeros)
    is_adjacent = (off_x + off_y + off_z == 1) & (x * x + y * y + z * z < 144)
    return where(is_adjacent, 2 * off_y + 4 * off_z + where(x + y + z > 0, 1, zeros), _FACES)


@inline
def _fit_trend(offsets: Floats, trend: int, found: Marks) -> None:
    """Fit a line through the weighted neighbours, and say where it passes the voxel and how well it fits."""
    total = x = y = z = xx = xy = xz = yy = zz = spread(np.float32(0))
    for rank in range(1, NEAREST):
        at = _PARTS * rank * LANES
        across, along, above = load(offsets, at), load(offsets, at + LANES), load(offsets, at + 2 * LANES)
        weight = load(offsets, at + (3 + trend) * LANES)
        wx, wy, wz = weight * across, weight * along, weight * above
        total, x, y, z = total + weight, x + wx, y + wy, z + wz
        xx, xy, xz, yy, zz = xx + wx * across, xy + wx * along, xz + wx * above, yy + wy * along, zz + wz * above
    share = 1 / (total + 0.05)
    x, y, z = x * share, y * share, z * share
    variance = maximum(xx * share - x * x, 0) + 0.25  # damps the slopes of a lone neighbour
    bearing, climb = (xy * share - x * y) / variance, (xz * share - x * z) / variance
    scatter_along = sqrt(maximum(yy * share - y * y - bearing * bearing * variance, 0))
    scatter_above = sqrt(maximum(zz * share - z * z, 0))
    at = (NEAREST + 2 * trend) * LANES
    store(found, at, _quad(_compand(total), _compand(x), _fixed(3 * z), _fixed(4 * scatter_above)))
    passing = 2 * _compand(y - bearing * x), 2 * _compand(2 * (z - climb * x))
    store(found, at + LANES, _quad(passing[0], passing[1], 2 * _compand(bearing), 2 * _compand(scatter_along)))


@inline
def _within(values: Vector, limit: float) -> Vector:
    return minimum(maximum(values, -limit), limit)


@inline
def _fixed(values: Vector) -> Vector:
    return convert(_within(values, 16) * ONE, np.int32)


@inline
def _compand(values: Vector) -> Vector:
    """About `log2(1 + 2|v|) / 2` with the sign of v, in fixed point, read off the float's bits."""
    logarithm = minimum((reinterpret(2 * magnitude(values) + 1, np.int32) - FLOAT_ONE) >> 16, 12 * ONE)
    return where(values < 0, 0 - logarithm, logarithm)


@inline
def _quad(first: Vector, second: Vector, third: Vector, fourth: Vector) -> Vector:
    return reinterpret(_interleave(first & 0xFFFF | second << 16, third & 0xFFFF | fourth << 16), np.int64)
