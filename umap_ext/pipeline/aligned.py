"""Align the maps of a sequence of related data sets, called slices."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from umap_ext.bridge.alignment import Slice, align
from umap_ext.bridge.running import upstream_threads
from umap_ext.parameters import Parameters
from umap_ext.pipeline.fitted import FittedMap
from umap_ext.pipeline.settings import layout_settings
from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.seeds import draw_seed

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
        return Slice(edges, start[first], dict(zip(sources, targets, strict=True)))

    # The joint optimiser has one set of forces, so slices with another set follow those before them.
    runs = itertools.groupby(maps[len(settled) :], lambda each: layout_settings(each.parameters, 0, "auto"))
    for settings, group in runs:
        run, done = list(group), len(positions)
        earlier = [over_vertices(number) for number in range(max(done - window, 0), done)]
        new = [over_vertices(done + number) for number in range(len(run))]
        seeds = np.random.SeedSequence([run[0].fitted.seed, draw_seed(run[0].parameters.transform_seed)])
        seeded = dataclasses.replace(settings, seed=int(seeds.generate_state(1)[0]))
        with upstream_threads(0):  # the joint optimiser is serial
            aligned = align(earlier, new, seeded, strength, window)
        if not all(np.isfinite(part).all() for part in aligned):
            raise ValueError("The joint layout is not finite: check learning_rate, spread, a and b")
        positions += [part[each.fitted.vertex_of_row] for part, each in zip(aligned, run, strict=True)]
    return positions
