"""Runs tasks on a Dask cluster whose workers see the same files."""

import itertools
import warnings
from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import Any

from o3d_neuralpcc.batch.local import Answers
from o3d_neuralpcc.batch.report import BatchError
from o3d_neuralpcc.batch.task import Answer, Task, cause_of, perform
from o3d_neuralpcc.errors import PluginError

MOST_SUBMITTED = 2048
"""More than a cluster has threads, and few enough for its scheduler."""


def run_on_cluster(tasks: Sequence[Task], address: str) -> Answers:
    """The scheduler gives the tasks of a worker that dies to the others."""
    try:
        import distributed
    except ImportError:
        raise PluginError('a scheduler needs Dask: run `pip install ".[dask]"` in the project') from None
    try:
        client: Any = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BatchError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            warnings.warn(f"the Dask scheduler at {address} has no workers yet; waiting for one", stacklevel=2)
        waiting, submitted = iter(tasks), {}
        finished = distributed.as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for task in itertools.islice(waiting, count):
                future = client.submit(perform, task, pure=False)
                submitted[future.key] = task
                finished.add(future)

        submit(MOST_SUBMITTED)
        for future in finished:
            task = submitted.pop(future.key)
            try:
                answer = future.result()
            except distributed.KilledWorker:
                answer = Answer(error="each worker that took it died, as when memory runs out or a library crashes")
            except (CancelledError, OSError) as error:
                raise BatchError(f"the Dask scheduler at {address} was lost; run again to go on") from error
            except Exception as error:  # as from a worker that lacks this package
                answer = Answer(error=cause_of(error, task.source))
            yield task, answer
            submit(1)
