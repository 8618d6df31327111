"""The neighbour graph, beside PyNNDescent, rinnd (if installed) and Faiss tuned to our measured recall.

    python -m benchmarks.neighbors data
    python -m benchmarks.neighbors data mnist:75 --peers pynndescent faiss --every-trial

A peer's row shows its fastest setting that reaches our recall within 0.005. If none did before its
ladder was cut, the row shows the best recall seen. Faiss times well above the best peer's are projected.
"""

import math
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from benchmarks.arguments import Case, default_cases, make_parser, run
from benchmarks.contenders import OURS
from benchmarks.datasets import Dataset, load
from benchmarks.quality import TrueNeighbors
from benchmarks.searchers import CUT_MARGIN, SEARCHERS, Goal, Trial
from benchmarks.tables import SpeedUps, duration, print_header, print_row
from benchmarks.timing import best_of_two
from umap_ext import GeneralizedIndex
from umap_ext.runtime.arrays import Array

SETS = ("mnist", "fashion_mnist", "20newsgroups_minilm", "shuttle", "cifar10", "word_vectors")
CASES = tuple(f"{name}:{k}" for name in SETS for k in (15, 75))
RECALL_TOLERANCE = 0.005


def our_trial(data: Dataset, truth: TrueNeighbors) -> Trial:
    def search() -> tuple[str, Array]:
        index = GeneralizedIndex(data.X, truth.k, data.metric, random_state=0)
        return index.backend.name, index.neighbor_graph.indices

    (backend, indices), seconds = best_of_two(search)
    return Trial(f"auto: {backend}", seconds, truth.recall(indices))


def compare(case: Case, data: Dataset, peers: Sequence[str], speed_ups: SpeedUps, every_trial: bool) -> None:
    truth = TrueNeighbors(data, case.n_neighbors)
    ours = our_trial(data, truth)
    goal = Goal(data, truth, ours.recall - RECALL_TOLERANCE)
    seconds: dict[str, float] = {}

    def show(contender: str, trial: Trial, verdict: str) -> None:
        recall = "" if math.isnan(trial.recall) else trial.recall
        print_row(case, contender, trial.setting, duration(trial.seconds), recall, verdict)

    def verdict(trial: Trial) -> str:
        return "" if trial.recall >= goal.recall else "cut short of our recall"

    def merit(trial: Trial) -> tuple[float, float]:
        return 0.0 if math.isnan(trial.recall) else min(trial.recall, goal.recall), -trial.seconds

    for peer in peers:
        trials = []
        for trial in SEARCHERS[peer](goal, lambda: min(seconds.values(), default=math.inf)):
            trials.append(trial)
            if trial.recall >= goal.recall:
                seconds[peer] = min(trial.seconds, seconds.get(peer, math.inf))
            if every_trial:
                show(peer, trial, verdict(trial))
        if not every_trial:
            best = max(trials, key=merit)
            # Dearer settings were cut short, so one that ran to the end may not be the peer's fastest.
            outrun = best.seconds > CUT_MARGIN * min(seconds.values(), default=math.inf)
            if peer == "faiss" and outrun:
                print_row(case, peer, "", "", "", f"every setting over {CUT_MARGIN}x the fastest peer's time")
            else:
                show(peer, best, verdict(best))
    show(OURS, ours, speed_ups.cell({**seconds, OURS: ours.seconds}))


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, peers=tuple(SEARCHERS))
    parser.add_argument("cases", nargs="*", type=Case.parse, help="NAME[:N_NEIGHBORS]")
    parser.add_argument("--every-trial", action="store_true", help="print each setting that is tried")
    args = parser.parse_args(argv)
    if absent := [peer for peer in args.peers if find_spec(peer) is None]:
        print(f"Skipped, as not installed: {', '.join(absent)}", file=sys.stderr)
    cases, speed_ups = args.cases or default_cases(args.folder, CASES), SpeedUps()
    peers = [peer for peer in args.peers if peer not in absent]
    print_header("case", "contender", "setting", "time", "recall", "speed-up")
    for case in cases:
        compare(case, load(args.folder, case.name), peers, speed_ups, args.every_trial)
    speed_ups.print_summary()


if __name__ == "__main__":
    run(main)
