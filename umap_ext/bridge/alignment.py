"""Lay out a sequence of graphs so that related vertices stay close, with umap-learn's joint optimiser."""

from typing import Any

import numba
import numpy as np

from umap_ext.bridge.running import negative_rate, upstream_threads
from umap_ext.graph.operations import edge_heads
from umap_ext.layout.alignment import Slice, starts
from umap_ext.runtime.arrays import Array, Floats

EPOCHS = 200


@upstream_threads(0)  # the joint optimiser is serial
def align_upstream(settled: list[Slice], new: list[Slice], strength: float, window: int) -> list[Floats]:
    """Do as `align` does. There is one set of forces, so the `new` slices must agree in their settings."""
    from umap_ext.upstream.library import (
        build_neighborhood_similarities,
        make_epochs_per_sample,
        optimize_layout_aligned_euclidean,
    )

    slices, settings = settled + new, new[0].settings
    maps = starts(settled, new, rng := np.random.default_rng(settings.seed))
    relations, epochs = _relations_in_window(slices, window), settings.epochs
    epochs = EPOCHS if epochs is None else epochs
    offsets = _typed([part.edges.indptr for part in slices], np.int32)
    similarities = build_neighborhood_similarities(
        offsets, _typed([part.edges.indices for part in slices], np.int32), relations
    )
    # A slice without edges pulls on the others, but never moves.
    graphs = [part.edges[:0] for part in settled] + [part.edges for part in new]
    positions = _typed(maps, np.float32)
    optimize_layout_aligned_euclidean(
        positions,
        positions,
        _typed([edge_heads(edges) for edges in graphs], np.int32),
        _typed([edges.indices for edges in graphs], np.int32),
        epochs,
        _typed([make_epochs_per_sample(edges.data, max(epochs, 1)) for edges in graphs], np.float64),
        similarities,
        relations,
        rng.integers(2**31, size=3),
        a=settings.curve.a,
        b=settings.curve.b,
        gamma=float(settings.repulsion_strength),
        lambda_=float(strength),
        initial_alpha=float(settings.learning_rate),
        negative_sample_rate=negative_rate(settings),
        parallel=False,  # its loop is serial either way, and compiles faster so
        verbose=settings.verbose,
        move_other=True,
    )
    maps = [np.array(positions[number]) for number in range(len(settled), len(slices))]
    if not all(np.isfinite(part).all() for part in maps):
        raise ValueError("The joint layout is not finite: check learning_rate, spread, a and b")
    return maps


def _typed(arrays: list[Array], dtype: Any) -> Any:
    return numba.typed.List([np.array(array, dtype, order="C") for array in arrays])


def _relations_in_window(slices: list[Slice], window: int) -> Array:
    from umap_ext.upstream.library import expand_relations

    # umap-learn sizes its table by the largest related row, though its optimiser looks every row up, and
    # it never follows the last relation forwards. A relation to a slice that is then cut off mends both.
    last = max(len(part.positions) for part in slices) - 1
    relations = [part.relation or {-1: -1} for part in slices[1:]]  # -1 is no row; it refuses an empty one
    return expand_relations([*relations, {last: last}], window)[: len(slices)]
