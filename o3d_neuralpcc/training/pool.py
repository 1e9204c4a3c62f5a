"""Batches for networks that take one row at a time."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

Tables = Sequence[np.ndarray]
"""Arrays with a row for each example."""


def draw_at(sources: int, seed: int, number: int) -> tuple[int, np.random.Generator]:
    """The source of a draw, and its random numbers. Each source has its turn before any has another."""
    epoch, place = divmod(number, sources)
    source = np.random.default_rng([seed, 1, epoch]).permutation(sources)[place]
    return int(source), np.random.default_rng([seed, 2, number])


class Pool:
    """Mixes the rows of the latest draws, so that each batch sees many clouds. A step's batch is always the same.

    A draw holds tables for some of the kinds in `batch_rows`, and each kind always has the same number of rows.
    """

    def __init__(
        self,
        draw: Callable[[int], Mapping[str, Tables]],
        batch_rows: Mapping[str, int],
        draws: int,
        steps_a_draw: int,
        seed: int,
    ) -> None:
        self._draw, self._batch_rows, self._slots, self._steps_a_draw = draw, batch_rows, draws, steps_a_draw
        self._seed, self._drawn = seed, 0
        self._tables: dict[str, Tables] = {}
        self._filled = {kind: np.zeros(draws, bool) for kind in batch_rows}

    def batch(self, step: int) -> dict[str, Tables]:
        """Steps are asked for in rising order."""
        oldest = step // self._steps_a_draw
        for number in range(max(self._drawn, oldest), oldest + self._slots):
            self._add(self._draw(number), number % self._slots)
        self._drawn = oldest + self._slots
        random, batch = np.random.default_rng([self._seed, 0, step]), {}
        for kind, count in self._batch_rows.items():
            if len(slots := np.flatnonzero(self._filled[kind])):
                size = len(self._tables[kind][0]) // self._slots
                places, rows = np.divmod(random.integers(len(slots) * size, size=count), size)
                batch[kind] = [table.take(slots[places] * size + rows, axis=0) for table in self._tables[kind]]
        return dict(batch)

    def _add(self, drawn: Mapping[str, Tables], slot: int) -> None:
        for kind, filled in self._filled.items():
            filled[slot] = kind in drawn
        for kind, tables in drawn.items():
            if kind not in self._tables:
                self._tables[kind] = [np.empty((self._slots * len(new), *new.shape[1:]), new.dtype) for new in tables]
            for table, new in zip(self._tables[kind], tables, strict=True):
                table[slot * len(new) : (slot + 1) * len(new)] = new
