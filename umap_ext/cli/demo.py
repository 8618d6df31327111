"""The `demo` command."""

import time
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from sklearn.datasets import load_digits

from umap_ext import UMAP
from umap_ext.cli import results
from umap_ext.cli.options import Outputs
from umap_ext.cli.terminal import say, working


def embed_digits(outputs: Outputs) -> None:
    if not any(outputs.by_flag().values()):
        outputs = replace(outputs, plot=Path("demo.png"))
    results.check(outputs, [])
    results.check_copy(outputs, None)
    X, digits = load_digits(return_X_y=True)
    say(f"Mapping {len(X):,} handwritten digits. The very first run also compiles.")
    started = time.perf_counter()
    with working("Fitting"):
        model = UMAP(random_state=0).fit(X)
    say(f"The first fit took {time.perf_counter() - started:.1f} s. A second one, with the code ready:")
    with working("Fitting and scoring"):
        report = model.fit(X).report(digits)
    print(f"\n{report}\n")
    title = f"{len(X):,} handwritten digits, mapped in {model.times['total']:.2f} s"
    results.write(
        outputs, model.embedding_, results.Annotations(title, {"digit": pa.array(digits)}, labels=digits)
    )
