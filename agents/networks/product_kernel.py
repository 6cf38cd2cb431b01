"""Small matrix products, in vector registers.

Numba does not keep a block of sums in vector registers by itself, so that block is spelt out.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from marl_zoo.agents.networks.compiling import Floats, Launcher, f32, kernel

ROWS = 6
WIDE, MEDIUM, NARROW = (
    (64, 32, 16) if torch.backends.cpu.get_cpu_capability() == "AVX512" else (16, 16, 8)
)
"""6 wide rows of sums fill three quarters of the vector registers."""
HEIGHT, DEPTH = 16 * ROWS, 128
"""The block of the left factor that is used up while it is in the cache."""
NO_FLOOR = f32(-np.inf)

INT = ir.IntType(32)
ALIGNMENT = 4


def _emit_tile(width: int, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    left, right, start, out = (
        (kind, context.make_array(kind)(context, builder, value))
        for kind, value in zip(signature.args[:4], arguments[:4], strict=True)
    )
    floor, row, column = arguments[4:]
    _, columns = cgutils.unpack_tuple(builder, out[1].shape)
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

    def within(matrix: Any, line: Any) -> Any:
        last = builder.sub(builder.extract_value(matrix[1].shape, 0), line.type(1))
        return builder.select(builder.icmp_signed("<", line, last), line, last)

    # Rows past the end repeat the last one, and store the same values again.
    lines = [within(out, builder.add(row, row.type(offset))) for offset in range(ROWS)]

    def emit(inside: Any) -> None:
        def load(pointer: Any) -> Any:
            name = f"llvm.masked.load.v{width}f32.p0"
            return call(name, vector, pointer, INT(ALIGNMENT), inside, vector(None))

        sums = [(i, cgutils.alloca_once_value(builder, vector(None))) for i in lines]
        with builder.if_then(cgutils.is_true(builder, start[1].nitems)):
            for i, total in sums:
                builder.store(load(at(start, within(start, i), column)), total)
        with cgutils.for_range(builder, depth) as loop:
            factors = load(at(right, loop.index, column))
            for i, total in sums:
                terms = spread(builder.load(at(left, i, loop.index))), factors, builder.load(total)
                builder.store(call(f"llvm.fmuladd.v{width}f32", vector, *terms), total)
        least = spread(floor)
        for i, total in sums:
            value = builder.load(total)
            value = builder.select(builder.fcmp_ordered("<", value, least), least, value)
            values = value, at(out, i, column), INT(ALIGNMENT), inside
            call(f"llvm.masked.store.v{width}f32.p0", ir.VoidType(), *values)

    # AVX2's masked stores are slow, so whole tiles get a constant mask, which compiles away.
    remaining = builder.trunc(builder.sub(columns, column), INT)
    with builder.if_else(builder.icmp_signed(">=", remaining, INT(width))) as (whole, partial):
        with whole:
            emit(ir.VectorType(ir.IntType(1), width)([True] * width))
        with partial:
            emit(builder.icmp_signed("<", integers(list(range(width))), spread(remaining)))


def _tile(width: int) -> Any:
    """`add_product` for ROWS rows from `row` and `width` columns from `column`."""

    def tile(
        _: Any, left: Any, right: Any, start: Any, out: Any, floor: Any, row: Any, column: Any
    ) -> Any:
        signature = types.void(left, right, start, out, types.float32, row, column)
        return signature, lambda *site: _emit_tile(width, *site)

    return intrinsic(tile)


_wide_tile, _medium_tile, _narrow_tile = map(_tile, (WIDE, MEDIUM, NARROW))


def _add_product(left: Floats, right: Floats, start: Floats, out: Floats, floor: f32) -> None:
    (rows, columns), depth = out.shape, left.shape[1]
    # A weight's gradient is short and deep, and should read its long factors only once.
    height = rows if depth > rows > 0 else HEIGHT
    for top in range(0, rows, height):
        for first in range(0, max(depth, 1), DEPTH):
            a, b = left[:, first : first + DEPTH], right[first : first + DEPTH]
            so_far, column = out if first else start, 0
            least = floor if first + DEPTH >= depth else NO_FLOOR
            while column < columns:
                remaining = columns - column
                width = WIDE if remaining > MEDIUM else MEDIUM if remaining > NARROW else NARROW
                for row in range(top, min(top + height, rows), ROWS):
                    if width == WIDE:
                        _wide_tile(a, b, so_far, out, least, row, column)
                    elif width == MEDIUM:
                        _medium_tile(a, b, so_far, out, least, row, column)
                    else:
                        _narrow_tile(a, b, so_far, out, least, row, column)
                column += width


_SIGNATURE = types.void(*[types.float32[:, :]] * 4, types.float32)
add_product = numba.njit(_SIGNATURE, cache=True, nogil=True, _nrt=False)(_add_product)
"""`out = max(start + left @ right, floor)`. `start` may be one row for all, or empty for zeros.

The shape of `out` and the columns of `left` set the sizes, and the other sides may be longer.
Only `left` may have gaps within its rows.
"""


@kernel
def set_product(left: Floats, right: Floats, out: Floats) -> None:
    add_product(left, right, out[:0], out, NO_FLOOR)


@kernel
def accumulate(left: Floats, right: Floats, out: Floats) -> None:
    add_product(left, right, out, out, NO_FLOOR)


@kernel
def add_rows(rows: Floats, total: Floats) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(total)):
            total[j] += row[j]


@kernel
def _add_products(
    part: int, parts: int, left: Floats, right: Floats, start: Floats, out: Floats, floor: f32
) -> None:
    count, rows, _ = out.shape
    # As torch shares elementwise work, so that each core finds its rows in its own cache.
    begin, end = count * rows * part // parts, count * rows * (part + 1) // parts
    for n in range(count):
        span = slice(max(begin - n * rows, 0), max(end - n * rows, 0))
        add_product(left[n, span], right[n], start[n, span], out[n, span], floor)


add_products = Launcher(_add_products, *[types.float32[:, :, :]] * 4, types.float32)
"""`add_product` over stacks [N, ., .] of tensors. Threads do not change its sums."""
