"""The training loop behind `neuralpcc train top`. Losses are in bits per occupancy code."""

import json
import zlib
from collections.abc import Sequence

import numpy as np
import torch

from neuralpcc_top.shape import NETWORKS, Shape
from neuralpcc_top.torch_network import Arithmetic, Network
from neuralpcc_top.training_checkpoint import Checkpoint
from neuralpcc_top.training_data import Batch, Batches, Source, draw
from o3d_neuralpcc.cloud import Cloud
from o3d_neuralpcc.contracts import TrainingReport, TrainingSettings
from o3d_neuralpcc.errors import OptionError
from o3d_neuralpcc.files import writing

DEFAULT_STEPS = 20_000
_REPORT_STEPS = 50
_CHECKPOINT_STEPS = 2000
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.8  # of the steps, over which the learning rate falls to 0
_EXACT_SHARE = 0.03  # of the steps, at the end, that round as the executor does
_EXACT = Arithmetic(torch.float32, exact=True)


def train(clouds: Sequence[tuple[str, Cloud]], settings: TrainingSettings, report: TrainingReport) -> None:
    shape, steps = _shape(settings.network or "sparse"), settings.steps or DEFAULT_STEPS
    device = _device(settings.device)
    checkpoint_path = settings.output.with_name(settings.output.name + ".checkpoint")
    if checkpoint_path.exists() and not settings.resume:
        raise OptionError(f"{checkpoint_path}: this is an unfinished run; pass --resume, or delete it to start again")
    sources, validation = _split(clouds, shape, settings)
    batches = Batches(sources, shape, settings.seed, steps)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = Network(shape).to(device)
    optimisers = _optimisers(network)
    files = zlib.crc32(json.dumps([(name, len(cloud)) for name, cloud in clouds]).encode())
    run = json.dumps([repr(shape), steps, settings.seed, settings.validation, settings.precisions, files])
    checkpoint = Checkpoint(checkpoint_path, run, network, optimisers)
    done = checkpoint.restore() if settings.resume else 0
    quick = Arithmetic(torch.bfloat16 if _has_fast_bfloat16(device) else torch.float32, exact=False)

    losses = []
    for step in range(done, steps):
        loss = network.bits(batches[step], _EXACT if step >= steps * (1 - _EXACT_SHARE) else quick)
        network.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            rate = min((step + 1) / min(_WARM_UP_STEPS, steps / 10), 1, (steps - step) / (_DECAY_SHARE * steps))
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate
            optimiser.step()
        losses.append(loss.detach())
        done = step + 1
        saves = done % min(_CHECKPOINT_STEPS, -(-steps // 4)) == 0 or done == steps
        if saves:
            checkpoint.save(done)
        if saves or done % _REPORT_STEPS == 0:
            report(done, steps, float(torch.stack(losses).mean()), _validate(network, validation) if saves else None)
            losses.clear()
    with writing(settings.output) as file:
        file.write(network.quantised().to_bytes())
    checkpoint.path.unlink()


def _shape(network: str) -> Shape:
    if network not in NETWORKS:
        raise OptionError(f"top has no network {network!r}; it has {', '.join(NETWORKS)}")
    return NETWORKS[network]


def _device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"cannot train on the device {name!r}: {error}") from None


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _split(
    clouds: Sequence[tuple[str, Cloud]], shape: Shape, settings: TrainingSettings
) -> tuple[list[Source], list[Batch]]:
    """Hold out whole files. A file that is named several times is drawn from that much more often."""
    sources = {name: Source(name, cloud.positions, settings.precisions) for name, cloud in dict(clouds).items()}
    random = np.random.default_rng(settings.seed)
    count = min(int(np.ceil(settings.validation * len(sources))), len(sources) - 1)
    held_out = random.permutation(list(sources))[:count].tolist()
    validation = [draw(sources[name], shape, random) for name in held_out]
    return [sources[name] for name, _ in clouds if name not in held_out], validation


def _optimisers(network: Network) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices, where it needs far fewer steps than Adam, and Adam for the rest."""
    matrices = [layer.weights for layers in network.parts.values() for layer in layers if layer.shape.relu]
    others = [parameter for parameter in network.parameters() if all(parameter is not matrix for matrix in matrices)]
    return [
        torch.optim.Muon(matrices, lr=0.012, weight_decay=0.02),
        torch.optim.AdamW(others, lr=0.004, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
    ]


@torch.no_grad()
def _validate(network: Network, batches: Sequence[Batch]) -> float | None:
    return float(np.mean([float(network.bits(batch, _EXACT)) for batch in batches])) if batches else None
