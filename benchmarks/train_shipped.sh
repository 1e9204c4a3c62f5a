#!/bin/sh
# Train the shipped models from the corpus's training files, into the folder given as the first argument.
# Another machine's floats give slightly different models.
# A file that is named several times is drawn from that much more often.
set -eu
benchmarks=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"
for kind in kitti sensors colour las; do
    python "$benchmarks/corpus.py" $kind "$benchmarks"/../../shared/corpus/$kind/train/*
done

neuralpcc train top --network sparse --steps 160000 --validation 0.03 --seed 1 --output top_sparse.safetensors \
    kitti/* sensors/* sensors/OS* sensors/nebula* sensors/opencalib* sensors/rellis* sensors/av1* \
    las/house* las/lastools_sample* las/ign_0949* las/treels* colour/cilantro* colour/scannet* colour/mosd*

bodies="colour/redandblack* colour/soldier*"
neuralpcc train top --network dense --steps 70000 --validation 0.05 --seed 2 --output top_dense.safetensors \
    colour/* las/lion* las/odm* las/spanner* $bodies $bodies $bodies $bodies $bodies $bodies

# The Argoverse file joins two sensors, which sweep does not fit.
rare="sensors/OS* sensors/nebula* sensors/opencalib* sensors/pandaset* sensors/rellis*"
neuralpcc train sweep --steps 180000 --validation 0.02 --seed 3 --output sweep.safetensors \
    kitti/* sensors/n008* sensors/n008* sensors/odo* $rare $rare $rare

corpus=$benchmarks/../../shared/corpus
neuralpcc train predictive --steps 3000 --validation 0.05 --seed 4 --output predictive.safetensors \
    "$corpus"/las/train/* "$corpus"/colour/train/*

bodies="$corpus/colour/train/redandblack* $corpus/colour/train/soldier*"
neuralpcc train softmax-nerf --steps 120000 --validation 0 --seed 5 --output nerf_latents.safetensors \
    "$corpus"/colour/train/* "$corpus"/las/train/lion* "$corpus"/las/train/odm* "$corpus"/las/train/ign_087* \
    $bodies $bodies $bodies $bodies $bodies $bodies
