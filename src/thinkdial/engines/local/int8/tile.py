"""The integer inner loop of the linear layers and attention, in the form that suits the CPU."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from thinkdial.engines.local.int8 import vnni
from thinkdial.engines.local.int8.avx2 import bounded, wide
from thinkdial.engines.local.int8.avx2.span import BLOCK_ROWS
from thinkdial.engines.local.int8.panel import ROWS, Operands
from thinkdial.engines.local.int8.simd import FEATURES, address

Emitter = Callable[[Any, Operands, bool], None]
_BY_FEATURE: dict[str, Emitter] = {"avx512vnni": vnni.emit, "avx2": wide.emit}
# Those that this processor can run, the fastest first.
EMITTERS = [emit for name, emit in _BY_FEATURE.items() if FEATURES.get(name)]

# Without VNNI, linear layers are rounded a little more coarsely, for a faster product.
IS_BOUNDED = vnni.emit not in EMITTERS
# VNNI multiplies a tile as fast as its weights arrive. AVX2 keeps up with only so many rows.
FEW_ROWS = BLOCK_ROWS if IS_BOUNDED else 0


def tile_product(accumulate: bool, emit: Emitter | None = None, height: int = ROWS) -> Any:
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
            lines = [builder.gep(left, [builder.mul(row_stride, index(r))]) for r in range(height)]
            ahead = builder.gep(right, [builder.sub(ahead_at, panel_at)])
            tile = Operands(out, lines, right, builder.lshr(depth, index(2)), ahead, ahead_step)
            (emit or EMITTERS[0])(builder, tile, accumulate)

        at = types.intp
        return types.void(sums, at, rows, at, panels, at, at, at, at, at), generate

    return product


# sums[8, 32] = 8 rows of unsigned bytes times one panel. Meanwhile `panels` is fetched into the
# cache from `ahead_at` on, `ahead_step` bytes for every four of depth.
multiply_tile = tile_product(accumulate=False)
accumulate_tile = tile_product(accumulate=True)
# Those two are for attention, and these for linear layers.
multiply_rows = tile_product(accumulate=False, emit=bounded.emit if IS_BOUNDED else None)
multiply_few = tile_product(accumulate=False, emit=bounded.emit, height=BLOCK_ROWS)
