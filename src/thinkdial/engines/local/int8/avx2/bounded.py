"""The product of a linear layer, exact for operands within limits.

Of every 32 products, alternate pairs add up in two 16-bit lanes. A lane may wrap on the way, since
it starts from minus the zero point's share and so ends on a sum that fits.
"""

from itertools import batched
from typing import Any

from numba.core.cgutils import alloca_once_value

from thinkdial.engines.local.int8.avx2 import span as ops
from thinkdial.engines.local.int8.avx2.span import BYTES, SHORTS, SUMS, Span, filled
from thinkdial.engines.local.int8.panel import ZERO_POINT, Operands
from thinkdial.engines.local.int8.simd import I32

# The most for the norm of a lane's 16 values and for the sum of a pair, which rounding raises by up
# to 2 and 1. A lane ends under 158 * 207 and a pair of products under 128 * 255, so both fit.
WEIGHT_LIMITS, INPUT_LIMITS = (156, 127), (205, 254)


def emit(builder: Any, tile: Operands, accumulate: bool) -> None:
    def add_widened(place: Any, lanes: Any, factor: int) -> None:
        ops.add_to(builder, place, ops.multiply_shorts(builder, lanes, filled(SHORTS, factor)))

    places = ops.sum_places(builder, tile, accumulate)
    shares = {column: alloca_once_value(builder, SUMS(None)) for column in ops.VECTORS}
    with ops.each_span(builder, tile) as span:
        for block in ops.BLOCKS:
            starts = {}
            for column in block:
                weights = span.weight_sums(column)
                add_widened(shares[column], weights, ZERO_POINT)
                starts[column] = builder.mul(weights, filled(SHORTS, -ZERO_POINT))
            for rows in batched(range(len(tile.lines)), ops.BLOCK_ROWS, strict=True):
                for key, lanes in _block(span, rows, starts).items():
                    add_widened(places[key], lanes, 1)
    for (_, column), place in places.items():
        ops.add_to(builder, place, builder.load(shares[column]))


def _block(span: Span, rows: tuple[int, ...], starts: dict[int, Any]) -> dict[tuple[int, int], Any]:
    builder = span.builder
    lanes = {(row, column): starts[column] for row in rows for column in starts}
    for step in range(ops.STEPS):
        weights = {column: span.weights(step, column) for column in starts}
        for row in rows:
            four = span.repeated(span.inputs(row, step, I32), BYTES)
            for column, own in weights.items():
                lanes[row, column] = ops.add_bytes(builder, lanes[row, column], four, own)
    return lanes
