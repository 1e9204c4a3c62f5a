"""What became of each file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from o3d_neuralpcc.errors import Error

Status = Literal["converted", "skipped", "failed"]


@dataclass(frozen=True)
class Outcome:
    source: Path
    target: Path
    status: Status
    """A file is skipped if an earlier run finished it."""
    error: str = ""
    """Of a file that failed: its name and the cause."""
    warnings: tuple[str, ...] = ()
    source_size: int = 0
    """In bytes, as is `target_size`. Both are 0 for a file that failed."""
    target_size: int = 0


@dataclass
class Report:
    total: int
    """The number of inputs."""
    left_out: list[Path]
    """What is in the folder and is no input, but for hidden files and those that `include` and `exclude` rule out."""
    converted: list[Outcome] = field(default_factory=list)
    skipped: list[Outcome] = field(default_factory=list)
    failed: list[Outcome] = field(default_factory=list)

    @property
    def done(self) -> int:
        return len(self.converted) + len(self.skipped) + len(self.failed)

    def add(self, outcome: Outcome) -> None:
        getattr(self, outcome.status).append(outcome)


class BatchError(Error):
    """Some files of a folder failed, or its cluster did. What was finished is in place."""

    report: Report
