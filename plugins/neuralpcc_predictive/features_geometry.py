"""What the networks see of a point's place, and their guesses. The scanner's step and the line before tell the most."""

from neuralpcc_predictive import scanner
from neuralpcc_predictive.neighbours import ROW_BITS, ROW_MASK, around, insert, keys_of
from neuralpcc_predictive.strand import FEATURES, HEIGHT_FIRST, Room, Strand, store_scaled
from o3d_neuralpcc.coding.jit import float32, float64, inline, int64, uint64
from o3d_neuralpcc.coding.vectors import LANES, Vector, lane, largest, sort, sqrt, store_each, where

# In `Room.memory`: for each axis its last three misses and their running size, and the steps that were guessed for x.
_MISSES, _SIZES, _X_STEPS = 0, 9, 12
# The scanner's step in x and y, the match's distance, and two other guesses at the step with their last misses.
_EXPECTED, _MATCH_DISTANCE, _MATCH_MISS, _SECOND_MISS, _GUESSED = 17, 19, 20, 22, 24
# In `Room.rows`: the row whose step is likeliest to repeat, and the last row of each kind of return and each class.
_MATCH, _LAST_OF_KIND, _LAST_OF_CLASS = 0, 1, 9
_OWN_LINE_ROWS = 6  # the latest rows stay out of the grid, so that it offers the line before


@inline
def _back(strand: Strand, row: int, first: int, rows: int, axis: int) -> float:
    """A coordinate some rows back, relative to the last row's."""
    return _offset(strand, max(row - rows, first), max(row - 1, first), axis) if row > first else 0.0


@inline
def _offset(strand: Strand, row: int, other: int, axis: int) -> float:
    return float64(strand.values[uint64(row), axis] - strand.values[uint64(other), axis])


@inline
def _last(strand: Strand, row: int, first: int, axis: int) -> int:
    return strand.values[uint64(row - 1), axis] if row > first else strand.highest[axis] >> 1


@inline
def _matched_step(strand: Strand, room: Room, number: int, axis: int) -> float:
    match = room.rows[number, _MATCH]
    return _offset(strand, match + 1, match, axis) if match >= 0 else 0.0


@inline
def _nearest(keys: Vector) -> int:
    return 0 - lane(largest(0 - keys), 0) & 15


@inline
def start_point(strand: Strand, room: Room, number: int, row: int, first: int) -> None:
    """Find the earlier point that is nearest the last one: what followed it may follow again."""
    x, y, z = _last(strand, row, first, 0), _last(strand, row, first, 1), _last(strand, row, first, 2)
    across, along, up, candidates = around(room.grid, strand.shift, 0, x, y, z)
    squares = across * across + along * along + up * up
    nearest = _nearest(keys_of(squares, 0))
    is_real = lane(squares, nearest) < 1e16 and row > first + _OWN_LINE_ROWS + 1
    room.rows[number, _MATCH] = lane(candidates, nearest) & ROW_MASK if is_real else -1
    room.memory[number, _MATCH_DISTANCE] = lane(sqrt(squares), nearest)


@inline
def describe_height(strand: Strand, room: Room, number: int, row: int, first: int) -> None:
    x, y, z = _last(strand, row, first, 0), _last(strand, row, first, 1), _last(strand, row, first, 2)
    gap, kind, label = strand.gaps[row], strand.kinds[row], strand.classes[row]
    if strand.task == HEIGHT_FIRST:
        step_x, step_y = (
            scanner.expected(room.scanners, number, 0, gap, 0.0),
            scanner.expected(room.scanners, number, 1, gap, 0.0),
        )
    else:
        step_x, step_y = float64(strand.values[row, 0] - x), float64(strand.values[row, 1] - y)
    across, along, up, candidates = around(room.grid, strand.shift, 0, x + int64(step_x), y + int64(step_y), z)
    squares, per_unit, per_cell = (
        across * across + along * along,
        1 / float64(strand.units[2]),
        8.0 / (1 << strand.shift),
    )
    is_near = squares < float32(9.0 * (1 << strand.shift) * (1 << strand.shift))
    up, distances = where(is_near, up, 0), sqrt(squares) * per_cell
    order = sort(keys_of(squares, 0))
    one, two, three, four = lane(order, 0), lane(order, 1), lane(order, 2), lane(order, 3)
    alike = _nearest(keys_of(where(candidates >> ROW_BITS == label, squares, 1e30), 0))
    weights = 1 / (lane(distances, one) + 1.0), 1 / (lane(distances, two) + 1.0), 1 / (lane(distances, three) + 1.0)
    mean = (weights[0] * lane(up, one) + weights[1] * lane(up, two) + weights[2] * lane(up, three)) / (
        weights[0] + weights[1] + weights[2]
    )
    lowest, top = 0.0 - lane(largest(0 - up), 0), float64(lane(largest(up), 0))
    last_row = max(row - 1, first)
    of_kind = _offset(strand, room.rows[number, _LAST_OF_KIND + kind % 8], last_row, 2) if row > first else 0.0
    of_class = _offset(strand, room.rows[number, _LAST_OF_CLASS + label % 8], last_row, 2) if row > first else 0.0
    before, earlier, matched = (
        _back(strand, row, first, 2, 2),
        _back(strand, row, first, 3, 2),
        _matched_step(strand, room, number, 2),
    )
    heights = (
        before,
        earlier,
        _back(strand, row, first, 4, 2),
        _back(strand, row, first, 5, 2),
        _back(strand, row, first, 6, 2),
        earlier - 2 * before,
        float64(lane(up, one)),
        float64(lane(up, two)),
        float64(lane(up, three)),
        float64(lane(up, four)),
        float64(lane(up, alike)),
        mean,
        lowest,
        top,
        of_kind,
        of_class,
        matched,
        lane(up, alike) - of_class,
        lane(up, one) - mean,
        lane(up, two) - mean,
        lane(up, three) - mean,
        of_class - lowest,
        matched + before,
        room.memory[number, _SIZES + 2],
        room.memory[number, _MATCH_DISTANCE],
    )
    store_scaled(room, number, 12, heights, per_unit)
    places = (
        float64(lane(distances, one)),
        float64(lane(distances, two)),
        float64(lane(distances, four)),
        float64(lane(distances, alike)),
        (abs(step_x) + abs(step_y)) * per_cell,
        (abs(step_x - _back(strand, row, first, 2, 0)) + abs(step_y - _back(strand, row, first, 2, 1))) * per_cell,
        (abs(_back(strand, row, first, 2, 0)) + abs(_back(strand, row, first, 2, 1))) * per_cell,
        (abs(step_x - _matched_step(strand, room, number, 0)) + abs(step_y - _matched_step(strand, room, number, 1)))
        * per_cell,
        4.0 * (label == strand.classes[last_row]),
        4.0 * (label == 2),  # ground, in LAS
        4.0 * (label == 6),  # a building
    )
    store_each(room.raw, number * FEATURES + 37, places)
    room.bases[number] = z
    store_each(
        room.guesses, number * LANES, (0.0, -before, before, of_class, of_kind, float64(lane(up, alike)), mean, matched)
    )


@inline
def describe_level(strand: Strand, room: Room, number: int, row: int, first: int, axis: int) -> None:
    """Of x or y."""
    gap, per_unit = float64(strand.gaps[row]), 1 / float64(strand.units[axis])
    rise = float64(strand.values[row, 2] - _last(strand, row, first, 2)) if strand.task == HEIGHT_FIRST else 0.0
    expected, lean = (
        scanner.expected(room.scanners, number, axis, gap, rise),
        room.scanners[number, scanner.LEAN + axis],
    )
    room.memory[number, _EXPECTED + axis] = expected
    two, three, four = (
        _back(strand, row, first, 2, axis),
        _back(strand, row, first, 3, axis),
        _back(strand, row, first, 4, axis),
    )
    rise_two, rise_four = _back(strand, row, first, 2, 2), _back(strand, row, first, 4, 2)
    # Steps that another pattern would give: the last one again, that of every second row, the match's, and none.
    steps = (
        expected,
        -two + lean * (rise + rise_two),
        2 * two - four + lean * (rise - 2 * rise_two + rise_four),
        _matched_step(strand, room, number, axis) + lean * (rise - _matched_step(strand, room, number, 2)),
        lean * rise,
    )
    along_line = 0.0
    if axis == 0:
        for index, step in enumerate(steps):
            room.memory[number, _X_STEPS + index] = step
            room.raw[number, 12 + index] = 0
    else:
        step_x = float64(strand.values[row, 0] - _last(strand, row, first, 0))
        along_line = scanner.following_miss(room.scanners, number, step_x - room.memory[number, _X_STEPS])
        for index in range(len(steps)):
            room.raw[number, 12 + index] = (step_x - room.memory[number, _X_STEPS + index]) / strand.units[0]
    base = 0.0 if strand.task != HEIGHT_FIRST else expected
    whole = int64(min(max(base, -1e15), 1e15))
    misses, others = _MISSES + 3 * axis, _MISSES + 3 * (1 - axis)
    lengths = (
        steps[0] - base,
        steps[1] - base,
        steps[2] - base,
        steps[3] - base,
        steps[4] - base,
        steps[3] - steps[2],
        steps[3] - steps[1],
        along_line,
        two,
        three - two,
        four - three,
        three - base,
        _back(strand, row, first, 5, axis) - four,
        _back(strand, row, first, 2, 1 - axis),
        room.memory[number, misses],
        room.memory[number, misses + 1],
        room.memory[number, misses + 2],
        room.memory[number, others],
        room.memory[number, _SIZES + axis],
        room.scanners[number, scanner.STEP + axis],
        lean * rise,
        rise / 16,
        (rise - _matched_step(strand, room, number, 2)) / 16,
        (rise - rise_two) / 16,
        rise_two / 16,
        room.memory[number, _MATCH_DISTANCE],
        room.memory[number, _MATCH_MISS + axis],
        room.memory[number, _SECOND_MISS + axis],
    )
    store_scaled(room, number, 17, lengths, per_unit)
    room.raw[number, 45] = room.scanners[number, scanner.NOISE] * per_unit * per_unit
    room.raw[number, 46], room.raw[number, 47] = 8 * lean, 8 * scanner.following_miss(room.scanners, number, 1.0)
    room.bases[number] = _last(strand, row, first, axis) + whole
    # Rounding makes a step that was too long likely to be followed by one too short.
    smoothed = expected + along_line - 0.5 * room.memory[number, misses]
    guesses = (expected + along_line, smoothed, expected, steps[1], steps[2], steps[3], steps[4], two)
    for index, guess in enumerate(guesses):
        room.guesses[number, index] = guess - whole
    room.memory[number, _GUESSED + axis], room.memory[number, _GUESSED + 2 + axis] = steps[3], steps[2]


@inline
def finish_point(strand: Strand, room: Room, number: int, row: int, first: int) -> None:
    if row > first:
        rise = _offset(strand, row, row - 1, 2)
        miss_x = _offset(strand, row, row - 1, 0) - room.memory[number, _EXPECTED]
        miss_y = _offset(strand, row, row - 1, 1) - room.memory[number, _EXPECTED + 1]
        known_rise = rise if strand.task == HEIGHT_FIRST else 0.0
        scanner.observe(room.scanners, number, float64(strand.gaps[row]), known_rise, miss_x, miss_y)
        for axis, miss in enumerate((miss_x, miss_y, rise)):
            at = _MISSES + 3 * axis
            room.memory[number, at + 2], room.memory[number, at + 1] = (
                room.memory[number, at + 1],
                room.memory[number, at],
            )
            room.memory[number, at] = miss
            size = room.memory[number, _SIZES + axis]
            room.memory[number, _SIZES + axis] += (min(abs(miss), 4 * size + 2) + 0.01 - size) / 12
        for axis in range(2):
            step = _offset(strand, row, row - 1, axis)
            room.memory[number, _MATCH_MISS + axis] = step - room.memory[number, _GUESSED + axis]
            room.memory[number, _SECOND_MISS + axis] = step - room.memory[number, _GUESSED + 2 + axis]
    else:
        room.rows[number, :] = row
    room.rows[number, _LAST_OF_KIND + strand.kinds[row] % 8] = room.rows[
        number, _LAST_OF_CLASS + strand.classes[row] % 8
    ] = row
    settled = row - (_OWN_LINE_ROWS if strand.task == HEIGHT_FIRST else 1)
    if settled >= first:
        x, y, z = strand.values[settled, 0], strand.values[settled, 1], strand.values[settled, 2]
        insert(room.grid, strand.shift, True, x, y, z, settled | int64(strand.classes[settled]) << ROW_BITS)
