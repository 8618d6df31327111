"""How the time and peak memory of a fit grow with the number of rows, on synthetic clusters.

python -m benchmarks.scaling
python -m benchmarks.scaling 100000 300000 --peers new
"""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.arguments import make_parser, run
from benchmarks.contenders import OURS, title
from benchmarks.datasets import Dataset
from benchmarks.fit import measure_fit
from benchmarks.quality import TrueNeighbors
from benchmarks.tables import SpeedUps, duration, print_header, print_row
from umap_ext.runtime.arrays import Array

SIZES = (100_000, 1_000_000)
WIDTH, CLUSTERS, INTRINSIC_DIMENSION, NOISE = 128, 100, 12, 0.05
N_NEIGHBORS = 15
BLOCK = 1_000_000


def clustered_rows(count: int) -> Dataset:
    """Gaussian clusters of Zipf-distributed size, each near a subspace of its own that no `count` changes."""
    X, y = map(np.concatenate, zip(*clustered_blocks(count), strict=True))
    return Dataset(X, y, "euclidean")


def clustered_blocks(count: int) -> Iterator[tuple[Array, Array]]:
    """Yield those rows and their labels, a million at a time."""
    random, shares = np.random.default_rng(0), 1 / np.arange(1, CLUSTERS + 1)
    centers = random.normal(size=(CLUSTERS, WIDTH))
    bases = random.normal(size=(CLUSTERS, INTRINSIC_DIMENSION, WIDTH)) / np.sqrt(INTRINSIC_DIMENSION)
    for start in range(0, count, BLOCK):
        y = random.choice(CLUSTERS, min(BLOCK, count - start), p=shares / shares.sum())
        X = NOISE * random.standard_normal((len(y), WIDTH), np.float32)
        for cluster, (center, basis) in enumerate(zip(centers, bases, strict=True)):
            members = np.flatnonzero(y == cluster)
            X[members] += center + random.normal(size=(len(members), INTRINSIC_DIMENSION)) @ basis
        yield X, y


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, reads_data=False)
    parser.add_argument("sizes", nargs="*", type=int, default=SIZES, help="numbers of rows")
    parser.set_defaults(peers=[])
    args = parser.parse_args(argv)
    first: dict[str, float] = {}
    print_header("rows", "contender", "time", "growth", "speed-up", "input MB", "peak MB", "recall")
    for count in args.sizes:
        data, seconds = clustered_rows(count), {}
        truth = TrueNeighbors(data, N_NEIGHBORS)
        for contender in (*args.peers, OURS):
            fit = measure_fit(contender, data.X, truth, n_neighbors=N_NEIGHBORS)
            seconds[contender] = fit.seconds
            print_row(
                f"{count:,} x {WIDTH}",
                title(contender),
                duration(fit.seconds),
                f"{fit.seconds / first.setdefault(contender, fit.seconds):.1f}x",
                SpeedUps().cell(seconds),
                f"{data.dense.nbytes / 1e6:.0f}",
                f"{fit.megabytes:.0f}",
                fit.recall,
            )


if __name__ == "__main__":
    run(main)
