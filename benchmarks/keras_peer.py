"""Time umap-learn's Keras model. `benchmarks.parametric` runs this in an environment with TensorFlow.

Usage: keras_peer.py CASE.npz RESULT.npz
"""

import statistics
import sys
import time
import timeit

import numpy as np
from umap import UMAP
from umap.parametric_umap import ParametricUMAP


def main(case_path: str, result_path: str) -> None:
    case = np.load(case_path)
    X, new, y = case["X"], case["new"], case.get("y")
    options = {"metric": str(case["metric"]), "n_components": int(case["n_components"])}
    # The graph's code is compiled before the clock starts.
    UMAP(transform_mode="graph", **options).fit(X[:5000], None if y is None else y[:5000])
    print(f"Keras is fitting {len(X):,} rows", file=sys.stderr, flush=True)
    start = time.perf_counter()
    model = ParametricUMAP(keras_fit_kwargs={"verbose": 0}, **options).fit(X, y)
    fit = time.perf_counter() - start
    one_row = statistics.median(timeit.repeat(lambda: model.transform(new[:1]), number=1, repeat=31))
    np.savez(result_path, fit=fit, one_row=one_row, placed=model.transform(new))


if __name__ == "__main__":
    main(*sys.argv[1:])
