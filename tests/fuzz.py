"""Alters valid files at random, repairs their checksums, and reads them: `python tests/fuzz.py --help`.

The cases run in a child process, with the kernels' indices checked and its memory capped. Any outcome but a cloud or an
`npcc.Error` is a fault, and so is a crash, a hang or a gigabyte of memory in use. A case is a file and a number.
"""

import argparse
import faulthandler
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import o3d_neuralpcc as npcc

CHECKED_KERNELS = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
"""The tests of determinism use the same, so the kernels are compiled once for both."""
CHILD_SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "2", "MALLOC_ARENA_MAX": "2"}
"""Each thread takes address space, which is capped."""
ADDRESS_SPACE_BYTES = 3 * 2**30
MOST_RESIDENT_KIB = 2**20
CASE_CPU_SECONDS = 30
CASE_WALL_SECONDS = 600
CLOUD, ERROR = "cloud", "error"


def fuzz(paths, numbers):
    """Return how often each file gave a cloud or an error, and a description of each fault."""
    pending = [(str(path), number) for path in paths for number in numbers]
    outcomes, faults = Counter(), []
    while pending:
        child = subprocess.run(
            [sys.executable, "-c", "import fuzz; fuzz.serve()"],
            input=json.dumps(pending),
            cwd=Path(__file__).parent,
            env=os.environ | CHECKED_KERNELS | CHILD_SETTINGS,
            capture_output=True,
            text=True,
            errors="replace",
        )
        results = [json.loads(line) for line in child.stdout.splitlines()]
        if len(results) < len(pending):
            results.append(f"the process ended with {child.returncode}\n{child.stderr[-3000:]}")
        for (path, number), result in zip(pending, results, strict=False):
            if result in (CLOUD, ERROR):
                outcomes[Path(path).name, result] += 1
            else:
                faults.append(f"{Path(path).name}, case {number}: {result}")
        del pending[: len(results)]
    return outcomes, faults


def serve():
    """The child: print an outcome for each case on stdin."""
    import resource

    from numba.core import event

    from fuzz_cases import run_case

    class Compiling(event.Listener):
        """Compiling is no hang."""

        on_start = on_end = staticmethod(restart_clocks)

    event.register("numba:compile", Compiling())
    warnings.simplefilter("ignore")
    faulthandler.enable()
    for alarm in (signal.SIGPROF, signal.SIGALRM):
        faulthandler.register(alarm, chain=True)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for path, number in json.load(sys.stdin):
        restart_clocks()
        try:
            run_case(Path(path), np.random.default_rng([number, *Path(path).name.encode()]))
            outcome = CLOUD
        except npcc.Error:
            outcome = ERROR
        except BaseException:  # a panic in Rust is no `Exception`
            outcome = traceback.format_exc(-4)[-3000:]
        # `getrusage` would count the parent's peak too.
        if (peak := int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])) > MOST_RESIDENT_KIB:
            sys.exit(f"it used {peak // 1024:,} MiB")
        print(json.dumps(outcome), flush=True)


def restart_clocks(*_):
    signal.setitimer(signal.ITIMER_PROF, CASE_CPU_SECONDS)
    signal.alarm(CASE_WALL_SECONDS)


def main():
    from fuzz_files import write_files

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="of the files' names, such as '*.laz' or 'sweep*'")
    parser.add_argument("--cases", type=int, default=1000, help="for each file")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--folder", type=Path, help="of valid files, which is filled if it is new")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.folder or Path(temporary, "files")).absolute()
        if not folder.exists():
            write_files(folder)
        numbers = range(arguments.first, arguments.first + arguments.cases)
        outcomes, faults = fuzz(sorted(folder.glob(arguments.pattern)), numbers)
    clouds, errors = (sum(count for (_, each), count in outcomes.items() if each == kind) for kind in (CLOUD, ERROR))
    print(*faults, f"{clouds:,} clouds, {errors:,} errors, {len(faults):,} faults", sep="\n\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
