"""Code one cloud's geometry with each installed codec, and print a table. With no file, the scan is simulated."""

import argparse
import time
from pathlib import Path

import o3d_neuralpcc as npcc
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.simulate import simulate_scan

ROW = "{:<14}{:>12}{:>12}{:>12}{:>12}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a point cloud of any format")
    parser.add_argument("--precision", type=float, help="the grid step, in the cloud's units (default: exact)")
    arguments = parser.parse_args()
    cloud = npcc.read(arguments.file) if arguments.file else simulate_scan()

    print(ROW.format("codec", "bytes", "bits/point", "encode, ms", "decode, ms"))
    for name in [*(codec.name for codec in installed().geometry_codecs.all()), "auto"]:
        try:
            print(ROW.format(name, *measured(cloud, name, arguments.precision)), flush=True)
        except npcc.OptionError as refusal:
            print(f"{name:<14}declined: {refusal}")


def measured(cloud: npcc.Cloud, codec: str, precision: float | None) -> list[str]:
    for _ in ("compiling", "timed"):
        start = time.perf_counter()
        data = npcc.encode(cloud, geometry=codec, precision=precision, fields=[])
        middle = time.perf_counter()
        npcc.decode(data)
        end = time.perf_counter()
    times = [f"{1000 * seconds:.0f}" for seconds in (middle - start, end - middle)]
    return [f"{len(data):,}", f"{8 * len(data) / max(len(cloud), 1):.2f}", *times]


if __name__ == "__main__":
    main()
