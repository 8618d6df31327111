import numpy as np
import pytest

from tests.samples import blobs
from umap_ext import UMAP, ParametricUMAP, load

X = blobs(200)[0]
QUICK = {"n_warm_steps": 5, "n_steps": 2, "n_epochs": 10, "random_state": 0}


def test_it_has_every_keyword_of_umap_with_the_same_default():
    assert ParametricUMAP().get_params().items() >= (UMAP().get_params() | {"learning_rate": None}).items()


@pytest.mark.parametrize(
    "options", [{"unique": True}, {"densmap": True}, {"force_approximation_algorithm": True}]
)
def test_the_graph_is_that_of_umap_with_the_same_keywords(options):
    rows = X[np.r_[:200, :20]]
    model = ParametricUMAP(**QUICK, **options).fit(rows)
    over_all_rows = UMAP(random_state=0, **options | {"unique": False}).fit(rows).graph_
    assert model.graph_.shape == (220, 220) and (model.graph_ != over_all_rows).nnz == 0
    assert model.partial_fit(X[:30] + 1).embedding_.shape == (30, 2)


def test_densmap_shapes_the_map():
    rows = np.random.default_rng(0).standard_normal((400, 5)) * np.repeat([1, 8], 200)[:, None]
    rows[200:] += 100

    def ratio(**options):
        positions = ParametricUMAP(random_state=0, n_warm_steps=300, **options).fit_transform(rows)
        return positions[200:].std(axis=0).mean() / positions[:200].std(axis=0).mean()

    assert ratio(densmap=True) > 2 * ratio()


def test_held_out_rows_are_validated_without_fine_tuning():
    options = {"parametric_reconstruction": True, "reconstruction_validation": X[:20], "n_steps": None}
    history = ParametricUMAP(**QUICK | options, densmap=True).fit(X).history_
    assert {name: len(values) for name, values in history.items()} == {
        "warm_start": 5,
        "val_reconstruction": 5,
    }


def test_an_unseeded_fit_resumes_from_its_checkpoint(tmp_path, capsys):
    model = ParametricUMAP(**QUICK | {"random_state": None}, checkpoint=tmp_path).fit(X)
    model.set_params(verbose=True).fit(X)
    assert "layout: read from" in capsys.readouterr().err


def test_options_of_the_recursive_start_do_not_stop_partial_fit():
    model = ParametricUMAP(**QUICK).fit(X).set_params(recursive_coarsening_ratio=2)
    assert model.partial_fit(X[:30] + 1).embedding_.shape == (30, 2)


def test_a_checkpoint_serves_the_first_fit_alone(tmp_path):
    model = ParametricUMAP(**QUICK, checkpoint=tmp_path / "stages").fit(X).partial_fit(X[:30] + 1)
    assert len(list((tmp_path / "stages").iterdir())) == 3
    assert model._history is model.history_
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").checkpoint is None


@pytest.mark.parametrize(
    "options", [{"output_metric": "haversine"}, {"output_dens": True}, {"transform_mode": "graph"}]
)
def test_what_a_network_cannot_give_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ParametricUMAP(**options).fit(X)
