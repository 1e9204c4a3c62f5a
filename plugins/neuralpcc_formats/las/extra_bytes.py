"""The dimensions that follow a point format's own, as the Extra Bytes VLRs describe them."""

import math
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuralpcc_formats.columns import unused_name
from neuralpcc_formats.las.envelope import MOST_VLR_BYTES, Envelope, Vlr, until_nul
from neuralpcc_formats.las.notes import Notes
from o3d_neuralpcc.cloud import POSITIONS

KEY = (b"LASF_Spec", 4)
DESCRIPTOR = struct.Struct("<2xBB32s156x")
"""The data type, the options (or for type 0 the size), and the name."""
SCALES_AND_OFFSETS = struct.Struct("<112x6d32x")
OPTIONS_BYTE, RANGE_BITS, SCALE_BIT, OFFSET_BIT = 3, 0b110, 0b1000, 0b10000
MOST_DIMENSIONS = MOST_VLR_BYTES // DESCRIPTOR.size
TYPES = [np.dtype(f"<{code}") for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")]
UNDESCRIBED = "extra_bytes"
LONGEST_STEM = 24
"""Of a name's 32 bytes, some are left for a column's number."""


@dataclass(frozen=True)
class Extra:
    """One attribute, in one or more dimensions."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    descriptors: tuple[bytes, ...]

    @property
    def size(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    @property
    def labels(self) -> list[str]:
        """The dimensions' names in the file."""
        return [until_nul(DESCRIPTOR.unpack(each)[2]).decode(errors="replace") for each in self.descriptors]


def read_extras(envelope: Envelope, room: int, standard: Collection[str]) -> list[Extra]:
    """Attributes that cover the `room` left in a record. Only one that the notes name takes a `standard` name."""
    pending, notes = _described(envelope, room), Notes.read(envelope).fields
    extras: list[Extra] = []
    while pending:
        name, shape = notes.get(pending[0].name, ("", (0,)))
        parts = pending[: math.prod(shape)] if all(length > 0 for length in shape) else []
        taken = {POSITIONS, *(extra.name for extra in extras)}
        if parts and len(parts) == math.prod(shape) and {(p.dtype, p.shape) for p in parts} == {(parts[0].dtype, ())}:
            extra = Extra(name, parts[0].dtype, shape, tuple(part.descriptors[0] for part in parts))
        else:
            extra = pending[0]
            taken.update(standard)
        extras.append(replace(extra, name=unused_name(extra.name, taken)))
        del pending[: len(extra.descriptors)]
    if rest := room - sum(extra.size for extra in extras):
        extras.append(Extra(unused_name(UNDESCRIBED, [extra.name for extra in extras]), TYPES[0], (rest,), ()))
    return extras


def read_scales(extras: Sequence[Extra]) -> dict[str, dict[str, list[float]]]:
    """For each attribute whose stored values are not the real ones, each column's scale and offset."""
    found = {}
    for extra in extras:
        code, options, _ = DESCRIPTOR.unpack(extra.descriptors[0]) if len(extra.descriptors) == 1 else (0, 0, b"")
        if code:
            given = np.nan_to_num(SCALES_AND_OFFSETS.unpack(extra.descriptors[0])).reshape(2, 3)
            is_stated = np.array([[options & SCALE_BIT], [options & OFFSET_BIT]], bool)
            scale, offset = np.where(is_stated, given, [[1], [0]])[:, : math.prod(extra.shape)].tolist()
            if set(scale) != {1} or any(offset):
                found[extra.name] = {"scale": scale, "offset": offset}
    return found


def stored_type(dtype: np.dtype) -> np.dtype | None:
    """The smallest type of extra bytes that holds every value of this dtype."""
    return next((each for each in TYPES if dtype.kind in "biuf" and _widens(dtype, each)), None)


def new_extra(name: str, values: np.ndarray, taken: Collection[str]) -> Extra:
    """An attribute as scalar dimensions, which every reader knows, under names that are not `taken`."""
    dtype, shape = stored_type(values.dtype), values.shape[1:]
    assert dtype is not None
    fits = name.isascii() and name.isprintable() and 0 < len(name) <= (LONGEST_STEM if shape else 32)
    stem = name if fits else "".join(filter(str.isalnum, name.encode("ascii", "ignore").decode())) or "field"
    endings = [f"_{column}" for column in range(math.prod(shape))] if shape else [""]
    number, labels = 0, [(stem if fits else stem[:LONGEST_STEM]) + ending for ending in endings]
    while any(label in taken for label in labels):
        number += 1
        labels = [f"{stem[:LONGEST_STEM]}_{number}{ending}" for ending in endings]
    descriptors = tuple(DESCRIPTOR.pack(TYPES.index(dtype) + 1, 0, label.encode()) for label in labels)
    return Extra(name, dtype, shape, descriptors)


def write_extras(envelope: Envelope, extras: Sequence[Extra]) -> None:
    envelope.remove(lambda vlr: vlr.key == KEY)
    if data := b"".join(descriptor for extra in extras for descriptor in extra.descriptors):
        envelope.vlrs.append(Vlr.of(KEY, data, b"Extra bytes"))


def forget_ranges(envelope: Envelope) -> None:
    """Mark the least and greatest value of each dimension as not given."""
    for number, vlr in enumerate(envelope.vlrs):
        if vlr.key == KEY:
            data = bytearray(vlr.data)
            for start in range(0, len(data) - DESCRIPTOR.size + 1, DESCRIPTOR.size):
                if DESCRIPTOR.unpack_from(data, start)[0]:
                    data[start + OPTIONS_BYTE] &= ~RANGE_BITS
            envelope.vlrs[number] = replace(vlr, data=bytes(data))


def _widens(dtype: np.dtype, wider: np.dtype) -> bool:
    return dtype.kind.replace("b", "u") == wider.kind and dtype.itemsize <= wider.itemsize


def _described(envelope: Envelope, room: int) -> list[Extra]:
    """The dimensions of all the VLRs in turn, as far as they make sense and fit."""
    extras: list[Extra] = []
    for data in dict.fromkeys(envelope.find(KEY)):
        for start in range(0, len(data) - DESCRIPTOR.size + 1, DESCRIPTOR.size):
            descriptor = data[start : start + DESCRIPTOR.size]
            code, options, _ = DESCRIPTOR.unpack(descriptor)
            more_columns, kind = divmod(code - 1, len(TYPES)) if code else (0, 0)
            shape = (options,) if code == 0 else (more_columns + 1,) if more_columns else ()
            extra = Extra("", TYPES[kind], shape, (descriptor,))
            if more_columns > 2 or not 0 < extra.size <= room:
                return extras
            extras.append(replace(extra, name=extra.labels[0] or UNDESCRIBED))
            room -= extra.size
    return extras
