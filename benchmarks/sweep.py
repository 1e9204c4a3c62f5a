"""Sizes of LiDAR scans as whole files, in order, beside the peers' figures. Each is decoded and compared.

python benchmarks/sweep.py
"""

from pathlib import Path

import numpy as np
from corpus import CORPUS, peer, read_cloud

import o3d_neuralpcc as npcc
from o3d_neuralpcc.metrics import d1_psnr

PEAK = 59.70  # metres, as in the RENO paper


def main() -> None:
    kitti = {path: read_cloud(path) for path in sorted(CORPUS.glob("kitti/test/*.bin"))}
    print("| Precision | Ours | RENO | G-PCC | Against RENO | D1, dB | RENO's D1 | Worst frame's D1 less RENO's |")
    print("|---|---|---|---|---|---|---|---|")
    for millimetres in (128, 64, 32, 16, 8, 4):
        kitti_row(kitti, millimetres)
    exact, whole = np.mean([(lossless_bits(cloud.positions), lossless_bits(cloud)) for cloud in kitti.values()], axis=0)
    print(f"\nExact: {exact:.2f} for the geometry (RENO: {peer(kitti, 'RENO', '1 mm'):.2f}),", end=" ")
    print(f"{whole:.2f} with reflectance (LAZ: {peer(kitti, 'LAZ', '1 mm', 'all'):.2f})")

    print("\n| File | Codec | 16 mm | RENO | Against RENO | Exact | xz | Against xz | Other fields |")
    print("|---|---|---|---|---|---|---|---|---|")
    gains = {path: sensor_row(path, read_cloud(path)) for path in sorted(CORPUS.glob("sensors/test/*"))}
    lossy, exact = np.mean([pair for path, pair in gains.items() if "livox" not in path.name], axis=0)
    print(f"| Mean, without Livox | | | | {lossy:+.1%} | | | {exact:+.1%} | |")


def kitti_row(clouds: dict[Path, npcc.Cloud], millimetres: int) -> None:
    setting, results = f"{millimetres} mm", []
    for path, cloud in clouds.items():
        data, restored = within(cloud.positions, millimetres / 1000)
        theirs = peer([path], "RENO", setting, column="psnr_1")
        results.append((8 * len(data) / len(cloud), d1_psnr(cloud.positions, restored, PEAK), theirs))
    bits, ours, theirs = np.array(results).T
    reno, gpcc = (peer(clouds, name, setting) for name in ("RENO", "G-PCC"))
    sizes = f"{bits.mean():.3f} | {reno:.3f} | {gpcc:.3f} | {bits.mean() / reno - 1:+.1%}"
    print(
        f"| {setting} | {sizes} | {ours.mean():.2f} | {theirs.mean():.2f} | {(ours - theirs).min():+.3f} |", flush=True
    )


def sensor_row(path: Path, cloud: npcc.Cloud) -> tuple[float, float]:
    data, _ = within(cloud.positions, 0.016)
    lossy, exact = 8 * len(data) / len(cloud), lossless_bits(cloud.positions)
    reno, xz = peer([path], "RENO", "16 mm"), peer([path], "xz", "lossless")
    fields = [
        f"{name} {lossless_bits(npcc.Cloud(cloud.positions, {name: values})) - exact:.3f}"
        for name, values in cloud.attributes.items()
    ]
    figures = f"{lossy:.3f} | {reno:.3f} | {lossy / reno - 1:+.1%} | {exact:.2f} | {xz:.2f} | {exact / xz - 1:+.1%}"
    print(f"| {path.name} | `{npcc.info(data).streams[0].codec.name}` | {figures} | {', '.join(fields)} |", flush=True)
    return lossy / reno - 1, exact / xz - 1


def within(positions: np.ndarray, precision: float) -> tuple[bytes, np.ndarray]:
    restored = npcc.decode(data := npcc.encode(positions, precision=precision)).positions
    assert np.linalg.norm(restored.astype(np.float64) - positions, axis=1).max() <= precision * 3**0.5 / 2
    return data, restored


def lossless_bits(source: npcc.Cloud | np.ndarray) -> float:
    cloud = source if isinstance(source, npcc.Cloud) else npcc.Cloud(source)
    restored = npcc.decode(data := npcc.encode(cloud))
    assert restored.positions.tobytes() == cloud.positions.tobytes()
    assert all(restored.attributes[name].tobytes() == values.tobytes() for name, values in cloud.attributes.items())
    return 8 * len(data) / len(cloud)


if __name__ == "__main__":
    main()
