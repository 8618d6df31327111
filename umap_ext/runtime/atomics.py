"""Counters that compiled code on several threads can share."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from umap_ext.runtime.vectors import INT32, address, call


@intrinsic
def fetch_add(_: Any, counters: Any, at: Any, amount: Any) -> Any:
    """Add to an int64 counter and return its former value; earlier writes become visible with it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = address(context, builder, counters, args[0], args[1], ir.IntType(64))
        return builder.atomic_rmw("add", counter, args[2], "acq_rel")

    return types.int64(counters, types.intp, types.int64), emit


@intrinsic
def yield_core(_: Any) -> Any:
    """Let another thread run, so that waiting costs little on an oversubscribed machine."""
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return types.int32(), lambda context, builder, signature, args: call(builder, name, INT32)
