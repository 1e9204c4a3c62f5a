"""The int16 matrix product behind the exact layers, as generic LLVM vectors.

LLVM picks the host's instructions (on x86, multiply-add of pairs). The int32 sums are the same on every CPU.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from o3d_neuralpcc.coding.jit import inline, intrinsic
from o3d_neuralpcc.coding.kernel_cache import settings
from o3d_neuralpcc.coding.vectors import LANES, emit_load, emit_shuffle, emit_spread, emit_store

_CACHE_LINE_BYTES = 64
_HAS_WIDE_REGISTERS = settings.CPU_NAME is None and binding.get_host_cpu_features().get("avx512bw", False)
# As many sums as stay in registers. This changes the speed alone.
PRODUCT_ROWS, _PRODUCT_VECTORS = (8, 2) if _HAS_WIDE_REGISTERS else (4, 1)

_SUMS = ir.VectorType(ir.IntType(32), LANES)
_PAIRS = ir.VectorType(ir.IntType(16), 2 * LANES)
_PRODUCTS = ir.VectorType(ir.IntType(32), 2 * LANES)


def aligned(values: np.ndarray) -> np.ndarray:
    """A flat copy on a cache-line boundary, so that no vector load straddles two lines."""
    copy = aligned_rows(1, values.size, values.dtype)[0]
    copy[:] = values.ravel()
    return copy


def aligned_rows(rows: int, width: int, dtype: type | np.dtype) -> np.ndarray:
    """A table of zeros that starts on a cache line."""
    size = rows * width * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + size].view(dtype).reshape(rows, width)


def pack_weights(weights: NDArray[np.int16]) -> NDArray[np.int16]:
    """Lay (taps, inputs, outputs) out as [tap][input pair][output][2]."""
    return aligned(weights.reshape(-1, 2, weights.shape[2]).transpose(0, 2, 1))


def _emit_pair_products(builder: ir.IRBuilder, inputs: ir.Value, weights: ir.Value) -> ir.Value:
    products = builder.mul(builder.sext(inputs, _PRODUCTS), builder.sext(weights, _PRODUCTS))
    return builder.add(*(emit_shuffle(builder, products, products, range(odd, 2 * LANES, 2)) for odd in (0, 1)))


def _block_product(vectors: int) -> Any:
    """The product of `PRODUCT_ROWS` rows, from `row` on, and of `vectors * LANES` columns, from `column` on."""

    @intrinsic
    def product(_: Any, arrays: Any, weights_at: Any, depth: Any, width: Any, row: Any, column: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> None:
            inputs, weights, starts, sums, places = (
                context.make_array(kind)(context, builder, builder.extract_value(values[0], index))
                for index, kind in enumerate(arrays)
            )
            weights_at, depth, width, row, column = values[1:]
            number = row.type

            def at(pointer: ir.Value, *offsets: ir.Value | int) -> ir.Value:
                for offset in offsets:
                    pointer = builder.gep(pointer, [number(offset) if isinstance(offset, int) else offset])
                return pointer

            def rows_of(array: Any, kind: int) -> list[ir.Value]:
                table = at(places.data, builder.mul(builder.extract_value(places.shape, 1), number(kind)), row)
                return [at(array.data, builder.load(at(table, offset))) for offset in range(PRODUCT_ROWS)]

            lanes = range(0, vectors * LANES, LANES)
            totals = [
                [
                    cgutils.alloca_once_value(builder, emit_load(builder, at(start, column, lane), _SUMS))
                    for lane in lanes
                ]
                for start in rows_of(starts, 1)
            ]
            sources = rows_of(inputs, 0)
            with cgutils.for_range_slice(builder, number(0), depth, number(2)) as (item, _):
                line = at(weights.data, weights_at, builder.mul(item, width), column, column)
                columns = [emit_load(builder, at(line, 2 * lane), _PAIRS) for lane in lanes]
                for source, row_totals in zip(sources, totals, strict=True):
                    pair = emit_load(builder, at(source, item), _SUMS.element)
                    pairs = builder.bitcast(emit_spread(builder, pair, LANES), _PAIRS)
                    for total, part in zip(row_totals, columns, strict=True):
                        builder.store(
                            builder.add(builder.load(total), _emit_pair_products(builder, pairs, part)), total
                        )
            for target, row_totals in zip(rows_of(sums, 2), totals, strict=True):
                for lane, total in zip(lanes, row_totals, strict=True):
                    emit_store(builder, at(target, column, lane), builder.load(total))

        return types.void(arrays, *[types.int64] * 5), emit

    return product


_wide_product = _block_product(_PRODUCT_VECTORS)
_narrow_product = _block_product(1)


@inline
def multiply_rows(
    inputs: NDArray[np.int16],
    weights: NDArray[np.int16],
    weights_at: int,
    depth: int,
    width: int,
    starts: NDArray[np.int32],
    sums: NDArray[np.int32],
    places: NDArray[np.int64],
    rows: int,
) -> None:
    """For each of `rows` columns (i, j, k) of `places`: `sums[k:] = starts[j:] + inputs[i:] @ weights[weights_at:]`.

    The matrix is `depth` by `width`. Places are flat indices, and must be valid up to a multiple of `PRODUCT_ROWS`.
    """
    arrays = (inputs, weights, starts, sums, places)
    step = _PRODUCT_VECTORS * LANES
    for column in range(0, width, step):
        for row in range(0, rows, PRODUCT_ROWS):
            if column + step <= width:
                _wide_product(arrays, weights_at, depth, width, row, column)
            else:
                _narrow_product(arrays, weights_at, depth, width, row, column)
