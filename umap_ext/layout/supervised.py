"""Initialise the classes apart. Hardly an edge joins them, so the layout would not sort them out."""

import dataclasses

import numpy as np

from umap_ext.layout.embedding import lay_out
from umap_ext.layout.initialization import MAX_DENSE, Locator, group_means, mds_init
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.layout.tuning import CLASS_MARGIN, CLASS_WEIGHT, MAX_CLASS_SCALE
from umap_ext.runtime.arrays import Csr, Floats, Ids
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.threads import serial_blas


def lay_out_classes(
    edges: Csr,
    locate: Locator,
    codes: Ids,
    strengths: Floats,
    weight_ratio: float,
    settings: LayoutSettings,
    watch: Stopwatch,
) -> Layout:
    """Lay out a graph whose vertices have class `codes` (-1 if unknown), with `strengths` from 0 to 1.

    `weight_ratio` is the weight of the labels over that of the data.
    """
    sizes = np.bincount(codes + 1, strengths)[1:]
    if not settings.automatic_init or len(sizes) > MAX_DENSE:
        return lay_out(edges, locate, settings, watch)
    influence = min(weight_ratio, 1.0) * float(strengths.mean())
    with watch.stage("init"), serial_blas:
        classes = Groups.of(np.maximum(codes, 0)).without_empty()
        locate = _with_class_positions(locate, classes, strengths, CLASS_WEIGHT * influence, settings)
    # The layout gives room by size, but a small class needs as much clearance as a large one.
    imbalance = np.count_nonzero(sizes) * np.square(sizes / sizes.sum()).sum()
    scale = min(imbalance ** (0.6 * influence), MAX_CLASS_SCALE)
    if scale > 1.25:  # or it is not worth a second initialisation
        with watch.stage("init"):
            start = lay_out(edges, locate, settings.init_only(), Stopwatch()).positions
        scale = float(np.clip(MAX_CLASS_SCALE * _radius_ratio(start, classes), 1, scale))
        settings = dataclasses.replace(settings, init=start * scale)
    return lay_out(edges, locate, settings, watch)


def _radius_ratio(start: Floats, classes: Groups) -> float:
    """Return the median row's radius over the median class's. Small classes round a large one start far."""
    centres = classes.means(start)
    of_row, of_class = (np.median(np.linalg.norm(part - start.mean(0), axis=1)) for part in (start, centres))
    return float(of_row / max(of_class, 1e-30))


def _with_class_positions(
    locate: Locator, classes: Groups, strengths: Floats, weight: float, settings: LayoutSettings
) -> Locator:
    """Append to each row a position for its class. All classes lie apart, and similar ones nearer."""
    rng = np.random.default_rng(settings.seed)
    means = group_means(classes, locate, rng)
    points = np.hstack([means / _spread(means), CLASS_MARGIN * np.eye(len(means), dtype=np.float32)])
    centres = mds_init(points, None, min(settings.n_components, len(means)), rng)
    columns = (centres / _spread(centres)).astype(np.float32)[classes.labels] * strengths[:, None]

    def locate_with_classes(groups: Groups) -> Floats:
        located = locate(groups)
        return np.hstack([located, groups.means(columns) * np.float32(weight * _spread(located))])

    return locate_with_classes


def _spread(points: Floats) -> float:
    return max(float(np.sqrt(points.var(axis=0, dtype=np.float64).sum())), 1e-30)
