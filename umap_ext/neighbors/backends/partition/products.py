"""The GEMM micro-kernel: a few rows times a panel of columns, into a tile that is held in registers.

An entry is a 32-bit word: one float, or four bytes (unsigned on the left, signed on the right).
Each result is summed in one fixed order, so unlike BLAS it is the same in any batch.

AVX2 sums bytes twice as fast in 16 bits. So for rows above NARROW_WIDTH, the caller keeps the bytes
within MAX_CODE and each result within MAX_PRODUCT. It does so on every processor, and they all agree.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from umap_ext.runtime.vectors import INT32, address, broadcast, call, shuffle

TILE_ROWS = 6
PANEL = 32
NARROW_WIDTH = 32  # bytes. Up to here products cost little, and precision matters more
MAX_CODE = 90  # on the right, and up to 181 on the left, so that two products fit
MAX_PRODUCT = 2**15 - 1


def _add_floats(builder: Any, features: set[str], total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _has_vnni(features: set[str], lanes: int) -> bool:
    return ("+avx512vnni" if lanes == 16 else "+avxvnni") in features


def _add_bytes(builder: Any, features: set[str], total: Any, left: Any, right: Any) -> Any:
    lanes = total.type.count
    if _has_vnni(features, lanes):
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


def _add_in_halves(builder: Any, features: set[str], total: Any, left: Any, right: Any) -> Any:
    """Each word holds two sums. They may wrap round, as long as the result fits."""
    octets, halves = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16)
    operands = (builder.bitcast(vector, octets) for vector in (left, right))
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, *operands)
    return builder.bitcast(builder.add(builder.bitcast(total, halves), pairs), total.type)


def _joined(builder: Any, total: Any) -> Any:
    sixteen = total.type([16] * total.type.count)
    return builder.ashr(builder.add(total, builder.shl(total, sixteen)), sixteen)


@intrinsic
def multiply_tile(_: Any, left: Any, right: Any, initial: Any, out: Any) -> Any:
    """Set the tile `out` to `initial` plus `left` (up to TILE_ROWS x n) times `right` (n x PANEL)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        features = set(context.codegen().magic_tuple()[2].split(","))
        word = context.get_value_type(out.dtype)
        shape = context.make_array(left)(context, builder, args[0]).shape
        count, length = cgutils.unpack_tuple(builder, shape)
        number = count.type

        def at(argument: int, offset: Any, pointee: Any) -> Any:
            return address(context, builder, signature.args[argument], args[argument], offset, pointee)

        def read(argument: int, offset: Any, pointee: Any) -> Any:
            return builder.load(at(argument, offset, pointee), align=4, typ=pointee)

        # A tile that is not full computes its first row again.
        rows = [
            builder.select(builder.icmp_signed("<", number(row), count), number(row), number(0))
            for row in range(TILE_ROWS)
        ]

        def multiply(add: Any, lanes: int) -> None:
            vector, in_halves = ir.VectorType(word, lanes), add is _add_in_halves
            for first in range(0, PANEL, 2 * lanes):
                columns = first, first + lanes
                starts = [read(2, number(column), vector) for column in columns]
                if in_halves:
                    starts = [builder.and_(start, vector([0xFFFF] * lanes)) for start in starts]
                totals = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in rows]
                with cgutils.for_range(builder, length) as loop:
                    line = builder.mul(loop.index, number(PANEL))
                    panel = [read(1, builder.add(line, number(column)), vector) for column in columns]
                    for row, slots in zip(rows, totals, strict=True):
                        offset = builder.add(builder.mul(row, length), loop.index)
                        entry = broadcast(builder, read(0, offset, word), lanes)
                        for slot, words in zip(slots, panel, strict=True):
                            builder.store(add(builder, features, builder.load(slot), entry, words), slot)
                for place, slots in enumerate(totals):
                    for slot, column in zip(slots, columns, strict=True):
                        total = _joined(builder, builder.load(slot)) if in_halves else builder.load(slot)
                        builder.store(total, at(3, number(place * PANEL + column), vector), align=4)

        lanes = 16 if "+avx512f" in features else 8  # twelve running totals fit the registers of either
        if out.dtype == types.float32:
            multiply(_add_floats, lanes)
        elif "+avx2" not in features or _has_vnni(features, lanes):
            multiply(_add_bytes, lanes)
        else:
            with builder.if_else(builder.icmp_signed(">", length, number(NARROW_WIDTH // 4))) as (
                wide,
                narrow,
            ):
                with wide:
                    multiply(_add_in_halves, 8)
                with narrow:
                    multiply(_add_bytes, lanes)

    return types.none(left, right, initial, out), emit
