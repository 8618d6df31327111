"""The fuzzy graph of a map, supervised by any kind of target or by none."""

import dataclasses

import numpy as np

from umap_ext.data.targets import Labels, Targets
from umap_ext.graph.fuzzy import FuzzyGraph, build_fuzzy_graph
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.labels.subsets import take
from umap_ext.graph.labels.validation import predictable_classes, predictable_targets, usable_targets
from umap_ext.graph.operations import reweight
from umap_ext.graph.supervision import Supervision, supervise
from umap_ext.graph.vertices import Vertices
from umap_ext.runtime.arrays import Csr
from umap_ext.runtime.threads import for_blocks


def supervised_graph(
    vertices: Vertices,
    limit: float,
    local_connectivity: float,
    union_share: float,
    targets: Targets | None,
    options: Supervision,
) -> tuple[FuzzyGraph, LabelModel | None]:
    """Class labels choose the neighbours, and leave a model for new rows. Other targets weigh the edges."""
    neighbors, model = vertices.linked(limit), None
    targets = None if targets is None else usable_targets(targets, vertices, options)
    if isinstance(targets, Labels) and options.metric == "categorical":
        (codes, ratio), targets = predictable_classes(targets, vertices, neighbors, options), None
        model = LabelModel.fit(vertices, neighbors, codes, ratio, limit, options.seed) if ratio else None
    elif targets is not None:
        targets = predictable_targets(targets, vertices, neighbors, options)
    if model is None:
        graph = build_fuzzy_graph(neighbors, local_connectivity, union_share)
        edges = graph.edges if targets is None else supervise(graph.edges, targets, options)
    else:
        neighbors = model.search(vertices.index.space.rows, neighbors, model.classes)
        graph = build_fuzzy_graph(neighbors, local_connectivity, union_share)
        del neighbors  # as large as the graph
        edges = _penalised(graph.edges, model)
    return dataclasses.replace(graph, edges=edges), model


def _penalised(edges: Csr, model: LabelModel) -> Csr:
    """Weaken the edges that still join classes. `edges` is overwritten."""

    def penalise(start: int, stop: int) -> None:
        run = slice(edges.indptr[start], edges.indptr[stop])
        heads = np.repeat(np.arange(start, stop), np.diff(edges.indptr[start : stop + 1]))
        edges.data[run] *= model.edge_factors(take(model.classes, heads), edges.indices[run, None])[:, 0]

    for_blocks(penalise, edges.shape[0], 4096)
    edges = reweight(edges, edges.data)
    edges.data[edges.data < 1e-30] = 0  # umap-learn's layouts divide by the weights, in float32
    edges.eliminate_zeros()
    return edges
