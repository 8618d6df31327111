import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

from umap_ext import UMAP


def test_hubs_are_umap_learns():
    from umap.umato import select_hubs

    X = np.random.default_rng(0).normal(size=(120, 5))
    model = UMAP(umato=True, umato_n_hubs=12, random_state=0).fit(X + 1e9)
    expected, _ = select_hubs(cdist(X, X).argsort(axis=1)[:, :15], 12, X, "euclidean")
    np.testing.assert_array_equal(model.umato_hubs_, expected)


@pytest.mark.parametrize("unique", [False, True])
def test_hubs_are_numbered_like_the_graph(few_digits, unique):
    X = few_digits[0][:100]
    plain = UMAP(umato=True, random_state=0).fit(X)
    model = UMAP(umato=True, unique=unique, random_state=0).fit(np.repeat(X, 2, axis=0))
    np.testing.assert_array_equal(model.umato_hubs_, plain.umato_hubs_ * (1 if unique else 2))
    assert len(model.umato_hub_info_) == model.graph_.shape[0]
    np.testing.assert_array_equal(np.flatnonzero(model.umato_hub_info_ == 2), np.sort(model.umato_hubs_))


@pytest.mark.parametrize("form", ["cosine", "sparse", "precomputed", "compatibility"])
def test_other_inputs(few_digits, form):
    X = few_digits[0]
    rows, params = {
        "cosine": (X, {"metric": "cosine"}),
        "sparse": (
            sparse.hstack([sparse.csr_matrix(X), sparse.csr_matrix((300, 900))]),
            {"metric": "cosine"},
        ),
        "precomputed": (cdist(X, X), {"metric": "precomputed"}),
        "compatibility": (X, {"compatibility_layout": True}),
    }[form]
    assert trustworthiness(X, UMAP(umato=True, random_state=0, **params).fit_transform(rows)) > 0.9


@pytest.mark.parametrize(
    "option",
    [{"umato_global_epochs": 5}, {"init": "random"}, {"init": "spectral"}, {"init": np.eye(100, 2)}],
    ids=["epochs", "random", "spectral", "array"],
)
def test_option_changes_the_map(few_digits, option):
    usual, changed = (
        UMAP(umato=True, random_state=0, **params).fit_transform(few_digits[0][:100])
        for params in ({}, option)
    )
    assert not np.allclose(usual, changed)


def test_too_many_hubs(few_digits):
    with pytest.raises(ValueError, match="less than the 20 distinct rows"):
        UMAP(umato=True, umato_n_hubs=20).fit(few_digits[0][:20])
