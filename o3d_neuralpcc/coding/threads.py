"""Runs kernels side by side. Callers split work by the data, so the thread count never changes a result."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256


class Workers:
    """Up to `threads` threads (default: all cores), the caller's among them."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = min(threads or _usable_cores(), MOST_THREADS)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `function(item)` for each item, in order. Calls may nest, and may come from any thread."""
        pending = list(enumerate(items))[::-1]
        results: dict[int, Result] = {}

        def drain() -> None:
            try:
                while True:
                    try:
                        index, item = pending.pop()
                    except IndexError:
                        return
                    results[index] = function(item)
            finally:
                pending.clear()  # after a failure, the other threads take nothing new

        helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(self.threads, len(pending)) - 1)]
        try:
            drain()
        finally:
            # A helper that has not started is not waited for, so nested calls cannot deadlock.
            failures = [helper.exception() for helper in helpers if not helper.cancel()]
        for failure in failures:
            if failure is not None:
                raise failure
        return [results[index] for index in range(len(results))]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="neuralpcc")
