"""Every public feature at two sizes and three output dimensions, beside the fastest peer that has it.

    python -m benchmarks.features
    python -m benchmarks.features densmap metric:jaccard encoder --rows 5000

The rows are patches of photographs (192 columns) and, if sparse, TF-IDF rows of source code. Half as many
again serve as new rows. Trustworthiness is that of the larger map, the peer's and then ours.
"""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.arguments import make_parser, run
from benchmarks.contenders import NEW, OURS, title
from benchmarks.feature_tasks import TASKS, Bench, Map, Task
from benchmarks.quality import SCORE_NEIGHBORS
from benchmarks.tables import SpeedUps, duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext import metrics

DIMENSIONS = (2, 5, 50)
GROWTH = 10
ENOUGH = 1.0  # seconds, after which a task is not repeated
SCORED_ROWS = 500


class Outcome(NamedTuple):
    seconds: float
    result: Any


def measure(task: Task, bench: Bench, warm: bool) -> Outcome | None:
    """Return the best time. Unless the task is `warm`, its first run may compile, so a second follows."""
    times: list[float] = []
    while len(times) < 4 and (len(times) < 2 - warm or sum(times[not warm :]) < ENOUGH):
        if (call := task.prepare(bench)) is None:
            return None
        result, seconds = timed(call)
        times.append(seconds)
    return Outcome(min(times), result)


def trustworthiness(result: Any) -> str:
    if not isinstance(result, Map):
        return ""
    if not np.isfinite(result.positions).all():
        return "not finite"
    (X, _, metric), name = result.data, "trustworthiness"
    options: Any = {"metric": metric, "only": [name], "sample_size": SCORED_ROWS}
    return f"{metrics.projection_scores(X, result.positions, k=SCORE_NEIGHBORS, **options)[name]:.3f}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, reads_data=False)
    parser.add_argument("tasks", nargs="*", help=f"any of {', '.join(TASKS)}, or the part before a colon")
    parser.add_argument("--rows", type=int, default=2000, help="the smaller size")
    parser.add_argument("--dims", type=int, nargs="+", default=DIMENSIONS)
    parser.set_defaults(peers=[NEW])
    args = parser.parse_args(argv)
    if unknown := set(args.tasks) - {*TASKS, *(name.partition(":")[0] for name in TASKS)}:
        parser.error(f"unknown tasks {sorted(unknown)}; choose from {list(TASKS)}")
    names = [name for name in TASKS if not args.tasks or {name, name.partition(":")[0]} & set(args.tasks)]
    sizes, speed_ups = (args.rows, GROWTH * args.rows), SpeedUps()
    columns = [column for size in sizes for column in (f"{size:,} rows: peer", "ours", "speed-up")]
    print_header("task", "dimensions", "peer", *columns, "our growth", "trustworthiness")
    with tempfile.TemporaryDirectory() as folder:
        bench_of = cache(lambda contender, size, dims: Bench(contender, size, dims, Path(folder)))
        for name, task in ((name, TASKS[name]) for name in names):
            for dims in args.dims if task.by_dimension else args.dims[:1]:
                cells, ours, peer = [], [], None
                for size in sizes:
                    found = {}
                    for contender in (*args.peers, OURS):
                        # Large data is searched by other code, which the small size leaves cold.
                        warm = size > args.rows and (dims != args.dims[0] or task.long)
                        if outcome := measure(task, bench_of(contender, size, dims), warm):
                            found[contender] = outcome
                    seconds = {contender: outcome.seconds for contender, outcome in found.items()}
                    peer = min(set(found) - {OURS}, key=seconds.__getitem__, default=None)
                    ours.append(seconds[OURS])
                    cells += [
                        duration(seconds[peer]) if peer else "",
                        duration(ours[-1]),
                        speed_ups.cell(seconds),
                    ]
                scores = [trustworthiness(found[one].result) for one in (peer, OURS) if one]
                shown = "" if peer is None else task.peer or title(peer)
                print_row(
                    name, dims, shown, *cells, f"{ours[1] / ours[0]:.1f}x", " / ".join(filter(None, scores))
                )
    speed_ups.print_summary()


if __name__ == "__main__":
    run(main)
