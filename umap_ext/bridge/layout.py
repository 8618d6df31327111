"""Lay our graph out with umap-learn's code."""

import dataclasses
from typing import Any

import numpy as np

from umap_ext.bridge.hubs import lay_out_hubs
from umap_ext.bridge.options import (
    RECURSION,
    RESCALING,
    SAMPLING,
    UpstreamMethod,
    tuning,
)
from umap_ext.bridge.output_metric import output_metric
from umap_ext.bridge.running import may_race, negative_rate, upstream_threads
from umap_ext.bridge.start import choose_start
from umap_ext.graph.operations import edge_heads
from umap_ext.graph.radii import edge_lengths
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.embedding import lay_out
from umap_ext.layout.initialization import Locator, superposed
from umap_ext.layout.placement import move_isolated_aside
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.layout.tuning import UPDATE_EPOCHS
from umap_ext.parameters import Parameters, is_flat
from umap_ext.runtime.arrays import Csr, Floats
from umap_ext.runtime.progress import Stopwatch

CURVED_COST = 8  # a vertex under a general output metric takes at least as long as this many flat ones


def lay_out_upstream(
    edges: Csr,
    locate: Locator | None,
    vertices: Vertices | None,
    settings: LayoutSettings,
    parameters: Parameters,
    known: int = 0,
) -> Layout:
    """Lay out `edges` as `parameters` ask. In an update, the first `known` of `settings.init` are fitted."""
    if not (edges.nnz or parameters.umato):
        return lay_out(edges, locate, settings, Stopwatch())
    with upstream_threads(edges.shape[0] * (1 if is_flat(parameters) else CURVED_COST)):
        if parameters.umato:
            assert vertices is not None
            layout = lay_out_hubs(edges, vertices, settings, parameters)
        elif known and not is_flat(parameters):
            layout = _carry_on_curved(edges, known, settings, parameters)
        else:
            layout = _optimise(edges, locate, vertices, settings, parameters)
        return _tidied(layout, edges, settings, parameters, known)


def _optimise(
    edges: Csr,
    locate: Locator | None,
    vertices: Vertices | None,
    settings: LayoutSettings,
    parameters: Parameters,
) -> Layout:
    from umap_ext.upstream.library import simplicial_set_embedding

    method, (init, coordinates) = (
        UpstreamMethod.of(parameters),
        choose_start(edges, locate, settings, parameters),
    )
    density: dict[str, Any] = {}
    if parameters.densmap:
        assert vertices is not None
        density = {name: getattr(parameters, f"dens_{name}") for name in ("lambda", "frac", "var_shift")}
        density["graph_dists"] = edge_lengths(vertices.neighbors, edges)
    measure, arguments = (None, ()) if is_flat(parameters) else output_metric(parameters)
    positions, more = simplicial_set_embedding(
        data=coordinates,
        graph=edges.copy(),  # weak edges are pruned in place
        n_components=settings.n_components,
        n_epochs=_epochs(settings, settings.epochs),
        init=init,
        random_state=np.random.RandomState(settings.seed),
        metric="euclidean",
        metric_kwds={},
        densmap=bool(parameters.densmap),
        densmap_kwds=density,
        output_dens=False,  # it would search the map with PyNNDescent
        output_metric=measure,
        output_metric_kwds=dict(enumerate(arguments)),
        euclidean_output=is_flat(parameters),
        parallel=may_race(parameters.random_state),
        compatibility_layout=method.compatible,
        optimizer=method.optimizer,
        **_forces(settings, 1.0),
        **tuning(parameters, SAMPLING + RESCALING + RECURSION),
    )
    return _with_snapshots(more.get("embedding_list", positions), settings)


def _carry_on_curved(edges: Csr, known: int, settings: LayoutSettings, parameters: Parameters) -> Layout:
    """Go on from the fitted map. A whole layout would rescale it first, which tears a sphere apart."""
    from umap_ext.upstream.library import make_epochs_per_sample, optimize_layout_generic

    positions, count = np.array(settings.init, np.float32, order="C"), edges.shape[0]
    epochs = UPDATE_EPOCHS if settings.epochs is None else settings.epochs
    measure, arguments = output_metric(parameters)
    result = optimize_layout_generic(
        positions,
        positions,
        edge_heads(edges),
        edges.indices,
        _epochs(settings, epochs),
        count,
        make_epochs_per_sample(edges.data, max(epochs, 1)),
        rng_state=np.random.default_rng(settings.seed).integers(2**31, size=3),
        output_metric=measure,
        output_metric_kwds=arguments,
        move_other=True,
        optimizer="compatibility",
        **_forces(settings, (1 - known / count) ** 2),
    )
    return _with_snapshots(result, settings)


def _forces(settings: LayoutSettings, mobility: float) -> dict[str, Any]:
    return {
        "a": settings.curve.a,
        "b": settings.curve.b,
        "gamma": float(settings.repulsion_strength),
        "initial_alpha": settings.learning_rate * mobility,
        "negative_sample_rate": negative_rate(settings),
        "verbose": settings.verbose,
        "tqdm_kwds": {"desc": "Epochs", **settings.tqdm_kwds},
    }


def _epochs(settings: LayoutSettings, total: int | None) -> Any:
    return total if settings.snapshots is None else sorted(set(settings.snapshots))


def _with_snapshots(result: Any, settings: LayoutSettings) -> Layout:
    """umap-learn keeps one copy for each distinct epoch; an epoch that was listed twice gets two here."""
    if settings.snapshots is None:
        return Layout(result)
    after = dict(zip(_epochs(settings, None), result, strict=True))
    return Layout(result[-1], [after[epoch] for epoch in settings.snapshots])


def _tidied(
    layout: Layout, edges: Csr, settings: LayoutSettings, parameters: Parameters, known: int
) -> Layout:
    def tidy(positions: Floats) -> Floats:
        positions = move_isolated_aside(positions, edges)
        if not np.isfinite(positions).all():
            raise ValueError(
                "umap-learn's layout gave positions that are not finite: check learning_rate, "
                "repulsion_strength, a and b, and that output_metric is defined for all coordinates"
            )
        if known and is_flat(parameters):
            return superposed(positions, positions[:known], np.asarray(settings.init)[:known])
        return positions

    return dataclasses.replace(
        layout, positions=tidy(layout.positions), snapshots=[tidy(kept) for kept in layout.snapshots]
    )
