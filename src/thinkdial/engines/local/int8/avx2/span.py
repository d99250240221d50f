"""What both products are made of: a span of 32 of the depth, taken two vectors at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from thinkdial.engines.local.int8.panel import COLUMNS, STEP_BYTES, Operands
from thinkdial.engines.local.int8.simd import FEATURES, I8, I32, broadcast, call, read, write

# Skylake has AVX-512 but no VNNI. Its wider vectors give the same sums.
_IS_WIDE = FEATURES.get("avx512bw") and not FEATURES.get("avx512vnni")
WIDTH, STEPS = 16 if _IS_WIDE else 8, 8
_INTRINSICS = ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512")
_OF_BYTES, _OF_SHORTS = _INTRINSICS if _IS_WIDE else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
SUMS, SHORTS = ir.VectorType(I32, WIDTH), ir.VectorType(ir.IntType(16), 2 * WIDTH)
BYTES = ir.VectorType(I8, 4 * WIDTH)
# The sums that stay in registers: four rows by two vectors of columns.
BLOCK_ROWS = 4
BLOCKS = [(left, left + WIDTH) for left in range(0, COLUMNS, 2 * WIDTH)]
VECTORS = range(0, COLUMNS, WIDTH)


class Span(NamedTuple):
    builder: Any
    tile: Operands
    first: Any
    """Its first step."""

    def inputs(self, row: int, step: int, kind: Any) -> Any:
        return self._read(self.tile.lines[row], 4, 4 * step, kind)

    def weights(self, step: int, column: int, kind: Any = BYTES) -> Any:
        return self._read(self.tile.panel, STEP_BYTES, step * STEP_BYTES + 4 * column, kind)

    def repeated(self, four_bytes: Any, kind: Any) -> Any:
        return self.builder.bitcast(broadcast(self.builder, four_bytes, WIDTH), kind)

    def weight_sums(self, column: int) -> Any:
        lanes = SHORTS(None)
        for step in range(STEPS):
            lanes = add_bytes(self.builder, lanes, filled(BYTES, 1), self.weights(step, column))
        return lanes

    def _read(self, start: Any, stride: int, offset: int, kind: Any) -> Any:
        builder, index = self.builder, self.first.type
        at = builder.add(builder.mul(self.first, index(stride)), index(offset))
        return read(builder, builder.gep(start, [at]), kind)


@contextmanager
def each_span(builder: Any, tile: Operands) -> Iterator[Span]:
    index = tile.steps.type
    with cgutils.for_range(builder, builder.udiv(tile.steps, index(STEPS))) as loop:
        first = builder.mul(loop.index, index(STEPS))
        for step in range(STEPS):
            tile.fetch_ahead(builder, builder.add(first, index(step)))
        yield Span(builder, tile, first)


def sum_places(builder: Any, tile: Operands, accumulate: bool) -> dict[tuple[int, int], Any]:
    """The address of each vector of sums, by row and column."""
    places = {
        (row, column): builder.gep(tile.sums, [tile.steps.type(row * COLUMNS + column)])
        for row in range(len(tile.lines))
        for column in VECTORS
    }
    for place in () if accumulate else places.values():
        write(builder, place, SUMS(None))
    return places


def filled(kind: Any, value: int) -> Any:
    return kind([value] * kind.count)


def add_bytes(builder: Any, lanes: Any, unsigned: Any, signed: Any) -> Any:
    pairs = call(builder, f"llvm.x86.{_OF_BYTES}", SHORTS, unsigned, signed)
    return pinned(builder, builder.add(lanes, pairs))


def multiply_shorts(builder: Any, a: Any, b: Any) -> Any:
    return call(builder, f"llvm.x86.{_OF_SHORTS}", SUMS, a, b)


def add_to(builder: Any, place: Any, sums: Any) -> None:
    write(builder, place, builder.add(read(builder, place, SUMS), sums))


def pinned(builder: Any, vector: Any) -> Any:
    """No instruction, but LLVM keeps these in order. Its own order runs out of registers."""
    signature = ir.FunctionType(vector.type, [vector.type])
    return builder.asm(signature, "", "=v,0,~{memory}", [vector], True)


def keep_in_memory(builder: Any, pointer: Any) -> None:
    """No instruction, but LLVM must then load from here, which is cheaper than its shuffles."""
    builder.asm(ir.FunctionType(ir.VoidType(), [pointer.type]), "", "r,~{memory}", [pointer], True)
