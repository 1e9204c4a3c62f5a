"""Peak signal-to-noise ratios, in decibels."""

import math
from dataclasses import dataclass

import numpy as np

from o3d_neuralpcc.luma import TO_LUMA


@dataclass(frozen=True)
class ColorPsnr:
    y: float
    u: float
    v: float
    rgb: float


def psnr(mean_square: float, peak: float = 255) -> float:
    """Infinite if there is no error."""
    return 20 * math.log10(peak) - 10 * math.log10(mean_square) if mean_square else math.inf


def color_psnr(source: np.ndarray, decoded: np.ndarray, white: float = 255) -> ColorPsnr:
    """Of (N, 3) colours whose rows correspond."""
    return psnr_of_color_errors(np.subtract(decoded, source, dtype=np.float64), white)


def psnr_of_color_errors(errors: np.ndarray, white: float) -> ColorPsnr:
    mean_squares = (*np.square(errors @ TO_LUMA.T).mean(axis=0), np.square(errors).mean())
    return ColorPsnr(*(psnr(mean_square, white) for mean_square in mean_squares))
