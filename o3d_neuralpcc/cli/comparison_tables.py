"""A comparison as text."""

import math
from collections.abc import Mapping
from dataclasses import astuple

from o3d_neuralpcc.metrics.geometry import GeometryScores
from o3d_neuralpcc.metrics.matching import ALIKE, NEAREST, ROW
from o3d_neuralpcc.metrics.ratios import ColorPsnr
from o3d_neuralpcc.metrics.results import Comparison, FieldScores, SequenceComparison, Side
from o3d_neuralpcc.terminal import say, say_table

_MATCHINGS = {
    ROW: "by row",
    ALIKE: "in another order: each point with the nearest that agrees in the unchanged fields",
    NEAREST: "each point with its nearest, both ways",
}

Table = list[tuple[str, ...]]


def say_comparison(comparison: Comparison, is_peak_given: bool) -> None:
    sides = [("A", _side(comparison.a)), ("B", _side(comparison.b)), ("matched", _MATCHINGS[comparison.matching])]
    scores = _geometry(comparison.geometry, is_peak_given) + _color(comparison.color)
    _say_tables(sides + _left_out([comparison]), scores, _fields(comparison.fields))


def say_sequences(comparison: SequenceComparison) -> None:
    frames: Table = [("frame", "A", "B", "points", "matched", "D1, dB", "D2, dB", "peak", "Hausdorff", "Y, dB")]
    for number, frame in enumerate(comparison.frames):
        a, b, geometry = frame.a, frame.b, frame.geometry
        points = f"{a.points:,}" + f" and {b.points:,}" * (a.points != b.points)
        figures = ["-"] * 4
        if geometry:
            figures = [
                *map(_ratio, (geometry.d1_psnr, geometry.d2_psnr)),
                *map(_size, (geometry.peak, geometry.hausdorff)),
            ]
        luma = _ratio(frame.color.y if frame.color else None)
        frames.append((str(number), a.name or "-", b.name or "-", points, frame.matching, *figures, luma))
    means: Table = [("D1 PSNR", _decibels(comparison.d1_psnr)), ("D2 PSNR", _decibels(comparison.d2_psnr))]
    means = [(f"mean {title}", text) for title, text in means + _color(comparison.color)]
    _say_tables(frames, means + _left_out(comparison.frames), _fields(comparison.fields))


def _say_tables(*tables: Table) -> None:
    for number, table in enumerate(filter(None, tables)):
        if number:
            say()
        say_table(table)


def _side(side: Side) -> str:
    counts = {"not finite": side.not_finite, "duplicate": side.duplicates}
    return f"{side.name}: {side.points:,} points" + "".join(f", {n:,} {kind}" for kind, n in counts.items() if n)


def _left_out(comparisons: list[Comparison]) -> Table:
    groups = {
        "only in A": [name for each in comparisons for name in each.a.own_fields],
        "only in B": [name for each in comparisons for name in each.b.own_fields],
        "incomparable": [name for each in comparisons for name in each.incomparable],
    }
    return [(title, ", ".join(dict.fromkeys(names))) for title, names in groups.items() if names]


def _geometry(scores: GeometryScores | None, is_peak_given: bool) -> Table:
    if scores is None:
        return [("distances", "none, since one cloud has no finite point")]
    normals = f", A's normals {scores.normals}" if scores.normals else ""
    origin = "" if is_peak_given else " (the widest gap between neighbours in A; set it with --peak)"
    return [
        ("D1 PSNR", f"{_decibels(scores.d1_psnr)} (RMS {_size(math.sqrt(scores.d1_mse))})"),
        ("D2 PSNR", f"{_decibels(scores.d2_psnr)} (RMS {_size(math.sqrt(scores.d2_mse))}{normals})"),
        *([("peak", _size(scores.peak) + origin)] if scores.peak else []),
        ("Chamfer", _size(scores.chamfer)),
        ("Hausdorff", _size(scores.hausdorff)),
    ]


def _color(color: ColorPsnr | None) -> Table:
    if color is None:
        return []
    channels = zip(("Y", "U", "V", "RGB"), astuple(color), strict=True)
    return [("colour PSNR", ", ".join(f"{name} {_decibels(value)}" for name, value in channels))]


def _fields(fields: Mapping[str, FieldScores]) -> Table:
    rows: Table = [
        (name, _size(each.worst), _size(each.rms), f"{each.changed:,} of {each.compared:,}")
        for name, each in fields.items()
    ]
    return [("field", "worst", "RMS", "points changed"), *rows] if rows else []


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _decibels(value: float | None) -> str:
    return _ratio(value) + " dB" * (value is not None)


def _size(value: float | None) -> str:
    return "-" if value is None else f"{value:.6g}"
