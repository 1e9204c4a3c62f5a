"""The only code of a batch that changes the output folder."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from o3d_neuralpcc.batch.journal import Journal
from o3d_neuralpcc.batch.records import stamp_of
from o3d_neuralpcc.batch.task import Answer, Task
from o3d_neuralpcc.conversion.guards import IS_INPUT, require_plain
from o3d_neuralpcc.errors import OptionError


class Outputs:
    def __init__(self, journal: Journal, inputs: Iterable[Path]) -> None:
        self._journal, self._inputs = journal, set(filter(None, map(_identity, inputs)))
        self._changed_folders: set[Path] = set()

    def require_writable(self, target: Path) -> None:
        """`target` lies under the real path of the output folder."""
        require_plain(target)
        if target.parent.resolve() != target.parent:
            raise OptionError("a link among the output's subfolders leads elsewhere")
        if _identity(target) in self._inputs:
            raise OptionError(IS_INPUT)

    def settle(self, task: Task, answer: Answer) -> None:
        """Act on a worker's answer. The record comes first, so that no kill leaves an output without one."""
        try:
            if answer.draft or answer.is_refuted:
                self._require_unchanged(task.target, answer)
            if answer.record and answer.record not in task.earlier[-1:]:
                self._journal.add(answer.record)
            if answer.draft:
                self._put_in_place(answer.draft, task.target)
            elif answer.is_refuted:
                task.target.unlink()
        finally:
            if answer.draft:
                answer.draft.unlink(missing_ok=True)

    def sync(self) -> None:
        """Make the new names durable. The files are so already."""
        for folder in self._changed_folders:
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:  # not every system can
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                os.fsync(descriptor)

    def _require_unchanged(self, target: Path, answer: Answer) -> None:
        self.require_writable(target)
        if stamp_of(target) != answer.target_stamp:
            raise OptionError("another program wrote to its output during the run")
        if answer.target_stamp and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))

    def _put_in_place(self, draft: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
        self._changed_folders.update(target.parents)


def _identity(path: Path) -> tuple[int, int] | None:
    """The same under each of a file's names and links."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
