"""Measurements, such as intensity and colour: up to three columns at a time, from their neighbours in space."""

from functools import partial

import numpy as np

from neuralpcc_predictive import RETURNS
from neuralpcc_predictive.choice import choose_view
from neuralpcc_predictive.measures import read_group, read_rows, row_strand, strands_of
from neuralpcc_predictive.model import MODELS
from neuralpcc_predictive.pulses import Pulses
from neuralpcc_predictive.strand import MOST_CHANNELS
from neuralpcc_predictive.strands import read_strands, write_strands
from neuralpcc_predictive.views import View
from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import DecodeJob, Job
from o3d_neuralpcc.errors import DamagedFileError


def write_values(head: Writer, job: Job, numbers: np.ndarray, pulses: Pulses) -> tuple[str, ...]:
    """Return the hash of the model, if one was used."""
    given, positions = MODELS.own(job.options.get("weights")), job.context[POSITIONS]
    for group in groups_of(numbers):
        if job.is_fast:
            strand = row_strand(head, group[:, _green_first(group.shape[1])], group, pulses)
            models = write_strands(head, job, strand, given)
            continue
        is_survey, model = RETURNS[0] in job.context, MODELS.parse(MODELS.chosen(given))
        view = choose_view(group, positions, pulses, is_survey, model, job.workers)
        view.write(head)
        for strand in strands_of(head, group, view.kind, view.cells(positions), pulses):
            models = write_strands(head, job, strand, given)
    return models


def read_values(head: Reader, job: DecodeJob, width: int, pulses: Pulses) -> np.ndarray:
    if job.models and POSITIONS not in job.context:
        raise DamagedFileError("a field is coded by its neighbours, and has no positions to find them by")
    groups, fill = [], partial(read_strands, head, job)
    for blank in groups_of(np.empty((job.count, width), np.int64)):
        columns = blank.shape[1]
        if job.models:
            view = View.read(head)
            groups.append(read_group(head, columns, view.kind, view.cells(job.context[POSITIONS]), pulses, fill))
        else:
            groups.append(read_rows(head, columns, blank, pulses, fill)[:, _green_first(columns)])
    return groups[0] if len(groups) == 1 else np.hstack(groups)


def groups_of(numbers: np.ndarray) -> list[np.ndarray]:
    return [numbers[:, first : first + MOST_CHANNELS] for first in range(0, numbers.shape[1], MOST_CHANNELS)]


def _green_first(width: int) -> list[int] | slice:
    """Without a network, green tells the most of the other colours. The swap is its own inverse."""
    return [1, 0, 2] if width == 3 else slice(None)
