"""Times tasks against each other."""

import statistics
import time
from collections.abc import Callable, Sequence

Task = Callable[[], object]


def median_milliseconds(tasks: Sequence[Task], rounds: int = 7) -> list[float]:
    """The tasks take turns, so that a slow spell of the machine meets them all. The first round warms up."""
    runs = [[seconds(task) for task in tasks] for _ in range(1 + rounds)]
    return [1000 * statistics.median(times) for times in zip(*runs[1:], strict=True)]


def seconds(task: Task) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start
