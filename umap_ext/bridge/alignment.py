"""Lay out a sequence of graphs so that related vertices stay close, with umap-learn's joint optimiser."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from umap_ext.bridge.layout import superposed
from umap_ext.bridge.running import negative_rate
from umap_ext.graph.operations import edge_heads
from umap_ext.layout.settings import LayoutSettings
from umap_ext.runtime.arrays import Array, Csr, Floats

EPOCHS = 200
SPREADING_STEPS = 30  # edges over which the start of the related vertices is handed on


@dataclass(frozen=True)
class Slice:
    edges: Csr
    positions: Floats
    relation: dict[int, int]  # from the vertices of the slice before to these


def align(
    settled: list[Slice], new: list[Slice], settings: LayoutSettings, strength: float, window: int
) -> list[Floats]:
    """Return positions for the `new` slices, which come with maps of their own. `settled` ones stay."""
    from umap_ext.upstream.library import (
        build_neighborhood_similarities,
        make_epochs_per_sample,
        optimize_layout_aligned_euclidean,
    )

    settled, rng = settled[-window:], np.random.default_rng(settings.seed)
    slices, maps = settled + new, [part.positions.copy() for part in settled]
    for part in new:
        maps.append(_start_after(maps[-1], part, rng) if maps else part.positions.copy())
    relations, epochs = _relations_in_window(slices, window), settings.epochs
    epochs = EPOCHS if epochs is None else epochs
    starts = _typed([part.edges.indptr for part in slices], np.int32)
    similarities = build_neighborhood_similarities(
        starts, _typed([part.edges.indices for part in slices], np.int32), relations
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
    return [np.array(positions[number]) for number in range(len(settled), len(slices))]


def _typed(arrays: list[Array], dtype: Any) -> Any:
    return numba.typed.List([np.array(array, dtype, order="C") for array in arrays])


def _relations_in_window(slices: list[Slice], window: int) -> Array:
    from umap_ext.upstream.library import expand_relations

    # umap-learn sizes its table by the largest related row, though its optimiser looks every row up, and
    # it never follows the last relation forwards. A relation to a slice that is then cut off mends both.
    last = max(len(part.positions) for part in slices) - 1
    relations = [part.relation or {-1: -1} for part in slices[1:]]  # -1 is no row; it refuses an empty one
    return expand_relations([*relations, {last: last}], window)[: len(slices)]


def _start_after(previous: Floats, part: Slice, rng: np.random.Generator) -> Floats:
    """Start related vertices where they were, and the others among their placed neighbours."""
    if not part.relation:
        return part.positions.copy()
    sources, targets = np.array(list(part.relation.items())).T
    start = superposed(part.positions, part.positions[targets], previous[sources])
    placed = np.zeros(len(start), bool)
    start[targets], placed[targets] = previous[sources], True
    for _ in range(SPREADING_STEPS):
        support = part.edges @ placed
        reached = (support > 0) & ~placed
        if not reached.any():
            break
        start[reached] = part.edges[reached] @ (start * placed[:, None]) / support[reached, None]
        placed |= reached
    return start + np.float32(1e-3) * rng.standard_normal(start.shape, np.float32)
