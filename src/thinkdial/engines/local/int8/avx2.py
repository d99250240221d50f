"""A tile's product with AVX2, to the same sums.

Its product of bytes saturates. So each pair of bytes is split into two 16-bit numbers, and the even
and the odd ones are multiplied apart.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from thinkdial.engines.local.int8.panel import COLUMNS, STEP_BYTES, Operands
from thinkdial.engines.local.int8.simd import I32, broadcast, call, read, write

WIDTH = 8
SUMS, SHORTS = ir.VectorType(I32, WIDTH), ir.VectorType(ir.IntType(16), 2 * WIDTH)
BYTE = SHORTS([8] * 2 * WIDTH)
# The sums that stay in registers, as rows and vectors of columns.
BLOCK_ROWS, BLOCK_VECTORS = 4, 2


def emit(builder: Any, tile: Operands, accumulate: bool) -> None:
    """Eight steps at a time, since one vector holds that much of a row."""
    index, count = tile.steps.type, len(tile.lines)
    for at in () if accumulate else range(0, count * COLUMNS, WIDTH):
        write(builder, builder.gep(tile.sums, [index(at)]), SUMS(None))
    pairs = cgutils.alloca_once(builder, I32, size=2 * count * WIDTH)
    pairs.align = 4 * WIDTH

    with cgutils.for_range(builder, builder.udiv(tile.steps, index(WIDTH))) as loop:
        first = builder.mul(loop.index, index(WIDTH))
        for row, line in enumerate(tile.lines):
            fours = read(builder, builder.gep(line, [builder.mul(first, index(4))]), SHORTS)
            for parity, half in enumerate(_split(builder, fours, builder.lshr)):
                write(builder, builder.gep(pairs, [index((2 * row + parity) * WIDTH)]), half)
        panel = builder.gep(tile.panel, [builder.mul(first, index(STEP_BYTES))])
        blocks = product(range(0, COLUMNS, BLOCK_VECTORS * WIDTH), range(0, count, BLOCK_ROWS))
        for column, row in blocks:
            _add_block(builder, tile, pairs, panel, row, column, first)


def _split(builder: Any, shorts: Any, shift_down: Any) -> tuple[Any, Any]:
    return shift_down(builder.shl(shorts, BYTE), BYTE), shift_down(shorts, BYTE)


def pinned(builder: Any, vector: Any) -> Any:
    """No instruction, but LLVM keeps these in order. Its own order runs out of registers."""
    signature = ir.FunctionType(vector.type, [vector.type])
    return builder.asm(signature, "", "=x,0,~{memory}", [vector], True)


def _add_block(
    builder: Any, tile: Operands, pairs: Any, panel: Any, top: int, left: int, first: Any
) -> None:
    index = tile.steps.type
    rows = range(top, min(top + BLOCK_ROWS, len(tile.lines)))
    columns = range(left, left + BLOCK_VECTORS * WIDTH, WIDTH)
    places = {
        (r, c): builder.gep(tile.sums, [index(r * COLUMNS + c)]) for r in rows for c in columns
    }
    registers = {
        key: cgutils.alloca_once_value(builder, read(builder, at, SUMS))
        for key, at in places.items()
    }

    with cgutils.for_range(builder, index(WIDTH)) as loop:
        if not (top or left):
            tile.fetch_ahead(builder, builder.add(first, loop.index))
        step = builder.gep(panel, [builder.mul(loop.index, index(STEP_BYTES))])
        fours = (read(builder, builder.gep(step, [index(4 * c)]), SHORTS) for c in columns)
        halves = [_split(builder, vector, builder.ashr) for vector in fours]
        for parity, row in product(range(2), rows):
            at = builder.add(loop.index, index((2 * row + parity) * WIDTH))
            pair = broadcast(builder, builder.load(builder.gep(pairs, [at])), WIDTH)
            for column, weights in zip(columns, halves, strict=True):
                operands = builder.bitcast(pair, SHORTS), weights[parity]
                dots = call(builder, "llvm.x86.avx2.pmadd.wd", SUMS, *operands)
                register = registers[row, column]
                builder.store(pinned(builder, builder.add(builder.load(register), dots)), register)

    for key, at in places.items():
        write(builder, at, builder.load(registers[key]))
