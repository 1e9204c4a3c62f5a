"""Sizes and times of LAS surveys beside LAZ. Each goes from the LAS file's bytes to `.reno` and back, and is compared.

python benchmarks/surveys.py [FILES...]
"""

import io
import sys
from functools import partial
from pathlib import Path

import laspy
import numpy as np
from corpus import CORPUS
from timing import median_milliseconds

import o3d_neuralpcc as npcc

EFFORTS = ("normal", "fast")
PARALLEL = laspy.LazBackend.LazrsParallel


def main() -> None:
    paths = list(map(Path, sys.argv[1:])) or sorted(CORPUS.glob("las/test/*.laz"))
    print("| File | Points | LAZ, bits per point | lazrs, ms | Size | Times | Fast: size | Times |")
    print("|---|---|---|---|---|---|---|---|")
    means = np.exp(np.log([row(path) for path in paths]).mean(axis=0))
    print(f"| Geometric mean | | | | {described(means)} |")


def row(path: Path) -> np.ndarray:
    """For each effort: the size over the LAZ file's, and the times to encode and decode over lazrs's encode."""
    laz, plain = path.read_bytes(), as_las(npcc.read(path))
    tasks, sizes = [partial(as_laz, plain), partial(laspy.read, laz, laz_backend=PARALLEL)], []
    for effort in EFFORTS:
        data = as_reno(plain, effort)
        assert as_las(npcc.decode(data)) == plain
        sizes.append(len(data) / len(laz))
        tasks += [partial(as_reno, plain, effort), lambda data=data: as_las(npcc.decode(data))]
    theirs, their_decode, *ours = median_milliseconds(tasks, rounds=3)
    figures = np.column_stack([sizes, np.reshape(ours, (-1, 2)) / theirs]).ravel()
    count = npcc.info(data).count
    peer = f"{8 * len(laz) / count:.1f} | {theirs:.1f}, {their_decode:.1f}"
    print(f"| {path.stem} | {count:,} | {peer} | {described(figures)} |", flush=True)
    return figures


def described(figures: np.ndarray) -> str:
    return " | ".join(f"{size:.3f} | {there:.1f}, {back:.1f}" for size, there, back in figures.reshape(-1, 3))


def as_laz(las: bytes) -> None:
    laspy.read(las).write(io.BytesIO(), do_compress=True, laz_backend=PARALLEL)


def as_reno(las: bytes, effort: str) -> bytes:
    return npcc.encode(npcc.read(las), effort=effort)


def as_las(cloud: npcc.Cloud) -> bytes:
    npcc.write(file := io.BytesIO(), cloud, format="las")
    return file.getvalue()


if __name__ == "__main__":
    main()
