"""What a call or a command takes in time and memory. It imports little, since it also launches the commands."""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def usage_of_call(call: Callable[[], Result]) -> tuple[Usage, Result]:
    """The peak is of resident memory, above that before the call. It needs Linux and glibc."""
    ctypes.CDLL(None).malloc_trim(0)  # or a small job would reuse freed pages, which a large one must fetch
    Path("/proc/self/clear_refs").write_text("5")  # forgets the earlier peak
    before = _peak_megabytes()
    start, cpu_start = time.perf_counter(), time.process_time()
    result = call()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Usage(seconds, cpu_seconds, max(_peak_megabytes() - before, 0)), result


def usage_of_convert(source: Path, target: Path, flags: Sequence[str] = ()) -> Usage:
    """Of `neuralpcc convert` as a whole process. A child's peak starts at its parent's, so a small one launches it."""
    command = [sys.executable, "-m", "o3d_neuralpcc", "convert", str(source), str(target), "--overwrite", *flags]
    report = subprocess.run([sys.executable, "-S", __file__, *command], stdout=subprocess.PIPE, check=True)
    return Usage(*json.loads(report.stdout))


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _launch(command: Sequence[str]) -> Usage:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, peak_bytes / 1e6)


if __name__ == "__main__":
    print(json.dumps(_launch(sys.argv[1:])))
