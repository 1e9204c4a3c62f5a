"""Numbers of frames as short text."""

from collections.abc import Iterable, Sequence

_MOST_RUNS = 12


def runs_text(runs: Sequence[range]) -> str:
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_MOST_RUNS]]
    return ", ".join(texts + ["..."] * (len(runs) > _MOST_RUNS))


def frames_text(numbers: Iterable[int]) -> str:
    """Of rising numbers, as in "frames 3, 8-15"."""
    runs: list[range] = []
    for number in numbers:
        runs.append(range(runs.pop().start if runs and runs[-1].stop == number else number, number + 1))
    return f"{'frames' if sum(map(len, runs)) > 1 else 'frame'} {runs_text(runs)}"
