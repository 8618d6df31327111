"""Learned projections under the published protocol: the eight scores on unseen rows, and the fit time.

    python -m benchmarks.projections DATA_FOLDER --sets mnist --architectures t-sne untrained anchored nnp
    python -m benchmarks.projections DATA_FOLDER --architectures eh --device cuda
    python -m benchmarks.projections DATA_FOLDER --scaling

"t-sne" is the target itself, and "untrained" is "anchored" with n_epochs=0. A PAT takes minutes on a CPU.
"miss" is the median distance of an unseen row from its t-SNE position, as a share of the map's width.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.arguments import run
from benchmarks.projection_protocol import SIZES, Part, published_split
from benchmarks.projection_scaling import print_scaling
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import best_of_two, timed
from umap_ext import NeuralProjection, metrics
from umap_ext.metrics.projection import SCORE_INPUTS
from umap_ext.neural.neural_projection.parameters import PAT_VARIANTS
from umap_ext.neural.training import DivergenceError

ARCHITECTURES = ("t-sne", "untrained", "anchored", "nnp", *PAT_VARIANTS)


def make_model(architecture: str, options: argparse.Namespace) -> Any:
    epochs = 0 if architecture == "untrained" else options.epochs
    return NeuralProjection(
        "anchored" if architecture == "untrained" else architecture,
        scale="uniform",  # the protocol has scaled the columns
        n_epochs=epochs,
        device=options.device,
        random_state=options.seed,
    )


def measure(architecture: str, train: Part, test: Part, options: argparse.Namespace) -> list[Any]:
    """Return the eight scores, the miss, and the times to fit and to project."""
    positions, times = test.Y, ["", ""]
    if architecture != "t-sne":
        # Only the index has kernels to compile, so only the anchored forms are timed twice.
        clock: Any = best_of_two if architecture in ("anchored", "untrained") else timed
        try:
            model, fitting = clock(partial(make_model(architecture, options).fit, train.X, train.Y))
        except DivergenceError as error:
            return [str(error)]
        positions, projecting = clock(partial(model.transform, test.X))
        times = [duration(fitting), duration(projecting)]
    scores = metrics.projection_scores(test.X, positions, test.labels)
    miss = np.median(np.linalg.norm(positions - test.Y, axis=1)) / np.ptp(test.Y, axis=0).max()
    return [
        *(f"{scores[name]:.3f}" if name in scores else "" for name in SCORE_INPUTS),
        f"{miss:.2%}",
        *times,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds NAME.npz; public sets are downloaded into it")
    parser.add_argument("--sets", nargs="+", default=list(SIZES))
    parser.add_argument("--architectures", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES[:4])
    parser.add_argument("--targets", type=Path, help="keeps each set's t-SNE; by default the data folder")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, help="by default each architecture's own")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scaling", action="store_true", help="time against rows and width instead")
    parser.add_argument("--most-rows", type=int, default=1_000_000, help="to project, with --scaling")
    options = parser.parse_args()
    if options.scaling:
        named = [name for name in options.architectures if name not in ("t-sne", "untrained")]
        print_scaling({name: make_model(name, options) for name in named}, options.most_rows)
        return
    print_header(
        "set", "architecture", *(name.replace("_", " ") for name in SCORE_INPUTS), "miss", "fit", "project"
    )
    for name in options.sets:
        train, test = published_split(options.folder, name, options.targets or options.folder)
        for architecture in options.architectures:
            print_row(name, architecture, *measure(architecture, train, test, options))


if __name__ == "__main__":
    run(main)
