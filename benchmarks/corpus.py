"""Reads the positions of any corpus file. As a script, it copies them into `.npy` files to train on.

python benchmarks/corpus.py OUTPUT_FOLDER FILES...
"""

import sys
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pypcd4
from numpy.typing import NDArray

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


def read_positions(path: Path) -> NDArray[np.floating]:
    """The finite positions of a file, by readers that are not ours."""
    if path.suffix == ".laz":
        positions = laspy.read(path).xyz
    elif path.suffix == ".pcd":
        positions = pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z"))
    elif path.suffix == ".ply":
        vertices = plyfile.PlyData.read(path)["vertex"]
        positions = np.stack([vertices[axis] for axis in "xyz"], axis=1)
    elif path.suffix == ".npz":
        positions = np.load(path)["xyz"]
    else:
        positions = np.fromfile(path, "<f4").reshape(-1, 5 if path.name.endswith(".pcd.bin") else 4)[:, :3]
    return positions[np.isfinite(positions).all(axis=1)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for source in map(Path, sys.argv[2:]):
        np.save(folder / f"{source.stem}.npy", read_positions(source))
