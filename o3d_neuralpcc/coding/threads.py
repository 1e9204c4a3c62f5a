"""Runs kernels side by side. Callers split work by the data, so the thread count never changes a result."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256


class Workers:
    """Up to `threads` threads (default: all cores), the caller's among them."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = min(threads or _usable_cores(), MOST_THREADS)
        self._spare = threading.Semaphore(self.threads - 1)  # shared by nested calls

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `function(item)` for each item, in order. Calls may nest, and may come from any thread."""
        pending = list(enumerate(items))[::-1]
        results: dict[int, Result] = {}
        helpers: list[Future[None]] = []

        def drain(before_each: Callable[[], None] = lambda: None) -> None:
            try:
                while True:
                    try:
                        index, item = pending.pop()
                    except IndexError:
                        return
                    before_each()
                    results[index] = function(item)
            finally:
                pending.clear()  # after a failure, the other threads take nothing new

        def recruit() -> None:
            while len(helpers) < len(pending) and (helper := self._start(drain)):
                helpers.append(helper)

        try:
            drain(recruit)
        finally:
            self._wait(helpers)
        for helper in helpers:
            if not helper.cancelled():
                helper.result()
        return [results[index] for index in range(len(results))]

    def _start(self, task: Callable[[], None]) -> Future[None] | None:
        """Run the task on a spare thread, if there is one."""
        if not self._spare.acquire(blocking=False):
            return None

        def run() -> None:
            try:
                task()
            finally:
                self._spare.release()

        try:
            return _pool(os.getpid()).submit(run)
        except RuntimeError:  # the main thread has ended, and taken the pool with it
            self._spare.release()
            return None

    def _wait(self, helpers: list[Future[None]]) -> None:
        """A helper that has not started is not waited for, so nested calls cannot deadlock."""
        for helper in helpers:
            if helper.cancel():
                self._spare.release()
            elif not helper.done():
                self._spare.release()  # while this thread idles, the helper's own calls may use its place
                helper.exception()
                self._spare.acquire()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="neuralpcc")
