"""Other libraries' neighbour graphs, each at its cheapest setting that reaches a given recall."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.datasets import Dataset
from benchmarks.quality import TrueNeighbors
from benchmarks.timing import best_of_two, timed
from umap_ext.runtime.arrays import Array

PATIENCE = 2.0  # seconds; shorter runs are noisy, so they are repeated
WARM_UP_ROWS = 5000
BATCHES = 20
CUT_MARGIN = 1.5  # a projected time is rough, so it must be well over the limit to end a trial


class Goal(NamedTuple):
    data: Dataset
    truth: TrueNeighbors
    recall: float


class Trial(NamedTuple):
    setting: str
    seconds: float  # projected, if the trial was cut short
    recall: float = math.nan  # unknown, if it was cut while building


class Rung(NamedTuple):
    n_trees: int
    n_iters: int
    max_candidates: int
    extra_neighbors: int = 0  # longer lists are built, then cut to k


LADDER = (
    Rung(2, 1, 8),
    Rung(3, 1, 12),
    Rung(3, 2, 12),
    Rung(4, 3, 15),
    Rung(6, 4, 20),
    Rung(6, 6, 20, 4),
    Rung(8, 10, 25, 10),
    Rung(8, 20, 40, 20),
    Rung(12, 20, 60, 60),
)
FIRST_RUNG = 3
Descent = Callable[[Dataset, int, dict[str, Any]], Array]
Limit = Callable[[], float]  # the best time of any peer so far


def pynndescent_trials(goal: Goal, limit: Limit) -> Iterator[Trial]:
    yield from _climb(_pynndescent, {}, goal, limit)
    if goal.data.metric == "cosine":
        yield from _climb(_pynndescent, {"tree_init": "leaders"}, goal, limit)


def rinnd_trials(goal: Goal, limit: Limit) -> Iterator[Trial]:
    return _climb(_rinnd, {}, goal, limit)


def _pynndescent(data: Dataset, k: int, options: dict[str, Any]) -> Array:
    from pynndescent import NNDescent

    return NNDescent(data.X, data.metric, n_neighbors=k, random_state=0, **options).neighbor_graph[0]


def _rinnd(data: Dataset, k: int, options: dict[str, Any]) -> Array:
    from rinnd import RINND

    unit = data.metric == "cosine"
    index = RINND(data.X, data.metric, k - 1, random_state=0, graph_only=True, normalize=unit, **options)
    others = index.neighbor_graph[0]  # it leaves out the row itself
    return np.column_stack([np.arange(len(others), dtype=others.dtype), others])


def _climb(descend: Descent, fixed: dict[str, Any], goal: Goal, limit: Limit) -> Iterator[Trial]:
    """Go down the ladder while the recall is reached, or else up until it is or the time is too long."""

    def search(data: Dataset, rung: Rung) -> Array:
        options = {**rung._asdict(), **fixed}
        return descend(data, goal.truth.k + options.pop("extra_neighbors"), options)

    def attempt(rung: Rung) -> Trial:
        indices, seconds = best_of_two(partial(search, goal.data, rung), PATIENCE)
        setting = ", ".join(f"{name}={value}" for name, value in (rung._asdict() | fixed).items() if value)
        return Trial(setting, seconds, goal.truth.recall(indices))

    search(goal.data._replace(X=goal.data.X[:WARM_UP_ROWS].copy()), LADDER[FIRST_RUNG])
    yield (trial := attempt(LADDER[FIRST_RUNG]))
    easy = trial.recall >= goal.recall
    for rung in LADDER[FIRST_RUNG - 1 :: -1] if easy else LADDER[FIRST_RUNG + 1 :]:
        if (trial.recall >= goal.recall) != easy or (not easy and trial.seconds > limit()):
            return
        yield (trial := attempt(rung))


def faiss_trials(goal: Goal, limit: Limit) -> Iterator[Trial]:
    (count, width), k = goal.data.X.shape, goal.truth.k
    cells, probes = round(math.sqrt(count)), [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128]
    beams = [round(k * factor) for factor in (0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16)]
    pieces = max(size for size in range(1, width // 2 + 2) if width % size == 0 and size <= 128)
    attempt = partial(_faiss, goal, limit)
    yield attempt(f"IVF{cells},Flat", "nprobe", probes)
    yield attempt(f"IVF{cells},PQ{pieces}x4fs,RFlat", "nprobe", probes)
    yield attempt("HNSW16", "efSearch", beams, construction=20)
    yield attempt("HNSW32", "efSearch", beams, construction=40)
    yield attempt("Flat", "", [0])


def _faiss(
    goal: Goal, limit: Limit, factory: str, knob: str, values: Sequence[int], construction: int = 0
) -> Trial:
    """Build an index, then turn its knob on the sample, free of charge, until the recall is reached."""
    import faiss

    data, truth, allowed = goal.data, goal.truth, CUT_MARGIN * limit()
    # Between unit rows, Euclidean distance ranks as cosine does.
    X, seconds = timed(lambda: normalize(data.dense) if data.metric == "cosine" else data.dense)
    index, setting = faiss.index_factory(X.shape[1], factory), factory
    if construction:
        index.hnsw.efConstruction, setting = construction, f"{factory}, efConstruction={construction}"
    if isinstance(index, faiss.IndexRefine):
        index.k_factor = 4
    if not index.is_trained:
        lists = faiss.extract_index_ivf(index)
        lists.cp.min_points_per_centroid = 1
        training = np.random.default_rng(0).permutation(len(X))[: 40 * lists.nlist]
        seconds += timed(lambda: index.train(X[training]))[1]
    seconds += _add(index, X, allowed - seconds)
    trial, sample = Trial(setting, seconds), X[truth.rows]
    for value in values:
        if trial.seconds > allowed:
            break
        if knob:
            faiss.ParameterSpace().set_index_parameter(index, knob, value)
        (_, found), taken = timed(lambda: index.search(sample, truth.k))
        tuned = f"{setting}, {knob}={value}" if knob else setting
        trial = Trial(tuned, seconds + taken * len(X) / len(sample), truth.sample_recall(found))
        if trial.recall >= goal.recall and trial.seconds <= allowed:
            (_, found), taken = best_of_two(lambda: index.search(X, truth.k), PATIENCE)
            return Trial(tuned, seconds + taken, truth.recall(found))
    return trial


def _add(index: Any, X: Array, allowed: float) -> float:
    """Add rows in batches, and return the seconds. Once the projected total is too long, return that."""
    seconds = 0.0
    for done, batch in enumerate(np.array_split(X, BATCHES), start=1):
        seconds += timed(partial(index.add, batch))[1]
        if (projected := seconds * BATCHES / done) > allowed:
            return projected
    return seconds


SEARCHERS = {"pynndescent": pynndescent_trials, "rinnd": rinnd_trials, "faiss": faiss_trials}
