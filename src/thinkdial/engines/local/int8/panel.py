"""The shape of one integer product, and its operands as the compiler sees them.

A panel holds 32 columns of signed bytes as [depth / 4, 32, 4], the order that VNNI reads.
"""

from typing import Any, NamedTuple

from thinkdial.engines.local.int8.simd import fetch

CACHE_LINE = 64
ROWS = 8
# Attention's rows are the high bytes of this many rows of values, and then their low bytes.
QUAD = ROWS // 2
COLUMNS = 32
TILE = ROWS * COLUMNS
STEP_BYTES = 4 * COLUMNS
# What a linear layer adds to its inputs, since one side of the product must be unsigned.
ZERO_POINT = 128


class Operands(NamedTuple):
    """LLVM values. A step is four of the depth, which is a multiple of 32."""

    sums: Any
    lines: list[Any]
    panel: Any
    steps: Any
    ahead: Any
    ahead_step: Any

    def fetch_ahead(self, builder: Any, step: Any) -> None:
        wanted = builder.gep(self.ahead, [builder.mul(step, self.ahead_step)])
        fetch(builder, wanted)
        fetch(builder, builder.gep(wanted, [builder.lshr(self.ahead_step, step.type(1))]))
