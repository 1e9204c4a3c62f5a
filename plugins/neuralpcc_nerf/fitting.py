"""Fits the field to one frame, in PyTorch.

The loss counts the weights' bits, which drives the idle ones to zero. Each layer then gets the step at which its error
and its bits cost the least together, the weights that round to zero are pruned, and training goes on with the rounding.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neuralpcc_nerf.field import CORRECTIONS, OWN_LEAD, OWN_ODDS, SHARPNESS, Field
from neuralpcc_nerf.settings import Recipe
from neuralpcc_nerf.symbols import BIT_WORTH
from neuralpcc_nerf.weights import FINEST, Matrix, step_of
from o3d_neuralpcc.coding.layers import ONE
from o3d_neuralpcc.terminal import progress_bar
from o3d_neuralpcc.training.layers import LIMIT, replaced
from o3d_neuralpcc.training.loop import torch_device

_RATE, _FIRST_OWN_LEAD = 0.02, 3  # the second is low, so that the table has a say from the start
_BITS_A_NAT = 2.0  # what a weight costs, roughly, for each nat of its size in steps
_BATCH_ROWS, _TRIAL_ROWS = 2048, 32768
_FLOAT_SHARE = 0.7  # of the steps, before the weights are rounded
_FIRST_FINENESS, _LARGEST_WEIGHT = 10, 16.0
_NAT_WORTH = 1000  # the squared error that a nat of cross-entropy is taken for
_LOCKS: dict[int, threading.Lock] = {}  # by process, since a fork may come while another thread holds one


def fit(field: Field, start: Sequence[np.ndarray], free: int, answers: np.ndarray, recipe: Recipe) -> list[Matrix]:
    """The changes to the last `free` layers of `start`. `answers` are the points' colours, or their table entries."""
    with _torch_on_one_thread(), progress_bar("fitting the colours") as report:
        return _Fit(field, start, free, answers, recipe).run(report)


class _Fit:
    def __init__(
        self, field: Field, start: Sequence[np.ndarray], free: int, answers: np.ndarray, recipe: Recipe
    ) -> None:
        self._field, self._answers, self._recipe = field, answers, recipe
        self._device, self._random = torch_device(recipe.device), np.random.default_rng(recipe.seed)
        self._start, self._table = [self._tensor(layer) for layer in start], self._tensor(field.table)
        self._changes = [self._tensor(change).requires_grad_() for change in self._first_changes(start, free)]
        self._finenesses = [_FIRST_FINENESS] * free
        self._bit_worth = BIT_WORTH * recipe.step**2 / len(answers) / (_NAT_WORTH if recipe.learns_entries else 1)

    def run(self, report: Callable[[int, int], None]) -> list[Matrix]:
        steps, float_steps = self._recipe.steps, int(self._recipe.steps * _FLOAT_SHARE)
        optimiser, kept = torch.optim.Adam(self._changes, betas=(0.9, 0.99), fused=True), list[Tensor]()
        for step in range(steps):
            if step in (float_steps // 2, float_steps):
                self._choose_steps()
            if step == float_steps:
                kept = [multiples != 0 for multiples in self._multiples()]
            changes = self._changes if step < float_steps else self._rounded(kept)
            # The bits count more as training goes on, or units would die before they have found a use.
            bits = sum(map(_rough_bits, self._changes, self._finenesses)) * min(2 * step / max(float_steps, 1), 1)
            optimiser.zero_grad()
            (self._loss(changes, self._batch(_BATCH_ROWS)) + self._bit_worth * bits).backward()
            optimiser.param_groups[0]["lr"] = _RATE * min(step / 20 + 0.05, (1 - step / steps) ** 2)
            optimiser.step()
            report(step + 1, steps)
        return [
            Matrix((multiples * mask).nan_to_num().cpu().numpy().astype(np.int64), fineness)
            for multiples, mask, fineness in zip(self._multiples(), kept, self._finenesses, strict=True)
        ]

    def _first_changes(self, start: Sequence[np.ndarray], free: int) -> list[np.ndarray]:
        changes = [np.zeros(layer.shape) for layer in start[-free:]]
        for change, layer in zip(changes[:-1], start[-free:], strict=False):
            if not layer.any():
                change[:-1] = self._random.normal(0, math.sqrt(1 / len(change)), change[:-1].shape)
        if self._recipe.has_latents and not start[-1].any():
            changes[-1][-1, self._field.group.entries + OWN_ODDS] = _FIRST_OWN_LEAD - OWN_LEAD
        return changes

    def _batch(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """With the points along the last axis, where the sums over a few entries or channels are vectorised."""
        rows = self._random.integers(len(self._answers), size=size)
        own, features = self._field.inputs(rows)
        return self._tensor(features).T / ONE, self._tensor(own.T), self._tensor(self._answers.take(rows, axis=0).T)

    def _loss(self, changes: Sequence[Tensor], batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        values, own, answers = batch
        fixed = len(self._start) - len(changes)
        for number, layer in enumerate(self._start):
            layer = layer if number < fixed else layer + changes[number - fixed]
            values = torch.addmm(layer[-1, :, None], layer[:-1].T, values)
            values = functional.hardtanh(values, 0 if number < len(self._start) - 1 else -LIMIT, LIMIT)
        size, entries = len(self._table), self._field.group.entries
        odds, _, extras = values.split([size, entries - size, len(values) - entries])
        if self._recipe.learns_entries:
            return functional.cross_entropy(odds[None] * math.log(2), answers[None].long())
        if self._recipe.has_latents:
            return (self._blend_with_latents(odds, extras, own) - answers).square().sum(0).mean()
        return (self._table.T @ (odds * math.log(2)).softmax(0) - answers).square().sum(0).mean()

    def _blend_with_latents(self, odds: Tensor, extras: Tensor, own: Tensor) -> Tensor:
        """As `field` has it."""
        unit, table = float(self._field.unit), self._table
        own = own + extras[CORRECTIONS : CORRECTIONS + 3] * unit
        squares = torch.addmm(table.square().sum(1, keepdim=True) + own.square().sum(0), table, own, alpha=-2)
        odds = (odds - squares * ((extras[SHARPNESS] + 1) / (8 * unit)).square()).clamp(min=-60)
        shares = (torch.cat([odds, extras[None, OWN_ODDS] + OWN_LEAD]) * math.log(2)).softmax(0)
        return table.T @ shares[:-1] + own * shares[-1]

    @torch.no_grad()
    def _choose_steps(self) -> None:
        batch = self._batch(_TRIAL_ROWS)
        for number, change in enumerate(self._changes):

            def cost(fineness: int, number: int = number, change: Tensor = change) -> float:
                rounded = _multiples_of(change, fineness) * step_of(fineness)
                trial = [*self._changes[:number], rounded, *self._changes[number + 1 :]]
                return float(self._loss(trial, batch) + self._bit_worth * _rough_bits(rounded, fineness))

            now = self._finenesses[number]
            self._finenesses[number] = min(range(max(now - 6, 0), min(now + 5, FINEST)), key=cost)

    def _multiples(self) -> list[Tensor]:
        return list(map(_multiples_of, self._changes, self._finenesses))

    def _rounded(self, kept: Sequence[Tensor]) -> list[Tensor]:
        parts = zip(self._changes, self._multiples(), self._finenesses, kept, strict=True)
        return [replaced(change, multiples * step_of(fineness)) * mask for change, multiples, fineness, mask in parts]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self._device)


def _multiples_of(change: Tensor, fineness: int) -> Tensor:
    return (change.detach().clamp(-_LARGEST_WEIGHT, _LARGEST_WEIGHT) / step_of(fineness)).round()


def _rough_bits(change: Tensor, fineness: int) -> Tensor:
    """Beyond the bits of a zero."""
    return _BITS_A_NAT * (change.abs() / (0.3 * step_of(fineness))).log1p().sum()


@contextlib.contextmanager
def _torch_on_one_thread() -> Iterator[None]:
    """Its sums depend on the number of threads, and a file's bytes must not. The caller's modes do not apply either."""
    one_at_a_time = _LOCKS.setdefault(os.getpid(), threading.Lock())
    with one_at_a_time, torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
