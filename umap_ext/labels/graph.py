"""The graph of a map under any kind of target, or none."""

import numpy as np

from umap_ext.graph.fuzzy import FuzzyGraph, fuzzy_graph
from umap_ext.graph.operations import edge_heads, reconnect
from umap_ext.graph.supervision import Supervision, supervise
from umap_ext.graph.vertices import Vertices
from umap_ext.inputs.targets import UNLABELLED, Labels, Targets, merge_copies
from umap_ext.labels.guide import Guide


def guided_graph(
    vertices: Vertices,
    limit: float,
    local_connectivity: float,
    union_share: float,
    targets: Targets | None,
    how: Supervision,
) -> tuple[FuzzyGraph, Guide | None]:
    """Class labels choose the neighbours, and leave a guide for new rows. Other targets weigh the edges."""
    neighbors, guide = vertices.linked(limit), None
    if targets is not None and how.weight > 0:
        targets = merge_copies(targets, vertices.of_row, len(vertices.first))
        if isinstance(targets, Labels) and how.metric == "categorical":
            known = targets.codes[targets.codes != UNLABELLED]
            if len(known) and np.ptp(known):  # one class tells no rows apart
                guide = Guide.fit(vertices, neighbors, targets.codes, how.odds, limit, how.seed)
            targets = None
    if guide is None:
        graph = fuzzy_graph(neighbors, local_connectivity, union_share)
        edges = graph.edges if targets is None else supervise(graph.edges, targets, how)
    else:
        steering = guide.steering(vertices.index)
        neighbors = steering.neighbors(vertices.index.space.rows, neighbors, guide.classes)
        graph = fuzzy_graph(neighbors, local_connectivity, union_share)
        damping = steering.damping(guide.classes.of(edge_heads(graph.edges)), graph.edges.indices)
        edges = reconnect(graph.edges, graph.edges.data * damping)
    return FuzzyGraph(edges, graph.sigmas, graph.rhos), guide
