import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from tests.samples import blobs
from umap_ext import UMAP
from umap_ext.scale import memory, memory_needed, require_memory

GB = 10**9
MACHINE = {
    "proc/meminfo": f"MemTotal: {64 * GB // 1024} kB\nMemAvailable: {50 * GB // 1024} kB\nSwapFree: 0 kB"
}
LIMITS = {
    "this machine has 2.00": {"proc/meminfo": f"MemAvailable: {GB // 1024} kB\nSwapFree: {GB // 1024} kB"},
    "this container has 2.00": {
        "proc/self/cgroup": "0::/pod/job\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": f"{3 * GB}\n",
        "sys/fs/cgroup/pod/memory.stat": f"anon {GB}\nfile {2 * GB}\n",
    },
    "this container has 2.50": {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{3 * GB}\n",
        "sys/fs/cgroup/memory/memory.stat": f"rss 1\ntotal_rss {GB // 2}\n",
    },
}


@pytest.mark.parametrize("cause", LIMITS)
def test_the_tightest_limit_refuses_a_fit_and_names_both_amounts(cause, tmp_path, monkeypatch):
    for name, text in (MACHINE | LIMITS[cause]).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "ROOT", tmp_path)
    X = np.broadcast_to(np.float16(0), (10_000_000, 128))
    with pytest.raises(
        MemoryError, match=f"needs about {memory_needed(X) / GB:.2f} GB of memory, but {cause}"
    ):
        require_memory(X)
    require_memory(X[:1_000_000])


def test_a_table_needs_what_its_array_does():
    assert memory_needed(pd.DataFrame(np.ones((50, 3)))) == memory_needed(np.ones((50, 3)))


def test_a_hopeless_fit_is_refused_before_a_row_is_read():
    def unreadable(block):
        raise AssertionError("a row was read")

    X = da.zeros((2_000_000_000, 4), chunks=(10**9, 4)).map_blocks(unreadable, meta=np.zeros((0, 0)))
    with pytest.raises(MemoryError, match="2,000,000,000 x 4 values with n_neighbors=1000 needs"):
        UMAP(1000).fit(X)


@pytest.mark.parametrize("k", [15, 60])
def test_the_formula_is_near_the_peak_and_refuses_no_fit_that_would_fit(k):
    X = blobs(30_000, 64)[0]
    UMAP(k, n_epochs=1).fit(X[:5000])  # compiling allocates too
    tracemalloc.start()
    try:
        UMAP(k, n_epochs=1, n_jobs=1).fit(X)
        assert 0.4 < memory_needed(X, k) / tracemalloc.get_traced_memory()[1] <= 1
    finally:
        tracemalloc.stop()
