"""Random changes to bytes, text and values, which favour those that break parsers."""

import re

import numpy as np

ODD_REALS = [np.nan, np.inf, -np.inf, 0.0, -1.0, 5e-324, 1e-30, 1e30, 1e308]
ODD_INTEGERS = [
    0,
    1,
    2,
    3,
    255,
    *(2**bits + step for bits in (15, 16, 31, 32, 52, 62, 63) for step in (-1, 0)),
    2**64 - 1,
]
ODD_WORDS = [
    *b"-1 0 1e999 nan 1.5 1,5 0x10 1_0 x z rgb _ list uchar double int64 F U ascii binary vertex face".split(),
    *(b"", b" ", b"\n", b"\r", b"\0", b'"', b"#", b"\xff", b"\x1b[2J", "٣²".encode(), b"9" * 5000, b"[0]", b"[]", b"O"),
    *(str(number).encode() for number in ODD_INTEGERS),
]
DTYPES = ["?", "i1", "u1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"]
ODD_DTYPES = [*DTYPES, ">f4", "c8", "g", "S3", "U1", "V0", "V5", "M8[s]", "i2,f4"]
ODD_SHAPES = [(), (0,), (1,), (2,), (3,), (4,), (3, 3), (300,), (0, 2**40)]


def pick(options, random):
    return options[random.integers(len(options))]


def altered_bytes(data, random, keeps_size=False):
    """Most changes are near either end, where the sizes and terms are."""
    altered = bytearray(data)
    for _ in range(pick([1, 1, 2, 4], random)):
        at = int(random.integers(min(pick([12, 120, 700, len(data)], random), len(altered)) or 1))
        at = max(len(altered) - 1 - at, 0) if random.random() < 0.2 else at
        size, way = pick([1, 2, 4, 8], random), random.integers(9)
        if way < 2 and altered:
            altered[at] ^= 1 << random.integers(8)
        elif way < 4:
            altered[at : at + 1] = random.bytes(1)
        elif way < 6:
            altered[at : at + size] = (pick(ODD_INTEGERS, random) % 256**size).to_bytes(size, "little")
        elif way == 6:
            altered[at : at + 8] = np.float64(pick(ODD_REALS, random)).tobytes()
        elif way == 7:
            altered[at:] = pick([bytes, lambda count: b"\xff" * count, random.bytes], random)(len(altered) - at)
        else:
            altered[at : at + pick([0, size, len(data)], random)] = pick([b"", b"\xff" * size + b"\1"], random)
    return bytes(altered[: len(data)].ljust(len(data), b"\0") if keeps_size else altered)


def altered_text(data, random):
    """With words or lines replaced, repeated or left out. It suits the header of a binary file too."""
    for _ in range(pick([1, 1, 2, 4], random)):
        pattern = pick([rb"[0-9]+", rb"[\w.+-]+", rb"[\w.+-]+", rb"[^\n]*\n", rb"[ -/:-@\[\]]"], random)
        if found := list(re.finditer(pattern, data[:2000])):
            place, other = pick(found, random), pick(found, random)[0]
            new = pick([pick(ODD_WORDS, random), pick(ODD_WORDS, random), other, place[0] + other, b""], random)
            data = data[: place.start()] + new + data[place.end() :]
    return data


def altered_integer(value, most, random):
    return min(
        max(pick([value - 1, value + 1, 2 * value, value // 2, most, pick(ODD_INTEGERS, random)], random), 0), most
    )


def altered_integers(values, random):
    """Of int64."""
    altered = values.copy()
    if len(altered):
        at = random.integers(len(altered))
        odd = np.uint64(pick(ODD_INTEGERS, random)).astype(np.int64) * pick([1, -1], random)
        altered[pick([at, at, slice(at, None), slice(None)], random)] = pick(
            [odd, altered[at] + 1, -altered[at]], random
        )
    return altered


def altered_value(value, random):
    """Nested metadata with one part changed, left out or replaced by something of another type."""
    if isinstance(value, dict | list) and value and random.random() < 0.85:
        altered, key = value.copy(), pick(list(value) if isinstance(value, dict) else range(len(value)), random)
        altered[key] = altered_value(value[key], random)
        if random.random() < 0.25:
            part = altered.pop(key)
            if isinstance(altered, dict) and random.random() < 0.5:
                altered[pick([7, "", "a b", "x", "faces", "scales", "elements", "arrays", "crs"], random)] = part
        return altered
    if isinstance(value, str | bytes) and random.random() < 0.7:
        if isinstance(value, bytes):
            return altered_bytes(value, random)
        return altered_text(value.encode(errors="surrogateescape"), random).decode(errors="surrogateescape")
    array = np.zeros(pick(ODD_SHAPES, random), pick(ODD_DTYPES, random))
    return pick([None, True, -1, 2**70, np.nan, "", "\ud800", b"", [], ["x"], [[]], {}, {"x": 1}, array, array], random)
