"""Compress a scan, restore it, and print the sizes, times and errors. With no file, the scan is simulated."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import o3d_neuralpcc as npcc
from o3d_neuralpcc.simulate import simulate_scan

ROW = "{:<28}{:>12}{:>12}{:>8}{:>11}{:>11}{:>13}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a point cloud, such as a KITTI .bin or a .ply")
    parser.add_argument("--precision", type=float, default=0.016, help="the grid step, in the cloud's units")
    arguments = parser.parse_args()
    cloud = npcc.read(arguments.file) if arguments.file else simulate_scan()
    if not len(cloud):
        sys.exit(f"{arguments.file} has no points")

    fields = ", ".join(["positions", *cloud.attributes])
    print(f"{arguments.file or 'A simulated LiDAR scan'}: {len(cloud):,} points with {fields}")
    print("The first run compiles the codec, which takes a while.\n", flush=True)
    print(ROW.format("", "bytes", "bits/point", "ratio", "encode", "decode", "worst error"))
    step = arguments.precision
    report("exact", cloud)
    report(f"precision={step}", cloud, precision=step)
    report(f"precision={step}, fields=[]", cloud, precision=step, fields=[])
    through_open3d(cloud, step)


def report(title: str, cloud: npcc.Cloud, **options: object) -> None:
    for _ in ("warm-up", "timed"):
        start = time.perf_counter()
        data = npcc.encode(cloud, return_order=False, **options)
        encoded = time.perf_counter()
        restored = npcc.decode(data)
        decoded = time.perf_counter()

    raw_size = restored.positions.nbytes + sum(values.nbytes for values in restored.attributes.values())
    sizes = f"{len(data):,}", f"{8 * len(data) / len(cloud):.2f}", f"{raw_size / len(data):.1f}x"
    times = (f"{1000 * seconds:.0f} ms" for seconds in (encoded - start, decoded - encoded))
    print(ROW.format(title, *sizes, *times, f"{worst_error(cloud.positions, restored.positions):.4g}"), flush=True)


def through_open3d(cloud: npcc.Cloud, step: float) -> None:
    try:
        import open3d as o3d
    except ImportError as error:
        print(f"\nOpen3D cannot be imported, so its helpers are not shown: {error}")
        return
    pcd = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(cloud.positions.astype(np.float64)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scan.reno")
        npcc.io.write_point_cloud(path, pcd, precision=step)
        restored = npcc.io.read_point_cloud(path)
        print(f'\nnpcc.io.write_point_cloud("scan.reno", pcd, precision={step}) wrote {path.stat().st_size:,} bytes')
        print(f'npcc.io.read_point_cloud("scan.reno") gave an Open3D {restored}')


def worst_error(source: np.ndarray, restored: np.ndarray) -> float:
    """How far the farthest point moved. Rows keep their order, and those that are not finite stay as they are."""
    finite = np.isfinite(source).all(axis=1)
    return float(np.linalg.norm(source[finite].astype(np.float64) - restored[finite], axis=1).max(initial=0))


if __name__ == "__main__":
    try:
        main()
    except (npcc.Error, OSError) as error:
        sys.exit(f"error: {error}")
