"""Build an untested kind of index in a child process, where a crash, hang or huge allocation is harmless.

The child also searches its index in every way that the parent may, before it hands it over.
"""

import contextlib
import dataclasses
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.neighbors.backends.faiss.building import IndexSpec, build
from umap_ext.neighbors.backends.faiss.effort import Effort
from umap_ext.neighbors.backends.faiss.library import explained, faiss_threads, from_bytes, to_bytes
from umap_ext.runtime.arrays import Floats

BASE_SECONDS, SECONDS_PER_VALUE = 60.0, 5e-5
CLOCK_FACTOR = 10  # the limit is on processor time, so that a busy machine does not fail a sound index
BASE_BYTES, BYTES_PER_VALUE, BYTES_PER_ROW = 2**31, 32, 4096
REFUSED = 3  # the child's exit status when it has written a reason


def build_in_child(spec: IndexSpec, rows: Floats, threads: int) -> Any:
    seconds = _seconds_allowed(rows)
    wall_seconds = CLOCK_FACTOR * seconds
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with tempfile.TemporaryDirectory(prefix="umap_ext-") as name:
        folder = Path(name)
        np.save(folder / "rows.npy", rows)
        (folder / "spec.json").write_text(json.dumps(dataclasses.asdict(spec)))
        command = [sys.executable, "-P", "-m", __name__, name, str(threads)]
        try:
            child = subprocess.run(
                command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=wall_seconds
            )
        except subprocess.TimeoutExpired:
            raise ValueError(f"{spec.failure}: it was stopped after {wall_seconds:.0f} seconds") from None
        if -child.returncode == getattr(signal, "SIGXCPU", None):
            raise ValueError(f"{spec.failure}: it was stopped after {seconds} seconds of processor time")
        if child.returncode == REFUSED:
            raise ValueError((folder / "reason.txt").read_text())
        if child.returncode:
            stderr = " ".join(child.stderr.decode(errors="replace").split())[-300:]
            raise ValueError(
                f"{spec.failure}: it crashed in a child process, with status {child.returncode}. {stderr}"
            )
        return from_bytes(np.load(folder / "index.npy"))


def _seconds_allowed(rows: Floats) -> int:
    return math.ceil(BASE_SECONDS + SECONDS_PER_VALUE * len(rows) * (rows.shape[1] + 64))


def _limit(seconds: int, allowance: int) -> None:
    """Allow this process so much time, so many more bytes, and no core file, where the system can."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 5))
        limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + allowance
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _try_searches(index: Any, spec: IndexSpec, rows: Floats) -> None:
    effort = Effort.first(index, spec.given, 1, lossy=False)
    queries = np.vstack([rows[:32], np.full_like(rows[:1], 1e15), np.zeros_like(rows[:1])])
    for k, widening, batch in ((1, 1, queries), (16, 1, queries), (1024, len(rows), queries[-3:])):
        fetch, _ = effort.apply(index, k, widening)
        index.search(batch, fetch)
        index.search(batch[:1], fetch)


def _main(folder: Path, threads: int) -> int:
    import faiss  # noqa: F401  (its libraries must not count against the allowance)

    spec, rows = IndexSpec(**json.loads((folder / "spec.json").read_text())), np.load(folder / "rows.npy")
    stacks = threads * 2**27  # each thread reserves a stack and a heap
    _limit(
        _seconds_allowed(rows), BASE_BYTES + stacks + BYTES_PER_VALUE * rows.size + BYTES_PER_ROW * len(rows)
    )
    try:
        with faiss_threads(1), explained(spec.failure):
            data = to_bytes(build(spec, rows, threads, at_once=True))
            _try_searches(from_bytes(data, f"{spec.failure} so that it can be stored"), spec, rows)
    except ValueError as error:
        (folder / "reason.txt").write_text(str(error))
        return REFUSED
    np.save(folder / "index.npy", data)
    return 0


if __name__ == "__main__":
    sys.exit(_main(Path(sys.argv[1]), int(sys.argv[2])))
