"""The hidden folder in which a run keeps its lock, its drafts and the records of finished outputs."""

import contextlib
import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from o3d_neuralpcc.batch.records import Record
from o3d_neuralpcc.errors import OptionError, naming

FOLDER = ".neuralpcc"
_DRAFTS = "drafts-"


class Journal:
    """One line of JSON for each record. Losing a line costs a conversion, and can never pass a wrong output."""

    def __init__(self, folder: Path, drafts: Path) -> None:
        self._path, self.drafts = folder / "finished.jsonl", drafts
        self.records: dict[str, list[Record]] = defaultdict(list)
        """By output, the oldest first."""
        lines = self._path.read_bytes().split(b"\n") if self._path.exists() else [b""]
        self._is_torn = bool(lines[-1])
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):
                record = Record(**json.loads(line))
                self.records[record.output].append(record)

    def add(self, record: Record) -> None:
        line, self._is_torn = "\n" * self._is_torn + json.dumps(asdict(record)) + "\n", True
        with self._path.open("ab") as file:
            file.write(line.encode())
        self._is_torn = False


@contextlib.contextmanager
def open_journal(target: Path) -> Iterator[Journal]:
    """Lock the output folder. Drafts go when the block ends or, after a kill, when the next one starts."""
    import filelock

    folder = target / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        with naming(str(target)):
            try:
                stack.enter_context(filelock.FileLock(folder / "lock", timeout=0))
            except filelock.Timeout:
                raise OptionError("another conversion is writing to this folder") from None
        for leftover in folder.glob(f"{_DRAFTS}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        drafts = Path(tempfile.mkdtemp(prefix=_DRAFTS, dir=folder.absolute()))
        stack.callback(shutil.rmtree, drafts, ignore_errors=True)
        shutil.copymode(folder, drafts)  # a cluster's workers may run as another user
        yield Journal(folder, drafts)
