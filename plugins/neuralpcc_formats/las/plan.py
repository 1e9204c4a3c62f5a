"""The envelope for a cloud: its source's, changed only as far as the cloud has, or else a new one."""

import contextlib
import io
import math
from collections.abc import Collection, Mapping

import numpy as np

from neuralpcc_formats.bookkeeping import foreign_bookkeeping, source_of
from neuralpcc_formats.columns import unused_name
from neuralpcc_formats.las import NAME, crs
from neuralpcc_formats.las.colors import are_widened
from neuralpcc_formats.las.envelope import Envelope, read_head
from neuralpcc_formats.las.extra_bytes import (
    MOST_DIMENSIONS,
    Extra,
    new_extra,
    read_extras,
    stored_type,
    write_extras,
)
from neuralpcc_formats.las.header import FIRST_EXTENDED_FORMAT, STANDARD_TIME_BIT, WKT_BIT, Header
from neuralpcc_formats.las.lattice_search import find_scaling
from neuralpcc_formats.las.notes import Notes
from neuralpcc_formats.las.records import POINT_FORMATS, Slot, scales_of, slots_of, standard_size, standard_slots
from neuralpcc_formats.las.scaling import Scaling
from o3d_neuralpcc.cloud import POSITIONS, Cloud, Lattice
from o3d_neuralpcc.errors import FormatError, LossError, OptionError
from o3d_neuralpcc.metadata import metadata_losses

LEAST_MINOR_VERSION = (0, 0, 2, 2, 3, 3, 4, 4, 4, 4, 4)
"""By point format."""
LASPY_LABELS = ("bit_fields", "raw_classification", "classification_flags", "header", "points")
"""laspy cannot open a file with such an extra dimension, or cannot reach it."""
RESERVED_LABELS = ("X", "Y", "Z", "x", "y", "z", "red", "green", "blue", *LASPY_LABELS)
MOST_WEEK_SECONDS = 2 * 7 * 86_400
"""A flight's week time may run on into the next week."""
LONGEST_NAME = 64


def losses(cloud: Cloud) -> dict[str, str]:
    """The positions are checked as they are written, which saves a pass over them."""
    envelope, given = source_envelope(cloud), cloud.metadata.get("crs")
    holds_crs = given is None or crs.can_hold(given) or _equal(given, crs.read_crs(envelope).get("crs"))
    slots, dimensions, held = slots_of(envelope), 0, ["crs", "crs_unit"] if holds_crs else []
    scales = scales_of(envelope)
    is_scaled_still = all(slots[name].holds(cloud.attributes[name]) for name in scales if name in cloud.attributes)
    held += ["scales"] if is_scaled_still and _equal(cloud.metadata.get("scales"), scales) else []
    lost = metadata_losses(cloud.metadata, held)
    outgrown = _outgrown(slots, cloud.attributes) if NAME in cloud.metadata else []
    for name, values in cloud.attributes.items():
        columns = math.prod(values.shape[1:])
        if name in outgrown:
            lost[name] = (
                f"point format {envelope.header.point_format} has too few bits for these values; "
                f"delete metadata[{NAME!r}] for a new header, in a format that has more"
            )
        if name in slots and (values.dtype, values.shape[1:]) == (slots[name].dtype, slots[name].shape):
            continue
        if stored_type(values.dtype) is None or columns == 0:
            lost[name] = f"extra bytes hold numbers, not {values.dtype} of the shape {values.shape[1:]}"
        elif dimensions + columns > MOST_DIMENSIONS - len(slots) or len(name) > LONGEST_NAME:
            lost[name] = "the extra bytes have no room for so many dimensions, or so long a name"
        else:
            dimensions += columns
    return lost


def meanings(cloud: Cloud) -> dict[str, str]:
    with contextlib.suppress(OptionError):  # which only a LAS writer need complain of
        if "gps_time" in cloud.attributes:
            is_standard = source_envelope(cloud).header.global_encoding & STANDARD_TIME_BIT
            return {"gps_time": "adjusted standard time" if is_standard else "week time"}
    return {}


def _equal(given: object, known: object) -> bool:
    with contextlib.suppress(TypeError, ValueError):  # an array is among what was given
        return bool(given == known)
    return False


def off_lattice(positions: np.ndarray, chosen: Lattice | None = None) -> LossError:
    if not np.isfinite(positions).all():
        return LossError("the positions would change: LAS has no NaN or infinite coordinates, so remove those points")
    if chosen:
        return LossError(
            f"the positions would change: some are off the {chosen} that the first points chose, or beyond its 32 "
            "bits; give all clouds a lattice that reaches every point, with a precision of its scale"
        )
    return LossError(
        "the positions would change: they are on no lattice of 32-bit integers, as LAS needs; "
        "choose one with a precision (--precision), such as 0.001"
    )


def plan_envelope(cloud: Cloud, byte_colors: bool) -> tuple[Envelope, Scaling]:
    """The header's counts and bounds are still to set."""
    envelope = source_envelope(cloud)
    notes = Notes.read(envelope)
    if (scaling := find_scaling(cloud.positions, cloud.lattice, notes.rounding)) is None:
        raise off_lattice(cloud.positions)
    envelope.header.scale, envelope.header.offset = scaling.lattice.scale, scaling.lattice.offset
    notes.rounding = scaling.rounding
    _fit_attributes(envelope, cloud.attributes, notes)
    # Where another program has edited the colours, the note is void, and stays so that the file returns whole.
    notes.byte_colors = byte_colors or (
        notes.byte_colors and not are_widened(cloud.attributes.get("colors", np.empty(0)))
    )
    crs.write_crs(envelope, cloud)
    if NAME not in cloud.metadata:
        _set_encoding(envelope, cloud.attributes)
    notes.write(envelope)
    return envelope, scaling


def _set_encoding(envelope: Envelope, attributes: Mapping[str, np.ndarray]) -> None:
    """The flags of a new header."""
    header = envelope.header
    if header.point_format >= FIRST_EXTENDED_FORMAT and not envelope.find(crs.GEO_KEYS):
        header.global_encoding |= WKT_BIT  # these formats need it even with no CRS
    times = attributes.get("gps_time", np.empty(0))
    if (
        "gps_time" in standard_slots(header.point_format)
        and ((times < 0) | (times > np.float64(MOST_WEEK_SECONDS))).any()
    ):
        header.global_encoding |= STANDARD_TIME_BIT


def source_envelope(cloud: Cloud) -> Envelope:
    if NAME not in cloud.metadata:
        header = Header.blank()
        header.record_size = standard_size(0)
        return Envelope(header, [], b"")
    source = source_of(cloud, NAME, head=bytes, tail=bytes, digest=bytes)
    try:
        envelope = read_head(io.BytesIO(source.get("head", b"")))
        slots_of(envelope)
    except FormatError:
        raise foreign_bookkeeping(NAME) from None
    envelope.tail = source.get("tail", b"")
    if envelope.header.is_compressed or len(envelope.evlrs) < envelope.header.evlr_count:
        raise foreign_bookkeeping(NAME)
    return envelope


def _fit_attributes(envelope: Envelope, attributes: Mapping[str, np.ndarray], notes: Notes) -> None:
    header, slots = envelope.header, slots_of(envelope)
    old_format = header.point_format
    old_extras = read_extras(envelope, header.record_size - standard_size(old_format), standard_slots(old_format))
    fitting = {name for name, values in attributes.items() if name in slots and slots[name].holds(values)}
    if len(fitting) == len(attributes) and all(extra.name in fitting for extra in old_extras):
        return

    # Bytes that nothing describes would shift the dimensions after them, so they are described anew.
    extras = [extra for extra in old_extras if extra.name in fitting and extra.descriptors]
    kept = [extra.name for extra in extras]
    is_new = not header.points_start
    candidates = [each for each in POINT_FORMATS if is_new or _extends(each, old_format)]
    candidates = [each for each in candidates if not _outgrown(standard_slots(each), attributes)] or candidates
    point_format = max(candidates, key=lambda each: len(_held(standard_slots(each), attributes, kept)))
    standard = standard_slots(point_format)
    held = _held(standard, attributes, kept)
    for name, values in attributes.items():
        if name not in held + kept:
            labels = [label for extra in extras for label in extra.labels]
            extras.append(new_extra(name, values, {*RESERVED_LABELS, POSITIONS, *standard, *labels}))
    write_extras(envelope, extras)
    notes.fields = {extra.labels[0]: (extra.name, extra.shape) for extra in extras if _needs_note(extra)}
    header.upgrade(LEAST_MINOR_VERSION[point_format])
    header.format_byte = point_format
    header.record_size = standard_size(point_format) + sum(extra.size for extra in extras)


def _outgrown(slots: Mapping[str, Slot], attributes: Mapping[str, np.ndarray]) -> list[str]:
    """Classes and returns that need the wider fields of formats 6 to 10. As extra bytes, no program would see them."""
    wider = standard_slots(FIRST_EXTENDED_FORMAT)
    narrow = [name for name in attributes if name in slots and name in wider and slots[name].mask]
    return [name for name in narrow if wider[name].holds(attributes[name]) and not slots[name].holds(attributes[name])]


def _extends(point_format: int, other: int) -> bool:
    same_family = (point_format < FIRST_EXTENDED_FORMAT) == (other < FIRST_EXTENDED_FORMAT)
    return same_family and standard_slots(point_format).keys() >= standard_slots(other).keys()


def _held(slots: Mapping[str, Slot], attributes: Mapping[str, np.ndarray], extras: Collection[str]) -> list[str]:
    """The attributes that go into these slots. If `intensity` is in the extra bytes, its slot is `intensity_`."""
    held = []
    for name, slot in slots.items():
        if name in extras or (name in attributes and not slot.holds(attributes[name])):
            name = unused_name(name, [name, *extras])
        if name in attributes and slot.holds(attributes[name]):
            held.append(name)
    return held


def _needs_note(extra: Extra) -> bool:
    """Not the arrays of a source file, which have one descriptor and describe themselves."""
    return len(extra.descriptors) == math.prod(extra.shape) and (extra.labels != [extra.name] or extra.shape != ())
