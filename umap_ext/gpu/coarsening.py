"""`layout.coarsening.contract` in torch."""

import torch

from umap_ext.gpu.arrays import FIXED_POINT_UNIT, pair_keys, square_matrix, to_fixed_point, upload, within
from umap_ext.runtime.arrays import Csr
from umap_ext.runtime.groups import Groups


def contract(matrix: Csr, groups: Groups) -> Csr:
    labels, tails, weights = upload(groups.labels), upload(matrix.indices), upload(matrix.data)
    heads = labels.repeat_interleave(upload(matrix.indptr).diff(), output_size=matrix.nnz)

    def entries(run: slice) -> tuple[torch.Tensor, torch.Tensor]:
        at = within(heads, run)
        keys, places = pair_keys(heads[at], labels[tails[at]], len(groups)).unique(return_inverse=True)
        sums = torch.zeros_like(keys).index_add_(0, places, to_fixed_point(weights[at]))
        return keys, sums.float() * FIXED_POINT_UNIT

    return square_matrix(entries, len(groups), matrix.nnz, labels.device)
