import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tests.samples import BACKENDS, blobs
from umap_ext import UMAP
from umap_ext.runtime.threads import for_blocks, thread_count, use_threads


def test_blocks_cover_the_range_in_order():
    with use_threads(3):
        assert for_blocks(lambda start, stop: (start, stop), 10, 4) == [(0, 4), (4, 8), (8, 10)]


def test_every_thread_takes_part():
    everyone = threading.Barrier(4, timeout=60)
    with use_threads(4):
        assert sorted(for_blocks(lambda *_: everyone.wait(), 4, 1)) == [0, 1, 2, 3]


def test_an_error_in_a_block_reaches_the_caller():
    with use_threads(3), pytest.raises(ZeroDivisionError):
        for_blocks(lambda start, _: 1 / (start - 7), 100, 1)


def test_negative_n_jobs_counts_back_from_all_cores():
    cores = thread_count()
    with use_threads(-2):
        assert thread_count() == max(cores - 1, 1)
    assert thread_count() == cores


def test_fits_on_several_threads_agree_and_leave_blas_as_it_was():
    X = blobs(3000)[0]
    alone = UMAP(random_state=0).fit_transform(X)
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for positions in pool.map(lambda _: UMAP(random_state=0).fit_transform(X), range(3)):
            np.testing.assert_array_equal(positions, alone)
    assert threadpool_info() == before


def fit_small(name):
    try:
        return UMAP(random_state=0, **BACKENDS[name]).fit_transform(blobs(1200)[0])
    except RuntimeError as error:
        return str(error)


@pytest.mark.parametrize("name", BACKENDS)
def test_fit_fork_fit_works_or_names_the_cause(name):
    before = fit_small(name)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        after = pool.apply_async(fit_small, (name,)).get(timeout=120)
    if name == "pynndescent" and isinstance(after, str):
        assert "forked" in after
    else:
        np.testing.assert_array_equal(after, before)


ENDLESS = """
import numpy as np, umap_ext
X = np.random.default_rng(0).random((5000, 5))
umap_ext.UMAP(n_epochs=10**7, verbose=True, tqdm_kwds={"bar_format": "epoch {n}\\n"}).fit(X)
"""


def test_ctrl_c_stops_a_long_layout():
    def restore_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [sys.executable, "-c", ENDLESS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_ctrl_c) as fit:
        try:
            next(line for line in fit.stderr if line.startswith("epoch") and int(line.split()[1]))
            fit.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in fit.communicate(timeout=60)[1]
        finally:
            fit.kill()


LATE = """
import sys, threading
import numpy as np, umap_ext

def work():
    threading.main_thread().join()
    model = umap_ext.UMAP(random_state=0, n_jobs=2).fit(X := np.load(sys.argv[1]))
    model.save(sys.argv[2])
    np.save(sys.argv[3], umap_ext.load(sys.argv[2]).transform(X + 0.01))

threading.Thread(target=work).start()
"""


def test_a_thread_fits_saves_and_loads_after_the_main_thread_has_returned(tmp_path):
    rows, model, placed = (tmp_path / name for name in ("rows.npy", "model", "placed.npy"))
    np.save(rows, X := blobs(3000)[0])
    run = subprocess.run([sys.executable, "-c", LATE, rows, model, placed], capture_output=True, timeout=300)
    assert placed.exists(), run.stderr.decode()
    np.testing.assert_array_equal(np.load(placed), UMAP(random_state=0).fit(X).transform(X + 0.01))
