"""`convert_folder`."""

import contextlib
import errno
import functools
import os
import pickle
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from o3d_neuralpcc import formats
from o3d_neuralpcc.batch.cluster import run_on_cluster
from o3d_neuralpcc.batch.journal import Journal, open_journal
from o3d_neuralpcc.batch.local import run_locally
from o3d_neuralpcc.batch.outputs import Outputs
from o3d_neuralpcc.batch.plan import Plan, make_plan
from o3d_neuralpcc.batch.records import Record, digest_of_options, is_file
from o3d_neuralpcc.batch.report import BatchError, Outcome, Report
from o3d_neuralpcc.batch.task import Answer, Task, cause_of
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.contracts import FileFormat
from o3d_neuralpcc.conversion.sides import MODEL_OPTIONS, Sides
from o3d_neuralpcc.errors import Error, OptionError, naming
from o3d_neuralpcc.options import COLORS, Names, box_of, listed_names, prepare, workers_of
from o3d_neuralpcc.pipeline.codecs import Candidates


def convert_folder(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    to: str,
    overwrite: bool = False,
    verify: bool = False,
    include: Names = (),
    exclude: Names = (),
    scheduler: str | None = None,
    on_file: Callable[[Outcome, Report], None] | None = None,
    **options: Any,
) -> Report:
    """Convert each point cloud file under `source` to the format `to`, at the same place under `target`.

    Files that an earlier run finished, from the same data and with the same options, are skipped. If any file fails,
    the others are still converted, and `BatchError` is then raised with the `report`.

    `include` and `exclude` are patterns such as "*.las". `scheduler` is the address of a Dask cluster to use in place
    of local cores. `on_file` is called as each file ends. Other options are those of `convert`.
    """
    source, target = Path(source), Path(target)
    for folder in (source, target) if target.exists() else (source,):
        if not folder.is_dir():
            code = errno.ENOTDIR if folder.exists() else errno.ENOENT
            raise OSError(code, os.strerror(code), str(folder))
    with naming(str(source)):
        suffix = formats.suffix_for(to)
        plan = make_plan(source, target, suffix, listed_names("include", include), listed_names("exclude", exclude))
        sides = _checked_sides(plan, formats.format_by_suffix(suffix), options)
        report = Report(len(plan.outputs) + len(plan.unlisted), [source / path for path in plan.left_out])
        try:
            with open_journal(target) as journal:
                run = _Run(source, target, plan, journal)
                with contextlib.closing(run.outcomes(sides, overwrite, verify, scheduler)) as outcomes:
                    for outcome in outcomes:
                        report.add(outcome)
                        if on_file:
                            on_file(outcome, report)
            if report.failed:
                raise BatchError(f"{len(report.failed):,} of {report.total:,} failed, such as {report.failed[0].error}")
        except BatchError as error:
            error.report = report
            raise
    return report


class _Run:
    """Outcomes have the folders' paths as the caller gave them, and tasks the real ones."""

    def __init__(self, source: Path, target: Path, plan: Plan, journal: Journal) -> None:
        self._source, self._target, self._plan, self._journal = source, target, plan, journal
        self._outputs = Outputs(journal, (source / path for path in plan.outputs))

    def outcomes(
        self, sides: Sides, overwrite: bool, verify: bool, scheduler: str | None
    ) -> Generator[Outcome, None, None]:
        for refusal in self._plan.unlisted:
            folder = Path(refusal.filename)
            yield Outcome(
                folder, self._target / folder.relative_to(self._source), "failed", f"{folder}: {refusal.strerror}"
            )
        tasks = []
        for task in self._tasks(sides, overwrite, verify):
            try:
                self._outputs.require_writable(task.target)
                tasks.append(task)
            except (Error, OSError) as error:
                yield self._outcome(task, Answer(error=cause_of(error, task.source)))
        threads = sides.writing.get("threads")
        if scheduler is None:
            answers = run_locally(tasks, workers_of(threads).threads)
        else:  # a cluster already runs a task on each of its threads
            answers = run_on_cluster([replace(task, sides=sides.on_threads(threads or 1)) for task in tasks], scheduler)
        with contextlib.ExitStack() as ending, contextlib.closing(answers):
            ending.callback(self._outputs.sync)
            for task, answer in answers:
                yield self._settled(task, answer)

    def _tasks(self, sides: Sides, overwrite: bool, verify: bool) -> Iterator[Task]:
        source, target = self._source.resolve(), self._target.resolve()
        digest = functools.cache(
            lambda suffix: digest_of_options(sides.reading_of(formats.format_by_suffix(suffix)), sides.writing)
        )
        for path, output in self._plan.outputs.items():
            yield Task(
                source=source / path,
                target=target / output,
                drafts=self._journal.drafts,
                sides=sides,
                wanted=Record(
                    output.as_posix(), "", path.as_posix(), "", digest(formats.known_suffix(path.name)), verify
                ),
                earlier=tuple(self._journal.records[output.as_posix()]),
                overwrite=overwrite,
                is_among_inputs=(target / output).is_relative_to(source),
            )

    def _settled(self, task: Task, answer: Answer) -> Outcome:
        try:
            self._outputs.settle(task, answer)
            return self._outcome(task, answer)
        except (Error, OSError) as error:
            return self._outcome(task, Answer(error=cause_of(error, task.source), warnings=answer.warnings))

    def _outcome(self, task: Task, answer: Answer) -> Outcome:
        source, target = self._source / task.wanted.source, self._target / task.wanted.output
        if answer.record is None:
            return Outcome(source, target, "failed", f"{source}: {answer.error}", answer.warnings)
        sizes = task.source.stat().st_size, task.target.stat().st_size
        return Outcome(source, target, "converted" if answer.draft else "skipped", "", answer.warnings, *sizes)


def _checked_sides(plan: Plan, target: FileFormat | None, options: Mapping[str, Any]) -> Sides:
    """An option that no file could satisfy is one error, and not one for each file."""
    options = {
        **options,
        **{name: Path(options[name]).absolute() for name in MODEL_OPTIONS if is_file(options.get(name))},
    }
    suffixes = {formats.known_suffix(path.name) for path in plan.outputs}
    sides = Sides.of([formats.format_by_suffix(suffix) for suffix in suffixes], target, **options)
    if "bounds" in sides.reading:
        box_of(sides.reading["bounds"])
    named = sides.writing.get("codecs")
    fields = dict.fromkeys([COLORS, *(named if isinstance(named, Mapping) else ())], np.empty(0))
    _, checked = prepare(Cloud(np.empty((0, 3)), fields), **sides.writing)
    if target is None:
        Candidates.of(checked)
    else:
        formats.fitted_to(target, "", Cloud(np.empty((0, 3))), replace(checked, precision=None, merge=False))
    try:
        pickle.dumps(sides)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise OptionError(f"the options cannot be sent to other processes: {error}") from None
    return sides
