"""Arrays without reference counts, for kernels whose inline steps branch.

Numba counts a reference each time an array is passed on, and cannot always prune that. The counts are atomic, so they
are slow in a hot loop, and slower when threads share the array.
"""

from typing import Any

from numba import types

from o3d_neuralpcc.coding.jit import intrinsic


@intrinsic
def borrow(_: Any, arrays: Any) -> Any:
    """An array, or a tuple with arrays, that the kernel's caller keeps alive. The kernel must not return it."""

    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Number):
            return value
        if not isinstance(kind, types.Array):
            parts = [disown(context, builder, part, builder.extract_value(value, at)) for at, part in enumerate(kind)]
            return context.make_tuple(builder, kind, parts)
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return arrays(arrays), lambda context, builder, _, values: disown(context, builder, arrays, values[0])
