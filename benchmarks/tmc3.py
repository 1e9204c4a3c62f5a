"""Runs G-PCC's reference codec, TMC13. Its program `tmc3` must be on the PATH."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import o3d_neuralpcc as npcc

_OCTREE = [
    *("--trisoupNodeSizeLog2=0", "--neighbourAvailBoundaryLog2=8", "--intra_pred_max_node_size_log2=6"),
    *("--maxNumQtBtBeforeOt=4", "--minQtbtSizeLog2=0", "--partitionMethod=0", "--angularEnabled=0"),
]
LIDAR = [
    *_OCTREE,
    *("--planarEnabled=1", "--planarModeIdcmUse=32", "--inferredDirectCodingMode=3", "--mergeDuplicatedPoints=1"),
]
# These follow MPEG's common test conditions for solid clouds. An attribute's flags must come before its name.
_SOLID = [*_OCTREE, "--planarEnabled=0", "--inferredDirectCodingMode=1", "--mergeDuplicatedPoints=0"]
_COLOUR = ["--convertPlyColourspace=1", "--bitdepth=8", "--attribute=color"]
LOSSLESS_COLOUR = [
    *_SOLID,
    *("--transformType=1", "--numberOfNearestNeighborsInPrediction=3", "--levelOfDetailCount=12"),
    *("--intraLodPredictionSkipLayers=0", "--interComponentPredictionEnabled=0", "--adaptivePredictionThreshold=64"),
    *("--qp=4", "--qpChromaOffset=0", "--colourMatrix=8"),
    *_COLOUR,
]


def raht_colour(qp: int) -> list[str]:
    raht = ["--transformType=0", "--rahtPredictionSearchRange=50000", f"--qp={qp}", "--qpChromaOffset=-1"]
    return [*_SOLID, *raht, *_COLOUR]


def is_installed() -> bool:
    return shutil.which("tmc3") is not None


class Run:
    """One cloud of whole numbers, in files named after `stem`. `encode` and `decode` are whole processes, to time."""

    def __init__(self, cloud: npcc.Cloud, stem: Path, flags: Sequence[str]) -> None:
        self.source, self.stream, self.decoded = (Path(f"{stem}{end}") for end in (".ply", ".gpcc", ".out.ply"))
        self._flags = flags
        # tmc3 reads coordinates only as floats.
        positions = cloud.positions if cloud.positions.dtype.kind == "f" else cloud.positions.astype(np.float32)
        npcc.write(self.source, npcc.Cloud(positions, cloud.attributes))

    def encode(self) -> str:
        """Return the log."""
        return self._call("--mode=0", f"--uncompressedDataPath={self.source}", *self._flags)

    def decode(self) -> None:
        self._call("--mode=1", f"--reconstructedDataPath={self.decoded}", "--outputBinaryPly=1", _COLOUR[0])

    def _call(self, *flags: str) -> str:
        command = ["tmc3", f"--compressedStreamPath={self.stream}", *flags]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def code_colours(positions: np.ndarray, colors: np.ndarray, qp: int | None = None) -> tuple[int, np.ndarray]:
    """The bytes of the colour alone, and the decoded uint8 colours row for row: by RAHT at `qp`, or else losslessly.

    The positions are distinct whole numbers, and are coded exactly.
    """
    flags = LOSSLESS_COLOUR if qp is None else raht_colour(qp)
    with tempfile.TemporaryDirectory() as folder:
        run = Run(npcc.Cloud(positions, {"colors": colors}), Path(folder) / "cloud", flags)
        log = run.encode()
        run.decode()
        found = npcc.read(run.decoded)
    restored = np.empty_like(colors)
    restored[np.lexsort(positions.T)] = found.attributes["colors"][np.lexsort(found.positions.T)]
    return sum(int(line.split()[3]) for line in log.splitlines() if line.startswith("colors bitstream size")), restored
