"""The nearest of some rows to each query, by tiled matrix products."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch.nn.functional import pad

from umap_ext.gpu.arrays import blocks
from umap_ext.runtime.arrays import round_up

GROUP = 16  # scores that are ruled out together, by their best
COLUMNS = GROUP**2  # tiles are padded to a multiple of this, so that groups of groups form
# In float16, offsets are scaled so that the usual one has the first length. The second's square still fits.
USUAL_LENGTH, MAX_LENGTH = 8.0, 170.0
RESOLUTION = 1 / 32  # rounding to float16 blurs distances below this share of an offset's length
FP16_SUMS = ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation")

_setting_products = threading.Lock()  # those settings belong to the whole process
Take = Callable[[torch.Tensor], torch.Tensor]


class Frame(NamedTuple):
    """Where the queries lie: rows are measured from `origin`, and most queries are within about `radius`."""

    origin: torch.Tensor
    radius: float


@contextlib.contextmanager
def _sums_in_float32(device: torch.device) -> Iterator[None]:
    """cuBLAS may otherwise round partial sums to float16, and a distance is a small difference of them."""
    matmul = torch.backends.cuda.matmul
    with _setting_products, torch.autocast(device.type, enabled=False):
        former = {name: getattr(matmul, name) for name in FP16_SUMS}
        try:
            for name in FP16_SUMS:
                setattr(matmul, name, False)
            yield
        finally:
            for name, allowed in former.items():
                setattr(matmul, name, allowed)


def nearest(queries: torch.Tensor, take: Take, among: torch.Tensor, count: int, frame: Frame) -> torch.Tensor:
    """Return `count` of the ids `among` for each query, or -1 where there are too few.

    Products are in float16. A query whose neighbours that cannot tell apart is done again in float64.
    """
    scale = USUAL_LENGTH / max(frame.radius, 1e-30)
    offsets = (queries - frame.origin) * scale
    with _sums_in_float32(queries.device):
        ids, scores = _search(
            offsets, lambda ids: take(ids).sub_(frame.origin).mul_(scale), among, count, torch.half
        )
    length, radius = torch.linalg.vector_norm(offsets, dim=1), (scores.amin(1).float() * -2).sqrt()
    resolved = (radius > RESOLUTION * length.clamp_min(USUAL_LENGTH)) & (length + radius < MAX_LENGTH)
    if len(again := (~resolved).nonzero()[:, 0]):
        ids[again] = exactly_nearest(queries[again], take, among, count)
    return ids


def exactly_nearest(queries: torch.Tensor, take: Take, among: torch.Tensor, count: int) -> torch.Tensor:
    return _search(queries, take, among, count, torch.double)[0]


def _search(
    queries: torch.Tensor, take: Take, among: torch.Tensor, count: int, dtype: torch.dtype
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return ids and their scores, which are minus half the squared distances, in no order."""
    coded, device = _coded(queries, dtype, True), queries.device
    among = pad(among, (0, round_up(max(len(among), count), COLUMNS) - len(among)), value=-1)
    ids, scores = among.new_empty(len(queries), 0), coded.new_empty(len(queries), 0)
    for columns in blocks(len(among), max(8 * coded.shape[1], 4096), device, COLUMNS):
        tile = among[columns]
        rows = _coded(take(tile.clamp_min(0)), dtype, False, tile < 0)
        runs = blocks(len(coded), len(rows) * dtype.itemsize, device, GROUP)
        found = [_best(coded[run] @ rows.T, min(count, len(rows))) for run in runs]
        scores = torch.cat([scores, torch.cat([values for values, _ in found])], 1)
        ids = torch.cat([ids, tile[torch.cat([places for _, places in found])]], 1)
        if scores.shape[1] > count:
            scores, places = scores.topk(count, sorted=False)
            ids = ids.gather(1, places)
    return ids, scores


def _coded(
    points: torch.Tensor, dtype: torch.dtype, as_queries: bool, absent: torch.Tensor | None = None
) -> torch.Tensor:
    """Append columns with which a query's product with a row is minus half their squared distance.

    A length is that of the rounded point and takes two columns, so the sum loses nothing more.
    """
    count, width = points.shape
    coded = points.new_zeros(count, round_up(width + 4, 8), dtype=dtype)
    coded[:, :width] = points
    lengths = torch.linalg.vector_norm(coded, dim=1, dtype=torch.promote_types(dtype, torch.float32))
    far = lengths > (MAX_LENGTH if dtype == torch.half else torch.inf)
    far = far if absent is None else far | absent
    coded.masked_fill_(far[:, None], 0)
    halves = (lengths.square_() / -2).masked_fill_(far, torch.finfo(dtype).min / 2)
    own, other = (width, width + 2) if as_queries else (width + 2, width)
    coded[:, own] = halves
    coded[:, own + 1] = halves - coded[:, own]
    coded[:, other : other + 2] = 1
    return coded


def _best(scores: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Select as `topk` does, but read most scores only once: the best lie in the groups with the best."""
    groups = scores.shape[1] // GROUP
    if scores.shape[1] % GROUP or groups < 3 * count:
        return scores.topk(count, sorted=False)
    chosen = _best(scores.view(-1, GROUP, groups).amax(1), count)[1]
    members = (chosen[:, None] + groups * torch.arange(GROUP, device=scores.device)[:, None]).flatten(1)
    values, places = scores.gather(1, members).topk(count, sorted=False)
    return values, members.gather(1, places)
