"""The one walk over a strand of lasers that encodes, decodes, and gathers examples to train on.

It codes either each point's range and the step to the laser's next column, or else each point's intensity.
"""

import itertools
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from neuralpcc_sweep import features
from neuralpcc_sweep.features import INTENSITY_FEATURES, PARALLAX, PHASE, RANGE_FEATURES, TRAITS
from neuralpcc_sweep.sensor import Integers
from neuralpcc_sweep.wavefront import ABOVE, END, FAR, NEXT, SOURCE, Lists, Singles, empty_lists, find_ready, look_above
from o3d_neuralpcc.coding import mixture
from o3d_neuralpcc.coding.adaptive import start
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.distributions import softmax_bounds
from o3d_neuralpcc.coding.integers import (
    INTEGER_CONTEXTS,
    MOST_INTEGER_WORDS,
    Tables,
    class_of,
    code_in_class,
    even_tables,
)
from o3d_neuralpcc.coding.jit import float32, inline, int64, kernel, uint64
from o3d_neuralpcc.coding.layers import TILE_ROWS, Activations, Chain, ChainArrays, Layer, TileRoom, run_tile
from o3d_neuralpcc.coding.products import aligned_rows
from o3d_neuralpcc.coding.range_coder import Coder, Words, code_lane, finish_encoding, words_of
from o3d_neuralpcc.coding.vectors import LANES, convert, load, spread, store

STRAND_POINTS = 50_000
"""Strands run on threads of their own. Each costs a little, since its first laser sees none above."""
_NO_SINGLES, _NO_INTEGERS = np.empty(0, np.float32), np.empty(0, np.int32)
_NO_NETWORK = Chain([Layer(np.zeros((1, 2, LANES), np.int16), np.zeros((1, LANES), np.int32), 0, False)])


def strand_count(points: int) -> int:
    return max(round(points / STRAND_POINTS / 2) * 2, 2 if points > STRAND_POINTS // 4 else 1)


@dataclass(frozen=True)
class Beams:
    """What is coded and what is known, with the points by laser and then by column."""

    sizes: np.ndarray
    """How many points each laser has, from the highest down. None is empty."""
    traits: Singles
    values: Integers
    """From 0 to `highest`."""
    highest: int
    usual: int
    unit: float
    """The noise in the values."""
    angles: Singles
    """Of the columns or, where the ranges are known, of the points."""
    columns: Integers = field(default_factory=_NO_INTEGERS.copy)
    """A decoder is given each laser's first."""
    ranges: Singles = field(default_factory=_NO_SINGLES.copy)

    def strands(self) -> list["Beams"]:
        """Views of the same arrays."""
        ends, parts = np.append(0, self.sizes.cumsum()), []
        wanted = strand_count(int(ends[-1]))
        cuts = np.unique(ends.searchsorted(np.arange(wanted + 1) * int(ends[-1]) // wanted)).tolist()
        for first, last in itertools.pairwise(cuts):
            for lasers in (slice(top, min(top + TILE_ROWS, last)) for top in range(first, last, TILE_ROWS)):
                points = slice(ends[lasers.start], ends[lasers.stop])
                parts.append(
                    replace(
                        self,
                        sizes=self.sizes[lasers],
                        traits=self.traits[lasers],
                        values=self.values[points],
                        angles=self.angles[points] if len(self.ranges) else self.angles,
                        columns=self.columns[points],
                        ranges=self.ranges[points],
                    )
                )
        return parts

    def encode(self, network: Chain) -> bytes:
        words = np.empty((mixture.MOST_WORDS + MOST_INTEGER_WORDS) * len(self.values), np.int32)
        return finish_encoding(self._walk(network, words, False, Examples.empty(0, self)), words)

    def decode(self, network: Chain, data: bytes) -> None:
        """Fill in the values and the columns. Any data gives some, within their limits."""
        self._walk(network, words_of(data), True, Examples.empty(0, self))

    def examples(self) -> "Examples":
        """What a network would be given."""
        examples = Examples.empty(len(self.values), self)
        self._walk(_NO_NETWORK, _NO_INTEGERS, False, examples)
        return examples

    def _walk(self, network: Chain, words: Words, decoding: bool, examples: "Examples") -> Coder:
        traits = np.concatenate([np.zeros((ABOVE, TRAITS), np.float32), self.traits])
        arrays = _Arrays(self.sizes, traits, self.values, self.angles, self.columns, self.ranges)
        lists, width = empty_lists(self.sizes, self.usual, len(self.ranges) > 0), examples.features.shape[1]
        batch = _Batch(
            np.empty(TILE_ROWS + 1, np.int64),
            aligned_rows(TILE_ROWS, width, np.float32),
            aligned_rows(TILE_ROWS, width, np.int16),
            aligned_rows(TILE_ROWS, LANES, np.float32),
            network.tile_room(),
            aligned_rows(TILE_ROWS, network.outputs, np.int16),
            aligned_rows(TILE_ROWS, mixture.ROOM, np.float32),
            even_tables(INTEGER_CONTEXTS),
        )
        return _walk(network.arrays, words, decoding, arrays, lists, batch, self.highest, float32(self.unit), examples)


class Examples(NamedTuple):
    features: Activations
    guesses: Singles
    """These and the answers are relative to the laser's last value."""
    answers: Singles
    """The value, its lower and upper limit, the unit, and the class of the step to the next column or else -1."""

    @staticmethod
    def empty(count: int, beams: Beams) -> "Examples":
        inputs = np.empty((count, INTENSITY_FEATURES if len(beams.ranges) else RANGE_FEATURES), np.int16)
        return Examples(inputs, np.empty((count, mixture.CURVES), np.float32), np.empty((count, 5), np.float32))


class _Arrays(NamedTuple):
    sizes: np.ndarray
    traits: Singles
    values: Integers
    angles: Singles
    columns: Integers
    ranges: Singles


class _Batch(NamedTuple):
    """Room for the next point of each laser that is ready."""

    lasers: np.ndarray
    raw_features: Singles
    features: Activations
    guesses: Singles
    hidden: TileRoom
    outputs: Activations
    mixtures: mixture.Mixtures
    long_steps: Tables


@kernel
def _walk(
    network: ChainArrays,
    words: Words,
    decoding: bool,
    given: _Arrays,
    lists: Lists,
    batch: _Batch,
    highest: int,
    unit: float,
    examples: Examples,
) -> Coder:
    network, words, given, lists, batch = borrow((network, words, given, lists, batch))
    ready, raw, inputs, guesses, room, outputs, mixtures, long_steps = batch
    is_intensity, no_choices = len(given.ranges) > 0, np.empty(0, np.uint8)
    _start_lists(lists, given)
    coder = start(words, decoding)
    while True:
        rows = find_ready(lists, ready)
        if rows == 0:
            return coder
        for row in range(rows):
            look_above(lists, ready[row])
            if is_intensity:
                features.describe_intensity(lists, ready[row], given.traits, unit, highest, raw, guesses, row)
            else:
                features.describe_range(lists, ready[row], given.traits, unit, raw, guesses, row)
        features.compand(raw, inputs, rows)
        if len(examples.answers):
            _keep_examples(examples, lists, given, ready[:rows], inputs, guesses, highest, unit)
            continue
        run_tile(network, room, inputs, no_choices, outputs, 0, rows)
        for row in range(rows):
            last = _last_value(lists, ready[row])
            mixture.prepare(mixtures, row, outputs, load(guesses, row * LANES), unit, -last, highest - last)
        for row in range(rows):
            laser = ready[row]
            index, last = _next_index(lists, laser), _last_value(lists, laser)
            change = given.values[index] - last
            coder, change = mixture.code_number(coder, words, decoding, mixtures, row, -last, highest - last, change)
            given.values[index] = last + change
            if not is_intensity and lists.places[laser, NEXT] + 1 < lists.places[laser, END]:
                step = given.columns[index + 1] - given.columns[index]
                bounds = softmax_bounds(convert(load(outputs, row * outputs.shape[1] + mixture.OUTPUTS), np.int32))
                coder, size = code_lane(coder, words, decoding, bounds, class_of(step))
                coder, step = code_in_class(coder, words, decoding, long_steps, 0, size, step)
                given.columns[index + 1] = min(given.columns[index] + (step & 2**31 - 1), len(given.angles) - 1)
            _move_on(lists, given, laser)


@inline
def _last_value(lists: Lists, laser: int) -> int:
    return int64(lists.values[uint64(lists.places[uint64(laser), NEXT] - 1)])


@inline
def _next_index(lists: Lists, laser: int) -> int:
    return lists.places[uint64(laser), NEXT] + lists.places[uint64(laser), SOURCE]


@inline
def _start_lists(lists: Lists, given: _Arrays) -> None:
    for laser in range(ABOVE, len(lists.places)):
        first, end, source = lists.places[laser, NEXT], lists.places[laser, END], lists.places[laser, SOURCE]
        if len(given.ranges):
            for at in range(first, end):
                lists.angles[at], lists.ranges[at] = given.angles[at + source], given.ranges[at + source]
        else:
            _aim(lists, given, laser)


@inline
def _move_on(lists: Lists, given: _Arrays, laser: int) -> None:
    store(lists.values, lists.places[laser, NEXT], spread(float32(given.values[_next_index(lists, laser)])))
    lists.places[laser, NEXT] += 1
    if not len(given.ranges):
        _aim(lists, given, laser)


@inline
def _aim(lists: Lists, given: _Arrays, laser: int) -> None:
    """Set the angle of a laser's next point, as it is seen from the axis if the range stays the same."""
    at, angle = lists.places[laser, NEXT], FAR
    if at < lists.places[laser, END]:
        parallax = given.traits[laser, PARALLAX] / (lists.values[at - 1] + float32(1))
        angle = given.angles[given.columns[_next_index(lists, laser)]] + given.traits[laser, PHASE] + parallax
    store(lists.angles, at, spread(angle))


@kernel
def _keep_examples(
    examples: Examples,
    lists: Lists,
    given: _Arrays,
    ready: np.ndarray,
    inputs: Activations,
    guesses: Singles,
    highest: int,
    unit: float,
) -> None:
    for row, laser in enumerate(ready):
        index, last = _next_index(lists, laser), _last_value(lists, laser)
        has_step = len(given.columns) and lists.places[laser, NEXT] + 1 < lists.places[laser, END]
        step = class_of(given.columns[index + 1] - given.columns[index]) if has_step else -1
        for at in range(0, inputs.shape[1], LANES):
            store(examples.features, index * inputs.shape[1] + at, load(inputs, row * inputs.shape[1] + at))
        for curve in range(mixture.CURVES):
            examples.guesses[index, curve] = guesses[row, curve]
        for place, answer in enumerate((given.values[index] - last, -last, highest - last)):
            examples.answers[index, place] = answer
        examples.answers[index, 3], examples.answers[index, 4] = unit, step
        _move_on(lists, given, laser)
