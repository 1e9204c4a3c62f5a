"""Arguments that several subcommands take."""

import argparse
import json
from typing import Any

READING_FLAGS = ("columns", "names", "decimal", "encoding")


def add_columns(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--columns", type=int, metavar="N", help="floats a point in .bin (default: 4; .pcd.bin: 5)")


def add_reading_flags(parser: argparse._ActionsContainer) -> None:
    add_columns(parser)
    parser.add_argument("--names", metavar="A,B", help="the columns of a text input, such as id,x,y,z")
    parser.add_argument("--decimal", metavar="MARK", help="the decimal mark of a text input: . or ,")
    parser.add_argument("--encoding", metavar="NAME", help="the encoding of a text input (default: UTF-8)")
    add_settings(parser, "--read-option", "any option of the input's plugin")


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in READING_FLAGS} | dict(arguments.read_option)


def add_settings(parser: argparse._ActionsContainer, flag: str, purpose: str) -> None:
    purpose += "; VALUE is JSON, or else text"
    parser.add_argument(flag, type=setting, action="append", default=[], metavar="NAME=VALUE", help=purpose)


def setting(text: str) -> tuple[str, Any]:
    name, value = text.split("=", 1)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def names(text: str) -> list[str]:
    return [] if text == "none" else [part for part in text.split(",") if part]
