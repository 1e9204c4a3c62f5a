"""Save an Open3D cloud as .reno, load it again, and view it. With no file, the cloud is sampled from a torus."""

import argparse
import os
import sys
from pathlib import Path

import open3d as o3d

import o3d_neuralpcc as npcc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .reno file to write")
    parser.add_argument("--source", type=Path, help="a point cloud of any format")
    parser.add_argument("--precision", type=float, help="the grid step, in the cloud's units (default: exact)")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists")

    pcd = npcc.io.read_point_cloud(arguments.source) if arguments.source else torus()
    npcc.io.write_point_cloud(arguments.output, pcd, precision=arguments.precision)
    restored = npcc.io.read_point_cloud(arguments.output)
    print(f"{arguments.output}: {len(restored.points):,} points in {arguments.output.stat().st_size:,} bytes")
    view(restored, arguments.output.name)


def torus() -> o3d.geometry.PointCloud:
    pcd = o3d.geometry.TriangleMesh.create_torus().sample_points_uniformly(20_000)
    return pcd.paint_uniform_color([0.2, 0.4, 0.8])


def view(pcd: o3d.geometry.PointCloud, title: str) -> None:
    # With no display, Open3D may open an unseen window that nobody can close.
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    window = o3d.visualization.Visualizer()
    if not (has_display and window.create_window(title)):
        print("No window can be opened here, so the cloud is not shown.")
        return
    window.add_geometry(pcd)
    window.run()
    window.destroy_window()


if __name__ == "__main__":
    main()
