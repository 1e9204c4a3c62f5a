"""What a caller may set, and the ladder that fills in the rest."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

from o3d_neuralpcc.contracts import Job
from o3d_neuralpcc.errors import OptionError

NAME = "softmax-nerf"
LIMITS = {
    "table_size": (1, 1024),
    "frequencies": (0, 256),
    "bandwidth": (1, 1024),
    "depth": (1, 8),
    "width": (16, 512),
    "steps": (0, 10**7),
    "seed": (0, 2**63 - 1),
}
STEP_PARTS = 16
_LOWEST_QUALITY, _HIGHEST_QUALITY, _COARSEST_STEP = 1, 6, 128


class Shape(NamedTuple):
    """What the decoder must know of the network."""

    table_size: int
    frequencies: int
    bandwidth: int
    depth: int
    width: int


_WITH_LATENTS = Shape(16, 0, 2, 1, 32)
_WITHOUT_LATENTS = [
    Shape(16, 12, 6, 2, 32),
    Shape(32, 24, 8, 2, 48),
    Shape(64, 32, 10, 3, 64),
    Shape(64, 64, 12, 3, 96),
    Shape(128, 96, 16, 3, 128),
    Shape(256, 128, 20, 3, 192),
]


@dataclass(frozen=True)
class Recipe:
    """Settings with nothing left open."""

    shape: Shape
    step: float
    """Of the latents, in levels of 8-bit colour. It also sets how much error a bit of the network is worth."""
    has_latents: bool
    learns_entries: bool
    takes_likeliest: bool
    steps: int
    trials: int
    """Walks that improve the latents before the one that is kept."""
    seed: int
    device: str | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves a setting to the quality. docs/softmax-nerf.md describes each."""

    quality: float = 4
    latents: bool = True
    loss: str = "error"
    decoding: str = "expectation"
    table_size: int | None = None
    frequencies: int | None = None
    bandwidth: int | None = None
    depth: int | None = None
    width: int | None = None
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        _check_quality(self.quality)
        for name in LIMITS:
            _check_number(name, getattr(self, name))
        for name, choices in {"loss": ("error", "cross-entropy"), "decoding": ("expectation", "map")}.items():
            if getattr(self, name) not in choices:
                raise OptionError(f"{name} must be {' or '.join(map(repr, choices))}, not {getattr(self, name)!r}")
        if self.width is not None and self.width % 16:
            raise OptionError(f"width must be a multiple of 16, not {self.width}")
        if self.latents and self.loss != "error":
            raise OptionError("the cross-entropy knows only the table's colours, so it needs latents=False")
        if not self.latents and 0 in (self.frequencies, self.steps):
            raise OptionError("without latents all colour comes from the network, so it needs frequencies and steps")

    def completed(self, job: Job) -> Recipe:
        """The job's options `color_quality` and `seed` come before the settings."""
        quality, seed = job.options.get("color_quality", self.quality), job.options.get("seed", self.seed)
        _check_quality(quality)
        _check_number("seed", seed)
        usual = _WITH_LATENTS if self.latents else _WITHOUT_LATENTS[round(quality) - _LOWEST_QUALITY]
        given = {name: int(value) for name in Shape._fields if (value := getattr(self, name)) is not None}
        is_fast, count = job.is_fast and self.latents, job.count
        usual_steps = 0 if is_fast else min(200 + count // 400, 2000) if self.latents else min(500 + count // 200, 4000)
        return Recipe(
            shape=usual._replace(**given),
            step=round(_COARSEST_STEP * STEP_PARTS / 2 ** (quality - _LOWEST_QUALITY)) / STEP_PARTS,
            has_latents=bool(self.latents),
            learns_entries=self.loss == "cross-entropy",
            takes_likeliest=self.decoding == "map",
            steps=usual_steps if self.steps is None else int(self.steps),
            trials=0 if is_fast else 2,
            seed=int(seed),
            device=job.options.get("device"),
        )


def _check_quality(quality: Any) -> None:
    if not (isinstance(quality, numbers.Real) and _LOWEST_QUALITY <= float(quality) <= _HIGHEST_QUALITY):
        raise OptionError(f"the colour's quality must be from {_LOWEST_QUALITY} to {_HIGHEST_QUALITY}, not {quality!r}")


def _check_number(name: str, value: Any) -> None:
    least, most = LIMITS[name]
    if (value is not None or name == "seed") and not (
        isinstance(value, numbers.Integral) and least <= int(value) <= most
    ):
        raise OptionError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")
