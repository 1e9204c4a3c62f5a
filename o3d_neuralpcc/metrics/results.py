"""What a comparison finds."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any

from o3d_neuralpcc.metrics.geometry import GeometryScores
from o3d_neuralpcc.metrics.ratios import ColorPsnr


@dataclass(frozen=True)
class Side:
    name: str
    points: int
    not_finite: int
    duplicates: int
    """The points at the position of an earlier one."""
    own_fields: list[str]
    """Those that the other cloud lacks."""


@dataclass(frozen=True)
class FieldScores:
    worst: float | None
    """None for what is not numbers."""
    rms: float | None
    changed: int
    """The points whose value differs from their partner's."""
    compared: int


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    matching: str
    """How points were paired for `fields` and `color`: "row", "alike" or "nearest"."""
    geometry: GeometryScores | None
    """None if only one of the clouds has a finite point."""
    fields: dict[str, FieldScores]
    color: ColorPsnr | None
    incomparable: list[str]
    """Fields whose rows have different sizes in the two clouds, or that are numbers in only one."""

    def as_json(self) -> dict[str, Any]:
        """For `json.dump`. JSON has no infinity, so that is the text "Infinity"."""
        return _finite(asdict(self))


@dataclass(frozen=True)
class SequenceComparison:
    """A PSNR is the mean of the frames' PSNRs. Exact frames are left out of it."""

    frames: list[Comparison]

    @property
    def d1_psnr(self) -> float | None:
        return _mean_psnr([frame.geometry.d1_psnr for frame in self.frames if frame.geometry])

    @property
    def d2_psnr(self) -> float | None:
        return _mean_psnr([frame.geometry.d2_psnr for frame in self.frames if frame.geometry])

    @property
    def color(self) -> ColorPsnr | None:
        channels = zip(*(astuple(frame.color) for frame in self.frames if frame.color), strict=True)
        means: list[Any] = [_mean_psnr(channel) for channel in channels]
        return ColorPsnr(*means) if means else None

    @property
    def fields(self) -> dict[str, FieldScores]:
        """Over the points of all frames."""
        names = dict.fromkeys(name for frame in self.frames for name in frame.fields)
        return {name: _pooled([frame.fields[name] for frame in self.frames if name in frame.fields]) for name in names}

    def as_json(self) -> dict[str, Any]:
        totals = {
            "d1_psnr": self.d1_psnr,
            "d2_psnr": self.d2_psnr,
            "color": self.color and asdict(self.color),
            "fields": {name: asdict(scores) for name, scores in self.fields.items()},
        }
        return _finite(totals | asdict(self))


def _mean_psnr(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean([value for value in known if value != math.inf] or known) if known else None


def _pooled(parts: Sequence[FieldScores]) -> FieldScores:
    changed, compared = sum(part.changed for part in parts), sum(part.compared for part in parts)
    worsts = [part.worst for part in parts if part.worst is not None]
    rms = math.hypot(*((part.rms or 0) * math.sqrt(part.compared / compared) for part in parts))
    return FieldScores(max(worsts, default=None), rms if worsts else None, changed, compared)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(_finite, value)]
    return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(value, value)
