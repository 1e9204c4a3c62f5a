"""Chooses the rows to store, and deals them into chunks."""

from collections.abc import Sequence

import numpy as np

from o3d_neuralpcc.coding.duplicates import first_rows
from o3d_neuralpcc.coding.floats import bits_of
from o3d_neuralpcc.coding.lattice_search import spread_sample
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.container.schema import CHUNK_ROWS, Header
from o3d_neuralpcc.pipeline.placement import Placement, Rows

EXTENT_SAMPLE_ROWS = 1024


def merged_rows(positions: np.ndarray, placement: Placement | None) -> np.ndarray:
    """The first row in each cell or, with no placement, at each position. Rows with no place all stay."""
    if placement is not None:
        keys, unplaced = placement.cells, placement.unplaced()
    elif positions.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            keys = bits_of(positions.astype(np.float64) + 0.0)  # adding 0 makes -0 the same place as 0
        unplaced = np.flatnonzero(~np.isfinite(positions)) // 3
    else:
        keys, unplaced = positions.astype(np.int64), np.empty(0, np.int64)
    distinct = first_rows(keys)[0]
    return np.union1d(distinct, unplaced) if len(unplaced) else distinct


def split(positions: np.ndarray, rows: np.ndarray | None, header: Header, keep_order: bool) -> list[Rows]:
    """The rows (None for all) of each chunk: runs if the order is kept, and otherwise regions of space."""
    count, size = len(positions if rows is None else rows), header.chunk_rows
    if count <= header.most_chunk_rows:
        return [slice(0, count) if rows is None else rows] if count else []
    if keep_order:
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]
    return _regions(positions, np.arange(count) if rows is None else rows, -(-count // size))


def batch_size(workers: Workers) -> int:
    """How many chunks are in memory at a time. With two a thread, one slow chunk keeps no thread waiting for long."""
    return 2 * workers.threads


def is_full_batch(counts: Sequence[int], workers: Workers) -> bool:
    """Whether frames with these numbers of points are as many, or as large, as a batch of chunks."""
    return workers.threads == 1 or len(counts) >= batch_size(workers) or sum(counts) >= batch_size(workers) * CHUNK_ROWS


def _regions(positions: np.ndarray, rows: np.ndarray, chunks: int) -> list[Rows]:
    """Cut across the longest axis, again and again."""
    if chunks == 1:
        return [rows]
    sample = spread_sample(positions[rows[:: max(1, len(rows) // EXTENT_SAMPLE_ROWS)]], EXTENT_SAMPLE_ROWS)
    extents = np.diff(np.quantile(sample / 2, [0.05, 0.95], axis=0), axis=0) if len(sample) else np.zeros(1)
    along = positions[rows, extents.argmax()]
    if along.dtype.kind == "f":
        along[np.isnan(along)] = np.inf
    # Ties at the cut go by row, so that the chunks do not depend on the partition's algorithm.
    lower_count = len(rows) * (chunks // 2) // chunks
    cut = np.partition(along, lower_count)[lower_count]
    lower = along < cut
    lower[np.flatnonzero(along == cut)[: lower_count - np.count_nonzero(lower)]] = True
    return _regions(positions, rows[lower], chunks // 2) + _regions(positions, rows[~lower], chunks - chunks // 2)
