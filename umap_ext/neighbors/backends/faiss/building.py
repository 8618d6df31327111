"""Make, train and fill an index.

The last digits of Faiss's BLAS vary with its thread count, so whatever calls it runs on one thread.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from umap_ext.neighbors.backends.faiss.library import explained, faiss_threads, parts, transforms
from umap_ext.neighbors.backends.faiss.settings import check_names, settings_of
from umap_ext.neighbors.backends.faiss.strings import is_plain_graph, list_count, min_training_rows
from umap_ext.neighbors.tuning import IVF_ITERATIONS, PQ_ITERATIONS, TRAINING_ROWS, TRAINING_ROWS_PER_LIST
from umap_ext.runtime.arrays import Floats

MAX_ITERATIONS = 1000  # of k-means, whatever the user asks for
EXACT_NSG_ROWS = 100_000  # NSG starts from an exact graph up to here, and from NN-descent above
CHUNK_ROWS = 8192  # rows are added in chunks, between which Ctrl-C is seen


@dataclass(frozen=True)
class IndexSpec:
    """All that decides an index, besides its rows."""

    factory: str  # as the user wrote it
    string: str  # as fitted to the rows
    metric: str
    power: float
    given: dict[str, float]
    ef_construction: int  # unless given
    seed: int

    @property
    def failure(self) -> str:
        return f"Faiss cannot build the index {self.factory!r}"

    def failure_on(self, rows: Floats) -> str:
        return f"{self.failure} for rows of width {rows.shape[1]}"


def build(spec: IndexSpec, rows: Floats, threads: int, at_once: bool = False) -> Any:
    """Return a full index. `at_once` is for kinds that may refuse a second `add`."""
    with faiss_threads(1), explained(spec.failure_on(rows)):
        index = empty(spec, *rows.shape)
        if not index.is_trained:
            train(index, spec, training_rows(spec, rows))
        if at_once and not is_plain_graph(_last_stage(spec.string)):
            index.add(rows)
        else:
            add(index, spec.string, rows, spec.seed, threads)
    return index


def add(index: Any, string: str, rows: Floats, seed: int, threads: int) -> None:
    """Add rows in chunks whose bounds depend on nothing but the rows."""
    import faiss

    steps, target = [], index
    if is_plain_graph(_last_stage(string)):
        steps = transforms(index)
        target = faiss.downcast_index(index.index) if steps else index
        target.hnsw.rng = faiss.RandomGenerator(seed + index.ntotal)  # a stored index has lost its own
    else:
        threads = 1
    size = chunk_size(rows)
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        with faiss_threads(1):
            for step in steps:
                chunk = step.apply(chunk)
        with faiss_threads(threads):
            target.add(chunk)
    index.ntotal = target.ntotal


def chunk_size(rows: Floats) -> int:
    return min(max(2**22 // rows.shape[1], 1), CHUNK_ROWS)


def padded(rows: Floats, count: int, seed: int) -> Floats:
    """Repeat rows up to `count`, so that row `i` stands for row `i % len(rows)`. No two are equal."""
    if len(rows) >= count:
        return rows
    copies = rows[np.arange(len(rows), count) % len(rows)]
    noise = np.random.default_rng(seed).random(copies.shape, np.float32)
    return np.vstack([rows, copies + (np.abs(copies) + 1) * noise / 256])


def _last_stage(string: str) -> str:
    return re.sub(r"^((Pad|PCA|OPQ)\w+,)+", "", string)


def empty(spec: IndexSpec, count: int, width: int) -> Any:
    """Return an untrained index that is set up for `count` rows."""
    import faiss

    metric = getattr(faiss, f"METRIC_{spec.metric}")
    index = faiss.index_factory(width, spec.string, metric)
    if index.metric_type != metric:
        raise RuntimeError(f"it has no {spec.metric} metric")
    check_names(index, spec.factory, spec.given)
    for prefix, part in parts(index):
        part.metric_arg = spec.power
        if isinstance(part, faiss.IndexNSG):
            size = list_count(spec.string) if prefix else count
            part.build_type, part.GK = chr(size > EXACT_NSG_ROWS), min(part.GK, size - 1)
            # Its searches draw this many different rows, and never end if there are fewer.
            part.nsg.L, part.nsg.search_L = min(part.nsg.L, size), min(part.nsg.search_L, size)
    for setting in settings_of(index):
        if setting.kind == "efConstruction":
            usual = max(spec.ef_construction, 40) if setting.prefix else spec.ef_construction
            setting.set(min(spec.given.get(setting.name, usual), max(count, 2**16)))
        elif setting.kind == "niter":
            setting.set(min(spec.given.get(setting.name, IVF_ITERATIONS), MAX_ITERATIONS))
    return index


def train(index: Any, spec: IndexSpec, rows: Floats) -> None:
    """Train briefly, since candidates are re-ranked, and without warnings about small samples."""
    import faiss

    def set_up_kmeans(clustering: Any) -> None:
        clustering.min_points_per_centroid, clustering.seed = 1, spec.seed % 2**31

    def set_up_pq(quantizer: Any) -> None:
        set_up_kmeans(quantizer.cp)
        quantizer.cp.niter = PQ_ITERATIONS
        quantizer.cp.max_points_per_centroid = int(np.clip(4096 // quantizer.ksub, 8, 128))

    borrowed = []  # OPQ does not own the quantizer that it is given
    for _, part in parts(index):
        if hasattr(part, "cp"):
            set_up_kmeans(part.cp)
        for name in ("pq", "refine_pq"):
            if hasattr(part, name):
                set_up_pq(getattr(part, name))
        if hasattr(part, "do_polysemous_training") and not spec.given.get("ht"):
            part.do_polysemous_training = False  # slow, and only `ht` uses it
        for step in transforms(part):
            if isinstance(step, faiss.OPQMatrix):
                step.pq = quantizer = faiss.ProductQuantizer(step.d_out, step.M, 8)
                set_up_pq(quantizer)
                step.niter, step.niter_pq_0, step.niter_pq = PQ_ITERATIONS, PQ_ITERATIONS, 2
                borrowed.append((step, quantizer))
            elif isinstance(step, faiss.PCAMatrix):
                step.epsilon = 1e-6  # whitening divides by each variance, and some are 0
    index.train(rows)
    for step, _ in borrowed:
        step.pq = None


def training_rows(spec: IndexSpec, rows: Floats) -> Floats:
    """Return a sample of many rows, or few rows padded to as many as training needs."""
    fewest = min_training_rows(spec.string, rows.shape[1])
    wanted = max(fewest, TRAINING_ROWS, TRAINING_ROWS_PER_LIST * list_count(spec.string))
    if len(rows) > wanted:
        rows = rows[np.sort(np.random.default_rng(spec.seed).choice(len(rows), wanted, replace=False))]
    if spec.metric == "NaNEuclidean":  # k-means refuses NaN
        rows = np.where(np.isnan(rows), np.nansum(rows, 0) / np.maximum((rows == rows).sum(0), 1), rows)
    return padded(rows, fewest, spec.seed)
