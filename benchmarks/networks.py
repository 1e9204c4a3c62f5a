"""Compares models on the KITTI test scans at 16 mm, merged. Each file is decoded, and so checked.

python benchmarks/networks.py MODELS...
"""

import sys
from functools import partial

import numpy as np
from corpus import CORPUS, read_positions
from speed import PRECISION, median_milliseconds

import o3d_neuralpcc as npcc

if __name__ == "__main__":
    scans = [read_positions(path) for path in sorted(CORPUS.glob("kitti/test/*.bin"))]
    print("| Model | Bits per point | Encode, ms | Decode, ms |\n|---|---|---|---|")
    for weights in sys.argv[1:]:
        results = []
        for scan in scans:
            encode = partial(npcc.encode, scan, geometry="top", precision=PRECISION, merge=True, weights=weights)
            decode = partial(npcc.decode, data := encode(), weights=weights)
            results.append([8 * len(data) / len(scan), *median_milliseconds([encode, decode])])
        print("| {} | {:.2f} | {:.0f} | {:.0f} |".format(weights, *np.mean(results, axis=0)), flush=True)
