"""The one integer inner loop, shared by the linear layers and attention.

A panel holds 32 columns of signed bytes as [depth / 4, 32, 4], the order that VNNI reads.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from thinkdial.engines.local.int8.simd import (
    I8,
    I32,
    INTS,
    LANES,
    address,
    broadcast,
    call,
    read,
    write,
)

ROWS = 8
COLUMNS = 32
TILE = ROWS * COLUMNS
STEP_BYTES = 4 * COLUMNS


def _dot4(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    # LLVM 22 retyped this intrinsic's operands; it upgrades this older form when it parses it.
    return call(builder, "llvm.x86.avx512.vpdpbusd.512", INTS, sums, unsigned, signed)


def _fetch(builder: Any, pointer: Any) -> None:
    line = builder.bitcast(pointer, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching one cache line. An index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _fetch(builder, address(context, builder, signature, args, 0))

    return types.void(array, types.intp), generate


def _tile_product(accumulate: bool) -> Any:
    @intrinsic
    def product(
        _: Any,
        sums: Any,
        sums_at: Any,
        rows: Any,
        rows_at: Any,
        panels: Any,
        panel_at: Any,
        row_stride: Any,
        depth: Any,
        ahead_at: Any,
        ahead_step: Any,
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            out, left, right = (address(context, builder, signature, args, i) for i in (0, 2, 4))
            panel_at, row_stride, depth, ahead_at, ahead_step = args[5:]
            index = depth.type
            ahead = builder.gep(right, [builder.sub(ahead_at, panel_at)])
            places = [builder.gep(out, [index(at)]) for at in range(0, TILE, LANES)]
            starts = [read(builder, at, INTS) if accumulate else INTS(None) for at in places]
            registers = [cgutils.alloca_once_value(builder, start) for start in starts]
            lines = [builder.gep(left, [builder.mul(row_stride, index(r))]) for r in range(ROWS)]

            with cgutils.for_range(builder, builder.lshr(depth, index(2))) as loop:
                wanted = builder.gep(ahead, [builder.mul(loop.index, ahead_step)])
                half_step = builder.gep(wanted, [builder.lshr(ahead_step, index(1))])
                for line in (wanted, half_step):
                    _fetch(builder, line)
                step = builder.gep(right, [builder.mul(loop.index, index(STEP_BYTES))])
                halves = [read(builder, builder.gep(step, [index(at)]), INTS) for at in (0, 64)]
                for row, line in enumerate(lines):
                    four = builder.gep(line, [builder.shl(loop.index, index(2))])
                    repeated = broadcast(builder, read(builder, four, I32))
                    for register, half in zip(registers[2 * row :], halves, strict=False):
                        added = _dot4(builder, builder.load(register), repeated, half)
                        builder.store(added, register)

            for place, register in zip(places, registers, strict=True):
                write(builder, place, builder.load(register))

        at = types.intp
        return types.void(sums, at, rows, at, panels, at, at, at, at, at), generate

    return product


# sums[8, 32] = 8 rows of unsigned bytes times one panel. Meanwhile `panels` is fetched into the
# cache from `ahead_at` on, `ahead_step` bytes for every four of depth.
multiply_tile = _tile_product(accumulate=False)
accumulate_tile = _tile_product(accumulate=True)
