"""How far two clouds differ, as docs/compare.md defines it. SciPy and matplotlib are imported on first use."""

from o3d_neuralpcc.metrics.geometry import GeometryScores, d1_psnr
from o3d_neuralpcc.metrics.ratios import ColorPsnr, color_psnr, psnr
from o3d_neuralpcc.metrics.results import Comparison, FieldScores, SequenceComparison

__all__ = [
    "ColorPsnr",
    "Comparison",
    "FieldScores",
    "GeometryScores",
    "SequenceComparison",
    "color_psnr",
    "d1_psnr",
    "psnr",
]
