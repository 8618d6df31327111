"""No string, setting or stored index may crash or hang the process."""

import os
import subprocess
import sys

import faiss
import numpy as np
import pytest

from umap_ext import GeneralizedIndex
from umap_ext.neighbors.backends.base import Task
from umap_ext.neighbors.backends.faiss import child_process
from umap_ext.neighbors.backends.faiss.backend import FaissBackend

X = np.random.default_rng(0).normal(size=(300, 12)).astype(np.float32)
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
from umap_ext import GeneralizedIndex
X = np.random.default_rng(0).normal(size=(600, 12))
"""


def indexed(factory, X=X, **options):
    return GeneralizedIndex(X, 5, faiss_index_factory_str=factory, random_state=0, **options)


def output_of(script):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=True
    ).stdout


@pytest.mark.parametrize(
    ("factory", "options", "message"),
    [
        ("", {}, "must be a str"),
        (32, {}, "must be a str"),
        ("Flat\0", {}, "printable"),
        ("HNSW0", {}, "2 links"),
        ("IVF8_HNSW1,Flat", {}, "2 links"),
        ("IVF0,Flat", {}, "a list"),
        ("hnsw32", {}, "could not parse"),
        ("IVF8,PQ5", {}, "must divide the width"),
        ("PCA13,Flat", {}, "cannot output 13"),
        ("HNSW16,SQ8", {"metric": "manhattan"}, "cannot serve the manhattan metric"),
        ("PCA4,Flat", {"metric": "chebyshev"}, "cannot serve the chebyshev metric"),
        ("HNSW16", {"metric": "yule"}, "no metric 'yule'"),
        ("Flat", {"metric": "jensen_shannon"}, "not negative"),
        ("HNSW16", {"faiss_kwds": {"nprobe": 4, "ef": 2}}, "no ef, nprobe .* takes efConstruction, efSearch"),
        ("IVF8,Flat", {"faiss_kwds": {"k_factor_rf": 4}}, "no k_factor_rf"),
        ("NSG16", {"faiss_kwds": {"efSearch": 4}}, "no efSearch .* takes search_L"),
        *(
            ("HNSW16", {"faiss_kwds": {"efSearch": value}}, "efSearch.* whole number")
            for value in (0, -1, 2.5, 2**40, np.nan, "16", None, True)
        ),
    ],
)
def test_impossible_requests_name_their_cause(factory, options, message):
    with pytest.raises(ValueError, match=message):
        indexed(factory, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the child's memory")
@pytest.mark.parametrize("factory", ["Pad999999999,Flat", "HNSW99999999"])
def test_absurd_allocations_are_refused(factory):
    with pytest.raises(ValueError, match=r"too much memory|crashed"):
        indexed(factory)


def test_a_crash_stays_in_the_child():
    with pytest.raises(ValueError, match="cannot build the index 'PQ0'"):
        indexed("PQ0")


def test_a_child_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(child_process, "CLOCK_FACTOR", 1e-4)
    with pytest.raises(ValueError, match="stopped after"):
        indexed("NSG16")


def test_thread_count_is_restored_even_after_an_error():
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(5)
    try:
        indexed("HNSW8", n_jobs=2).backend.search(X, 3)
        with pytest.raises(ValueError, match="divide"):
            indexed("PQ5", n_jobs=2)
        assert faiss.omp_get_max_threads() == 5
    finally:
        faiss.omp_set_num_threads(before)


def load(index, /, **changes):
    state = index.backend.to_plain()["state"] | changes
    FaissBackend.from_plain({"state": state}, Task(index.space, 5, 0))


def test_loading_refuses_lists_in_another_file(tmp_path):
    index = faiss.index_factory(12, "IVF4,Flat")
    index.train(X)
    lists = faiss.OnDiskInvertedLists(4, index.code_size, str(tmp_path / "lists"))
    index.replace_invlists(lists)
    index.add(X)
    with pytest.raises(ValueError, match="another file"):
        load(indexed("IVF4,Flat"), index=faiss.serialize_index(index))


def test_loading_refuses_damage():
    index = indexed("HNSW8")
    data = faiss.serialize_index(index.backend.index)
    for change in ({"index": data[:-100]}, {"index": data[:0]}, {"count": 301}):
        with pytest.raises(ValueError, match="damaged"):
            load(index, **change)


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends itself a signal")
def test_lazy_import_fork_and_ctrl_c():
    script = """
import umap_ext.neighbors.backends.faiss.backend
print("faiss" in sys.modules)

def graphs():
    options = {"random_state": 0, "n_jobs": 2}
    indexes = [GeneralizedIndex(X, faiss_index_factory_str=s, **options) for s in ("HNSW8", "IVF8,SQ8")]
    return [index.neighbor_graph.indices for index in indexes]

before = graphs()
if not os.fork():
    signal.alarm(100)
    os._exit(not np.array_equal(graphs(), before))
print(os.wait()[1])

many = np.random.default_rng(0).normal(size=(100_000, 64))
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
started = time.process_time()
try:
    GeneralizedIndex(many, faiss_index_factory_str="HNSW32", faiss_kwds={"efConstruction": 200}, n_jobs=1)
except KeyboardInterrupt:
    print(time.process_time() - started < 5)
"""
    assert output_of(script).split() == ["False", "0", "True"]
