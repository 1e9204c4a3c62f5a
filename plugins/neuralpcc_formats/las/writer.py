"""Writes LAS and LAZ, some rows at a time."""

import io
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import xxhash

from neuralpcc_formats.las import NAME
from neuralpcc_formats.las.colors import has_byte_colors, with_visible_colors, with_widened_colors
from neuralpcc_formats.las.extra_bytes import forget_ranges
from neuralpcc_formats.las.plan import off_lattice, plan_envelope, source_envelope
from neuralpcc_formats.las.records import COORDINATES, Buffer, slots_of
from neuralpcc_formats.las.tally import Tally
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.errors import LossError


class LasWriter:
    """The first rows settle the lattice and the record. The header is written last, when its numbers are known."""

    def __init__(self, first: Cloud, file: BinaryIO, compressed: bool, workers: Workers) -> None:
        self._file, self._digest = file, xxhash.xxh3_64()
        self._widens = has_byte_colors(first, source_envelope(first))
        stored = with_widened_colors(first) if self._widens else with_visible_colors(first)
        self._envelope, self._scaling = plan_envelope(stored, self._widens)
        header = self._envelope.header
        self._slots, self._tally = slots_of(self._envelope), Tally(header)
        self._keeps_envelope = self._envelope.head() == first.metadata.get(NAME, {}).get("head")
        self._buffer = Buffer(header.record_size, compressed, workers)
        self._compressor = None
        if compressed:
            from neuralpcc_formats.las import laz

            self._compressor = laz.compressor_for(header, workers)
            self._envelope.remove(laz.is_about_compression)
            self._envelope.vlrs.append(self._compressor.vlr)
            header.format_byte |= laz.COMPRESSED_BIT
        file.write(self._envelope.head())
        if self._compressor:
            self._compressor.start(file)

    def write(self, cloud: Cloud) -> None:
        if self._widens:
            cloud = with_widened_colors(cloud)
        elif "colors_" in self._slots:
            cloud = with_visible_colors(cloud)
        for name, values in cloud.attributes.items():
            if not self._slots[name].holds(values):
                raise LossError(f"{name!r} has values that do not fit the LAS field that the first points chose")
        for part, records in self._buffer.fills(cloud):
            self._buffer.in_blocks(self._pack, part, records)
            self._digest.update(records.data)
            if self._compressor:
                self._compressor.write(records)
            else:
                self._file.write(records.data)

    def finish(self, metadata: Mapping[str, Any]) -> None:
        envelope = self._envelope
        if self._compressor:
            self._compressor.finish()
            envelope.vlrs[-1] = self._compressor.vlr
        if not (self._keeps_envelope and self._digest.digest() == metadata.get(NAME, {}).get("digest")):
            self._tally.write(envelope.header)
            forget_ranges(envelope)
            if envelope.uncounted_points:  # stray bytes after the source's points would now pass for points
                envelope.drop_unclaimed()
        envelope.move_tail(self._file.seek(0, io.SEEK_END))
        self._file.write(envelope.tail)
        self._file.seek(0)
        self._file.write(envelope.head())

    def _pack(self, cloud: Cloud, records: np.ndarray) -> None:
        records.fill(0)
        if (bounds := self._scaling.pack(cloud.positions, COORDINATES.view(records))) is None:
            raise off_lattice(cloud.positions, self._scaling.lattice)
        for name, values in cloud.attributes.items():
            self._slots[name].pack(values, records)
        self._tally.add(records, bounds)
