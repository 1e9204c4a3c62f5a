"""What the frames of a group share: the settings, the table and the INTRA network."""

from dataclasses import dataclass, replace

import numpy as np

from neuralpcc_nerf.bands import BANDS
from neuralpcc_nerf.colours import Depth
from neuralpcc_nerf.payload import packed, unpacked
from neuralpcc_nerf.settings import LIMITS, STEP_PARTS, Recipe, Shape
from neuralpcc_nerf.space import Space
from neuralpcc_nerf.table import SAMPLE_ROWS, Table, fit_table, table_error
from neuralpcc_nerf.weights import Matrix, pack_matrices, unpack_matrices
from o3d_neuralpcc.coding.lattice_search import spread_sample
from o3d_neuralpcc.coding.vectors import LANES
from o3d_neuralpcc.coding.wire import Reader, Writer
from o3d_neuralpcc.contracts import AttributeJob
from o3d_neuralpcc.errors import DamagedFileError

_SHIFT_RATIO, _SHIFT_ERROR = 2, 10  # a frame whose error under the table has grown by both has another palette
_CHECKED_ROWS, _MOST_STEP_PARTS = 20_000, 2**16
_MOST_IDLE_BITS = 2  # a frame that leaves more of the depth unused has another white, and would come back black


@dataclass(frozen=True)
class Group:
    shape: Shape
    step: float
    has_latents: bool
    takes_likeliest: bool
    depth: Depth
    seed: int
    space: Space
    """The cube of the Fourier features. It and the seed are stored only if there are any."""
    table: Table
    table_error: int
    layers: tuple[Matrix, ...] = ()

    @staticmethod
    def start(job: AttributeJob, name: str, positions: np.ndarray, recipe: Recipe) -> "Group":
        """With one table for the colours of this frame and of those to come, and no network yet."""
        depth = Depth.of(job.fields[name])
        samples = [depth.rgb(spread_sample(job.fields[name], SAMPLE_ROWS))]
        table = fit_table(samples[0], recipe.shape.table_size)
        settings = recipe.shape, recipe.step, recipe.has_latents, recipe.takes_likeliest
        group = Group(
            *settings, depth, recipe.seed, Space.around(positions), table, round(table_error(samples[0], table))
        )
        for frame in job.upcoming():
            if not group.suits(frame[name]):
                break
            samples.append(depth.rgb(spread_sample(frame[name], SAMPLE_ROWS)))
        if len(samples) == 1:
            return group
        pooled = spread_sample(np.concatenate(samples), SAMPLE_ROWS)
        table = fit_table(pooled, recipe.shape.table_size)
        return replace(group, table=table, table_error=round(table_error(pooled, table)))

    def suits(self, field: np.ndarray) -> bool:
        if not self.depth.holds(field) or Depth.of(field).bits < self.depth.bits - _MOST_IDLE_BITS:
            return False
        error = table_error(self.depth.rgb(spread_sample(field, _CHECKED_ROWS)), self.table)
        return error <= _SHIFT_RATIO * self.table_error + _SHIFT_ERROR

    @property
    def entries(self) -> int:
        """The table's size, filled up to whole vectors."""
        return -(-self.shape.table_size // LANES) * LANES

    @property
    def layer_shapes(self) -> list[tuple[int, int]]:
        """With latents, one more vector of outputs follows the table's."""
        inputs = [BANDS * self.has_latents + 2 * self.shape.frequencies, *[self.shape.width] * self.shape.depth]
        outputs = [*inputs[1:], self.entries + LANES * self.has_latents]
        return [(rows + 1, columns) for rows, columns in zip(inputs, outputs, strict=True)]

    def pack(self) -> bytes:
        side = Writer()
        flags = 2 * self.has_latents + self.takes_likeliest
        for number in (*self.shape, round(self.step * STEP_PARTS), flags, self.table_error):
            side.unsigned(number)
        self.depth.write(side)
        if self.shape.frequencies:
            side.unsigned(self.seed)
            self.space.write(side)
        return packed([side.finish(), self.table.tobytes(), pack_matrices(self.layers)])

    @staticmethod
    def unpack(shared: bytes) -> "Group":
        side_data, table, network = unpacked(shared)
        side = Reader(side_data)
        shape = Shape(*(side.unsigned(LIMITS[name][1]) for name in Shape._fields))
        step = side.unsigned(_MOST_STEP_PARTS) / STEP_PARTS
        has_latents, takes_likeliest = divmod(side.unsigned(3), 2)
        error, depth = side.unsigned(), Depth.read(side)
        seed, space = (side.unsigned(), Space.read(side)) if shape.frequencies else (0, Space(0, (0, 0, 0)))
        side.finish()
        sizes = shape.table_size, shape.depth, shape.width, has_latents + shape.frequencies, step
        if 0 in sizes or shape.width % LANES or len(table) != 3 * shape.table_size:
            raise DamagedFileError("the settings of softmax-nerf describe no network")
        settings = shape, step, bool(has_latents), bool(takes_likeliest), depth, seed, space
        group = Group(*settings, np.frombuffer(table, np.uint8).reshape(-1, 3), error)
        return replace(group, layers=tuple(unpack_matrices(network, group.layer_shapes)))
