"""A tile's product with AVX2 in about half the multiplications, for operands within limits.

Of every 32 products, alternate pairs add up in two 16-bit lanes. A lane may wrap on the way, since
it starts from minus the zero point's share and so ends on a sum that fits.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from thinkdial.engines.local.int8.avx2 import BLOCK_ROWS, BLOCK_VECTORS, SHORTS, SUMS, WIDTH, pinned
from thinkdial.engines.local.int8.panel import COLUMNS, STEP_BYTES, ZERO_POINT, Operands
from thinkdial.engines.local.int8.simd import I8, I32, broadcast, call, read, write

BYTES = ir.VectorType(I8, 4 * WIDTH)
STEPS = 8
# The most for the norm of a lane's 16 values and for the sum of a pair, which rounding raises by up
# to 2 and 1. A lane ends under 158 * 207 and a pair of products under 128 * 255, so both fit.
WEIGHT_LIMITS, INPUT_LIMITS = (156, 127), (205, 254)


def emit(builder: Any, tile: Operands, accumulate: bool) -> None:
    index, count = tile.steps.type, len(tile.lines)
    columns = range(0, COLUMNS, WIDTH)
    places = {
        (row, column): builder.gep(tile.sums, [index(row * COLUMNS + column)])
        for row, column in product(range(count), columns)
    }
    for place in () if accumulate else places.values():
        write(builder, place, SUMS(None))
    shares = {column: cgutils.alloca_once_value(builder, SUMS(None)) for column in columns}

    with cgutils.for_range(builder, builder.udiv(tile.steps, index(STEPS))) as loop:
        first = builder.mul(loop.index, index(STEPS))
        for step in range(STEPS):
            tile.fetch_ahead(builder, builder.add(first, index(step)))
        for left in range(0, COLUMNS, BLOCK_VECTORS * WIDTH):
            block = range(left, left + BLOCK_VECTORS * WIDTH, WIDTH)
            starts = {c: _start(builder, tile, first, c, shares[c]) for c in block}
            for top in range(0, count, BLOCK_ROWS):
                rows = range(top, min(top + BLOCK_ROWS, count))
                for key, lanes in _block(builder, tile, first, rows, starts).items():
                    _add_to(builder, places[key], _widen(builder, lanes, 1))

    for (_, column), place in places.items():
        _add_to(builder, place, builder.load(shares[column]))


def _start(builder: Any, tile: Operands, first: Any, column: int, share: Any) -> Any:
    """Minus the zero point's share of each lane, which is also added to `share` in full."""
    lanes = SHORTS(None)
    for step in range(STEPS):
        weights = _weights(builder, tile, first, step, column)
        lanes = _add_products(builder, lanes, BYTES([1] * BYTES.count), weights)
    _add_to(builder, share, _widen(builder, lanes, ZERO_POINT))
    return builder.mul(lanes, SHORTS([-ZERO_POINT] * SHORTS.count))


def _block(
    builder: Any, tile: Operands, first: Any, rows: range, starts: dict[int, Any]
) -> dict[tuple[int, int], Any]:
    index = tile.steps.type
    lanes = {(row, column): starts[column] for row in rows for column in starts}
    for step in range(STEPS):
        weights = {column: _weights(builder, tile, first, step, column) for column in starts}
        at = builder.mul(builder.add(first, index(step)), index(4))
        for row in rows:
            four = read(builder, builder.gep(tile.lines[row], [at]), I32)
            inputs = builder.bitcast(broadcast(builder, four, WIDTH), BYTES)
            for column, own in weights.items():
                lanes[row, column] = _add_products(builder, lanes[row, column], inputs, own)
    return lanes


def _weights(builder: Any, tile: Operands, first: Any, step: int, column: int) -> Any:
    index = tile.steps.type
    at = builder.add(builder.mul(first, index(STEP_BYTES)), index(step * STEP_BYTES + 4 * column))
    return read(builder, builder.gep(tile.panel, [at]), BYTES)


def _add_products(builder: Any, lanes: Any, inputs: Any, weights: Any) -> Any:
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", SHORTS, inputs, weights)
    return pinned(builder, builder.add(lanes, pairs))


def _widen(builder: Any, lanes: Any, factor: int) -> Any:
    return call(builder, "llvm.x86.avx2.pmadd.wd", SUMS, lanes, SHORTS([factor] * SHORTS.count))


def _add_to(builder: Any, place: Any, sums: Any) -> None:
    write(builder, place, builder.add(read(builder, place, SUMS), sums))
