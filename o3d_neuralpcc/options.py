"""Checks the options of `encode`, `write`, `decode` and `read`."""

import numbers
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from o3d_neuralpcc.cloud import POSITIONS, ROW_LAYOUT, ROW_REFERENCES, Cloud
from o3d_neuralpcc.coding.threads import Workers
from o3d_neuralpcc.coding.wire import Triple, triple
from o3d_neuralpcc.contracts import AttributeCodec, GeometryCodec
from o3d_neuralpcc.errors import LossError, OptionError

Names = str | Iterable[str]

AUTO = "auto"
COLORS = "colors"


@dataclass(frozen=True)
class Options:
    """The options of `encode` and `write`, as docs/api.md describes them."""

    workers: Workers
    precision: Triple | None
    keep_order: bool
    merge: bool
    drop: tuple[str, ...]
    geometry: str | GeometryCodec | None
    """None leaves the choice to the bids."""
    codecs: Mapping[str, str | AttributeCodec]
    extra: Mapping[str, Any] = field(default_factory=dict)
    """For codecs or the format."""

    def allow_loss(self, losses: Mapping[str, str]) -> None:
        """Refuse unless `drop` covers all that would be lost, which is given with the reasons."""
        if POSITIONS in losses:
            raise LossError(f"the positions would change: {losses[POSITIONS]}")
        refused = {name: why for name, why in losses.items() if name not in self.drop and "all" not in self.drop}
        if refused:
            what = ", ".join(f"{name!r} ({why})" for name, why in refused.items())
            raise LossError(f"this would lose {what}; allow it with drop={list(refused)} (--drop {','.join(refused)})")

    def without_row_numbers(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """The metadata that stays true when the rows move, if `drop` allows losing the rest."""
        self.allow_loss({key: "it refers to rows by number" for key in ("faces", "elements") if key in metadata})
        return {key: value for key, value in metadata.items() if key not in ROW_LAYOUT + ROW_REFERENCES}


def prepare(
    cloud: Cloud,
    *,
    precision: float | Iterable[float] | None = None,
    keep_order: bool = True,
    merge: bool = False,
    fields: Names | None = None,
    geometry: str | GeometryCodec | None = AUTO,
    color: str | AttributeCodec | None = None,
    codecs: Mapping[str, str | AttributeCodec] | None = None,
    drop: Names | None = None,
    threads: int | None = None,
    **extra: Any,
) -> tuple[Cloud, Options]:
    """Return the cloud with only the fields to store, and the checked options."""
    kept = chosen_fields(fields, cloud.attributes)
    if not isinstance(codecs, Mapping | None):
        raise OptionError(f"codecs must map fields to codecs, not be {codecs!r}")
    named = given({COLORS: color, **(codecs or {})})
    _require_fields(named, kept)
    options = Options(
        workers=workers_of(threads),
        precision=_precision(precision, cloud),
        keep_order=bool(keep_order and not merge),
        merge=bool(merge),
        drop=listed_names("drop", drop) if drop is not None else (),
        geometry=None if geometry == AUTO else geometry,
        codecs={name: codec for name, codec in named.items() if codec != AUTO},
        extra=given(extra),
    )
    return Cloud(
        cloud.positions, {name: cloud.attributes[name] for name in kept}, cloud.lattice, cloud.metadata
    ), options


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set. None stands for the default."""
    return {name: value for name, value in options.items() if value is not None}


def require_taken(options: Iterable[str], taken: Collection[str], taker: str) -> None:
    if unknown := [name for name in options if name not in taken]:
        known = f" (only {', '.join(sorted(set(taken)))})" if taken else ""
        raise OptionError(f"the option {unknown[0]!r} is not taken by {taker}{known}")


def workers_of(threads: int | None) -> Workers:
    if threads is not None and not (isinstance(threads, numbers.Integral) and threads >= 1):
        raise OptionError(f"threads must be a positive integer, not {threads!r}")
    return Workers(threads and int(threads))


def chosen_fields(fields: Names | None, attributes: Collection[str]) -> list[str]:
    """The attributes that `fields` names, in the cloud's order."""
    if fields is None:
        return list(attributes)
    names = [name for name in listed_names("fields", fields) if name != POSITIONS]
    _require_fields(names, attributes)
    return [name for name in attributes if name in names]


def box_of(bounds: Any) -> np.ndarray:
    """`bounds` as (2, 3) float64. Corners of two numbers leave z open."""
    corners = _floats(bounds)
    if corners.shape not in ((2, 2), (2, 3)) or not (corners[0] <= corners[1]).all():
        raise OptionError(f"bounds must be (least corner, greatest corner), each (x, y) or (x, y, z), not {bounds!r}")
    return np.column_stack([corners, [-np.inf, np.inf]])[:, :3]


def _precision(precision: Any, cloud: Cloud) -> Triple | None:
    if precision is None:
        return None
    steps = _floats(precision)
    if steps.shape not in ((), (3,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise OptionError(f"precision must be one positive number or three, not {precision!r}")
    if steps.shape == () and str(cloud.metadata.get("crs_unit")) == "degree":
        raise OptionError("x and y are in degrees and z is not, so precision needs three numbers")
    return triple(steps)


def _floats(values: Any) -> np.ndarray:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        return np.array(np.nan)  # which every check then refuses


def listed_names(option: str, names: Names) -> tuple[str, ...]:
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in listed):
        raise OptionError(f"{option} must be a name or a list of names, not {names!r}")
    return listed


def _require_fields(names: Iterable[str], attributes: Collection[str]) -> None:
    if missing := [name for name in names if name not in attributes]:
        raise OptionError(f"there is no field {missing[0]!r} (the fields are: {', '.join(attributes) or 'none'})")
