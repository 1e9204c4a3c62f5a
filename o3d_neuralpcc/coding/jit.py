"""The decorators that turn functions into Numba kernels, with a disk cache that is safe to rely on."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's type stubs lack its settings, and describe an intrinsic's definition rather than its use.
settings: Any = numba.config
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic
# The same holds for NumPy's scalars, which in a kernel are casts.
int32: Any = np.int32
uint64: Any = np.uint64
float32: Any = np.float32
float64: Any = np.float64
int64: Any = np.int64


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL, and cache it where a folder is writable."""
    # Numba misses a change in a function called from another file, and the bounds-check switch.
    # It names cache files after the function, so both go into the name.
    stamp = _source_stamp(Path(function.__code__.co_filename).parent)
    function.__qualname__ += f"_{stamp:08x}{'_checked' if settings.BOUNDSCHECK else ''}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile `function` as a step of the kernels that call it. Python cannot call it."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


@functools.cache
def _source_stamp(folder: Path) -> int:
    """Of a kernel's own folder, and of the shared one."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))
