#!/bin/sh
# Install PyTorch for the Python given as the first argument. Its default Linux build brings gigabytes of CUDA,
# which the tests do not need, so look for a CPU build first.
set -u
python=$1
version=2.13.0

pip_install() {
    "$python" -m pip install --quiet --disable-pip-version-check "$@"
}

"$python" -c "import torch" 2>/dev/null && exit
echo "Installing torch $version for the CPU."
# First where pip is set up to look, and then in PyTorch's own index, which uv knows.
pip_install "torch==$version+cpu" 2>/dev/null && exit
pip_install uv && "$python" -m uv pip install --quiet --python "$python" --torch-backend cpu "torch==$version" && exit
echo "No CPU build of torch could be reached, so installing the default one." >&2
pip_install "torch==$version"
