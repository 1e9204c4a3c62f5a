"""The plain codecs as the pipeline sees them."""

from collections.abc import Mapping

import numpy as np

from neuralpcc_plain.columns import columns_size, read_columns, write_columns
from neuralpcc_plain.sorting import order_by_axes, sorted_sample
from o3d_neuralpcc.coding.floats import as_numbers, number_type, numbers_a_row
from o3d_neuralpcc.coding.planes import sample_rows
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import AttributeCodec, AttributeJob, DecodeJob, Encoded, GeometryCodec, GeometryJob

CELLS_HEADER_BYTES, FIELD_HEADER_BYTES = 96, 24
"""About what the planes cost, however few rows they hold."""

SHARE_OF_SAMPLE = 0.5
"""A sample misses the repeats that zstd finds in a regular cloud. A low bid costs only one quick encoding,
which `effort="fast"` spares."""


class PlainGeometry(GeometryCodec):
    """Differences of cells in byte planes, through zstd. Quick, and large."""

    name = "plain"
    version = 1
    options = ("effort",)

    def bid(self, job: GeometryJob) -> float:
        orders = [job.cells] if job.keep_order else [job.cells, sorted_sample(job.cells)]
        row_bytes = min(
            (columns_size(sample) - CELLS_HEADER_BYTES) / len(sample) for sample in map(sample_rows, orders)
        )
        return 8 * max(row_bytes, 0) * job.count * (1 if job.is_fast else SHARE_OF_SAMPLE)

    def encode(self, job: GeometryJob) -> Encoded:
        cells, order = job.cells, None
        if not job.keep_order:
            by_axes = order_by_axes(cells)
            ordered = cells.take(by_axes, axis=0)
            if columns_size(ordered) < columns_size(cells):
                cells, order = ordered, by_axes
        writer = Writer()
        write_columns(writer, cells)
        return Encoded(writer.finish(), order)

    def decode(self, job: DecodeJob) -> np.ndarray:
        reader = Reader(job.payload)
        cells = read_columns(reader, job.count, 3)
        reader.finish()
        return cells


class PlainAttributes(AttributeCodec):
    """Any field, bit for bit, in byte planes through zstd. It finds the integers behind floats."""

    name = "plain"
    version = 1

    def bid(self, job: AttributeJob) -> float:
        (values,) = job.fields.values()
        sample = sample_rows(values)
        size = len(_encode(sample))
        return 8 * (size + max(size - FIELD_HEADER_BYTES, 0) * (len(values) / len(sample) - 1))

    def encode(self, job: AttributeJob) -> Encoded:
        (values,) = job.fields.values()
        return Encoded(_encode(values))

    def decode(self, job: DecodeJob) -> Mapping[str, np.ndarray]:
        from neuralpcc_plain.numbers import read_numbers

        reader, fields = Reader(job.payload), {}
        for name, (dtype, shape) in job.layouts.items():
            table = read_numbers(reader, job.count, numbers_a_row(dtype, shape), number_type(dtype))
            fields[name] = np.ndarray((job.count, *shape), dtype, np.ascontiguousarray(table))
        reader.finish()
        return fields


def _encode(values: np.ndarray) -> bytes:
    from neuralpcc_plain.numbers import write_numbers

    writer = Writer()
    write_numbers(writer, as_numbers(values))
    return writer.finish()
