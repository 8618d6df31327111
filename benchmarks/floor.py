"""The quality floor: how far a map's scores may lie below those of the maps that it is compared with."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from benchmarks.datasets import Dataset
from benchmarks.quality import SCORE_NEIGHBORS, SCORE_SAMPLE
from umap_ext import metrics
from umap_ext.data.rows import as_dense
from umap_ext.runtime.arrays import Array

# Below the best of the others. Continuity may also fall by a tenth of what that lacks to 1.
SLACK = {"trustworthiness": 0.005, "continuity": 0.002, "true_neighbors": 0.02, "neighborhood_hit": 0.01}
ORDER_SLACK = 0.05  # below the worst of the others, since it varies most between seeds
LARGEST_REACH = 6.0
SCORES = (*SLACK, "distance_order", "reach")
SCORED_PAIRS = 2 * 10**9
ORDER_SAMPLE = 600


def floor_scores(data: Dataset, positions: Array) -> dict[str, float]:
    """Return `SCORES`, on samples that are the same for every map.

    The order of distances is their rank correlation. The reach is the radius of the map over that of
    nine tenths of its rows.
    """
    names = [name for name in SLACK if data.y is not None or name != "neighborhood_hit"]
    size = min(SCORE_SAMPLE, SCORED_PAIRS // len(positions))
    scores = metrics.projection_scores(
        data.X, positions, data.y, SCORE_NEIGHBORS, metric=data.metric, only=names, sample_size=size
    )
    ids = np.random.default_rng(0).permutation(len(positions))[:ORDER_SAMPLE]
    distances = pdist(as_dense(data.X[ids]), "cosine" if data.metric == "cosine" else "euclidean")
    order = spearmanr(distances, pdist(positions[ids]), nan_policy="omit").statistic
    radii = np.linalg.norm(positions - np.median(positions, axis=0), axis=1)
    return {**scores, "distance_order": float(order), "reach": float(radii.max() / np.quantile(radii, 0.9))}


def below_floor(scores: dict[str, float], others: Sequence[dict[str, float]]) -> list[str]:
    best = {name: max(other[name] for other in others) for name in SLACK if name in scores}
    slack = SLACK | {"continuity": max(SLACK["continuity"], (1 - best["continuity"]) / 10)}
    floors = {name: best[name] - slack[name] for name in best}
    floors["distance_order"] = min(other["distance_order"] for other in others) - ORDER_SLACK
    low = [name for name, floor in floors.items() if not scores[name] >= floor]
    return low + ["reach"] * (scores["reach"] > LARGEST_REACH)
