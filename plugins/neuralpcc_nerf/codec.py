"""Encodes and decodes a frame: the latents paint the points, and the field that is fitted to them blends in the table.

The first frame of a group is INTRA, and brings the table and the network. The others are INTER: they bring add-on
layers, and their latents are predicted from the frame before.
"""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuralpcc_nerf.bands import Bands
from neuralpcc_nerf.colours import Colours
from neuralpcc_nerf.field import Field, changed, inter_layers, intra_layers
from neuralpcc_nerf.group import Group
from neuralpcc_nerf.latents import Latents
from neuralpcc_nerf.model import MODELS
from neuralpcc_nerf.motion import Motion
from neuralpcc_nerf.motion_search import find_motion
from neuralpcc_nerf.neighbours import nearest_nodes
from neuralpcc_nerf.payload import packed, unpacked
from neuralpcc_nerf.reference import Reference
from neuralpcc_nerf.settings import Recipe
from neuralpcc_nerf.space import Space
from neuralpcc_nerf.symbols import BIT_WORTH
from neuralpcc_nerf.table import nearest_entries
from neuralpcc_nerf.targets import write_latents
from neuralpcc_nerf.tree import build_tree
from neuralpcc_nerf.weights import Matrix, pack_matrices, unpack_matrices
from o3d_neuralpcc.cloud import POSITIONS
from o3d_neuralpcc.coding.integers import IntegerStream
from o3d_neuralpcc.coding.models import hash_of
from o3d_neuralpcc.coding.wire import Reader
from o3d_neuralpcc.contracts import AttributeJob, DecodeJob, Encoded, Job
from o3d_neuralpcc.errors import DamagedFileError, OptionError, needing_torch

ADD_ON_LAYERS = 2


def encode(job: AttributeJob, recipe: Recipe) -> Encoded:
    if POSITIONS not in job.context:
        raise OptionError("softmax-nerf needs the positions, and this field is coded before them")
    if recipe.steps:  # before any work, so that a missing PyTorch is told at once
        with needing_torch():
            importlib.import_module("torch")
    ((name, source),) = job.fields.items()
    group = Group.unpack(job.shared) if job.shared else Group.start(job, name, job.context[POSITIONS], recipe)
    frame = _Frame(job, name, group)
    source = source.take(frame.rows, axis=0)
    motion_data, latent_data, models = b"", b"", tuple[str, ...]()
    if group.has_latents:
        model, earlier = MODELS.chosen(job.options.get("color_weights")), None
        colours = group.depth.luma_and_chroma(source) / np.float32(group.step)
        if reference := frame.reference():
            motion, motion_data = find_motion(frame.tree, frame.nearest, colours, group.step, reference, job.workers)
            earlier = reference.colours_at(motion.places, job.workers)
        latents = Latents(frame.tree, frame.nearest, MODELS.parse(model), job.workers, earlier)
        latent_data, models = write_latents(latents, colours, recipe.trials), (hash_of(model),)
    changes, colours = _fit_field(job, frame.field(), source, recipe)
    return Encoded(
        packed([pack_matrices(changes) if job.shared else b"", motion_data, latent_data]),
        models=models,
        decoded=frame.decoded(colours, source.dtype),
        shared=b"" if job.shared else replace(group, layers=tuple(changes)).pack(),
    )


def _fit_field(job: Job, field: Field, source: np.ndarray, recipe: Recipe) -> tuple[Sequence[Matrix], Colours]:
    """The INTRA network or the add-on layers, and the colours that they give. Zeros win unless the weights pay."""
    group, truth = field.group, field.group.depth.luma_and_chroma(source)
    start = inter_layers(group) if job.shared else [np.zeros(shape) for shape in group.layer_shapes]
    free, candidates = ADD_ON_LAYERS if job.shared else len(start), []
    if group.has_latents or job.shared:
        candidates.append([Matrix(np.zeros(layer.shape, np.int64)) for layer in start[-free:]])
    if recipe.steps:
        from neuralpcc_nerf.fitting import fit

        answers = nearest_entries(group.depth.rgb(source), group.table.astype("f4")) if recipe.learns_entries else truth
        candidates.append(fit(field, start, free, answers, recipe))

    def priced(changes: Sequence[Matrix]) -> tuple[float, Sequence[Matrix], Colours]:
        colours = field.colours(changed(start, changes), job.workers)
        error = np.square(colours - truth).sum(dtype=np.float64) / group.step**2
        return error + BIT_WORTH * 8 * len(pack_matrices(changes)), changes, colours

    return min(map(priced, candidates), key=lambda result: result[0])[1:]


def decode(job: DecodeJob) -> Mapping[str, np.ndarray]:
    (name, (dtype, shape)), *others = job.layouts.items()
    group, (add_on, motion_data, latent_data) = Group.unpack(job.shared), unpacked(job.payload)
    if others or shape != (3,) or dtype.kind not in "uif" or POSITIONS not in job.context:
        raise DamagedFileError("a stream of softmax-nerf holds one field of three numbers, and follows the positions")
    if len(job.models) != group.has_latents:
        raise DamagedFileError("a stream of softmax-nerf names one model if it has latents, and else none")
    frame = _Frame(job, name, group)
    if group.has_latents:
        network, earlier = MODELS.find(job.models[0], job.options.get("color_weights")), None
        if reference := frame.reference():
            earlier = reference.colours_at(Motion.read(motion_data, frame.tree, frame.nearest).places, job.workers)
        stream = IntegerStream(Reader(latent_data).block())
        Latents(frame.tree, frame.nearest, network, job.workers, earlier).read(stream)
    layers = inter_layers(group) if job.previous else intra_layers(group)
    if job.previous:
        layers = changed(layers, unpack_matrices(add_on, [layer.shape for layer in layers[-ADD_ON_LAYERS:]]))
    return frame.decoded(frame.field().colours(layers, job.workers), dtype)


class _Frame:
    """What encoder and decoder both derive from the positions. Only latents need the tree, and its order of rows."""

    def __init__(self, job: Job, name: str, group: Group) -> None:
        self._job, self._name, self._group, self.rows = job, name, group, np.arange(job.count, dtype=np.int32)
        if group.has_latents:
            self._space = Space.around(job.context[POSITIONS])
            self.tree = build_tree(self._space.cells(job.context[POSITIONS]), job.workers)
            self.nearest, self.rows = nearest_nodes(self.tree, job.workers), self.tree.rows

    def reference(self) -> Reference | None:
        if not (previous := self._job.previous):
            return None
        workers, group = self._job.workers, self._group
        tree = build_tree(self._space.cells(previous[POSITIONS]), workers)
        colours = group.depth.luma_and_chroma(previous[self._name].take(tree.rows, axis=0)) / np.float32(group.step)
        return Reference.of(tree, nearest_nodes(tree, workers), colours, workers)

    def field(self) -> Field:
        """Once the latents are in the tree."""
        job, group = self._job, self._group
        cells = group.space.cells(job.context[POSITIONS]).take(self.rows, axis=0) if group.shape.frequencies else None
        bands = Bands.of(self.tree, self.nearest, group.step, job.workers) if group.has_latents else None
        return Field(group, job.count, cells, bands)

    def decoded(self, colours: Colours, dtype: np.dtype) -> dict[str, np.ndarray]:
        field = np.empty(colours.shape, dtype)
        field[self.rows] = self._group.depth.field_of(colours, dtype)
        return {self._name: field}
