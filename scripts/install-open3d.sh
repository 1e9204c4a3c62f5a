#!/bin/sh
# Install Open3D for the Python given as the first argument, and the system libraries that it loads.
set -eu
python=$1

if ! "$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('open3d'))"; then
    # The same library without CUDA, which is built for this platform only.
    [ "$(uname -sm)" = "Linux x86_64" ] && package=open3d-cpu || package=open3d
    echo "Installing $package."
    "$python" -m pip install --quiet --disable-pip-version-check "$package>=0.19"
fi
"$python" -c "import open3d" 2>/dev/null && exit

if command -v apt-get >/dev/null; then
    install="apt-get update -qq; apt-get install -y -qq --no-install-recommends"
    install="$install libusb-1.0-0 libegl1 libgl1 libgomp1 libidn2-0 libx11-6"
elif command -v dnf >/dev/null; then
    install="dnf install -y -q libusb1 libglvnd-egl libglvnd-glx libgomp libidn2 libX11"
else
    echo "Open3D needs these system libraries: libusb 1.0, EGL, GL, OpenMP, libidn2 and X11." >&2
    exit 1
fi

if [ "$(id -u)" = 0 ]; then
    as_root=
elif sudo -n true 2>/dev/null; then
    as_root="sudo -n"
else
    echo "Open3D needs system libraries. Install them with: sudo sh -c '$install'" >&2
    exit 1
fi
echo "Installing Open3D's system libraries: $install"
$as_root env DEBIAN_FRONTEND=noninteractive sh -c "$install" >/dev/null
"$python" -c "import open3d"
