"""The timing table as Markdown. Each cell has a write and a read, and a figure that misses its bar is bold."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from interface_calls import WAYS, Figures

SIZES = (1_000, 100_000, 1_000_000, 10_000_000)
MOST_GROWTH = 1.3
"""Of time and memory a point, between the two largest sizes."""
MOST_ADDED_PERCENT = 15
LEAST_MEGABYTES = 1.0
"""A smaller peak is noise, and would make any growth look large."""
TITLES = {"arrays": "`npcc.write`, `npcc.read`", "io": "`npcc.io`", "t.io": "`npcc.t.io`", "cli": "`neuralpcc convert`"}

Results = dict[str, dict[str, Figures]]


def key_of(row: str, interface: str, count: int) -> str:
    return f"{row} {interface} {count}"


@dataclass(frozen=True)
class Tables:
    results: Results
    rows: Sequence[str]
    clock: str
    """The figure that is shown as time."""

    def of_interface(self, interface: str) -> str:
        def cells(row: str) -> list[str]:
            return [
                *(self._cell(self._milliseconds, row, interface, count) for count in SIZES),
                *(self._cell(_megabytes, row, interface, count) for count in SIZES),
                self._cell(self._time_growth, row, interface, *SIZES[-2:]),
                self._cell(_memory_growth, row, interface, *SIZES[-2:]),
            ]

        header = [TITLES[interface], *_sizes("ms"), *_sizes("MB"), "Growth: time", "Memory"]
        return _markdown(header, ([row, *cells(row)] for row in self.rows))

    def of_helpers(self, interfaces: Sequence[str]) -> str:
        header = ["Added, %", *(title for interface in interfaces for title in _sizes(f"`{interface}`"))]
        columns = [(interface, count) for interface in interfaces for count in SIZES]
        return _markdown(header, ([row, *(self._cell(self._added, row, *at) for at in columns)] for row in self.rows))

    def _cell(self, text: Callable[..., str], row: str, interface: str, *counts: int) -> str:
        keys = [key_of(row, interface, count) for count in counts]
        if not all(key in self.results for key in keys):
            return "-"
        return ", ".join(text(*(self.results[key][way] for key in keys)) for way in WAYS)

    def _milliseconds(self, figures: Figures) -> str:
        milliseconds = 1000 * figures[self.clock]
        return f"{milliseconds:,.{max(0, 1 - math.floor(math.log10(milliseconds)))}f}"

    def _time_growth(self, smaller: Figures, larger: Figures) -> str:
        return _growth(smaller[self.clock], larger[self.clock])

    def _added(self, figures: Figures) -> str:
        percent = round(100 * (figures[self.clock] / figures[f"array_{self.clock}"] - 1))
        return _flagged(str(percent), percent > MOST_ADDED_PERCENT)


def _megabytes(figures: Figures) -> str:
    return f"{figures['peak_megabytes']:,.0f}"


def _memory_growth(*sizes: Figures) -> str:
    return _growth(*(max(figures["peak_megabytes"], LEAST_MEGABYTES) for figures in sizes))


def _growth(smaller: float, larger: float) -> str:
    growth = round(larger / SIZES[-1] / (smaller / SIZES[-2]), 2)
    return _flagged(f"{growth:.2f}", growth > MOST_GROWTH)


def _flagged(text: str, misses: bool) -> str:
    return f"**{text}**" if misses else text


def _sizes(title: str) -> list[str]:
    first, *others = (f"{count // 10**6}M" if count >= 10**6 else f"{count // 1000}k" for count in SIZES)
    return [f"{title}: {first}", *others]


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *others = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    return "\n".join([first, "|---" * len(header) + "|", *others])
