"""Start the classes apart. Hardly an edge joins them, so the layout would not sort them out."""

import dataclasses

import numpy as np

from umap_ext.graph.labels.classifier import Classes
from umap_ext.graph.labels.model import LabelModel
from umap_ext.layout.embedding import lay_out
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.layout.start import LARGEST_DENSE, Locator, distance_start, group_means
from umap_ext.runtime.arrays import Csr, Floats
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.threads import serial_blas

SEAT_WEIGHT = 3.0  # against the spread of the rows themselves
CLEARANCE = 0.5  # the least distance between seats, against the usual one between classes
LEAST_ROOM, MOST_ROOM = 1.25, 3.0


def lay_out_classes(
    edges: Csr, locate: Locator, guide: LabelModel, settings: LayoutSettings, watch: Stopwatch
) -> Layout:
    classes = guide.classes
    sizes = np.bincount(classes.codes + 1, classes.strengths)[1:]
    chosen = not isinstance(settings.init, str) or settings.init not in ("auto", "recursive")
    if chosen or len(sizes) > LARGEST_DENSE:
        return lay_out(edges, locate, settings, watch)
    say = min(guide.odds, 1.0) * float(classes.strengths.mean())
    with watch.stage("init"), serial_blas:
        locate = _with_seats(locate, classes, SEAT_WEIGHT * say, settings)
    # The layout gives room by size, but a small class needs as much clearance as a large one.
    unevenness = np.count_nonzero(sizes) * np.square(sizes / sizes.sum()).sum()
    room = min(unevenness ** (0.6 * say), MOST_ROOM)
    if room > LEAST_ROOM:
        with watch.stage("init"):
            start = lay_out(edges, locate, settings.start_only(), Stopwatch()).positions
        room = float(np.clip(MOST_ROOM * _inwardness(start, classes), 1, room))
        settings = dataclasses.replace(settings, init=start * room)
    return lay_out(edges, locate, settings, watch)


def _inwardness(start: Floats, classes: Classes) -> float:
    """Return the usual row's radius over the usual class's. Small classes round a great one start far out."""
    centres = _by_class(classes).means(start)
    of_row, of_class = (np.median(np.linalg.norm(part - start.mean(0), axis=1)) for part in (start, centres))
    return float(of_row / max(of_class, 1e-30))


def _with_seats(locate: Locator, classes: Classes, weight: float, settings: LayoutSettings) -> Locator:
    """Extend the rows by a seat for their class. Seats keep their distance, like classes sitting nearer."""
    rng = np.random.default_rng(settings.seed)
    by_class = _by_class(classes)
    means = group_means(by_class, locate, rng)
    points = np.hstack([means / _spread(means), CLEARANCE * np.eye(len(means), dtype=np.float32)])
    seats = distance_start(points, None, min(settings.n_components, len(means)), rng)
    seats = (seats / _spread(seats)).astype(np.float32)[by_class.labels] * classes.strengths[:, None]

    def locate_with_seats(groups: Groups) -> Floats:
        located = locate(groups)
        return np.hstack([located, groups.means(seats) * np.float32(weight * _spread(located))])

    return locate_with_seats


def _by_class(classes: Classes) -> Groups:
    return Groups.of(np.maximum(classes.codes, 0)).without_empty()


def _spread(points: Floats) -> float:
    return max(float(np.sqrt(points.var(axis=0, dtype=np.float64).sum())), 1e-30)
