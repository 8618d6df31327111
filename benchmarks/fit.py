"""Time, peak memory, recall and map scores of a warm fit_transform, beside umap-learn's two pipelines.

python -m benchmarks.fit data
python -m benchmarks.fit data mnist fashion_mnist:75 --peers new --picture maps.png
python -m benchmarks.fit data fashion_mnist --stages
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.arguments import Case, default_cases, make_parser, run
from benchmarks.contenders import OURS, estimator, title
from benchmarks.datasets import Dataset, load
from benchmarks.memory import peak_memory
from benchmarks.quality import SCORES, TrueNeighbors, map_scores
from benchmarks.tables import SpeedUps, duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext import GeneralizedIndex, plot
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.extras import require
from umap_ext.runtime.progress import Stopwatch

CASES = (
    "fashion_mnist",
    "mnist",
    "shuttle",
    "20newsgroups_minilm",
    "trec_distilroberta",
    "coil20",
    "cifar10",
    "fashion_mnist:75",
    "20newsgroups_minilm:15:5",
)
STAGES = ("graph", "init", "layout")
WARM_UP_ROWS = 25_000  # enough for every contender to take its path for large data


class Fit(NamedTuple):
    seconds: float
    megabytes: float
    recall: float
    positions: Array


def measure_fit(contender: str, X: Rows, truth: TrueNeighbors, **options: Any) -> Fit:
    """Warm up, then fit twice. The second fit gives the memory, and the faster one the time."""

    def fit() -> tuple[Any, Array]:
        model = estimator(contender, **options)
        return model, model.fit_transform(X)

    estimator(contender, n_epochs=11, **options).fit(X[:WARM_UP_ROWS].copy())
    first = timed(fit)[1]
    ((model, positions), second), megabytes = peak_memory(lambda: timed(fit))
    # umap-learn keeps no neighbour lists for small data, where it compares all pairs.
    indices = model.index_.neighbor_graph[0] if contender == OURS else getattr(model, "_knn_indices", None)
    return Fit(min(first, second), megabytes, 1.0 if indices is None else truth.recall(indices), positions)


def compare_fits(
    folder: Path, cases: Sequence[Case], contenders: Sequence[str], picture: Path | None
) -> None:
    speed_ups, maps = SpeedUps(), []
    print_header("case", "contender", "time", "speed-up", "peak MB", "recall", *SCORES)
    for case in cases:
        data, seconds = load(folder, case.name), {}
        truth = TrueNeighbors(data, case.n_neighbors)
        for contender in contenders:
            fit = measure_fit(contender, data.X, truth, **_options(case, data))
            seconds[contender] = fit.seconds
            scores = map_scores(data, fit.positions)
            print_row(
                case,
                title(contender),
                duration(fit.seconds),
                speed_ups.cell(seconds),
                f"{fit.megabytes:.0f}",
                fit.recall,
                *(scores.get(name, "") for name in SCORES),
            )
            maps.append((f"{case}: {title(contender)}", fit.positions, data.y))
    speed_ups.print_summary()
    if picture and maps:
        draw_maps(maps, len(contenders), picture)


def compare_stages(folder: Path, cases: Sequence[Case], contenders: Sequence[str]) -> None:
    speed_ups = SpeedUps()
    print_header("case", "contender", "graph, start and layout", "speed-up")
    for case in cases:
        data, seconds = load(folder, case.name), {}
        neighbors = GeneralizedIndex(data.X, case.n_neighbors, data.metric, random_state=0).neighbor_graph
        options = {**_options(case, data), "precomputed_knn": tuple(neighbors)}
        for contender in contenders:
            seconds[contender] = min(_stage_seconds(contender, data.X, options) for _ in range(2))
            print_row(case, title(contender), duration(seconds[contender]), speed_ups.cell(seconds))
    speed_ups.print_summary()


def _stage_seconds(contender: str, X: Rows, options: dict[str, Any]) -> float:
    model = estimator(contender, **options)
    if contender == OURS:
        model.fit(X)
        return sum(model.times[stage] for stage in STAGES)
    from umap import umap_

    # Timing the whole fit would also charge umap-learn for checking and hashing its input.
    watch = Stopwatch()
    model._fit_embed_data = watch.stage("layout")(model._fit_embed_data)
    with mock.patch.object(umap_, "fuzzy_simplicial_set", watch.stage("graph")(umap_.fuzzy_simplicial_set)):
        model.fit(X)
    return watch.seconds["graph"] + watch.seconds["layout"]


def _options(case: Case, data: Dataset) -> dict[str, Any]:
    return {"n_neighbors": case.n_neighbors, "n_components": case.n_components, "metric": data.metric}


def draw_maps(maps: Sequence[tuple[str, Array, Array | None]], columns: int, path: Path) -> None:
    lines = -(-len(maps) // columns)
    figure = require("matplotlib.figure", "plot").Figure((5 * columns, 4.5 * lines), layout="constrained")
    for place, (name, positions, labels) in enumerate(maps, start=1):
        plot.embedding(positions, labels, ax=figure.add_subplot(lines, columns, place), title=name)
    figure.savefig(path)


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="*", type=Case.parse, help=Case.__doc__)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--picture", type=Path, help="draw the maps into this file")
    output.add_argument("--stages", action="store_true", help="time only what follows the neighbour search")
    args = parser.parse_args(argv)
    cases, contenders = args.cases or default_cases(args.folder, CASES), [*args.peers, OURS]
    if args.stages:
        compare_stages(args.folder, cases, contenders)
    else:
        compare_fits(args.folder, cases, contenders, args.picture)


if __name__ == "__main__":
    run(main)
