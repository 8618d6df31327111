"""The twin of `layout.coarsening.contract`."""

import torch

from umap_ext.gpu.arrays import GRAIN, in_grains, pair_keys, square_matrix, upload, within
from umap_ext.runtime.arrays import Csr, Rows
from umap_ext.runtime.groups import Groups


def contract(matrix: Csr, groups: Groups) -> Rows:
    labels, tails, weights = upload(groups.labels), upload(matrix.indices), upload(matrix.data)
    heads = labels.repeat_interleave(upload(matrix.indptr).diff(), output_size=matrix.nnz)

    def entries(run: slice) -> tuple[torch.Tensor, torch.Tensor]:
        at = within(heads, run)
        keys, places = pair_keys(heads[at], labels[tails[at]], len(groups)).unique(return_inverse=True)
        return keys, torch.zeros_like(keys).index_add_(0, places, in_grains(weights[at])).float() * GRAIN

    return square_matrix(entries, len(groups), matrix.nnz, labels.device)
