"""Chooses or reads each split's three latents, and gives its halves their colours.

A latent is a whole number of steps by which a detail differs from the network's prediction. Its size is coded as a run
of decisions (is it past 0, past 1, ...), and the encoder takes a smaller one where the bits saved outweigh the error.
"""

import numpy as np

from neuralpcc_nerf.features import GUESS, NEWS, SIZE, detail_gain
from neuralpcc_nerf.tree import COLOUR, COUNT, EDGE, ENERGY, Numbers, Records, X
from o3d_neuralpcc.coding.adaptive import bit_length, code_choice
from o3d_neuralpcc.coding.borrow import borrow
from o3d_neuralpcc.coding.jit import float32, inline, int64, kernel, uint64
from o3d_neuralpcc.coding.layers import ONE, Activations
from o3d_neuralpcc.coding.range_coder import TOTAL, Coder, Words, decode_bit, encode_bit
from o3d_neuralpcc.coding.vectors import LANES

BIT_WORTH = 0.13
"""The squared error, in steps, that is as bad as one more bit."""
CHOSEN = 6
"""For a split: its three latents, and then the values that they stand for."""
OUTPUTS = 3 * LANES
# A channel's outputs. Its prediction: a correction, the trust in the reference, and the share of each earlier channel.
CORRECTION, TRUST, SHARES = 0, 1, 2
# Its odds, as powers of 2: past each of the first classes, their fall after those, and what earlier channels add.
PAST, FALL, LIFTS, SIGN = 4, 8, 9, 13
OFFSET = 14  # of a latent's value from its whole number
OWN_CLASSES, LAST_CLASS = 4, 23
SHARE_UNIT, OFFSET_UNIT, CORRECTION_UNIT = 0.25, 0.125, 0.25
MOST_WORDS = 3 * (LAST_CLASS + 2)
_FURTHEST_COLOUR = 4096.0

_ODDS_PARTS, _ODDS_LIMIT = 16, 16
_ODDS = 2.0 ** (np.arange(-_ODDS_LIMIT * _ODDS_PARTS, _ODDS_LIMIT * _ODDS_PARTS + 1) / _ODDS_PARTS)
# Both tables are rounded, and no entry is near a tie, so libm's last bit does not show.
UNROUNDED_TABLES = (TOTAL - 2) / (1 + _ODDS) + 1.25, 1024 * np.log2(1 + _ODDS) + 0.25
_ZEROS, _COSTS = np.rint(UNROUNDED_TABLES[0]).astype(np.int32), (np.rint(UNROUNDED_TABLES[1]) / 1024).astype(np.float32)


@kernel
def code_splits(
    coder: Coder,
    words: Words,
    decoding: bool,
    records: Records,
    split_nodes: Numbers,
    first: int,
    outputs: Activations,
    guides: Records,
    targets: Records,
    chosen: Records,
) -> Coder:
    """When encoding, `targets` has each split's details. Each split fills a row of `chosen`."""
    words, records, outputs, guides, targets, chosen = borrow((words, records, outputs, guides, targets, chosen))
    for row in range(len(outputs)):
        node, half = split_nodes[first + row], 2 * (first + row) + 1
        gain, share = detail_gain(records, node, half), records[half, COUNT] / records[node, COUNT]
        luma_class = blue_class = 0
        luma_value = luma_change = blue_change = energy = float32(0)
        for channel in range(3):
            at = channel * LANES
            correction = outputs[row, at + CORRECTION] * float32(CORRECTION_UNIT / ONE) * guides[row, SIZE + channel]
            trusted = outputs[row, at + TRUST] * float32(1 / ONE) * guides[row, NEWS + channel]
            carried = outputs[row, at + SHARES] * luma_change + outputs[row, at + SHARES + 1] * blue_change
            predicted = guides[row, GUESS + channel] + correction + trusted + carried * float32(SHARE_UNIT / ONE)
            lift = _lift(outputs, row, at + LIFTS, luma_class) + _lift(outputs, row, at + LIFTS + 2, blue_class)
            offset, latent = outputs[row, at + OFFSET] * float32(OFFSET_UNIT / ONE), 0
            if not decoding:
                latent = _best_latent(outputs, row, at, lift, offset, targets[first + row, channel] - predicted)
            coder, latent = _code_latent(coder, words, decoding, outputs, row, at, lift, latent)
            value = float32(latent) + (offset if latent > 0 else -offset) if latent else float32(0)
            chosen[row, channel], chosen[row, 3 + channel] = latent, value
            difference, mean = (predicted + value) / gain, records[node, COLOUR + channel]
            records[half, COLOUR + channel] = _bounded(mean - difference * (float32(1) - share))
            records[half + 1, COLOUR + channel] = _bounded(mean + difference * share)
            if channel == 0:
                luma_class, luma_value, luma_change = class_of(abs(latent)), value, correction + value
            else:
                blue_class, blue_change, energy = class_of(abs(latent)), value, energy + float32(abs(latent))
        _remember(records, node, half, luma_value, energy)
    return coder


@inline
def class_of(size: int) -> int:
    """0, 1, 2 and 3 are classes, and then come 4 and 5, 6 to 9, and so on."""
    return size if size < OWN_CLASSES else bit_length(size - 2) + 2


@inline
def _lift(outputs: Activations, row: int, at: int, earlier_class: int) -> int:
    return outputs[row, at] * min(earlier_class, 1) + (outputs[row, at + 1] * earlier_class >> 1)


@inline
def _odds_past(outputs: Activations, row: int, at: int, lift: int, size_class: int) -> int:
    """As a place in the tables."""
    beyond = max(size_class - OWN_CLASSES + 1, 0)
    return _place(outputs[row, at + PAST + size_class - beyond] + lift - beyond * (outputs[row, at + FALL] + ONE))


@inline
def _place(odds: int) -> int:
    parts = (odds * _ODDS_PARTS + ONE // 2) // ONE
    return min(max(parts, -_ODDS_LIMIT * _ODDS_PARTS), _ODDS_LIMIT * _ODDS_PARTS) + _ODDS_LIMIT * _ODDS_PARTS


@inline
def _bits(place: int, bit: bool) -> float:
    return _COSTS[uint64(len(_COSTS) - 1 - place if bit else place)]


@inline
def _best_latent(outputs: Activations, row: int, at: int, lift: int, offset: float, miss: float) -> int:
    if abs(miss) < 0.4:
        return 0
    largest = int64(min(abs(miss) - offset + 0.6, 2.0 ** (LAST_CLASS - 3)))
    best, least = 0, miss * miss + BIT_WORTH * _bits(_odds_past(outputs, row, at, lift, 0), False)
    for size in range(max(largest - 1, 1), largest + 1):
        size_class = class_of(size)
        bits = _bits(_place(outputs[row, at + SIGN]), miss < 0) + max(size_class - OWN_CLASSES + 1, 0)
        for passed in range(size_class + 1):
            bits += _bits(_odds_past(outputs, row, at, lift, passed), passed < size_class)
        error = abs(miss) - offset - size
        if error * error + BIT_WORTH * bits < least:
            best, least = size, error * error + BIT_WORTH * bits
    return -best if miss < 0 else best


@inline
def _code_latent(
    coder: Coder, words: Words, decoding: bool, outputs: Activations, row: int, at: int, lift: int, latent: int
) -> tuple[Coder, int]:
    size_class, size = 0, abs(latent)
    while size_class < LAST_CLASS:
        place = _odds_past(outputs, row, at, lift, size_class)
        coder, is_past = _code_decision(coder, words, decoding, place, class_of(size) > size_class)
        if not is_past:
            break
        size_class += 1
    if size_class == 0:
        return coder, 0
    if size_class < OWN_CLASSES:
        size = size_class
    else:
        sizes = 1 << size_class - OWN_CLASSES + 1
        coder, rest = code_choice(coder, words, decoding, sizes, size - 2 - sizes)
        size = 2 + sizes + rest
    coder, is_negative = _code_decision(coder, words, decoding, _place(outputs[row, at + SIGN]), latent < 0)
    return coder, -size if is_negative else size


@inline
def _code_decision(coder: Coder, words: Words, decoding: bool, place: int, bit: bool) -> tuple[Coder, bool]:
    zeros = int64(_ZEROS[uint64(place)])
    return decode_bit(coder, words, zeros) if decoding else (encode_bit(coder, words, zeros, bit), bit)


@inline
def _remember(records: Records, node: int, half: int, luma_value: float, chroma_energy: float) -> None:
    """Leave in both halves what their neighbours will want to know of these latents."""
    x, y, z = (
        records[half + 1, X] - records[half, X],
        records[half + 1, X + 1] - records[half, X + 1],
        records[half + 1, X + 2] - records[half, X + 2],
    )
    scale = luma_value / (np.sqrt(x * x + y * y + z * z) + float32(1e-4)) if luma_value else float32(0)
    for child in (half, half + 1):
        records[child, EDGE], records[child, EDGE + 1], records[child, EDGE + 2] = x * scale, y * scale, z * scale
        records[child, ENERGY] = _faded(records[node, ENERGY]) + abs(luma_value)
        records[child, ENERGY + 1] = _faded(records[node, ENERGY + 1]) + chroma_energy


@inline
def _faded(energy: float) -> float:
    return energy * float32(0.3) if energy > 1e-4 else float32(0)


@inline
def _bounded(colour: float) -> float:
    """Adding 1 and taking it away leaves nothing so small that it could become denormal."""
    return min(max(colour, float32(-_FURTHEST_COLOUR)), float32(_FURTHEST_COLOUR)) + float32(1) - float32(1)
