"""Archive a LAS or LAZ survey as .reno, and export its ground points. With no file, the survey is simulated."""

import argparse
from pathlib import Path

import o3d_neuralpcc as npcc
from o3d_neuralpcc.simulate import simulate_survey

GROUND = 2
"""The class, as the LAS specification numbers it."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for survey.reno and ground.laz")
    parser.add_argument("--source", type=Path, help="a .las or .laz file of any size")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    source = arguments.source or arguments.folder / "simulated.las"
    archive, ground = arguments.folder / "survey.reno", arguments.folder / "ground.laz"
    if not arguments.source:
        npcc.write(source, simulate_survey())

    counts = npcc.convert(source, archive, verify=True)
    print(f"{source}: {counts.in_source:,} points in {source.stat().st_size:,} bytes")
    print(f"{archive}: the same, verified, in {archive.stat().st_size:,} bytes")

    # Chunk by chunk, so the survey may be larger than memory. The header, the CRS and all fields carry over.
    with npcc.open_reader(archive) as reader, npcc.open_writer(ground) as writer:
        for chunk in reader:
            writer.write(chunk[chunk.attributes["classification"] == GROUND])
    print(f"{ground}: {writer.count:,} ground points")


if __name__ == "__main__":
    main()
