"""Feed a folder of .reno files to PyTorch, decoded in a DataLoader's worker processes."""

import argparse
import multiprocessing
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

import o3d_neuralpcc as npcc


class Scans(Dataset):
    """The same number of random points from each file, so that they stack into batches."""

    def __init__(self, folder: Path, points: int) -> None:
        self.paths = [path for path in sorted(folder.rglob("*.reno")) if npcc.info(path).count]
        self.points = points

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        # The workers already fill the cores, and attributes that are not asked for are not decoded.
        positions = torch.from_numpy(npcc.read(self.paths[index], fields=[], threads=1).positions)
        return positions[torch.randint(len(positions), (self.points,))].float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as made by `neuralpcc convert scans/ folder/ --to reno`")
    parser.add_argument("--points", type=int, default=4096)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    scans = Scans(arguments.folder, arguments.points)
    if not len(scans):
        parser.error(f"{arguments.folder} has no .reno file with points")

    scans[0]  # loads the kernels once, for forked workers to inherit
    forks = arguments.workers and "fork" in multiprocessing.get_all_start_methods()
    context = "fork" if forks else None
    loader = DataLoader(
        scans, batch_size=2, shuffle=True, num_workers=arguments.workers, multiprocessing_context=context
    )
    for batch in loader:
        print(f"a batch of the shape {tuple(batch.shape)}, with the heights {sorted(batch[..., 2].mean(1).tolist())}")


if __name__ == "__main__":
    main()
