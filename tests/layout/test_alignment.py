import math
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from umap_ext.layout.alignment import Slice, align, spring_weights
from umap_ext.layout.curve import Curve
from umap_ext.layout.settings import LayoutSettings

SETTINGS = LayoutSettings(2, Curve(1.5, 0.9), 0)


def random_slice(count, relation, rng):
    """Vertex 0 has no edges."""
    upper = np.triu(rng.random((count, count)) * (rng.random((count, count)) < 0.2), 1)
    upper[0] = 0
    edges = sparse.csr_matrix(upper + upper.T, dtype=np.float32)
    return Slice(edges, rng.standard_normal((count, 2), np.float32), relation, SETTINGS)


@pytest.mark.parametrize("window", [1, 2, 100])
def test_spring_weights_against_sets(window):
    rng, sizes = np.random.default_rng(0), [30, 25, 40, 20]
    slices = [random_slice(sizes[0], {}, rng)]
    for before, after in pairwise(sizes):  # some vertices end, and some merge
        relation = {vertex: int(rng.integers(after)) for vertex in range(before) if rng.random() < 0.8}
        slices.append(random_slice(after, relation, rng))
    expected, firsts = np.zeros((sum(sizes), sum(sizes))), np.cumsum([0, *sizes])
    for early in range(4):
        becomes = {vertex: vertex for vertex in range(sizes[early])}
        for late in range(early + 1, min(early + window + 1, 4)):
            step = slices[late].relation
            becomes = {source: step[target] for source, target in becomes.items() if target in step}
            for source, target in becomes.items():
                old, new = slices[early].edges[source].indices, slices[late].edges[target].indices
                former, latter = (
                    {becomes[each] for each in old if each in becomes},
                    {*new} & {*becomes.values()},
                )
                if len(old) and len(new):
                    likeness = len(former & latter) / len(former | latter) if former | latter else 1
                    expected[firsts[early] + source, firsts[late] + target] = likeness / math.e ** (
                        late - early - 1
                    )
    assert np.count_nonzero(expected) > 20
    np.testing.assert_allclose(spring_weights(slices, window).toarray(), expected + expected.T, rtol=1e-6)


def test_stiff_springs_hold_a_slice_on_a_settled_one():
    """The two differ in their unit and in the order of their vertices."""
    rng = np.random.default_rng(0)
    settled, order = random_slice(50, {}, rng), rng.permutation(50)
    settled.positions[:] *= 10
    relation = {int(source): target for target, source in enumerate(order)}
    settings = LayoutSettings(2, Curve(0.3, 1.2), 0)
    new = Slice(settled.edges[order][:, order], rng.standard_normal((50, 2), np.float32), relation, settings)
    (found,) = align([settled], [new], 1, 1)
    assert np.linalg.norm(found - settled.positions[order], axis=1)[order > 0].mean() < 0.02 * found.std()
    assert np.linalg.norm(found[order == 0]) > np.linalg.norm(found[order > 0], axis=1).max()
