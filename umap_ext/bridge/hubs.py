"""UMATO, which lays out a few hubs first and the other vertices around them."""

from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.bridge.options import SAMPLING, UpstreamMethod, tuning
from umap_ext.bridge.running import may_race, negative_rate
from umap_ext.bridge.start import coordinates
from umap_ext.data.rows import as_dense, check_dense_size
from umap_ext.distances.compiled import metric_function, plain_distance
from umap_ext.distances.dense import DenseEncoding
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.embedding import lay_out
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.parameters import Parameters
from umap_ext.runtime.arrays import Array, Csr, Rows
from umap_ext.runtime.progress import Stopwatch
from umap_ext.upstream.distances import named_distance

FOLLOWER, HUB = 1, 2  # roles in `umato_hub_info_`; 0 is an outlier
DENSE_AT_ONCE = 4096  # sparse rows that umap-learn makes dense together, beside the hubs


def lay_out_hubs(edges: Csr, vertices: Vertices, settings: LayoutSettings, parameters: Parameters) -> Layout:
    from umap_ext.upstream.library import default_n_hubs, umato_embedding

    count, hub_count = edges.shape[0], parameters.umato_n_hubs
    if hub_count is not None and hub_count >= count:
        raise ValueError(f"umato_n_hubs ({hub_count}) must be less than the {count} distinct rows")
    if count <= 3 or not edges.nnz:  # there is nothing to choose hubs by
        positions = lay_out(edges, vertices.locate, settings, Stopwatch()).positions
        return Layout(
            positions, extras=_attributes(np.arange(count), np.full(count, HUB), vertices, parameters)
        )
    near, own = vertices.neighbors.indices, np.arange(count)[:, None]
    joined = (as_dense(edges[own, near]) > 0) | (near == own)
    rows, metric = _rows_and_metric(vertices)
    if sparse.issparse(rows):
        check_dense_size(min(count, DENSE_AT_ONCE + (hub_count or default_n_hubs(count))), rows.shape[1])
    positions, roles = umato_embedding(
        rows,
        edges,
        np.where(joined, near, -1),
        settings.n_components,
        settings.curve.a,
        settings.curve.b,
        settings.epochs,
        "pca" if isinstance(settings.init, str) and settings.init == "auto" else settings.init,
        np.random.RandomState(settings.seed),
        metric,
        {},
        n_hubs=hub_count,
        global_epochs=parameters.umato_global_epochs,
        learning_rate=settings.learning_rate,
        repulsion_strength=settings.repulsion_strength,
        negative_sample_rate=negative_rate(settings),
        optimizer=UpstreamMethod.of(parameters).optimizer,
        parallel=may_race(parameters.random_state),
        verbose=settings.verbose,
        tqdm_kwds=dict(settings.tqdm_kwds),
        **tuning(parameters, SAMPLING),
    )
    return Layout(positions, extras=_attributes(roles["hubs"], roles["hub_info"], vertices, parameters))


def _rows_and_metric(vertices: Vertices) -> tuple[Rows, Any]:
    """Return rows, and a metric of dense float32 rows, by which UMATO can compare any two vertices."""
    space, stored = vertices.index.space, vertices.stored
    encoding, metric = space.encoding, space.metric
    rows: Rows
    if isinstance(encoding, DenseEncoding):
        if metric.name == space.geometry:  # the rows are centred, so an offset costs no digits
            return space.rows[stored], named_distance(str(metric.name))
        rows = space.restore(stored).astype(np.float32)
    elif (
        metric.is_precomputed
        or metric.info.packed_bits
        or metric.allow_nan
        or (callable(metric.name) and sparse.issparse(space.rows))
    ):
        return coordinates(vertices.locate, len(stored)), named_distance("euclidean")
    else:
        rows = (space.rows if space.residue is None else space.residue)[stored]
    return rows, plain_distance(*metric_function(metric, encoding.width))


def _attributes(hubs: Array, roles: Array, vertices: Vertices, parameters: Parameters) -> dict[str, Array]:
    """Number the hubs and roles as `graph_` is numbered. The copies of a hub follow it."""
    if not parameters.unique:
        hubs, roles = vertices.first[hubs], np.minimum(roles, FOLLOWER)[vertices.of_row]
        roles[hubs] = HUB
    return {"umato_hubs_": hubs.astype(np.int64), "umato_hub_info_": roles.astype(np.int8)}
