"""Runs tasks on this machine: small files side by side, and then large ones one at a time on all threads."""

import contextlib
import queue
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from o3d_neuralpcc.batch.task import Answer, Task
from o3d_neuralpcc.batch.worker import Worker, WorkerDiedError

Answers = Generator[tuple[Task, Answer], None, None]


def run_locally(tasks: Sequence[Task], threads: int) -> Answers:
    """A file whose worker dies gets a second try, when it has the machine's memory to itself."""
    processes, alone = min(threads, len(tasks)), []
    shared = [replace(task, sides=task.sides.on_threads(threads // processes), may_be_large=False) for task in tasks]
    with contextlib.closing(_run(shared, processes)) as answers:
        for task, answer in answers:
            if isinstance(answer, WorkerDiedError) or answer.is_large:
                alone.append(replace(task, sides=task.sides.on_threads(threads), may_be_large=True))
            else:
                yield task, answer
    with contextlib.closing(_run(alone, 1)) as answers:
        for task, answer in answers:
            yield task, Answer(error=str(answer)) if isinstance(answer, WorkerDiedError) else answer


def _run(tasks: Sequence[Task], processes: int) -> Generator[tuple[Task, Answer | WorkerDiedError], None, None]:
    waiting, idle, busy = deque(tasks), list[Worker](), dict[Future[Answer], tuple[Worker, Task]]()
    done: queue.SimpleQueue[Future[Answer]] = queue.SimpleQueue()
    with contextlib.ExitStack() as ending, ThreadPoolExecutor(max(processes, 1)) as waiters:
        started: list[Worker] = []

        def start() -> Worker:
            started.append(worker := Worker())
            ending.callback(worker.close)
            return worker

        def keep_busy() -> None:
            while waiting and len(busy) < processes:
                worker = idle.pop() if idle else start()
                future = waiters.submit(worker.perform, task := waiting.popleft())
                busy[future] = worker, task
                future.add_done_callback(done.put)

        try:
            keep_busy()
            while busy:
                worker, task = busy.pop(future := done.get())
                if isinstance(death := future.exception(), WorkerDiedError):
                    worker.close()
                else:
                    idle.append(worker)
                keep_busy()  # before the caller takes its time over the answer
                yield task, death if isinstance(death, WorkerDiedError) else future.result()
        finally:
            for worker in started:  # which frees the threads that wait for them
                worker.kill()
