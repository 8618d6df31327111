"""The twin of `layout.coarsening.contract`."""

import torch

from umap_ext.gpu.arrays import GRAIN, Edges, as_csr, pair_keys, upload
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.groups import Groups


def contract(matrix: Rows, groups: Groups) -> Rows:
    edges, labels = Edges.of(matrix), upload(groups.labels)
    pairs = pair_keys(labels[edges.heads], labels[edges.tails], len(groups))
    keys, places = torch.unique(pairs, return_inverse=True)
    return as_csr(keys, torch.zeros_like(keys).index_add_(0, places, edges.grains) * GRAIN, len(groups))
