"""Saves and restores a training run, in safetensors so that nothing is unpickled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from o3d_neuralpcc.errors import DamagedFileError, OptionError, naming
from o3d_neuralpcc.files import writing


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str
    """The settings, which a resumed run must repeat."""
    network: torch.nn.Module
    optimisers: Sequence[torch.optim.Optimizer]

    def save(self, steps_done: int) -> None:
        tensors = dict(self.network.state_dict())
        for number, optimiser in enumerate(self.optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors.update({f"{number}/{parameter}/{name}": value for name, value in state.items()})
        with writing(self.path) as file:
            file.write(safetensors.torch.save(tensors, {"run": self.run, "steps_done": str(steps_done)}))

    def restore(self) -> int:
        """Load the network and the optimisers, and return the steps done."""
        with naming(str(self.path)):
            try:
                with safetensors.safe_open(self.path, "pt") as file:
                    saved, names = file.metadata() or {}, file.keys()
                    tensors = {name: file.get_tensor(name) for name in names}
            except safetensors.SafetensorError as error:
                raise DamagedFileError(f"not a checkpoint: {error}") from None
            if saved.get("run") != self.run:
                raise OptionError(f"it was saved with other settings or files: {saved.get('run')}")
        self.network.load_state_dict({name: value for name, value in tensors.items() if "/" not in name})
        for number, optimiser in enumerate(self.optimisers):
            whole = optimiser.state_dict()
            for key, value in tensors.items():
                if key.startswith(f"{number}/"):
                    _, parameter, name = key.split("/")
                    whole["state"].setdefault(int(parameter), {})[name] = value
            optimiser.load_state_dict(whole)
        return int(saved["steps_done"])
