"""Sixteen-lane float vectors for Numba, whose own vectoriser gives up on short, mixed-type loops.

Arrays are contiguous and addressed by flat index. Nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

FEATURES = get_host_cpu_features()
LANES = 16
I8, I32, F32 = ir.IntType(8), ir.IntType(32), ir.FloatType()
FLOATS, INTS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
HALVES = ir.VectorType(ir.HalfType(), LANES)

kernel = njit(cache=True, nogil=True, error_model="numpy")
parallel_kernel = njit(cache=True, nogil=True, error_model="numpy", parallel=True)

type_of_lanes = type("Lanes", (types.Type,), {})
lanes = type_of_lanes("Lanes")


@register_model(type_of_lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    """Emit a call to an LLVM intrinsic."""
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def address(context: Any, builder: Any, signature: Any, args: Any, place: int) -> Any:
    """The address of `array[index]`, for the pair of arguments that starts at `place`."""
    array = context.make_array(signature.args[place])(context, builder, args[place])
    return builder.gep(array.data, [args[place + 1]])


def read(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def fetch(builder: Any, pointer: Any) -> None:
    line = builder.bitcast(pointer, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))


def broadcast(builder: Any, scalar: Any, width: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    firsts = ir.VectorType(I32, width)(None)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, I32(0)), empty, firsts)


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == lanes:
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float32))


def _lanewise(emit: Callable[..., Any]) -> Any:
    """A two-argument operation; a scalar on either side is broadcast."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(signature.args, args, strict=True)
            return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

        return lanes(left, right), generate

    return operation


def _unary(returns: Any, emit: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, _as_lanes(context, builder, signature.args[0], args[0]))

        return returns(value), generate

    return operation


def _overload_operator(python_operator: Any, instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(python_operator)
    def _(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's signature
        return (lambda left, right: operation(left, right)) if lanes in (left, right) else None


for _operator, _instruction in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _overload_operator(_operator, _instruction)


def _rounded(builder: Any, value: Any) -> Any:
    return call(builder, "llvm.rint.v16f32", FLOATS, value)


def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, INTS), INTS([127] * LANES))
    return builder.bitcast(builder.shl(exponent, INTS([23] * LANES)), FLOATS)


def _join(builder: Any, value: Any, combine: Callable[..., Any], *distances: int) -> Any:
    for distance in distances:
        order = INTS([lane ^ distance for lane in range(LANES)])
        value = combine(builder, value, builder.shuffle_vector(value, value, order))
    return value


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    return builder.extract_element(_join(builder, value, combine, 8, 4, 2, 1), I32(0))


def sums_across(*distances: int) -> Any:
    """An operation that adds to each lane those whose numbers differ from its own in these bits."""
    return _unary(lanes, lambda b, value: _join(b, value, ir.IRBuilder.fadd, *distances))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


maximum = _lanewise(_larger)
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
splat = _unary(lanes, lambda _, value: value)
rounded = _unary(lanes, _rounded)
floor = _unary(lanes, lambda builder, value: call(builder, "llvm.floor.v16f32", FLOATS, value))
magnitude = _unary(lanes, lambda builder, value: call(builder, "llvm.fabs.v16f32", FLOATS, value))
power_of_two = _unary(lanes, _power_of_two)
largest = _unary(types.float32, lambda builder, value: _fold(builder, value, _larger))
total = _unary(types.float32, lambda builder, value: _fold(builder, value, ir.IRBuilder.fadd))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Sixteen values as floats. Numba has no halves: uint16 means bfloat16, and int16 float16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, signature, args, 0)
        if array.dtype == types.float32:
            return read(builder, pointer, FLOATS)
        if array.dtype == types.int16:
            return builder.fpext(read(builder, pointer, HALVES), FLOATS)
        if array.dtype == types.uint16:
            tops = builder.zext(read(builder, pointer, ir.VectorType(ir.IntType(16), LANES)), INTS)
            return builder.bitcast(builder.shl(tops, INTS([16] * LANES)), FLOATS)
        return builder.sitofp(read(builder, pointer, INTS), FLOATS)

    return lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write sixteen values as float32, or rounded to bytes, which they must fit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = args[2]
        if array.dtype != types.float32:
            whole = builder.fptosi(_rounded(builder, values), INTS)
            values = builder.trunc(whole, ir.VectorType(I8, LANES))
        write(builder, address(context, builder, signature, args, 0), values)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching one cache line. An index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        fetch(builder, address(context, builder, signature, args, 0))

    return types.void(array, types.intp), generate


@kernel
def exp(x: Any) -> Any:
    """Within 4e-6 of e**x, relatively; saturates near 1e-35 and 1e35."""
    power = minimum(maximum(x, -80.0), 80.0) * 1.4426950408889634
    whole = rounded(power)
    rest = (power - whole) * 0.6931471805599453
    series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120)))))
    return series * power_of_two(whole)
