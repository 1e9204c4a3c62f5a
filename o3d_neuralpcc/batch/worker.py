"""A process that performs one task after another, and so loads the kernels once.

`multiprocessing` is not used: a fork would copy the caller's threads' locks, its other ways run the caller's script
again, and its pools cannot tell which task killed a process.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import warnings
from dataclasses import replace

from o3d_neuralpcc.batch.task import Answer, Task, perform
from o3d_neuralpcc.errors import Error

# The search path comes first, since `-c` would import from the working folder.
# Ctrl-C reaches every process of the terminal, and is the parent's to act on.
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[1:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from {__name__} import serve
serve()
"""


class WorkerDiedError(Error):
    """It was killed, or crashed, before it answered."""


class Worker:
    """The parent's end."""

    def __init__(self) -> None:
        command = [sys.executable, "-c", _PROGRAM, *map(os.fspath, sys.path)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def perform(self, task: Task) -> Answer:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(pickle.dumps(task), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerDiedError(_fate(self._process.wait())) from None

    def kill(self) -> None:
        """From any thread. It has nothing to finish, since it writes only drafts."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


def serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not get among the answers
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(tasks,), daemon=True).start()
    while True:
        pickle.dump(_answer(tasks.get()), answers)
        answers.flush()


def _listen(tasks: "queue.SimpleQueue[bytes]") -> None:
    """The pipe closes when the parent ends, however it does, and this process then ends at once."""
    try:
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as pipe:
            while True:
                tasks.put(pickle.load(pipe))
    finally:
        os._exit(0)


def _answer(pickled: bytes) -> Answer:
    try:
        task = pickle.loads(pickled)
    except (AttributeError, ImportError) as error:
        return Answer(error=f"a worker cannot load the options, whose classes must be installed: {error}")
    with warnings.catch_warnings(record=True) as caught:
        answer = perform(task)
    return replace(answer, warnings=tuple(dict.fromkeys(str(warning.message) for warning in caught)))


def _fate(code: int) -> str:
    if code >= 0:
        return f"its worker process ended with the code {code}"
    return f"its worker process died ({signal.strsignal(-code)}), as when memory runs out or a library crashes"
