"""Tables of int64, column by column."""

import numpy as np

from o3d_neuralpcc.coding.planes import integers_size, read_integers, sample_rows, write_integers
from o3d_neuralpcc.coding.wire import Reader, Writer

MOST_COLUMNS = 64
"""A wider table is coded as one long column, since each column costs a header and a few trial compressions."""


def write_columns(writer: Writer, table: np.ndarray) -> None:
    """Write each column as it is or, as suits colours, less the column before."""
    if table.shape[1] > min(MOST_COLUMNS, len(table)):
        write_integers(writer, table.T.reshape(-1))
        return
    sample = sample_rows(table)
    for index, column in enumerate(table.T):
        relative = index > 0 and integers_size(sample[:, index] - sample[:, index - 1]) < integers_size(
            sample[:, index]
        )
        writer.unsigned(relative)
        write_integers(writer, column - table[:, index - 1] if relative else column)


def read_columns(reader: Reader, count: int, width: int) -> np.ndarray:
    if width > min(MOST_COLUMNS, count):
        return read_integers(reader, count * width).reshape(width, count).T.copy()
    table = np.empty((count, width), np.int64)
    for index in range(width):
        relative = reader.unsigned(min(index, 1))
        table[:, index] = read_integers(reader, count)
        if relative:
            table[:, index] += table[:, index - 1]
    return table


def columns_size(table: np.ndarray) -> float:
    """Estimate the bytes of a narrow table."""
    return sum(integers_size(column) + 2 for column in table.T)
