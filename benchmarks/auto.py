"""The size and CPU time of `geometry="auto"`, over those of the registered codec that gives the smallest file.

Each file is decoded and compared.

python benchmarks/auto.py [--millimetres 0 16 512] [--orders kept any merged] [--repeats 3] FILES...
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np
from corpus import read_positions

import o3d_neuralpcc as npcc
from o3d_neuralpcc.registry import installed

ORDERS: dict[str, dict[str, bool]] = {"kept": {}, "any": {"keep_order": False}, "merged": {"merge": True}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--millimetres", type=float, nargs="+", default=[0, 4, 16, 64, 512], help="0 is exact")
    parser.add_argument("--orders", choices=ORDERS, nargs="+", default=list(ORDERS))
    parser.add_argument("--repeats", type=int, default=2, help="the quickest run counts")
    arguments = parser.parse_args()

    codecs = [codec.name for codec in installed().geometry_codecs.all()]
    ratios: dict[str, list[tuple[float, float]]] = {}
    print("| File | mm | Order | Best | Chosen | Size | Time | Best's ms |\n|---|---|---|---|---|---|---|---|")
    for path in arguments.files:
        positions = readable_positions(path)
        settings = itertools.product(arguments.millimetres, arguments.orders) if len(positions) else ()
        for millimetres, order in settings:
            options = {"precision": millimetres / 1000 or None, **ORDERS[order]}
            runs = {name: timed(positions, arguments.repeats, geometry=name, **options) for name in [*codecs, "auto"]}
            best = min(codecs, key=lambda name: len(runs[name][0]))
            (data, seconds), (best_data, best_seconds) = runs["auto"], runs[best]
            size, duration = len(data) / len(best_data), seconds / best_seconds
            ratios.setdefault(best, []).append((size, duration))
            chosen = "+".join(sorted({stream.codec.name for stream in npcc.info(data).streams if stream.codec}))
            figures = f"{size:.3f} | {duration:.2f} | {1000 * best_seconds:.1f}"
            print(f"| {path.name} | {millimetres:g} | {order} | {best} | {chosen} | {figures} |", flush=True)

    print("\n| Best | Trials | Worst size | Median time | Worst time |\n|---|---|---|---|---|")
    for best, pairs in ratios.items():
        sizes, durations = np.array(pairs).T
        print(f"| {best} | {len(pairs)} | {sizes.max():.3f} | {np.median(durations):.2f} | {durations.max():.2f} |")


def readable_positions(path: Path) -> np.ndarray:
    try:
        return read_positions(path)
    except Exception as error:  # the corpus has files that the other projects' readers refuse
        print(f"| {path.name} | not read: {type(error).__name__} |")
        return np.empty((0, 3))


def timed(positions: np.ndarray, repeats: int, **options: Any) -> tuple[bytes, float]:
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        data, rows = npcc.encode(positions, threads=1, return_order=True, **options)
        seconds.append(time.process_time() - start)
    errors = np.linalg.norm(npcc.decode(data).positions.astype(np.float64) - positions[rows], axis=1)
    assert errors.max() <= (options["precision"] or 0) * 3**0.5 / 2
    return data, min(seconds)


if __name__ == "__main__":
    main()
