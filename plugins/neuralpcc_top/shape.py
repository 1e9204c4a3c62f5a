"""The shape of a Target Occupancy Predictor. It is stored in the weights file, so one executor runs every variant."""

from dataclasses import dataclass

from o3d_neuralpcc.coding.models import WIDEST, LayerShape
from o3d_neuralpcc.errors import Error

NIBBLES = 16
FEATURE_WIDTHS = {"none": 0, "sparse": 88, "dense": 336}
# Whether a voxel's key is its row modulo 8 or else its octant, and the group of each key.
GROUPINGS = {
    "none": (False, (0, 0, 0, 0, 0, 0, 0, 0)),
    "parity": (False, (0, 1, 1, 0, 1, 0, 0, 1)),
    "octants": (False, (0, 4, 5, 2, 6, 3, 1, 7)),
    "rows": (True, (0, 1, 2, 3, 4, 5, 6, 7)),
}


@dataclass(frozen=True)
class Shape:
    """The convolutions' output and the features go side by side into the hidden layers, and then into two heads."""

    channels: int = 0
    """Of the sparse convolutions. With 0 there are none."""
    kernel: int = 3
    parent_blocks: int = 0
    child_blocks: int = 0
    """The residual blocks after the first convolution of each stack."""
    features: str = "none"
    grouping: str = "none"
    hidden: tuple[int, ...] = ()
    head: int = 32

    def __post_init__(self) -> None:
        known = self.features in FEATURE_WIDTHS and self.grouping in GROUPINGS and self.kernel in (3, 5)
        widths, counts = (self.head, *self.hidden), (self.channels, self.kernel, *self.blocks.values())
        whole = all(type(number) is int and 0 <= number <= WIDEST for number in (*widths, *counts))
        if not (known and whole and all(widths) and self.inputs):
            raise Error(f"no network has the shape {self}")

    @property
    def inputs(self) -> int:
        return self.channels + FEATURE_WIDTHS[self.features]

    @property
    def posed(self) -> bool:
        """Whether each voxel is turned into a standard pose. Convolutions see the cloud as it lies, and rule it out."""
        return not self.channels

    @property
    def blocks(self) -> dict[str, int]:
        return {"parents": self.parent_blocks, "children": self.child_blocks}

    @property
    def embeddings(self) -> dict[str, tuple[int, int]]:
        return {"code_embedding": (256, self.channels), "octant_embedding": (8, self.channels)} if self.channels else {}

    @property
    def parts(self) -> dict[str, list[LayerShape]]:
        """The layers of each part. The high nibble's head has one bias for each low nibble: its embedding."""
        convolution = LayerShape(self.kernel**3, self.channels, self.channels)
        widths = (self.inputs, *self.hidden)
        logits = LayerShape(1, self.head, NIBBLES, relu=False)
        return {
            **{name: [convolution] * (1 + 2 * blocks if self.channels else 0) for name, blocks in self.blocks.items()},
            "hidden": [LayerShape(1, *pair) for pair in zip(widths, self.hidden, strict=False)],
            "low": [LayerShape(1, widths[-1], self.head), logits],
            "high": [LayerShape(1, widths[-1], self.head, NIBBLES), logits],
        }


NETWORKS = {
    "sparse": Shape(features="sparse", grouping="rows", hidden=(96, 64, 64)),
    "dense": Shape(features="dense", grouping="octants", hidden=(160, 128, 96), head=64),
    "paper": Shape(channels=32, parent_blocks=2, child_blocks=2),
    "hybrid": Shape(channels=32, child_blocks=1, features="sparse", grouping="parity", hidden=(64, 64)),
}
