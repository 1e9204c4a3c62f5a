"""What a header says of its points: their number, bounds, returns and times."""

import numpy as np

from neuralpcc_formats.las.header import FIRST_EXTENDED_FORMAT, MOST_LEGACY_POINTS, Header
from neuralpcc_formats.las.records import standard_slots
from o3d_neuralpcc.errors import LossError


class Tally:
    """Blocks may be added in any order, from any thread."""

    def __init__(self, header: Header) -> None:
        slots = standard_slots(header.point_format)
        self._returns, self._time = slots["return_number"], slots.get("gps_time") if header.time_extents else None
        self._bounds: list[np.ndarray] = []
        self._counts: list[np.ndarray] = []
        self._times: list[float] = []

    def add(self, records: np.ndarray, bounds: np.ndarray) -> None:
        self._bounds.append(bounds)
        self._counts.append(np.bincount(self._returns.view(records)[:, 0] & self._returns.mask, minlength=16))
        if self._time:
            times = self._time.view(records)[:, 0]
            self._times += [np.fmax.reduce(times), np.fmin.reduce(times)]

    def write(self, header: Header) -> None:
        counts = sum(self._counts, np.zeros(16, np.int64)).tolist()
        count = sum(counts)
        if count > MOST_LEGACY_POINTS and header.minor < 4:
            raise LossError(f"LAS 1.{header.minor} holds at most {MOST_LEGACY_POINTS:,} points")
        has_legacy = header.minor < 4 or (header.point_format < FIRST_EXTENDED_FORMAT and count <= MOST_LEGACY_POINTS)
        header.legacy_count, header.legacy_returns = (count, tuple(counts[1:6])) if has_legacy else (0, (0,) * 5)
        header.extended_count, header.extended_returns = count, tuple(counts[1:])
        corners = np.concatenate(self._bounds or [np.zeros((1, 3))])
        header.extents = tuple(np.column_stack([corners.max(axis=0), corners.min(axis=0)]).ravel())
        times = [time for time in self._times if np.isfinite(time)] or [0.0]
        header.time_extents = max(times), min(times)
