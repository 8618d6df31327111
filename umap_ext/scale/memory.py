"""What a fit needs, and whether this process can have it."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scipy import sparse

from umap_ext.data.blocks import is_chunked, is_dask, mapping_of
from umap_ext.data.in_place import is_spilled
from umap_ext.data.rows import check_unread

ROOT = Path("/")
# Bytes for each row, fitted to measured peaks.
PER_ROW, PER_NEIGHBOR, PER_COMPONENT = 80, 34, 16
SEARCH_PER_ROW = 250
MOST_CODED = 700  # wider rows are usually projected, to 128 floats and their codes


def memory_needed(X: Any, n_neighbors: int = 15, n_components: int = 2) -> int:
    """Estimate the bytes of memory that `UMAP.fit(X)` needs at its peak, beyond `X` itself.

    No row is read. For a Dask array the figure is the client's.

    Examples
    --------
    >>> import numpy as np
    >>> from umap_ext.scale import memory_needed
    >>> memory_needed(np.zeros((1000, 128), np.float32)) < 2e6
    True
    """
    return _needed(check_unread(X), n_neighbors, n_components)


def _needed(X: Any, n_neighbors: int, n_components: int) -> int:
    count, width = X.shape
    k = min(n_neighbors, count)
    graph = count * (PER_ROW + PER_NEIGHBOR * k + PER_COMPONENT * int(n_components))
    if sparse.issparse(X):
        return int(graph + 8 * X.nnz)
    if is_dask(X):
        return int(graph)
    search = count * (SEARCH_PER_ROW + 8 * k + min(1.5 * width, MOST_CODED))
    return int(max(graph, search) + _copy_held(X))


def _copy_held(X: Any) -> int:
    """Return the bytes of the model's own copy of the rows. A square `X` may be distances, which get none."""
    count, width = X.shape
    if is_chunked(X) or mapping_of(X) is not None or count == width or (X.itemsize > 1 and is_spilled(X)):
        return 0
    return int(count * width * min(X.dtype.itemsize, 4))


def require_memory(X: Any, n_neighbors: int = 15, n_components: int = 2) -> None:
    """Raise `MemoryError`, with the amount needed, if `UMAP.fit(X)` cannot fit in what is free.

    Examples
    --------
    >>> import numpy as np
    >>> from umap_ext.scale import require_memory
    >>> require_memory(np.zeros((1000, 128), np.float32))
    """
    require_memory_for_rows(check_unread(X), n_neighbors, n_components)


def require_memory_for_rows(X: Any, n_neighbors: int, n_components: int) -> None:
    needed, (free, limit) = _needed(X, n_neighbors, n_components), min(_free_memory())
    if needed > free:
        raise MemoryError(
            f"Fitting {X.shape[0]:,} x {X.shape[1]:,} values with n_neighbors={n_neighbors} needs about "
            f"{needed / 1e9:,.2f} GB of memory, but {limit} has {max(free, 0) / 1e9:,.2f} GB free. "
            "Lower n_neighbors, fit a sample and transform the rest, or leave X on disk with open_rows."
        )


def _free_memory() -> Iterator[tuple[float, str]]:
    """Yield the bytes that each limit leaves. Swap counts, as do cached files, which can be dropped."""
    machine = _figures(ROOT / "proc/meminfo")
    swap = 1024 * machine.get("SwapFree", 0)
    if "MemAvailable" in machine:
        yield 1024 * machine["MemAvailable"] + swap, "this machine"
    elif hasattr(os, "sysconf"):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "this machine"
    else:
        yield math.inf, "this machine"
    for folder in _control_groups():
        held = _figures(folder / "memory.stat")
        limit = min(_number(folder / "memory.max"), _number(folder / "memory.limit_in_bytes"))
        used = held.get("anon", held.get("total_rss", 0))
        yield limit - used + min(swap, _number(folder / "memory.swap.max")), "this container"


def _control_groups() -> Iterator[Path]:
    """Yield this process's memory groups and those above them, under either version of cgroups."""
    for line in _text(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                yield ROOT / "sys/fs/cgroup" / controllers / group


def _figures(path: Path) -> dict[str, int]:
    lines = (line.replace(":", " ").split() for line in _text(path).splitlines())
    return {line[0]: int(line[1]) for line in lines if len(line) > 1 and line[1].isdecimal()}


def _number(path: Path) -> float:
    text = _text(path).strip()
    return int(text) if text.isdecimal() else math.inf


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""
