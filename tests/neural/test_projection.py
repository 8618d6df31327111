import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.samples import blobs
from umap_ext import UMAP, NeuralProjection, load
from umap_ext.neural import blocks
from umap_ext.neural.neural_projection import projectors, regressors
from umap_ext.neural.neural_projection.parameters import build_regressor, training_settings
from umap_ext.neural.training import DivergenceError

X, LABELS = blobs(400, width=12, centres=4)
Y = PCA(2).fit_transform(X) * [1, 30] + 1000
OLD, NEW = slice(224), slice(224, None)
SMALL_PAT = {"d_k": 4, "d_v": 4, "d_ff": 32, "n_epochs": 10, "learning_rate": 5e-3}
SMALL = {
    "anchored": {"n_epochs": 1},
    "nnp": {"hidden_sizes": (32, 16, 32), "n_epochs": 10, "learning_rate": 5e-3},
    **dict.fromkeys(["eh", "mb", "lb", "hce"], SMALL_PAT),
    "pre_eh": {**SMALL_PAT, "d_model": 16},
}


def small(architecture="anchored", **options):
    return NeuralProjection(
        architecture, **{**SMALL[architecture], "random_state": 0, "n_jobs": 1, **options}
    )


def error(positions):
    """As a share of the error of the mean."""
    return (np.abs(positions - Y[NEW]).mean(0) / np.abs(Y[NEW] - Y.mean(0)).mean(0)).max()


@pytest.fixture(scope="module")
def pat():
    return small("eh").fit(X[OLD], Y[OLD])


@pytest.mark.parametrize("architecture", SMALL)
def test_each_architecture_learns_in_the_targets_units_and_survives_a_file(architecture, tmp_path):
    model = small(architecture).fit(X[OLD], Y[OLD])
    positions = model.transform(X[NEW])
    assert error(positions) < 0.3
    assert np.array_equal(model.embedding_, model.transform(X[OLD]))
    model.set_params(architecture="nnp", d_k=9).save(tmp_path / "model")  # the fitted shape is what counts
    for opened in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(opened.transform(X[NEW]), positions)
        assert np.array_equal(opened.target_, Y[OLD])


def layer_sizes(architecture, **options):
    with torch.device("meta"):
        network = build_regressor(NeuralProjection(architecture, **options), 100, 2)
    attentions = [(layer.attention, layer.feed_forward) for layer in network.body[1:]]
    return [
        (a.key.out_features // a.heads, a.value.out_features // a.heads, ff and ff[0].out_features, a.heads)
        for a, ff in attentions
    ]


def test_the_variants_have_the_published_sizes():
    assert layer_sizes("eh") == [(256, 512, 2048, 6), (256, 384, 2048, 4), (256, 256, 2048, 3)]
    assert layer_sizes("pre_eh") == layer_sizes("eh")
    assert layer_sizes("mb") == [(192, 256, 1024, 5), (256, 256, 2048, 4), (256, 256, 1024, 3)]
    assert layer_sizes("lb") == [(256, 384, 1024, 4), (256, 384, 2048, 4), (256, 512, 2048, 4)]
    assert layer_sizes("hce") == [(512, 512, 2048, 6)] * 3
    assert layer_sizes("eh", n_heads=[2, 1], d_k=8, attention_only=True) == [
        (8, 512, None, 2),
        (8, 384, None, 1),
    ]
    assert layer_sizes("eh", n_layers=4)[2:] == [(256, 256, 2048, 3)] * 2


def test_the_published_schedule_follows_the_warm_up():
    settings = training_settings(NeuralProjection("eh"))[1]
    optimizer = torch.optim.SGD([torch.zeros(1)], 2.2e-4)
    schedule, rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20), []
    for _ in range(100):
        rates += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    assert np.allclose([settings.rate(epoch, 0, 50) for epoch in range(2, 100)], rates[2:], atol=1e-12)
    assert settings.rate(0, 0, 50) < rates[0] / 50


def test_the_attention_only_form_learns():
    model = small("eh", attention_only=True, d_ff=None, n_layers=2, n_epochs=30).fit(X[OLD], Y[OLD])
    assert error(model.transform(X[NEW])) < 0.5


def test_pat_weights_are_those_of_torchs_own_attention(pat):
    network = pat.network_
    with torch.no_grad():
        tokens, attention = network.body[1](network._scaled(X[NEW])), network.body[2].attention
        query, key = (part(tokens)[:, 4:8][None] for part in (attention.query, attention.key))
        expected = torch.nn.functional.scaled_dot_product_attention(query, key, torch.eye(176)[None])[0]
    assert np.allclose(pat.attention_weights(X[NEW], layer=1, head=1).toarray(), expected, atol=1e-6)
    assert not np.allclose(pat.transform(X[NEW])[:3], pat.transform(X[NEW][:3]))


def test_a_large_sorted_input_is_projected_in_mixed_groups(monkeypatch):
    monkeypatch.setattr(regressors, "WEIGHTS_AT_ONCE", 3000)
    model, order = small("eh", context_size=60).fit(X[OLD], Y[OLD]), np.argsort(LABELS[NEW])
    assert error(model.transform(X[NEW][order])[np.argsort(order)]) < 0.3
    blocks = list(model.iter_attention(X[NEW][order]))
    assert max(block.weights.size for block in blocks) <= 3000
    assert all(len(set(LABELS[NEW][order][block.attended[0]])) == 4 for block in blocks)
    weights = model.attention_weights(X[NEW][order])
    assert set(weights.getnnz(axis=1)) == {58, 59}
    assert np.allclose(weights.sum(1), 1, atol=1e-5)


def test_reading_attention_leaves_torch_as_it_was(pat):
    blocks = pat.iter_attention(X)
    assert next(blocks).weights.shape == (6, 400, 400)
    assert torch.is_grad_enabled()


def test_sparse_rows_read_by_the_batch_give_the_same_network(monkeypatch):
    dense = small("nnp").fit(X[OLD], Y[OLD]).transform(X[NEW])
    monkeypatch.setattr(blocks, "MAX_CACHED_VALUES", 0)
    rows = sparse.csr_matrix(X)
    assert np.allclose(small("nnp").fit(rows[OLD], Y[OLD]).transform(rows[NEW]), dense)


def test_constant_columns_have_no_effect_in_the_input_and_stay_constant_in_the_target():
    model = small("nnp").fit(np.c_[X[OLD], np.zeros(224)], np.c_[Y[OLD], np.full(224, 1e-6)])
    assert (model.embedding_[:, 2] == 1e-6).all()
    assert np.array_equal(*(model.transform(np.c_[X, np.full(400, value)]) for value in (0, 1e3)))


@pytest.mark.parametrize(("architecture", "rate"), [("nnp", 10.0), ("hce", 1e-9), ("pre_eh", 1e3)])
def test_a_collapse_is_an_error_and_keeps_the_former_fit(architecture, rate):
    model = small(architecture).fit(X[OLD], Y[OLD])
    before = model.transform(X[NEW])
    with pytest.raises(DivergenceError, match="learning_rate"):
        model.set_params(learning_rate=rate, n_epochs=3).fit(X[OLD, :8], Y[OLD])
    assert np.array_equal(model.transform(X[NEW]), before)


def test_a_map_that_is_a_line_has_collapsed():
    with pytest.raises(DivergenceError, match="0% of the target's spread"):
        regressors.reject_collapse(np.c_[Y[:, 0], np.full(400, 1000)], Y, training_settings(small())[1])


def test_the_default_target_is_our_umap_with_any_labels():
    for labels in None, LABELS:
        expected = UMAP(n_components=3, random_state=0).fit_transform(X, labels)
        assert np.array_equal(make_pipeline(small(n_components=3)).fit_transform(X, labels), expected)


def test_an_estimator_makes_the_target_and_is_left_untouched():
    tsne = TSNE(perplexity=5, max_iter=250, method="exact", metric="cosine")
    model = small(projection=tsne).fit(X[:40])
    assert (tsne.random_state, hasattr(tsne, "embedding_")) == (None, False)
    assert model.network_.index.space.metric.name == "cosine"
    assert np.array_equal(model.target_, small().fit(X[:40], tsne).target_)
    assert np.array_equal(model.target_, tsne.set_params(random_state=0).fit_transform(X[:40]))
    assert np.array_equal(small().fit(X[:40], tsne).target_, tsne.embedding_)


def test_a_fitted_estimator_is_not_fitted_again():
    pca = PCA(2).fit(X[NEW])
    assert np.array_equal(small().fit(X[OLD], pca).target_, pca.transform(X[OLD]))


def test_a_file_needs_no_estimator_and_keeps_names_and_column_scales(tmp_path):
    table = pd.DataFrame(X).add_prefix("c")
    model = small(projection=PCA(2), scale="columns").set_output(transform="pandas").fit(table[OLD])
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").transform(table[NEW]).equals(model.transform(table[NEW]))
    with pytest.raises(ValueError, match="feature names"):
        load(tmp_path / "model").transform(table.iloc[:, ::-1])


def test_the_callers_arrays_are_not_kept():
    rows, target = X[OLD].copy(), Y[OLD].copy()
    model = small()
    returned, before = model.fit_transform(rows, target), model.transform(X)
    rows[:], target[:], returned[:] = 0, 0, 0
    assert np.array_equal(model.transform(X), before)
    assert np.allclose([model.embedding_, model.target_], Y[OLD])


@pytest.mark.parametrize(
    ("options", "rows", "target", "message"),
    [
        ({"architecture": "pat"}, X, Y, "architecture"),
        ({"n_heads": 2}, X, Y, "n_heads is an option of PAT"),
        ({"architecture": "eh", "n_anchors": 3}, X, Y, "n_anchors is an option of anchored"),
        ({"architecture": "eh", "n_layers": 2, "d_k": [4, 4, 4]}, X, Y, "disagree"),
        ({"architecture": "eh", "d_k": [4, 0]}, X, Y, "d_k must hold"),
        ({"architecture": "eh", "attention_only": True, "d_ff": 8}, X, Y, "no feed-forward"),
        ({"architecture": "eh"}, X[:, :2], Y, "d_model"),
        ({"architecture": "eh"}, sparse.csr_matrix((400, 100_000)), Y, "the limit is"),
        ({"architecture": "nnp", "n_epochs": 0}, X, Y, "untrained"),
        ({"projection": PCA(2)}, X, Y, "only one"),
        ({"metric": "precomputed", "scale": "columns"}, X, Y, "would change"),
        ({"n_components": 3}, X, Y, "n_components is 3"),
        ({"device": "cuda:99"}, X, Y, "absent"),
        ({}, X, Y[:10], "400 rows but Y has 10"),
        ({}, X, Y[:, 0], "reshape"),
        ({}, X, Y * np.nan, "Y contains NaN"),
        ({}, X * np.nan, Y, "X contains NaN"),
        (
            {"architecture": "nnp"},
            sparse.csr_matrix(([np.nan], ([7], [1])), (400, 3)),
            Y,
            "NaN, first in row 7",
        ),
    ],
)
def test_bad_input_names_its_cause(options, rows, target, message):
    with pytest.raises(ValueError, match=message):
        NeuralProjection(**options).fit(rows, target)


def test_bad_requests_for_attention(pat, monkeypatch):
    for options in {"rows": 400}, {"rows": [0.5]}, {"rows": []}, {"layer": 3}, {"head": 3}:
        with pytest.raises(ValueError, match="must be"):
            pat.attention_weights(X, **options)
    for method in pat.transform, pat.iter_attention:
        with pytest.raises(ValueError, match="NaN, first in row 400"):
            method(np.r_[X, X * np.nan])
    with pytest.raises(NotFittedError):
        small().attention_weights(X)
    with pytest.raises(ValueError, match="no attention"):
        small("nnp").fit(X[OLD], Y[OLD]).attention_weights(X)
    monkeypatch.setattr(projectors, "MAX_WEIGHTS_RETURNED", 1000)
    with pytest.raises(ValueError, match="iter_attention"):
        pat.attention_weights(X)


@parametrize_with_checks([small(projection=PCA(1), n_anchors=4)])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)
