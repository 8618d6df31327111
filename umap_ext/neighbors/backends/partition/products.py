"""The innermost matrix product: a group of rows times a panel of columns, held in registers.

An entry is a 32-bit word: one float, or four bytes (unsigned on the left, signed on the right).
Each result is summed in one fixed order, so unlike BLAS it is the same in any batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from umap_ext.runtime.vectors import INT32, address, broadcast, call, shuffle

GROUP = 6
PANEL = 32


def _add_floats(builder: Any, features: set[str], total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _add_bytes(builder: Any, features: set[str], total: Any, left: Any, right: Any) -> Any:
    lanes = total.type.count
    if ("+avx512vnni" if lanes == 16 else "+avxvnni") in features:
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", total.type, total, left, right)
    halves, wide = ir.VectorType(ir.IntType(16), 2 * lanes), ir.VectorType(INT32, 2 * lanes)
    left = builder.bitcast(left, halves)
    right = builder.bitcast(right, halves)
    eight = halves([8] * 2 * lanes)
    for a, b in ((builder.shl(left, eight), builder.shl(right, eight)), (left, right)):
        # Sums of adjacent 16-bit products, which is one instruction on x86.
        terms = builder.mul(
            builder.sext(builder.lshr(a, eight), wide), builder.sext(builder.ashr(b, eight), wide)
        )
        even, odd = (shuffle(builder, terms, terms, range(at, 2 * lanes, 2)) for at in (0, 1))
        total = builder.add(total, builder.add(even, odd))
    return total


@intrinsic
def multiply_tile(_: Any, left: Any, right: Any, initial: Any, out: Any) -> Any:
    """Set `out` (GROUP x PANEL) to `initial` plus `left` (up to GROUP x n) times `right` (n x PANEL)."""
    add = _add_floats if out.dtype == types.float32 else _add_bytes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        features = set(context.codegen().magic_tuple()[2].split(","))
        lanes = 16 if "+avx512f" in features else 8  # twelve running totals fit the registers of either
        word = context.get_value_type(out.dtype)
        vector = ir.VectorType(word, lanes)
        count, length = cgutils.unpack_tuple(
            builder, context.make_array(left)(context, builder, args[0]).shape
        )
        number = count.type

        def at(argument: int, offset: Any, pointee: Any = vector) -> Any:
            return address(context, builder, signature.args[argument], args[argument], offset, pointee)

        def read(argument: int, offset: Any, pointee: Any = vector) -> Any:
            return builder.load(at(argument, offset, pointee), align=4, typ=pointee)

        # A group that is not full computes its first row again.
        rows = [
            builder.select(builder.icmp_signed("<", number(row), count), number(row), number(0))
            for row in range(GROUP)
        ]
        for first in range(0, PANEL, 2 * lanes):
            columns = first, first + lanes
            totals = [[cgutils.alloca_once_value(builder, read(2, number(c))) for c in columns] for _ in rows]
            with cgutils.for_range(builder, length) as loop:
                line = builder.mul(loop.index, number(PANEL))
                panel = [read(1, builder.add(line, number(column))) for column in columns]
                for row, slots in zip(rows, totals, strict=True):
                    entry = broadcast(
                        builder, read(0, builder.add(builder.mul(row, length), loop.index), word), lanes
                    )
                    for slot, words in zip(slots, panel, strict=True):
                        builder.store(add(builder, features, builder.load(slot), entry, words), slot)
            for place, slots in enumerate(totals):
                for slot, column in zip(slots, columns, strict=True):
                    builder.store(builder.load(slot), at(3, number(place * PANEL + column)), align=4)

    return types.none(left, right, initial, out), emit
