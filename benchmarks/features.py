"""transform, inverse_transform, update, stored models and other kinds of fit, beside umap-learn.

    python -m benchmarks.features data --peers new
    python -m benchmarks.features data transform update --dense fashion_mnist

The model is fitted on 20,000 rows of the dense set, and 10,000 others serve as new rows.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.arguments import make_parser, run
from benchmarks.contenders import OURS, estimator, title
from benchmarks.datasets import Dataset, available, load, split
from benchmarks.quality import map_scores
from benchmarks.tables import SpeedUps, duration, print_header, print_row
from benchmarks.timing import best_of_two, in_fresh_process, timed
from umap_ext.runtime.arrays import Array

SINGLE_ROWS = 51
INVERTED_POINTS = 100  # few, since umap-learn takes long over each
FIRST_TRANSFORM = """
import sys, time
clock = [time.perf_counter()]
import numpy, umap_ext
umap_ext.UMAP, umap_ext.load
clock.append(time.perf_counter())
model, rows = umap_ext.load(sys.argv[1]), numpy.load(sys.argv[2])
clock.append(time.perf_counter())
model.transform(rows)
print(*numpy.diff([*clock, time.perf_counter()]))
"""

Outcome = tuple[float, str]  # seconds, and a note on the result


@dataclass
class Bench:
    """One contender's tasks, which share a fitted model."""

    contender: str
    fitted: Dataset
    unseen: Dataset
    load_sparse: Callable[[], Dataset]

    def fit(self, data: Dataset, y: Array | None = None) -> Any:
        return estimator(self.contender, metric=data.metric).fit(data.X, y)

    @cached_property
    def model(self) -> Any:
        return self.fit(self.fitted)

    def transform(self) -> Outcome:
        positions, seconds = best_of_two(partial(self.model.transform, self.unseen.X))
        return seconds, _scores(self.unseen, positions)

    def one_row(self) -> Outcome:
        rows = self.unseen.X[:SINGLE_ROWS, None]
        times = [timed(partial(self.model.transform, row))[1] for row in rows]
        return median(times), f"median of {len(times)} calls"

    def after_load(self) -> Outcome:
        self.model.transform(self.unseen.X)  # fills the compiled cache
        with tempfile.TemporaryDirectory() as folder:
            model, rows = Path(folder, "model"), Path(folder, "rows.npy")
            self.model.save(model)
            np.save(rows, self.unseen.X)
            importing, loading, seconds = map(float, in_fresh_process(FIRST_TRANSFORM, model, rows).split())
        return (
            seconds,
            f"in a fresh process, after import ({duration(importing)}) and load ({duration(loading)})",
        )

    def supervised(self) -> Outcome:
        return self._timed_fit(self.fitted, self.fitted.y)

    def sparse(self) -> Outcome:
        return self._timed_fit(self.load_sparse())

    def manhattan(self) -> Outcome:
        return self._timed_fit(self.fitted._replace(metric="manhattan"))

    def _timed_fit(self, data: Dataset, y: Array | None = None) -> Outcome:
        model, seconds = best_of_two(partial(self.fit, data, y))
        return seconds, _scores(data, model.embedding_)

    def update(self) -> Outcome:
        times = []
        for _ in range(2):
            model = self.fit(self.fitted)
            times.append(timed(partial(model.update, self.unseen.X))[1])
        old, new = self.fitted, self.unseen
        y = None if old.y is None or new.y is None else np.concatenate([old.y, new.y])
        return min(times), _scores(Dataset(np.vstack([old.X, new.X]), y, old.metric), model.embedding_)

    def inverse_transform(self) -> Outcome:
        rows = self.unseen.X[:INVERTED_POINTS]
        guesses, seconds = best_of_two(partial(self.model.inverse_transform, self.model.transform(rows)))
        return seconds, f"RMS error {np.sqrt(np.mean((guesses - rows) ** 2)):.4g} over {len(rows)} points"


TASKS = {
    task.__name__: task
    for task in (
        Bench.transform,
        Bench.one_row,
        Bench.after_load,
        Bench.supervised,
        Bench.sparse,
        Bench.manhattan,
        Bench.update,
        Bench.inverse_transform,
    )
}


def _scores(data: Dataset, positions: Array) -> str:
    scores = map_scores(data, positions, sample_size=None)
    return ", ".join(f"{name} {score:.4f}" for name, score in scores.items())


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--dense", default="mnist")
    parser.add_argument("--sparse", default="pbmc_facs")
    args = parser.parse_args(argv)
    if unknown := sorted(set(args.tasks) - set(TASKS)):
        parser.error(f"unknown tasks {unknown}; choose from {list(TASKS)}")
    tasks = args.tasks or [task for task in TASKS if task != "sparse" or available(args.folder, args.sparse)]
    (fitted, unseen) = split(load(args.folder, args.dense))
    load_sparse = partial(load, args.folder, args.sparse)
    benches = [Bench(contender, fitted, unseen, load_sparse) for contender in (*args.peers, OURS)]
    print(f"{Path(args.dense).stem}: {len(fitted.X):,} fitted rows and {len(unseen.X):,} new ones.")
    print_header("task", "contender", "time", "speed-up", "result")
    for task in tasks:
        seconds = {}
        for bench in benches[-1:] if task == "after_load" else benches:  # umap-learn has no load
            seconds[bench.contender], note = TASKS[task](bench)
            time = duration(seconds[bench.contender])
            print_row(task, title(bench.contender), time, SpeedUps().cell(seconds), note)


if __name__ == "__main__":
    run(main)
