"""Sizes of whole `top` files beside the peers' figures, on the corpus's test files. Each is decoded and compared.

python benchmarks/top.py
"""

from pathlib import Path

import numpy as np
from corpus import CORPUS, peer, read_positions

import o3d_neuralpcc as npcc


def main() -> None:
    kitti = sorted(CORPUS.glob("kitti/test/*.bin"))
    print("| Files | Grid | Merged | RENO | G-PCC | Against RENO | Against G-PCC | All points in order add |")
    print("|---|---|---|---|---|---|---|---|")
    for millimetres in (128, 64, 32, 16, 8, 4, 1):
        row("KITTI", kitti, millimetres)
    sensors = sorted(CORPUS.glob("sensors/test/*"))
    for paths in [*([path] for path in sensors), sensors]:
        row(paths[0].name if len(paths) == 1 else "Other sensors", paths, 16)
    for path in [*sorted(CORPUS.glob("colour/test/*vox10*")), CORPUS / "colour/test/seq_loot/loot_vox10_1000.npz"]:
        row(path.stem, [path], None)


def row(title: str, paths: list[Path], millimetres: int | None) -> None:
    """Bits per input point, as means over the files."""
    setting, precision = (f"{millimetres} mm", millimetres / 1000) if millimetres else ("lossless", None)
    clouds = [read_positions(path) for path in paths]
    merged, ordered = (np.array([checked_size(cloud, precision, merge) for cloud in clouds]) for merge in (True, False))
    bits_a_byte = 8 / np.array([len(cloud) for cloud in clouds])
    ours, peers = np.mean(merged * bits_a_byte), [peer(paths, name, setting) for name in ("RENO", "G-PCC")]
    added = f"{np.mean((ordered - merged) * bits_a_byte):.2f}" if millimetres else f"{np.max(ordered - merged)} B"
    figures = [f"{bits:.3f}" if bits else "" for bits in (ours, *peers)]
    gains = [f"{ours / bits - 1:+.1%}" if bits else "" for bits in peers]
    print("|", " | ".join([title, setting, *figures, *gains, added]), "|", flush=True)


def checked_size(positions: np.ndarray, precision: float | None, merge: bool) -> int:
    data, rows = npcc.encode(positions, geometry="top", precision=precision, merge=merge, fields=[], return_order=True)
    restored = npcc.decode(data).positions
    errors = np.linalg.norm(restored.astype(np.float64) - positions[rows], axis=1)
    assert errors.max() <= (precision or 0) * 3**0.5 / 2
    if merge:  # every cell is there, once
        everything = npcc.decode(npcc.encode(positions, geometry="plain", precision=precision)).positions
        assert np.array_equal(np.unique(everything, axis=0), restored[np.lexsort(restored.T[::-1])])
    else:
        assert np.array_equal(rows, np.arange(len(positions)))
    return len(data)


if __name__ == "__main__":
    main()
