"""`python -m umap_ext.demo demo.png` maps scikit-learn's digits, which need no download."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

from sklearn.datasets import load_digits

from umap_ext import UMAP, plot
from umap_ext.runtime.extras import require


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m umap_ext.demo", description="Map handwritten digits.")
    parser.add_argument("picture", nargs="?", type=Path, default=Path("demo.png"), help="the file to write")
    picture = parser.parse_args(argv).picture
    try:
        figure = require("matplotlib.figure", "plot").Figure((7, 6), dpi=120, layout="constrained")
    except ImportError as error:
        parser.error(str(error))
    if not picture.parent.is_dir():
        parser.error(f"there is no folder {picture.parent}")
    if picture.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        parser.error(f"{picture.name} does not end in an image type, such as .png or .svg")

    X, digits = load_digits(return_X_y=True)
    print(f"Mapping {len(X):,} handwritten digits. The very first run also compiles.", flush=True)
    started = time.perf_counter()
    model = UMAP(random_state=0).fit(X)
    print(f"The first fit took {time.perf_counter() - started:.1f} s. A second one, with the code ready:\n")
    print(model.fit(X).report(digits))

    title = f"{len(X):,} handwritten digits, mapped in {model.times['total']:.2f} s"
    plot.embedding(model.embedding_, digits, ax=figure.subplots(), title=title)
    figure.savefig(picture)
    print(f"\nSaved {picture}")


if __name__ == "__main__":
    main()
