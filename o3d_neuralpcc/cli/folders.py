"""`convert` from a folder to a folder."""

import argparse
import sys
from collections.abc import Callable

from o3d_neuralpcc.batch.folder import convert_folder
from o3d_neuralpcc.batch.plan import is_note
from o3d_neuralpcc.batch.report import BatchError, Outcome, Report
from o3d_neuralpcc.cli.conversion import options_of
from o3d_neuralpcc.errors import OptionError, naming
from o3d_neuralpcc.terminal import complain, progress_bar, say

FLAGS = ("include", "exclude", "scheduler")
_MOST_LISTED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("from a folder to a folder").add_argument
    add("--include", action="append", default=[], metavar="PATTERN", help="convert only such files, as in '*.las'")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="pass over such files and subfolders")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, whose workers see the same files")


def run(arguments: argparse.Namespace) -> None:
    with naming(str(arguments.input)):
        if arguments.to is None:
            raise OptionError("say which format the files become, as in --to reno, or name a .reno file for a sequence")
    passed = {name: getattr(arguments, name) for name in (*FLAGS, "to", "overwrite", "verify")}
    watcher = _Watcher()
    try:
        with progress_bar(arguments.input.name) as watcher.advance:
            convert_folder(arguments.input, arguments.output, on_file=watcher.see, **passed, **options_of(arguments))
    except BatchError as error:
        if error.report.failed and error.report.done == error.report.total:  # each cause has been told
            error.args = (f"{len(error.report.failed):,} of {error.report.total:,} failed",)
        raise
    finally:
        if watcher.report:
            _summarise(watcher.report, arguments.verify)


class _Watcher:
    advance: Callable[[int, int], None]

    def __init__(self) -> None:
        self.report: Report | None = None
        self._has_bar = sys.stderr.isatty()

    def see(self, outcome: Outcome, report: Report) -> None:
        self.report = report
        self.advance(report.done, report.total)
        for warning in outcome.warnings:
            complain("warning", warning if outcome.source.name in warning else f"{outcome.source}: {warning}")
        if outcome.error:
            complain("error", outcome.error)
        elif outcome.status == "converted" and not self._has_bar:
            say(f"[{report.done}/{report.total}] {outcome.source} -> {outcome.target}", sys.stderr)


def _summarise(report: Report, is_verified: bool) -> None:
    if others := report.left_out:
        more = f" and {len(others) - _MOST_LISTED:,} more" * (len(others) > _MOST_LISTED)
        hint = "; --include takes .txt and .csv files" * any(map(is_note, others))
        complain("warning", f"left out {', '.join(map(str, others[:_MOST_LISTED]))}{more}{hint}")
    counts = {
        "converted": len(report.converted),
        "already finished": len(report.skipped),
        "failed": len(report.failed),
        **({"not reached": report.total - report.done} if report.done < report.total else {}),
        **({"left out": len(others)} if others else {}),
    }
    say(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    if finished := report.converted + report.skipped:
        before, after = sum(each.source_size for each in finished), sum(each.target_size for each in finished)
        say(f"{before:,} bytes -> {after:,} bytes" + ", verified" * is_verified)
