import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from tests.samples import blobs
from umap_ext import UMAP
from umap_ext.runtime.threads import run_together, serial_blas, use_threads


def limits():
    """Those of numpy's and scipy's BLAS. Faiss may load its own at any time."""
    blas = ThreadpoolController().select(user_api="blas")
    return {library["num_threads"] for library in blas.info() if "faiss" not in library["filepath"]}


@pytest.fixture
def other():
    """Run a function on a second thread that stays alive, while BLAS has two threads."""
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        yield lambda work: pool.submit(work).result()


def test_a_seed_gives_one_map_whichever_thread_fits(other):
    X = blobs(2000, 784)[0]

    def fit():
        return UMAP(random_state=0, n_epochs=10).fit_transform(X)

    first = fit()
    np.testing.assert_array_equal(other(fit), first)
    np.testing.assert_array_equal(fit(), first)


def test_the_limit_holds_until_the_last_thread_leaves(other):
    other(serial_blas.__enter__)
    assert other(limits) == {1}
    with serial_blas:
        other(serial_blas.__exit__)
        assert limits() == {1}
    assert limits() == other(limits) == {2}


def test_another_thread_can_set_limits_afterwards_but_not_meanwhile(other):
    def limits_under(count):
        with threadpool_limits(count):
            return limits()

    with serial_blas:
        assert other(lambda: limits_under(2)) == {1}
    assert other(lambda: limits_under(1)) == {1}


def test_a_limit_for_each_thread_reaches_the_pool(monkeypatch):
    class LikeMkl(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library, seen, both = LikeMkl(), [], threading.Barrier(2, timeout=60)
    monkeypatch.setattr(serial_blas, "libraries", ([], [library]))

    def note():
        both.wait()
        seen.append(library.num_threads)

    with use_threads(2), serial_blas:
        run_together(note, 2)
    assert (seen, library.num_threads) == ([1, 1], 4)
