from itertools import pairwise

import numpy as np
from sklearn.manifold import trustworthiness

from umap_ext import AlignedUMAP


def test_compatible_slices_are_aligned_to_each_other_and_to_ours(few_digits):
    slices = [few_digits[0][start : start + 150] for start in (0, 50, 100, 150)]
    shared = {row + 50: row for row in range(100)}
    model = AlignedUMAP(compatibility_layout=[True, True, False], random_state=0)
    model.fit(slices[:3], relations=[shared] * 2).update(
        slices[3], relations=shared, compatibility_layout=True
    )
    maps = model.embeddings_
    assert min(map(trustworthiness, slices, maps, strict=True)) > 0.96
    for before, after in pairwise(maps):
        assert np.linalg.norm(before[50:] - after[:100], axis=1).mean() < 0.2 * np.linalg.norm(
            before.std(axis=0)
        )
