"""Decide how much of its targets a map follows, and warn of those that it leaves out."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.data.targets import UNLABELLED, Labels, Targets, is_known, merge_copies
from umap_ext.graph.labels.evidence import Verdict, judge
from umap_ext.graph.supervision import Supervision
from umap_ext.graph.vertices import Vertices
from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Array, Ids

FORCING_WEIGHT = 0.7  # from here on, labels are followed whether or not the rows predict them
HOW_TO_FORCE = f"A target_weight of {FORCING_WEIGHT} or more separates the classes all the same."
UNPREDICTED = (
    "y has no effect on the map: the rows do not predict the labels better than chance, or there are too "
    f"few labels to show that they do. {HOW_TO_FORCE}"
)
MOST_NAMED = 5
FEWEST_IN_A_CLASS = 10  # on average. Rarer names or grades may be told only by their distances


def usable_targets(targets: Targets, vertices: Vertices, how: Supervision) -> Targets | None:
    """Return the targets of the vertices, or None if they can tell none apart."""
    merged, cause = merge_copies(targets, vertices.of_row, len(vertices.first)), None
    if how.metric == "precomputed" and not isinstance(merged, Labels):  # its columns are rows too
        merged = _merged_columns(merged, vertices.of_row)
    if how.weight == 0:
        cause = "target_weight is 0"
    elif not len(known := _known(targets)):
        cause = "every row is unlabelled (-1 or missing)"
    elif (known == known[0]).all():
        name = targets.classes[known[0]] if isinstance(targets, Labels) else known[0].squeeze().tolist()
        rest = ", and the other rows are unlabelled (-1 or missing)" if len(known) < len(targets) else ""
        cause = f"it holds only one class or value, {name!r}{rest}"
    elif ((known := _known(merged)) == known[:1]).all():
        cause = "it differs only among repeated rows, which share one position"
    elif how.metric == "categorical" and np.bincount(known).max() == 1:
        cause = "no two distinct rows share a label. If it holds quantities, set target_metric='l2'"
    if cause is None:
        return merged
    _warn(f"y has no effect on the map: {cause}.")
    return None


def _merged_columns(distances: Array, vertex_of: Ids) -> Array:
    """Merge the columns of repeated rows. Rows that an update added have no column."""
    vertex_of = vertex_of[: distances.shape[1]]
    if len(vertex_of) < distances.shape[1] or (count := vertex_of.max() + 1) == len(vertex_of):
        return distances
    sums = np.zeros((count, len(distances)))
    np.add.at(sums, vertex_of, distances.T)
    distances = sums.T / np.bincount(vertex_of)
    np.fill_diagonal(distances, 0)
    return distances


def trusted_classes(
    labels: Labels, vertices: Vertices, neighbors: Neighbors, how: Supervision
) -> tuple[Ids, float]:
    """Return the classes that the map should follow, and the odds to give them, which may be 0."""
    if how.weight >= FORCING_WEIGHT:
        return labels.codes, how.odds
    places, trust = _judge(labels.codes, vertices, neighbors, how)
    if trust == 0:
        _warn(UNPREDICTED)
        return labels.codes, 0.0
    changes = [
        f"{labels.classes[code]!r} counts as "
        + ("unlabelled" if places[code] == UNLABELLED else repr(labels.classes[places[code]]))
        for code in np.flatnonzero(places != np.arange(len(places)))
    ]
    if changes:
        more = f", and so on for {len(changes) - MOST_NAMED} more" if len(changes) > MOST_NAMED else ""
        _warn(
            "The rows do not predict some labels in y, so those get no cluster of their own: "
            f"{', '.join(changes[:MOST_NAMED])}{more}. {HOW_TO_FORCE}"
        )
    return np.append(places, np.int32(UNLABELLED))[labels.codes], how.odds * trust**2


def trusted_targets(
    targets: Targets, vertices: Vertices, neighbors: Neighbors, how: Supervision
) -> Targets | None:
    """Likewise for names or grades that have distances, which stay whole or go. Quantities all stay."""
    if how.weight >= FORCING_WEIGHT or not (isinstance(targets, Labels) or how.metric == "ordinal"):
        return targets
    known, codes = is_known(targets), np.full(len(targets), UNLABELLED, np.int32)
    classes, codes[known] = np.unique(_known(targets), axis=0, return_inverse=True)
    if known.sum() < FEWEST_IN_A_CLASS * len(classes) or _judge(codes, vertices, neighbors, how).trust:
        return targets
    _warn(UNPREDICTED)
    return None


def _judge(codes: Ids, vertices: Vertices, neighbors: Neighbors, how: Supervision) -> Verdict:
    return judge(vertices.index.space if vertices.are_measurable() else None, neighbors, codes, how.seed)


def supervised_rows(model: Any) -> Array:
    """Say which rows of a fitted `UMAP` had a target that shaped its map."""
    targets = getattr(model, "_targets", None)
    if targets is not None and hasattr(model, "index_"):  # a combined model keeps only those that did
        followed = model._guide is not None if model.target_metric == "categorical" else model.target_weight
        targets = targets if followed else None
    return np.zeros(len(model._original), bool) if targets is None else is_known(targets)


def _known(targets: Targets) -> Array:
    return (targets.codes if isinstance(targets, Labels) else targets)[is_known(targets)]


def _warn(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parents[1]),))
