"""Decide which of its targets a map follows, and warn of those that it leaves out."""

import numpy as np

from umap_ext.data.targets import UNLABELLED, Labels, Targets, is_known, merge_copies
from umap_ext.graph.labels.predictability import Predictability, predictability
from umap_ext.graph.supervision import Supervision
from umap_ext.graph.vertices import Vertices
from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Array, Ids
from umap_ext.runtime.warnings import warn

FORCING_WEIGHT = 0.7  # from here on, labels are followed whether or not the rows predict them
HOW_TO_FORCE = f"A target_weight of {FORCING_WEIGHT} or more separates the classes all the same."
UNPREDICTABLE = (
    "y has no effect on the map: the rows do not predict the labels better than chance, or there are too "
    f"few labels to show that they do. {HOW_TO_FORCE}"
)
MIN_ROWS_PER_VALUE = 10  # on average. Rarer strings or grades may differ only by their distances


def usable_targets(targets: Targets, vertices: Vertices, options: Supervision) -> Targets | None:
    """Return the targets of the vertices, or None if they can tell none apart."""
    merged = merge_copies(targets, vertices.of_row, len(vertices.first), options.metric == "precomputed")
    if options.weight == 0:
        cause = "target_weight is 0"
    elif not len(known := _known(targets)):
        cause = "every row is unlabelled (-1 or missing)"
    elif (known == known[0]).all():
        name = targets.classes[known[0]] if isinstance(targets, Labels) else known[0].squeeze().tolist()
        rest = ", and the other rows are unlabelled (-1 or missing)" if len(known) < len(targets) else ""
        cause = f"it holds only one class or value, {name!r}{rest}"
    elif ((known := _known(merged)) == known[:1]).all():
        cause = "it differs only among repeated rows, which share one position"
    elif options.metric == "categorical" and np.bincount(known).max() == 1:
        cause = "no two distinct rows share a label. If it holds quantities, set target_metric='l2'"
    else:
        return merged
    warn(f"y has no effect on the map: {cause}.")
    return None


def predictable_classes(
    labels: Labels, vertices: Vertices, neighbors: Neighbors, options: Supervision
) -> tuple[Ids, float]:
    """Return the classes to follow, and their weight over that of the data, which may be 0."""
    if options.weight >= FORCING_WEIGHT:
        return labels.codes, options.weight_ratio
    class_map, confidence = _test(labels.codes, vertices, neighbors, options.seed)
    changes = [
        f"{labels.classes[code]!r} counts as "
        + ("unlabelled" if class_map[code] == UNLABELLED else repr(labels.classes[class_map[code]]))
        for code in np.flatnonzero(class_map != np.arange(len(class_map)))
    ]
    if confidence and changes:
        more = f", and so on for {len(changes[5:])} more" if changes[5:] else ""
        warn(
            "The rows do not predict some labels in y, so those get no cluster of their own: "
            f"{', '.join(changes[:5])}{more}. {HOW_TO_FORCE}"
        )
    return np.append(class_map, np.int32(UNLABELLED))[labels.codes], options.weight_ratio * confidence**2


def predictable_targets(
    targets: Targets, vertices: Vertices, neighbors: Neighbors, options: Supervision
) -> Targets | None:
    """Likewise for strings or grades that have distances, which all stay or all go. Quantities all stay."""
    if options.weight >= FORCING_WEIGHT or not (isinstance(targets, Labels) or options.metric == "ordinal"):
        return targets
    known, codes = is_known(targets), np.full(len(targets), UNLABELLED, np.int32)
    values, codes[known] = np.unique(_known(targets), axis=0, return_inverse=True)
    untestable = known.sum() < MIN_ROWS_PER_VALUE * len(values)
    return targets if untestable or _test(codes, vertices, neighbors, options.seed).confidence else None


def _test(codes: Ids, vertices: Vertices, neighbors: Neighbors, seed: int) -> Predictability:
    space = vertices.index.space if vertices.are_measurable() else None
    result = predictability(space, neighbors, codes, seed)
    if result.confidence == 0:
        warn(UNPREDICTABLE)
    return result


def _known(targets: Targets) -> Array:
    return (targets.codes if isinstance(targets, Labels) else targets)[is_known(targets)]
