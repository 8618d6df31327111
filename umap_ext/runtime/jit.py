"""How this package compiles a function.

Compiled code is serial and releases the GIL; `threads` runs it in parallel. That compiles several
times faster than numba's `parallel=True`, needs no OpenMP and so survives a fork.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from umap_ext.runtime.kernel_cache import KernelCache

# Without numba's runtime a function cannot allocate, and a view costs no atomic reference count.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    compiled = numba.njit(**OPTIONS)(function)
    # Raised where neither the package nor home is writable, and where the source is not in files.
    with contextlib.suppress(RuntimeError, OSError):
        compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)


def formula(function: Callable[..., Any]) -> Any:
    """Like `inlined`, for plain arithmetic that Python may also call, on torch's tensors."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def summing(function: Callable[..., Any]) -> Any:
    """Like `inlined`, for a function whose sums may be reordered so that they vectorise."""
    return numba.njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **OPTIONS)(function)
