"""A pickle is the model file's plain tree, with the user's code beside it."""

import copy
import inspect
import pickle
import pickletools

import numba
import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.decomposition import PCA
from torch import nn
from torch.nn.utils import prune

from tests.samples import blobs
from umap_ext import UMAP, NeuralProjection, ParametricUMAP, load

X = blobs(80, 8)[0]
BRIEF = {"n_warm_steps": 3, "n_steps": 3, "n_epochs": 5, "random_state": 0, "n_jobs": 1}
PAT = {"d_k": 4, "d_v": 4, "d_ff": 16, "n_epochs": 30, "learning_rate": 1e-2}


class Centred(nn.Module):
    """Training leaves state in it that `state_dict` does not list."""

    def __init__(self):
        super().__init__()
        self.linear, self.mean = nn.Linear(8, 2), torch.zeros(8)

    def forward(self, rows):
        if self.training:
            self.mean = rows.mean(0).detach()
        return self.linear(rows - self.mean)


class Named(ParametricUMAP):
    def __init__(self, name="map"):
        super().__init__(min_dist=0.5, **BRIEF)
        self.name = name


def absolute_error(target, predicted):
    return (target - predicted).abs()


@numba.njit
def taxicab(first, second):
    return np.abs(first - second).sum()


def again(model):
    return pickle.loads(pickle.dumps(model))


def internal_modules(model):
    texts = (text for _, text, _ in pickletools.genops(pickle.dumps(model)) if isinstance(text, str))
    return {text for text in texts if text.startswith("umap_ext.")}


def projection(*arguments, **options):
    return NeuralProjection(*arguments, random_state=0, n_jobs=1, **options)


MODELS = {
    "mlp": lambda: ParametricUMAP(parametric_reconstruction=True, **BRIEF).fit(X, X[:, 0] > 0),
    "rnn_attention": lambda: ParametricUMAP("rnn_attention", **BRIEF).fit(X),
    "own modules and losses": lambda: ParametricUMAP(
        Centred(),
        decoder=nn.Linear(2, 8),
        parametric_reconstruction_loss_fcn=absolute_error,
        landmark_loss_fn=nn.L1Loss(),
        reconstruction_validation=X[:9],
        **BRIEF,
    ).fit(X),
    "subclass": lambda: Named("mine").fit(X),
    "anchored": lambda: projection(n_epochs=1, scale="columns").fit(X),
    "own metric": lambda: projection(n_epochs=1, metric=taxicab).fit(X, X[:, :2]),
    "fitted projection": lambda: projection(projection=UMAP(n_epochs=5).fit(X), n_epochs=1).fit(X),
    "nnp": lambda: projection("nnp", PCA(2).fit(X), n_epochs=10).fit(X),
    "pat": lambda: projection("eh", PCA(2), **PAT).fit(X),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_no_internal_module_and_places_rows_alike(name):
    model = MODELS[name]()
    placed = model.transform(X + 0.1)
    assert not internal_modules(model) | internal_modules(clone(model))
    model.device = "cuda:99"
    for opened in again(model), copy.deepcopy(model):
        assert (type(opened), vars(opened).keys()) == (type(model), vars(model).keys())
        assert opened.history_ == model.history_
        np.testing.assert_array_equal(opened.transform(X + 0.1), placed)


def test_a_pickle_with_own_code_trains_on_alike_whatever_the_parameters_say():
    model = MODELS["own modules and losses"]()
    np.testing.assert_array_equal(
        again(model).partial_fit(X + 1).embedding_, model.partial_fit(X + 1).embedding_
    )
    opened = again(model.set_params(encoder="mlp", decoder=None))
    np.testing.assert_array_equal(opened.inverse_transform(X[:, :2]), model.inverse_transform(X[:, :2]))


def test_edited_weights_and_attributes_are_kept(tmp_path):
    model = ParametricUMAP(**BRIEF).fit(X)
    before = model.transform(X)
    with torch.no_grad():
        model.network_.encoder[-1].bias += 1
    model.embedding_, model.history_ = 2 * before, {"loss": [1.0]}
    model.save(tmp_path / "model")
    for opened in model, again(model), load(tmp_path / "model"):
        np.testing.assert_allclose(opened.transform(X), before + model.network_.radius.item(), atol=1e-4)
        np.testing.assert_array_equal(opened.embedding_, 2 * before)
        assert opened.history_ == {"loss": [1.0]}


def test_a_pickle_keeps_frozen_weights_frozen():
    model = ParametricUMAP(**BRIEF).fit(X)
    model.network_.encoder[0].requires_grad_(False)
    before, after = model.network_.encoder, again(model).partial_fit(X + 1).network_.encoder
    assert torch.equal(before[0].weight, after[0].weight)
    assert not torch.equal(before[2].weight, after[2].weight)


def doubled(layer, inputs, output):
    return 2 * output


@pytest.mark.parametrize(
    "alter",
    [
        lambda network: setattr(network, "encoder", nn.Linear(8, 2)),
        lambda network: setattr(network, "decoder", None),
        lambda network: network.encoder.append(nn.Tanh()),
        lambda network: prune.l1_unstructured(network.encoder[0], "weight", 0.5),
        lambda network: network.encoder[0].register_forward_hook(doubled),
        lambda network: setattr(network, "head", nn.Linear(2, 3)),
    ],
)
def test_a_pickle_keeps_an_altered_network(alter):
    model = ParametricUMAP(parametric_reconstruction=True, **BRIEF).fit(X)
    alter(model.network_)
    np.testing.assert_array_equal(again(model).transform(X), model.transform(X))


@pytest.mark.parametrize("architecture, part", [("nnp", "body"), ("anchored", "mean_scorer")])
def test_a_pickle_keeps_an_altered_projection(architecture, part):
    model = NeuralProjection(architecture, n_epochs=10, random_state=0).fit(X, X[:, :2])
    before = model.transform(X + 0.1)
    getattr(model.network_, part)[1] = nn.Tanh()
    assert not np.array_equal(model.transform(X + 0.1), before)
    np.testing.assert_array_equal(again(model).transform(X + 0.1), model.transform(X + 0.1))


def test_a_pickle_keeps_a_tensor_that_numpy_cannot_read():
    assert again(UMAP(init=torch.ones(3, 2, requires_grad=True))).init.requires_grad


def test_a_state_dict_has_the_stored_names_and_loads_back():
    first, second = (ParametricUMAP(**BRIEF).fit(rows) for rows in (X, 3 * X + 1))
    weights = first.network_.state_dict()
    assert "intake.scaling.offset" in weights
    second.network_.load_state_dict(weights)
    np.testing.assert_array_equal(second.transform(X), first.transform(X))


def test_shared_parameters_have_umaps_defaults_and_only_the_encoder_is_positional():
    ours, umaps = (inspect.signature(kind).parameters for kind in (ParametricUMAP, UMAP))
    assert [name for name in ours if ours[name].kind != inspect.Parameter.KEYWORD_ONLY] == ["encoder"]
    differing = {name for name in ours.keys() & umaps.keys() if ours[name].default != umaps[name].default}
    assert differing == {"learning_rate"}  # which is Adam's here
