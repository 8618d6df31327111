"""The graph of a map under any kind of target, or none."""

import numpy as np

from umap_ext.data.targets import Labels, Targets
from umap_ext.graph.fuzzy import FuzzyGraph, build_fuzzy_graph
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.labels.screening import trusted_classes, trusted_targets, usable_targets
from umap_ext.graph.labels.steering import Steering
from umap_ext.graph.operations import reconnect
from umap_ext.graph.supervision import Supervision, supervise
from umap_ext.graph.vertices import Vertices
from umap_ext.runtime.arrays import Csr, Rows
from umap_ext.runtime.threads import for_blocks

FAINTEST = 1e-30  # umap-learn's layouts divide by the weights, in float32


def supervised_graph(
    vertices: Vertices,
    limit: float,
    local_connectivity: float,
    union_share: float,
    targets: Targets | None,
    how: Supervision,
) -> tuple[FuzzyGraph, LabelModel | None]:
    """Class labels choose the neighbours, and leave a guide for new rows. Other targets weigh the edges."""
    neighbors, guide = vertices.linked(limit), None
    targets = None if targets is None else usable_targets(targets, vertices, how)
    if isinstance(targets, Labels) and how.metric == "categorical":
        (codes, odds), targets = trusted_classes(targets, vertices, neighbors, how), None
        guide = LabelModel.fit(vertices, neighbors, codes, odds, limit, how.seed) if odds else None
    elif targets is not None:
        targets = trusted_targets(targets, vertices, neighbors, how)
    if guide is None:
        graph = build_fuzzy_graph(neighbors, local_connectivity, union_share)
        edges = graph.edges if targets is None else supervise(graph.edges, targets, how)
    else:
        steering = guide.steering(vertices.index)
        neighbors = steering.neighbors(vertices.index.space.rows, neighbors, guide.classes)
        graph = build_fuzzy_graph(neighbors, local_connectivity, union_share)
        del neighbors  # as large as the graph
        edges = _damped(graph.edges, steering)
    return FuzzyGraph(edges, graph.sigmas, graph.rhos), guide


def _damped(edges: Csr, steering: Steering) -> Rows:
    """Weaken the edges that still join classes. `edges` is used up."""

    def damp(start: int, stop: int) -> None:
        run = slice(edges.indptr[start], edges.indptr[stop])
        heads = np.repeat(np.arange(start, stop), np.diff(edges.indptr[start : stop + 1]))
        edges.data[run] *= steering.damping(steering.fitted.of(heads), edges.indices[run])

    for_blocks(damp, edges.shape[0], 4096)
    edges = reconnect(edges, edges.data)
    edges.data[edges.data < FAINTEST] = 0
    edges.eliminate_zeros()
    return edges
