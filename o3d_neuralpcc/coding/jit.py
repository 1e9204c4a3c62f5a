"""The decorators that turn functions into Numba kernels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np

from o3d_neuralpcc.coding.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's type stubs describe an intrinsic's definition rather than its use.
intrinsic: Callable[[Any], Any] = numba.extending.intrinsic
# The same holds for NumPy's scalars, which in a kernel are casts.
int32: Any = np.int32
uint64: Any = np.uint64
float32: Any = np.float32
float64: Any = np.float64
int64: Any = np.int64


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL, and cache it where a folder is writable."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    if Path(function.__code__.co_filename).is_file():  # otherwise nothing would tell of a change
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile `function` as a step of the kernels that call it. Python cannot call it."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))
