"""The product of attention, whose rows are the high and then the low bytes of 16-bit values.

Those are joined and multiplied as they are, less 2**15 to make them signed. Each sum is then split
over its two rows, so only 256 times the high one plus the low one is what VNNI gives.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.core.cgutils import alloca_once, alloca_once_value

from thinkdial.engines.local.int8.avx2 import span as ops
from thinkdial.engines.local.int8.avx2.span import SHORTS, STEPS, SUMS, Span, filled
from thinkdial.engines.local.int8.panel import QUAD, Operands
from thinkdial.engines.local.int8.simd import I32, write

# A deeper sum could pass 32 bits.
MOST_DEPTH = 480
# A row's bytes in one span.
LINE = ir.VectorType(SHORTS.element, 2 * STEPS)


def emit(builder: Any, tile: Operands, accumulate: bool) -> None:
    places = ops.sum_places(builder, tile, accumulate)
    keys = list(product(range(QUAD), ops.VECTORS))
    totals = {key: alloca_once_value(builder, SUMS(None)) for key in keys}
    shares = {column: alloca_once_value(builder, SUMS(None)) for column in ops.VECTORS}
    with ops.each_span(builder, tile) as span:
        pairs = {row: _joined(span, row) for row in range(QUAD)}
        for block in ops.BLOCKS:
            for column in block:
                share = ops.multiply_shorts(builder, span.weight_sums(column), filled(SHORTS, 128))
                ops.add_to(builder, shares[column], share)
            for key, sums in _block(span, pairs, block).items():
                ops.add_to(builder, totals[key], sums)
    for row, column in keys:
        total = builder.load(totals[row, column])
        high = builder.add(builder.ashr(total, filled(SUMS, 8)), builder.load(shares[column]))
        ops.add_to(builder, places[row, column], high)
        ops.add_to(builder, places[row + QUAD, column], builder.and_(total, filled(SUMS, 255)))


def _joined(span: Span, row: int) -> Any:
    """Memory with the even values of each step, then the odd ones."""
    builder, pairs = span.builder, alloca_once(span.builder, I32, size=2 * STEPS)
    highs = builder.xor(span.inputs(row, 0, LINE), filled(LINE, 0x8080))
    lows = span.inputs(row + QUAD, 0, LINE)
    halves = zip(*(_split(builder, part, builder.lshr) for part in (highs, lows)), strict=True)
    for parity, (high, low) in enumerate(halves):
        whole = builder.or_(builder.shl(high, filled(LINE, 8)), low)
        write(builder, builder.gep(pairs, [I32(parity * STEPS)]), whole)
    ops.keep_in_memory(builder, pairs)
    return pairs


def _split(builder: Any, shorts: Any, shift_down: Any) -> tuple[Any, Any]:
    byte = filled(shorts.type, 8)
    return shift_down(builder.shl(shorts, byte), byte), shift_down(shorts, byte)


def _block(span: Span, pairs: dict[int, Any], block: tuple[int, int]) -> dict[tuple[int, int], Any]:
    builder, sums = span.builder, dict.fromkeys(product(pairs, block), SUMS(None))
    for step in range(STEPS):
        halves = {c: _split(builder, span.weights(step, c, SHORTS), builder.ashr) for c in block}
        for parity, row in product(range(2), pairs):
            pair = builder.load(builder.gep(pairs[row], [I32(parity * STEPS + step)]))
            inputs = span.repeated(pair, SHORTS)
            for column in block:
                dots = ops.multiply_shorts(builder, inputs, halves[column][parity])
                sums[row, column] = ops.pinned(builder, builder.add(sums[row, column], dots))
    return sums
