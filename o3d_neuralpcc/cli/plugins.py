"""List the installed formats, codecs and entropy coders, and any plugin that failed to load."""

import argparse

from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.registry import installed
from o3d_neuralpcc.terminal import say, say_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> None:
    registry = installed()
    rows = [("kind", "name", "plugin", "details", "description")]
    for table in registry.tables.values():
        for entry in sorted(table.entries, key=lambda entry: entry.item.name):
            item = entry.item
            details = item.suffixes if isinstance(item, FileFormat) else (f"v{item.version}",)
            description = (item.__doc__ or "").strip().partition("\n")[0]
            rows.append((table.kind, item.name, entry.plugin, " ".join(details), description))
    say_table(rows)
    for plugin, why in registry.broken.items():
        say(f"The plugin {plugin!r} failed to load: {why}")
    for table in registry.tables.values():
        table.all()  # raises if two plugins claim one name
