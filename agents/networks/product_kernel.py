"""Stacks of small matrix products, for processors with AVX-512.

Torch's library neither uses those instructions on AMD's processors nor suits layers this small.
Numba does not keep a block of sums in vector registers by itself, so that block is spelt out.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from marl_zoo.envs.devices import torch_threads

ROWS = 6
"""6 rows of 64 sums fill 24 of the 32 vector registers."""
HEIGHT, DEPTH = 16 * ROWS, 128
"""The block of the left factor that is used up while it is in the cache."""

INT = ir.IntType(32)
ALIGNMENT = INT(4)


def _emit_tile(width: int, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    left, right, start, out = (
        (kind, context.make_array(kind)(context, builder, value))
        for kind, value in zip(signature.args[:4], arguments[:4], strict=True)
    )
    row, column = arguments[4:]
    rows, columns = cgutils.unpack_tuple(builder, out[1].shape)
    _, depth = cgutils.unpack_tuple(builder, left[1].shape)
    vector, integers = ir.VectorType(ir.FloatType(), width), ir.VectorType(INT, width)

    def at(matrix: Any, *index: Any) -> Any:
        return cgutils.get_item_pointer(context, builder, *matrix, index)

    def spread(value: Any) -> Any:
        first = builder.insert_element(ir.VectorType(value.type, width)(None), value, INT(0))
        return builder.shuffle_vector(first, first, integers(None))

    def call(name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    remaining = spread(builder.trunc(builder.sub(columns, column), INT))
    inside = builder.icmp_signed("<", integers(list(range(width))), remaining)

    def load(pointer: Any) -> Any:
        name = f"llvm.masked.load.v{width}f32.p0"
        return call(name, vector, pointer, ALIGNMENT, inside, vector(None))

    # Rows past the end repeat the last one, and store the same values again.
    last = builder.sub(rows, row.type(1))
    wanted = [builder.add(row, row.type(offset)) for offset in range(ROWS)]
    lines = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in wanted]
    sums = [(i, cgutils.alloca_once_value(builder, load(at(start, i, column)))) for i in lines]
    with cgutils.for_range(builder, depth) as loop:
        factors = load(at(right, loop.index, column))
        for i, total in sums:
            terms = spread(builder.load(at(left, i, loop.index))), factors, builder.load(total)
            builder.store(call(f"llvm.fma.v{width}f32", vector, *terms), total)
    for i, total in sums:
        values = builder.load(total), at(out, i, column), ALIGNMENT, inside
        call(f"llvm.masked.store.v{width}f32.p0", ir.VoidType(), *values)


def _tile(width: int) -> Any:
    """`out = start + left @ right`, for ROWS rows from `row` and `width` columns from `column`."""

    def tile(_: Any, left: Any, right: Any, start: Any, out: Any, row: Any, column: Any) -> Any:
        signature = types.void(left, right, start, out, row, column)
        return signature, lambda *site: _emit_tile(width, *site)

    return intrinsic(tile)


_tile_64, _tile_32, _tile_16 = map(_tile, (64, 32, 16))


def _add_products(left: Any, right: Any, start: Any, out: Any) -> None:
    count, rows, columns = out.shape
    for n in range(count):
        result = out[n]
        for top in range(0, rows, HEIGHT):
            for first in range(0, left.shape[2], DEPTH):
                a, b = left[n, :, first : first + DEPTH], right[n, first : first + DEPTH]
                so_far, column = result if first else start[n], 0
                while column < columns:
                    width = 64 if columns - column > 32 else 32 if columns - column > 16 else 16
                    for row in range(top, min(top + HEIGHT, rows), ROWS):
                        if width == 64:
                            _tile_64(a, b, so_far, result, row, column)
                        elif width == 32:
                            _tile_32(a, b, so_far, result, row, column)
                        else:
                            _tile_16(a, b, so_far, result, row, column)
                    column += width


_STACKS = (types.float32[:, :, :],) * 4
add_products = numba.njit(_STACKS, cache=True, nogil=True, _nrt=False)(_add_products)
"""`out = start + left @ right`, all [N, ., .]. Only `left` may have gaps within its rows."""


def _share_rows(left: Any, right: Any, start: Any, out: Any, threads: int) -> None:
    count, rows, _ = out.shape
    # As torch shares elementwise work, so that each core finds its rows in its own cache.
    for share in numba.prange(threads):
        begin, end = count * rows * share // threads, count * rows * (share + 1) // threads
        for n in range(count):
            one, span = slice(n, n + 1), slice(max(begin - n * rows, 0), max(end - n * rows, 0))
            add_products(left[one, span], right[one], start[one, span], out[one, span])


@cache
def _sharing_kernel() -> Any:
    # Starting Numba's threads resets the OpenMP thread count, which torch shares.
    with torch_threads(torch.get_num_threads()):
        return numba.njit((*_STACKS, types.intp), cache=True, parallel=True)(_share_rows)


def add_products_in_threads(arrays: Sequence[Any], threads: int) -> None:
    """The same sums as `add_products`, to the last bit."""
    kernel = _sharing_kernel()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    kernel(*arrays, threads)
