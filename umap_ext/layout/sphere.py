"""A map on a sphere: laid out as points in space that are held to its surface, and given as angles."""

import dataclasses
from collections.abc import Callable

import numpy as np

from umap_ext.layout.embedding import lay_out, update_layout
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.runtime.arrays import Array, Csr, Floats
from umap_ext.runtime.progress import Stopwatch

RADIUS = 4.0  # a flat map's area; on the unit sphere every row would be within reach of every other


def lay_out_on_sphere(
    edges: Csr,
    lay_out_flat: Callable[[LayoutSettings], Layout],
    known: int,
    settings: LayoutSettings,
    watch: Stopwatch,
) -> Layout:
    """In an update, the first `known` of `settings.init` are fitted."""
    if isinstance(settings.init, str):
        angles = _wrapped(lay_out_flat(settings.init_only()).positions)
    else:
        angles = settings.init
    settings = dataclasses.replace(settings, n_components=3, init=RADIUS * _points(angles), radius=RADIUS)
    layout = update_layout(edges, known, settings, watch) if known else lay_out(edges, None, settings, watch)
    return Layout(_angles(layout.positions), [_angles(points) for points in layout.snapshots])


def _wrapped(flat: Floats) -> Array:
    """Put a flat map's middle on a pole, and its rings evenly over nine tenths of the surface."""
    across, up = (flat - np.median(flat, axis=0)).T
    inside = (np.argsort(np.argsort(np.hypot(across, up))) + 0.5) / len(flat)
    return np.column_stack([np.arccos(1 - 2 * 0.9 * inside), np.arctan2(up, across)])


def _points(angles: Array) -> Array:
    polar, around = angles.T
    return np.column_stack([np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)])


def _angles(points: Floats) -> Floats:
    x, y, z = points.T
    return np.column_stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])
