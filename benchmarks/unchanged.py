"""Show that a change to the code changed no result: record seeded results before it, and compare after.

python -m benchmarks.unchanged record before.json
python -m benchmarks.unchanged compare before.json labels faiss

Further arguments choose the cases whose names hold one of them. Results differ between processors, so both
runs belong on one machine.
"""

import argparse
import hashlib
import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs

import umap_ext
from umap_ext import UMAP, GeneralizedIndex

type Results = Iterator[tuple[str, Any]]

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y, NEW = DIGITS[:900].astype(np.float32), LABELS[:900], DIGITS[850:1000].astype(np.float32)
SOME = np.where(np.arange(len(Y)) % 5 == 0, Y, -1)
REPEATED = np.vstack([X[:600], X[:300]])
SPARSE = sparse.random(900, 2000, 0.01, "csr", np.float32, rng=0)
MANY, WIDE = (make_blobs(*shape, centers=30, random_state=0)[0] for shape in ((30_000, 48), (6_000, 500)))
METRICS = ("cosine", "manhattan", "correlation", "hellinger", "chebyshev", "canberra", "jaccard", "hamming")


def of_map(options: dict[str, Any], rows: Any = X, y: Any = None, new: Any = NEW) -> Results:
    model = UMAP(random_state=0, **options).fit(rows, y)
    yield "graph", model.graph_
    yield "transform", model.transform(new)
    yield "novelty", model.novelty(new)
    if hasattr(model, "embedding_"):
        yield "map", model.embedding_
        yield "radii", getattr(model, "rad_emb_", 0)
        yield "snapshots", getattr(model, "embedding_list_", 0)
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/map.umap")
        yield "loaded", umap_ext.load(f"{folder}/map.umap").transform(new)
    if options.get("metric") != "precomputed" and hasattr(model, "embedding_"):
        yield "inverse", model.inverse_transform(model.embedding_[:20] + 0.1)
        yield "update", model.update(new).embedding_


def of_rows_on_disk() -> Results:
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/rows.npy", large := np.tile(MANY.astype(np.float32), 16))
        yield from of_map({}, umap_ext.scale.open_rows(f"{folder}/rows.npy"), new=large[:200] + 1)


def of_index(options: dict[str, Any], rows: Any) -> Results:
    index = GeneralizedIndex(rows[:-100], random_state=0, **options)
    yield "graph", index.neighbor_graph
    yield "query", index.query(rows[-150:])
    yield "update", index.update(rows[-100:]).neighbor_graph


def of_given_neighbors() -> Results:
    yield from of_map({"precomputed_knn": GeneralizedIndex(REPEATED).neighbor_graph}, REPEATED)


def of_operators() -> Results:
    one, other = (UMAP(random_state=0).fit(half) for half in (REPEATED[:, :32], X[:, 32:]))
    for name, model in {"*": one * other, "+": one + other, "-": one - other}.items():
        yield name, model.embedding_


def of_slices() -> Results:
    shared = {row + 100: row for row in range(200)}
    model = umap_ext.AlignedUMAP(random_state=0, n_epochs=20).fit([X[:300], X[100:400]], relations=[shared])
    yield "maps", list(model.embeddings_)
    model.update(X[200:500], relations=shared)
    yield "update", list(model.embeddings_)


def of_parametric(encoder: str, y: Any) -> Results:
    model = umap_ext.ParametricUMAP(encoder, n_warm_steps=20, n_steps=10, random_state=0, n_jobs=1).fit(X, y)
    yield "transform", model.transform(NEW)
    yield "partial_fit", model.partial_fit(NEW).embedding_


def of_projection(method: str) -> Results:
    model = umap_ext.NeuralProjection(method, n_epochs=3, random_state=0, n_jobs=1).fit(X[:400])
    yield "transform", model.transform(NEW)


def of_scores() -> Results:
    model = UMAP(random_state=0).fit(X, SOME)
    yield "scores", list(dict(umap_ext.metrics.projection_scores(X, model.embedding_, labels=Y)).values())


CASES: dict[str, Callable[[], Results]] = {
    "dense": partial(of_map, {}),
    "dense, many": partial(of_map, {}, MANY, new=MANY[:200] + 1),
    "dense, wide": partial(of_map, {"metric": "cosine", "n_components": 5}, WIDE, new=WIDE[:200] + 1),
    "on disk": of_rows_on_disk,
    "repeats": partial(of_map, {"n_epochs": [10, 50]}, REPEATED),
    "unique": partial(of_map, {"unique": True, "init": "pca"}, REPEATED),
    "graph only": partial(of_map, {"transform_mode": "graph", "set_op_mix_ratio": 0.5}, REPEATED),
    "given start": partial(of_map, {"init": REPEATED[:, 20:22], "min_dist": 0.5}, REPEATED),
    "spectral start": partial(of_map, {"init": "spectral", "local_connectivity": 2}),
    "sparse": partial(of_map, {"metric": "cosine"}, SPARSE[:800], new=SPARSE[750:]),
    "precomputed": partial(of_map, {"metric": "precomputed"}, cdist(X, X), new=cdist(NEW, X)),
    "given neighbours": of_given_neighbors,
    "labels": partial(of_map, {}, X, Y),
    "labels, some": partial(of_map, {}, X, SOME),
    "labels, repeats": partial(of_map, {"target_weight": 0.9}, REPEATED, np.r_[SOME[:600], SOME[:300]]),
    "targets": partial(of_map, {"target_metric": "l2"}, X, X[:, 20:30].sum(axis=1)),
    "densmap": partial(of_map, {"densmap": True, "output_dens": True}),
    "sphere": partial(of_map, {"output_metric": "haversine"}, X[:300]),
    "upstream layout": partial(of_map, {"compatibility_layout": True, "n_epochs": 20}, X[:300]),
    "upstream hubs": partial(of_map, {"umato": True, "n_epochs": 20}, X[:300]),
    "aligned": of_slices,
    "operators": of_operators,
    "scores": of_scores,
    "index partition": partial(of_index, {"nearest_neighbor_backend": "partition"}, WIDE),
    "index pynndescent": partial(of_index, {"use_pynndescent": True, "n_jobs": 1}, X),
    "index faiss hnsw": partial(of_index, {"faiss_index_factory_str": "HNSW16", "n_jobs": 1}, DIGITS),
    "index faiss ivf": partial(of_index, {"faiss_index_factory_str": "IVF16,PQ16x4fs"}, DIGITS),
    **{f"metric {name}": partial(of_index, {"metric": name}, X) for name in METRICS},
    **{f"metric {name}, sparse": partial(of_index, {"metric": name}, SPARSE) for name in METRICS},
    **{f"network {name}": partial(of_parametric, name, None) for name in ("rnn_attention", "transformer")},
    "network mlp": partial(of_parametric, "mlp", None),
    "network mlp, labels": partial(of_parametric, "mlp", SOME),
    **{f"network {name}": partial(of_projection, name) for name in ("anchored", "nnp", "eh")},
}


def digest(result: Any) -> str:
    parts = (result.data, result.indices, result.indptr.astype(int)) if hasattr(result, "nnz") else (result,)
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=("record", "compare"))
    parser.add_argument("file", type=Path)
    parser.add_argument("cases", nargs="*", default=[""])
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        found = {
            f"{case}: {name}": digest(result)
            for case, results in CASES.items()
            if any(part in case for part in arguments.cases)
            for name, result in results()
        }
    if arguments.action == "record":
        arguments.file.write_text(json.dumps(found, indent=1))
        return
    recorded = json.loads(arguments.file.read_text())
    changed = [name for name in found if found[name] != recorded.get(name)]
    print(*changed, f"{len(changed)} of {len(found)} results changed", sep="\n")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
