"""A tile's product with AVX-512 VNNI, which multiplies bytes and adds them in one instruction."""

from typing import Any

from numba.core import cgutils

from thinkdial.engines.local.int8.panel import STEP_BYTES, TILE, Operands
from thinkdial.engines.local.int8.simd import I32, INTS, LANES, broadcast, call, read, write

# LLVM 22 retyped this intrinsic's operands; it upgrades this older form when it parses it.
DOT4 = "llvm.x86.avx512.vpdpbusd.512"


def emit(builder: Any, tile: Operands, accumulate: bool) -> None:
    index = tile.steps.type
    places = [builder.gep(tile.sums, [index(at)]) for at in range(0, TILE, LANES)]
    starts = [read(builder, at, INTS) if accumulate else INTS(None) for at in places]
    registers = [cgutils.alloca_once_value(builder, start) for start in starts]

    with cgutils.for_range(builder, tile.steps) as loop:
        tile.fetch_ahead(builder, loop.index)
        step = builder.gep(tile.panel, [builder.mul(loop.index, index(STEP_BYTES))])
        halves = [read(builder, builder.gep(step, [index(at)]), INTS) for at in (0, 64)]
        for row, line in enumerate(tile.lines):
            four = builder.gep(line, [builder.shl(loop.index, index(2))])
            repeated = broadcast(builder, read(builder, four, I32))
            for register, half in zip(registers[2 * row :], halves, strict=False):
                added = call(builder, DOT4, INTS, builder.load(register), repeated, half)
                builder.store(added, register)

    for place, register in zip(places, registers, strict=True):
        write(builder, place, builder.load(register))
