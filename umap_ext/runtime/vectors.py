"""A 64-byte vector type for numba, with arithmetic operators.

Everything here is target-independent LLVM IR: one register with AVX-512, two with AVX2, four with
NEON. Each lane is computed alone, so a result never depends on what shares its vector.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from umap_ext.runtime.arrays import CACHE_LINE

LANES = CACHE_LINE // 4
type Lanes = Any  # how a vector is annotated in compiled functions
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = CACHE_LINE * 8 // dtype.bitwidth
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


FLOATS, INTS = Vector(types.float32), Vector(types.int32)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: Any, left: Any, right: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(INT32, len(picks)), picks))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def address(context: Any, builder: Any, array_type: Any, array: Any, at: Any, pointee: Any) -> Any:
    """Point `at` elements past the start of a contiguous array of any dimension."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), pointee.as_pointer())


def _widen(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}{'f' if vector.is_float else 'i'}{vector.dtype.bitwidth}"


def _lanewise(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Let `function` take two vectors, or a vector and a number that stands for all its lanes."""

    @type_callable(function)
    def _type(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            vector = next((kind for kind in (left, right) if isinstance(kind, Vector)), None)
            return vector and (result or vector)

        return typer

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, vector, *(_widen(context, builder, *pair, vector) for pair in pairs))

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


def _arithmetic(for_floats: str, for_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        if vector.is_float:
            return getattr(builder, for_floats)(left, right, flags=["contract"])
        return getattr(builder, for_integers)(left, right)

    return emit


def _compare(builder: Any, vector: Vector, sign: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if vector.is_float else builder.icmp_signed)(sign, left, right)


def _choose(sign: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: builder.select(_compare(builder, vector, sign, a, b), a, b)


def _lanes_at_most(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
    bits = builder.bitcast(_compare(builder, vector, "<=", left, right), ir.IntType(vector.lanes))
    return builder.zext(bits, ir.IntType(64))


def _shift_in(builder: Any, vector: Vector, before: Any, current: Any) -> Any:
    return shuffle(builder, before, current, range(vector.lanes - 1, 2 * vector.lanes - 1))


def _compiled_only(name: str, emit: Callable[..., Any], result: Any = None) -> Any:
    def function(left: Lanes, right: Lanes) -> Lanes:
        raise NotImplementedError(f"{name} exists only in compiled code")

    _lanewise(function, emit, result)
    return function


for _operators, _emit in {
    (operator.add, operator.iadd): _arithmetic("fadd", "add"),
    (operator.sub, operator.isub): _arithmetic("fsub", "sub"),
    (operator.mul, operator.imul): _arithmetic("fmul", "mul"),
    (operator.truediv,): _arithmetic("fdiv", "sdiv"),
    (operator.lshift,): _arithmetic("", "shl"),
}.items():
    for _operator in _operators:
        _lanewise(_operator, _emit)

minimum = _compiled_only("minimum", _choose("<"))
maximum = _compiled_only("maximum", _choose(">"))
# A bit for each lane in which left <= right.
lanes_at_most = _compiled_only("lanes_at_most", _lanes_at_most, types.int64)
# The last lane of the first vector, then all but the last lane of the second.
shift_in = _compiled_only("shift_in", _shift_in)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    vector = Vector(types.unliteral(value))
    return vector(value), lambda context, builder, _, args: broadcast(builder, args[0], vector.lanes)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Read a whole vector, `at` elements past the start of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(address(context, builder, array, args[0], args[1], vector), align=1, typ=vector)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def load_rest(_: Any, array: Any, at: Any) -> Any:
    """Read what lies between `at` and the end of a row, with zeros in the lanes beyond it."""
    kind = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind)
        left = builder.sub(context.make_array(array)(context, builder, args[0]).nitems, args[1])
        numbers = ir.Constant(ir.VectorType(INT32, kind.lanes), list(range(kind.lanes)))
        mask = builder.icmp_signed("<", numbers, broadcast(builder, builder.trunc(left, INT32), kind.lanes))
        source = address(context, builder, array, args[0], args[1], vector)
        name = f"llvm.masked.load.{_suffix(kind)}.p0"
        return call(builder, name, vector, source, INT32(1), mask, ir.Constant(vector, None))

    return kind(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write a vector; integers are cut to the width of the array's."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, value = ir.VectorType(context.get_data_type(array.dtype), vector.lanes), args[2]
        if target != value.type:
            value = builder.trunc(value, target)
        builder.store(value, address(context, builder, array, args[0], args[1], target), align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic
def transpose(_: Any, source: Any, source_at: Any, target: Any, target_at: Any) -> Any:
    """Copy a square of LANES vectors of floats, turning its rows into columns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, half = context.get_value_type(FLOATS), LANES // 2

        def places(kind: Any, array: Any, at: Any) -> list[Any]:
            starts = (builder.add(at, at.type(row * LANES)) for row in range(LANES))
            return [address(context, builder, kind, array, start, vector) for start in starts]

        rows = [builder.load(place, align=1, typ=vector) for place in places(source, *args[:2])]
        zips = [[first + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for first in (0, half)]
        for _ in range(half.bit_length()):
            rows = [
                shuffle(builder, rows[at], rows[at + half], picks) for at in range(half) for picks in zips
            ]
        for row, place in zip(rows, places(target, *args[2:]), strict=True):
            builder.store(row, place, align=1)

    return types.none(source, types.intp, target, types.intp), emit


def _unary(result: Vector | None, emit: Callable[..., Any]) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        return (result or vector)(vector), lambda context, builder, signature, args: emit(
            builder, args[0], context.get_value_type(signature.return_type)
        )

    return intrinsic(typer)


def _float_function(name: str) -> Any:
    return _unary(FLOATS, lambda builder, x, result: call(builder, f"llvm.{name}.v16f32", result, x))


absolute, square_root, rounded = (_float_function(name) for name in ("fabs", "sqrt", "rint"))
to_floats = _unary(FLOATS, lambda builder, x, result: builder.sitofp(x, result))
to_ints = _unary(INTS, lambda builder, x, result: builder.fptosi(x, result))
float_bits = _unary(INTS, lambda builder, x, result: builder.bitcast(x, result))
bits_as_floats = _unary(FLOATS, lambda builder, x, result: builder.bitcast(x, result))


def _reduction(combine: Callable[..., Any]) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, half = args[0], vector.lanes // 2
            while half:
                parts = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
                value, half = combine(builder, vector, *parts), half // 2
            return builder.extract_element(value, INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(typer)


lane_sum, lane_max = _reduction(_arithmetic("fadd", "add")), _reduction(_choose(">"))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = address(context, builder, array, args[0], args[1], ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, INT32(0), INT32(2), INT32(1))

    return types.none(array, types.intp), emit


@intrinsic
def scratch_floats(_: Any, count: Any) -> Any:
    """Reserve floats on the stack, which become registers when `count` is a small constant."""
    kind = types.Array(types.float32, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.alloca(ir.FloatType(), args[0])
        data.align = CACHE_LINE
        array, size = context.make_array(kind)(context, builder), context.get_constant(types.intp, 4)
        context.populate_array(array, data=data, shape=[args[0]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(types.intp), emit
