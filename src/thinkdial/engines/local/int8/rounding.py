"""Rounding to bytes, after a Hadamard rotation that spreads a row's outliers over its neighbours.

The rotation is orthogonal, so rotating both sides of a dot product leaves it unchanged.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from thinkdial.engines.local.int8 import simd
from thinkdial.engines.local.int8.simd import F32, I32, LANES, kernel, load, store


def _hadamard(size: int) -> Any:
    @intrinsic
    def transform(_: Any, out: Any, out_at: Any, source: Any, source_at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            floats, ints = ir.VectorType(F32, size), ir.VectorType(I32, size)
            values = simd.read(builder, simd.address(context, builder, signature, args, 2), floats)
            # Fixed, irregular signs keep a row's mean from piling up in one place.
            signs = [(-1) ** (i * i * 40503 >> 7).bit_count() * size**-0.5 for i in range(size)]
            values = builder.fmul(values, floats(signs))
            for distance in (1 << bit for bit in range(size.bit_length() - 1)):
                order = ints([i ^ distance for i in range(size)])
                partner = builder.shuffle_vector(values, values, order)
                sign = floats([-1.0 if i & distance else 1.0 for i in range(size)])
                values = simd.call(builder, f"llvm.fma.v{size}f32", floats, values, sign, partner)
            simd.write(builder, simd.address(context, builder, signature, args, 0), values)

        return types.void(out, types.intp, source, types.intp), generate

    return transform


_hadamard256, _hadamard128, _hadamard32 = _hadamard(256), _hadamard(128), _hadamard(32)


@kernel
def rotate(out: NDArray[Any], source: NDArray[Any], at: int, width: int) -> float:
    """Rotate `width` values (a multiple of 32) into `out`, and return their largest magnitude."""
    done = 0
    while width - done >= 256:
        _hadamard256(out, done, source, at + done)
        done += 256
    if width - done >= 128:
        _hadamard128(out, done, source, at + done)
        done += 128
    for start in range(done, width, 32):
        _hadamard32(out, start, source, at + start)
    return peak(out, 0, width)


@kernel
def peak(values: NDArray[Any], at: int, width: int) -> float:
    """The largest magnitude; never zero, so it is safe to divide by."""
    top = simd.splat(1e-30)
    for i in range(at, at + width, LANES):
        top = simd.maximum(top, simd.magnitude(load(values, i)))
    return simd.largest(top)


_pair_sums, _lane_sums = simd.sums_across(1), simd.sums_across(1, 4, 8)


@kernel
def bounded_step(values: NDArray[Any], norm: float, pair: float) -> float:
    """The least step that keeps `values` within the limits of the bounded product."""
    squares = pairs = simd.splat(0.0)
    for i in range(0, len(values), 2 * LANES):
        a, b = load(values, i), load(values, i + LANES)
        squares = simd.maximum(squares, _lane_sums(a * a + b * b))
        sums = simd.maximum(simd.magnitude(_pair_sums(a)), simd.magnitude(_pair_sums(b)))
        pairs = simd.maximum(pairs, sums)
    return max(math.sqrt(simd.largest(squares)) / norm, simd.largest(pairs) / pair)


@kernel
def round_signed(
    out: NDArray[Any], values: NDArray[Any], at: int, width: int, step: float
) -> float:
    """Write `values / step` as signed bytes, and return their sum."""
    sums = simd.splat(0.0)
    for i in range(0, width, LANES):
        whole = simd.rounded(load(values, at + i) * (1 / step))
        store(out, i, whole)
        sums = sums + whole
    return simd.total(sums)
