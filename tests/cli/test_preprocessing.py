import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import umap_ext
from umap_ext.cli import preprocessing
from umap_ext.cli.options import ScaleOptions
from umap_ext.estimators.base import ESTIMATORS
from umap_ext.storage.archive import read_tree

COUNTS = np.random.default_rng(0).poisson([1, 3, 9, 400, 0.5, 0, 20, 2], (200, 8))
SCALERS = {
    None: lambda dense: "passthrough",
    "standard": lambda dense: StandardScaler(with_mean=dense),
    "log": lambda dense: FunctionTransformer(np.log1p),
    "arcsinh": lambda dense: FunctionTransformer(lambda X: np.arcsinh(X / 5)),
}


@pytest.mark.parametrize("pca", [None, 3])
@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_new_rows_get_what_scikit_learn_gives(kind, scale, pca):
    fitted, _ = preprocessing.fit_preprocessing(kind(COUNTS[:150]), ScaleOptions(scale, pca=pca), 0)
    steps = make_pipeline(SCALERS[scale](kind is np.asarray), PCA(pca) if pca else "passthrough")
    expected = steps.fit(COUNTS[:150]).transform(COUNTS[150:]) if scale or pca else COUNTS[150:]
    for new in (COUNTS[150:], sparse.csr_matrix(COUNTS[150:])):
        np.testing.assert_allclose(sparse.csr_matrix(fitted.transform(new)).toarray(), expected, atol=2e-3)
    assert sparse.issparse(fitted.transform(kind(COUNTS))) == (kind is not np.asarray and not pca)


def test_one_column_of_very_wide_sparse_rows_may_dominate():
    rows = sparse.hstack([COUNTS, sparse.csr_matrix((200, 2**22))], format="csr")
    share = COUNTS.var(axis=0)[3] / COUNTS.var(axis=0).sum()
    assert preprocessing.dominance(rows, None, None)[0].startswith(f"Feature 4 supplies {share:.0%}")


def test_large_results_go_to_disk(monkeypatch):
    monkeypatch.setattr(preprocessing, "MAX_VALUES", 500)
    monkeypatch.setattr("umap_ext.estimators.preprocessing.MAX_VALUES", 500)
    fitted, _ = preprocessing.fit_preprocessing(COUNTS, ScaleOptions(pca=3), 0)
    assert not (rows := fitted.transform(COUNTS)).flags.writeable
    assert np.corrcoef(rows[:, 0], COUNTS[:, 3])[0, 1] > 0.99


def test_the_model_keeps_the_preprocessing(command):
    table = pd.DataFrame(COUNTS, columns=list("abcdefgh"))
    table.to_csv("a.csv", index=False)
    share = COUNTS.var(axis=0)[3] / COUNTS.var(axis=0).sum()
    assert f"d supplies {share:.0%} of the squared distances" in command("embed a.csv -o b.npy").out
    printed = command("embed a.csv -o b.npy --scale standard --pca 4 --save-model m.umap").out
    assert "supplies" not in printed and "unit variance, then 4 principal components" in printed
    table.iloc[:, ::-1].to_csv("new.csv", index=False)
    command("transform m.umap new.csv -o c.npy")
    np.testing.assert_array_equal(np.load("c.npy"), np.load("b.npy"))
    np.save("new.npy", COUNTS[:, :4])
    assert "fitted on 8" in command("transform m.umap new.npy -o c.npy", check=False).err
    np.save("new.npy", COUNTS - 1)
    assert "no negative values" in command("embed new.npy -o c.npy --scale log", check=False).err


@pytest.mark.parametrize("options", ["--scale log", "--scale standard --pca 4"])
def test_in_python_the_model_takes_raw_rows(command, options):
    table = pd.DataFrame(COUNTS, columns=list("abcdefgh"))
    table[:150].to_csv("a.csv", index=False)
    table[150:].to_csv("new.csv", index=False)
    command(f"embed a.csv --save-model m.umap {options}")
    command("transform m.umap new.csv -o new.npy")
    umap_ext.load("m.umap")[-1].save("again.umap")
    for path in ("m.umap", "again.umap"):
        assert read_tree(path)["estimator"] not in ESTIMATORS  # so earlier releases refuse it
        pipeline = pickle.loads(pickle.dumps(umap_ext.load(path)))
        np.testing.assert_allclose(pipeline.transform(table[150:]), np.load("new.npy"), atol=1e-3)
    with pytest.raises(ValueError, match="same order"):
        pipeline.transform(table.iloc[:, ::-1])
    assert not hasattr(pipeline, "inverse_transform")
    command("update m.umap new.csv --save-model m.umap")
    pipeline = umap_ext.load("m.umap")
    np.testing.assert_allclose(pipeline.transform(table), pipeline[-1].embedding_, atol=1e-3)


def test_fitted_sparse_rows_keep_their_places_in_a_saved_model(command, digits):
    sparse.save_npz("a.npz", sparse.csr_matrix(digits[0][:200]))
    command("embed a.npz --scale log --pca 10 -o a.npy --save-model m.umap")
    command("transform m.umap a.npz -o b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), np.load("a.npy"))
