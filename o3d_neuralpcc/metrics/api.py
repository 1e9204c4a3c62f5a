"""`compare` and `compare_sequences`."""

import os
from collections.abc import Callable
from typing import Any

from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.errors import OptionError, naming, naming_frame
from o3d_neuralpcc.metrics.clouds import Pair
from o3d_neuralpcc.metrics.geometry import require_peak
from o3d_neuralpcc.metrics.matching import AUTO, CHOICES
from o3d_neuralpcc.metrics.plot import Plot
from o3d_neuralpcc.metrics.results import Comparison, SequenceComparison
from o3d_neuralpcc.metrics.sources import Frames, Opener, Points, name_of
from o3d_neuralpcc.options import Names, chosen_fields, listed_names


def compare(
    a: Points,
    b: Points,
    *,
    peak: float | None = None,
    match: str = AUTO,
    fields: Names | None = None,
    plot: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    **options: Any,
) -> Comparison:
    """Measure how far the cloud `b` is from the original, `a`. Each is a `Cloud`, an array, or whatever `read` takes.

    - `peak`: of the D1 and D2 PSNR. The default is that of MPEG's tool: the widest gap between neighbours in `a`.
    - `match`: "row" or "nearest" says how to pair points for the errors of fields. "auto" finds out.
    - `fields`: the attributes to compare, all by default.
    - `plot`: a .png, .svg or .pdf file for a picture of the errors.
    - Other options, such as `columns` or `weights`, go to each file whose reader takes them.
    """
    picture, opener = _checked(peak, match, plot), Opener(threads, options)
    clouds = opener.cloud(a), opener.cloud(b)
    opener.require_options_used()
    with naming(name_of(b)):
        pair = Pair(*clouds, chosen_fields(fields, _attributes(*clouds)), match, threads)
    comparison = pair.comparison(name_of(a), name_of(b), peak)
    if picture:
        picture.of_clouds(pair, comparison)
    return comparison


def compare_sequences(
    a: Frames,
    b: Frames,
    *,
    peak: float | None = None,
    match: str = AUTO,
    fields: Names | None = None,
    plot: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> SequenceComparison:
    """`compare` for each frame in turn, of `.reno` sequences, folders of frames or lists of clouds.

    `progress` is called with the frames done and their total.
    """
    picture, opener = _checked(peak, match, plot), Opener(threads, options)
    listed = None if fields is None else listed_names("fields", fields)
    frames: list[Comparison] = []
    seen: dict[str, Any] = {}
    with opener.frames(a, b) as (names_of_a, of_a), opener.frames(b, a) as (names_of_b, of_b):
        if len(names_of_a) != len(names_of_b):
            with naming(name_of(b)):
                raise OptionError(f"the numbers of frames differ: {len(names_of_a):,} in A, {len(names_of_b):,} in B")
        for name_of_a, name_of_b, *clouds in zip(names_of_a, names_of_b, of_a, of_b, strict=True):
            opener.require_options_used()
            seen |= (present := _attributes(*clouds))
            with naming_frame(len(frames), name_of_b):
                wanted = [name for name in present if listed is None or name in listed]
                frames.append(Pair(clouds[0], clouds[1], wanted, match, threads).comparison(name_of_a, name_of_b, peak))
            if progress:
                progress(len(frames), len(names_of_a))
        chosen_fields(listed, seen)  # which refuses a name that no frame has
    comparison = SequenceComparison(frames)
    if picture:
        picture.of_sequences(comparison)
    return comparison


def _checked(peak: float | None, match: str, plot: str | os.PathLike[str] | None) -> Plot | None:
    """Before any work is done."""
    if peak is not None:
        require_peak(peak)
    if match not in CHOICES:
        raise OptionError(f"match must be one of {', '.join(CHOICES)}, not {match!r}")
    return None if plot is None else Plot(plot)


def _attributes(*clouds: Cloud) -> dict[str, None]:
    return dict.fromkeys(name for cloud in clouds for name in cloud.attributes)
