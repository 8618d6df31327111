"""numba's disk cache, keyed on all the source that a kernel is compiled from.

numba watches only a kernel's own file, though functions and constants of other files are compiled into it.
"""

import contextlib
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

IMPORT = re.compile(rb"^(?:from|import) (umap_ext[\w.]*)", re.MULTILINE)


@functools.cache
def _read(name: str) -> tuple[bytes, set[str]]:
    """Return the hash of a module's source, and the modules of this package that it imports."""
    module = sys.modules[name]
    source = Path(inspect.getfile(module)).read_bytes()
    imported = [path.decode() for path in IMPORT.findall(source)]
    if not hasattr(module, "__path__"):  # a package holds whichever of its modules are loaded so far
        imported += [value.__name__ for value in vars(module).values() if inspect.ismodule(value)]
    return hashlib.sha256(source).digest(), {name for name in imported if name.startswith("umap_ext")}


@functools.cache
def source_digest(name: str) -> str:
    """Hash a module and all that it imports from this package, directly or not."""
    found, pending = set[str](), {name}
    while pending:
        found |= pending
        pending = {imported for module in pending for imported in _read(module)[1]} - found
    return hashlib.sha256(b"".join(_read(module)[0] for module in sorted(found))).hexdigest()[:16]


class _NamedBySource(CompileResultCacheImpl):
    """With the digest in their names, no file of another release is ever opened."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.digest = source_digest(function.__module__)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.stem = fullname
        return super().get_filename_base(f"{fullname}-{self.digest}", abiflags)


class KernelCache(FunctionCache):
    """A cache that cannot be read or written costs a compilation, and never the call."""

    _impl_class = _NamedBySource

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)
            for path in Path(self.cache_path).glob(f"{self._impl.stem}-*.nb[ic]"):
                if self._impl.digest not in path.name:
                    path.unlink()
