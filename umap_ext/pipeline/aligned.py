"""Align the maps of a sequence of related data sets, called slices."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from umap_ext.bridge.alignment import align_upstream
from umap_ext.layout.alignment import Slice, align
from umap_ext.layout.settings import LayoutSettings
from umap_ext.parameters import Parameters
from umap_ext.pipeline.fitted import FittedMap
from umap_ext.pipeline.settings import layout_settings
from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.seeds import draw_seed
from umap_ext.runtime.threads import use_threads

type Relation = dict[int, int]  # from rows of one slice to the rows of the next that they become


class SliceMap(NamedTuple):
    """A slice's own map, which is not aligned."""

    fitted: FittedMap
    parameters: Parameters


def check_relations(relations: Sequence[object], sizes: Sequence[int]) -> list[Relation]:
    """`sizes` are the numbers of rows in the slices that `relations` joins."""
    checked = []
    for relation, (before, after) in zip(relations, itertools.pairwise(sizes), strict=True):
        if not isinstance(relation, Mapping):
            raise ValueError(
                f"relations must give a dictionary from a slice's rows to the next one's, not {relation!r}"
            )
        for source, target in relation.items():
            if not (_is_row(source, before) and _is_row(target, after)):
                raise ValueError(
                    f"relations ties row {source!r} to row {target!r}, but the slices have {before} and "
                    f"{after} rows, numbered from 0"
                )
        checked.append({int(source): int(target) for source, target in relation.items()})
    return checked


def _is_row(row: object, count: int) -> bool:
    return isinstance(row, Integral) and 0 <= int(row) < count


def align_maps(
    maps: list[SliceMap], relations: list[Relation], settled: list[Floats], strength: float, window: int
) -> list[Floats]:
    """Return positions for every slice. The first have theirs in `settled`, and keep them."""
    positions = list(settled)

    def over_vertices(number: int) -> Slice:
        """Describe a slice by its distinct rows, so that copies keep one position."""
        fitted, parameters = maps[number]
        first, relation = fitted.first_rows, relations[number - 1] if number else {}
        edges = fitted.graph if parameters.unique else fitted.graph[first][:, first]
        start = positions[number] if number < len(positions) else fitted.positions
        sources = maps[number - 1].fitted.vertex_of_row[list(relation)].tolist()
        targets = fitted.vertex_of_row[list(relation.values())].tolist()
        seed = np.random.SeedSequence([fitted.seed, draw_seed(parameters.transform_seed)]).generate_state(1)
        settings = layout_settings(parameters, int(seed[0]), "auto")
        return Slice(edges, start[first], dict(zip(sources, targets, strict=True)), settings)

    for upstream, group in itertools.groupby(maps[len(settled) :], _upstream_settings):
        run, done = list(group), len(positions)
        earlier = [over_vertices(number) for number in range(max(done - window, 0), done)]
        new = [over_vertices(done + number) for number in range(len(run))]
        with use_threads(run[0].parameters.n_jobs):
            aligned = (align_upstream if upstream else align)(earlier, new, strength, window)
        positions += [part[each.fitted.vertex_of_row] for part, each in zip(aligned, run, strict=True)]
    return positions


def _upstream_settings(each: SliceMap) -> LayoutSettings | None:
    """Return what a slice asks of umap-learn's joint optimiser, or None if it is for ours."""
    return layout_settings(each.parameters, 0, "auto") if each.parameters.compatibility_layout else None
