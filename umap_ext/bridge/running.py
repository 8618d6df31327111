"""The conditions under which umap-learn's kernels run."""

import contextlib
from collections.abc import Iterator

import numba

from umap_ext.layout.settings import LayoutSettings
from umap_ext.runtime.forks import require_numba_threads
from umap_ext.runtime.threads import serial_blas, thread_count

# On a smaller graph threads gain little, and on a busy machine their waits for each other cost minutes.
VERTICES_FOR_THREADS = 2048


@contextlib.contextmanager
def upstream_threads(vertex_count: int) -> Iterator[None]:
    """Give numba our thread count for a while. Enter before importing `umap`, which starts its threads."""
    require_numba_threads("umap-learn's layout")
    before = numba.get_num_threads()
    wanted = thread_count() if vertex_count >= VERTICES_FOR_THREADS else 1
    numba.set_num_threads(min(wanted, numba.config.NUMBA_NUM_THREADS))
    try:
        with serial_blas:
            yield
    finally:
        numba.set_num_threads(before)


def may_race(random_state: object) -> bool:
    """Say whether the 0.5 optimiser may use threads, which make its map differ from run to run."""
    return random_state is None and numba.get_num_threads() > 1


def negative_rate(settings: LayoutSettings) -> float:
    """umap-learn divides by the rate, so 0 becomes one at which no sample is ever drawn."""
    return max(float(settings.negative_sample_rate), 1e-12)
