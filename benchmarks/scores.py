"""Time the exact projection scores beside ZADU's, then measure their memory on a whole set."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.arguments import make_parser, run
from benchmarks.datasets import load
from benchmarks.memory import peak_memory
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import best_of_two, timed
from umap_ext import UMAP, metrics
from umap_ext.runtime.arrays import Array

K = 7
SAMPLE_SIZE = 1000
ZADU_LOCAL, ZADU_GLOBAL = ("tnc", "lcmc", "nh"), ("dsc", "sn_stress", "pr")


def zadu_scores(X: Array, Y: Array, labels: Array) -> dict[str, float]:
    """Return the seven scores that ZADU defines as we do, converted where it reports another form."""
    from zadu.zadu import ZADU

    wanted = [
        {"id": name, "params": {"k": K} if name in ZADU_LOCAL else {}} for name in ZADU_LOCAL + ZADU_GLOBAL
    ]
    found = {name: value for part in ZADU(wanted, X).measure(Y, labels) for name, value in part.items()}
    found["true_neighbors"] = found.pop("lcmc") + K / (len(X) - 1)
    found["pearson_correlation"] = found.pop("pearson_r")
    found["scale_normalized_stress"] **= 2
    return found


def compare_with_zadu(X: Array, labels: Array) -> None:
    Y = UMAP(random_state=0).fit_transform(X)
    ours, our_seconds = best_of_two(lambda: metrics.projection_scores(X, Y, labels, K))
    theirs, their_seconds = best_of_two(lambda: zadu_scores(X, Y, labels), patience=30)
    print_header(f"{len(X):,} rows", "umap_ext", "ZADU")
    for name, value in ours.items():
        print_row(name, value, theirs.get(name, ""))
    print_row("time", duration(our_seconds), duration(their_seconds))
    print_row("speed-up", f"**{their_seconds / our_seconds:.1f}x**", "")


def measure_whole(X: Array, labels: Array) -> None:
    Y = UMAP(random_state=0).fit_transform(X)
    metrics.projection_scores(X[:100], Y[:100], labels[:100], K)  # compiles
    print_header(f"rows scored, of {len(X):,}", "time", "memory beyond the data", "trustworthiness")
    for size in (len(X), SAMPLE_SIZE):
        score = partial(metrics.projection_scores, X, Y, labels, K, sample_size=size)
        (scores, seconds), megabytes = peak_memory(partial(timed, score))
        trust = f"{scores['trustworthiness']:.4f} +/- {scores.errors['trustworthiness']:.4f}"
        print_row(f"{len(scores.rows):,}", duration(seconds), f"{megabytes:.0f} MB", trust)


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, peers=("zadu",))
    parser.add_argument("name", nargs="?", default="mnist", help="a dense set with labels")
    parser.add_argument("--rows", type=int, default=7000, help="drawn at random for the comparison")
    args = parser.parse_args(argv)
    data = load(args.folder, args.name)
    X, labels = data.dense, data.y
    if labels is None or data.metric != "euclidean":
        parser.error(f"{args.name} must have labels and Euclidean distance")
    if args.peers:
        drawn = np.random.default_rng(0).permutation(len(X))[: args.rows]
        compare_with_zadu(X[drawn], labels[drawn])
    measure_whole(X, labels)


if __name__ == "__main__":
    run(main)
