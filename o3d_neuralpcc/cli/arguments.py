"""Arguments that several subcommands take."""

import argparse


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--columns", type=int, metavar="N", help="floats a point in .bin (default: 4; .pcd.bin: 5)")


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def names(text: str) -> list[str]:
    return [] if text == "none" else [part for part in text.split(",") if part]
