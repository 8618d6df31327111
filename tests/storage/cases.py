"""Objects that users pickle, and what they ask of them. It uses only public names, so every release runs it.

`python -m tests.storage.cases pickles.tar.xz`, with a release first on the path, writes its fixtures.
They name the classes and functions here, which must therefore keep their names.
"""

import pickle
import pickletools
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import umap_ext
from tests.samples import TreeBackend, blobs
from umap_ext import UMAP, AlignedUMAP, Backend, GeneralizedIndex, KNeighborsTransformer, metrics

ALL, CLASSES = blobs(130, 8, 3, gap=1.0)
X, NEW, Y = ALL[:120], ALL[120:], CLASSES[:120]
REPEATED = np.vstack([X[:100], X[:20]])
SPARSE = sparse.random(130, 300, 0.03, "csr", rng=0)
FRAME = pd.DataFrame(ALL).add_prefix("column")
SOME = np.where(np.arange(120) % 3, -1, Y)
RELATION = {row + 20: row for row in range(30)}


def largest_gap(x, y):
    return np.abs(x - y).max()


class SpaceBackend(Backend):
    """It keeps what it was given, and asks that at each search."""

    def build(self, task):
        self.space = task.space

    def search(self, queries, k):
        return self.space.exact(queries, k)


class TaskBackend(Backend):
    def build(self, task):
        self.task = task

    def search(self, queries, k):
        assert (self.task.space.metric.name, self.task.space.geometry) == ("cosine", "euclidean")
        return np.argsort(cdist(queries, self.task.space.rows), axis=1)[:, : max(k, self.task.k)]


class BlockBackend(Backend):
    """It keeps rows that may be read in place."""

    needs_one_array = False

    def build(self, task):
        self.space, self.rows = task.space, task.space.rows

    def search(self, queries, k):
        np.testing.assert_array_equal(self.space.rows[:5], self.rows[:5])
        return np.argsort(cdist(queries, self.rows[0 : len(self.rows)]), axis=1)[:, :k]


class ScaledUMAP(UMAP):
    factor = 3.0

    def transform(self, X):
        return self.factor * super().transform(X)


class NamedTransformer(KNeighborsTransformer):
    pass


class NamedAlignedUMAP(AlignedUMAP):
    pass


def umap(rows=X, y=None, **options):
    return UMAP(**{"n_neighbors": 8, "random_state": 0} | options).fit(rows, y)


def aligned(kind=AlignedUMAP, y=None, **options):
    model = kind(**{"n_neighbors": 6, "n_epochs": 20, "random_state": 0} | options)
    return model.fit([X[:50], REPEATED[70:]], y, relations=[RELATION])


def given(third=None):
    index = GeneralizedIndex(X, 8)
    return umap(precomputed_knn=(*index.neighbor_graph, index) if third else index.neighbor_graph)


def after(model, action):
    action(model)
    return model


def with_extras(model):
    model.note, model.metadata_ = {"by": "me"}, {"columns": ["a"]}
    with sklearn.config_context(enable_metadata_routing=True):
        return model.set_output(transform="pandas").set_fit_request(ensure_all_finite="finite")


def in_place(backend):
    """Only large arrays are read in place, so the limit of 0.3.0 is lowered."""
    with mock.patch("umap_ext.neighbors.spaces.keeping.ALWAYS_COPIED", 0):
        return umap(REPEATED.astype(np.float16), nearest_neighbor_backend=backend)


def parametric(y=None, rows=X, **options):
    small = {"n_neighbors": 8, "n_steps": 20, "n_warm_steps": 60, "n_remembered": 30, "random_state": 0}
    if isinstance(options.get("encoder", ""), str):
        small |= {"width": 8, "n_layers": 1}
    return umap_ext.ParametricUMAP(**small | options).fit(rows, y)


def module(inputs, outputs):
    from torch import nn

    return nn.Sequential(nn.Linear(inputs, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, outputs))


def projection(architecture, target=X[:, :2], **options):
    return umap_ext.NeuralProjection(architecture, random_state=0, **options).fit(X, target)


PAT = {"n_layers": 2, "n_heads": (2, 1), "d_k": 4, "d_v": 4, "d_ff": 8, "learning_rate": 0.02, "n_epochs": 30}
CASES = {
    "umap": umap,
    "umap_unfitted": lambda: UMAP(7, metric="cosine", random_state=1),
    "umap_labels": lambda: umap(y=np.array(list("abc"))[Y]),
    "umap_labels_trained": lambda: after(umap(y=Y), lambda model: model.transform(NEW)),
    "umap_some_labels": lambda: umap(REPEATED, np.append(SOME[:100], SOME[:20]), target_weight=0.9),
    "umap_values": lambda: umap(y=X[:, 0], target_metric="l2"),
    "umap_repeats": lambda: umap(REPEATED, n_epochs=[5, 20], random_state=np.random.RandomState(0)),
    "umap_unique": lambda: umap(REPEATED, unique=True, random_state=np.random.default_rng(0)),
    "umap_sparse": lambda: umap(SPARSE[:120], metric="cosine"),
    "umap_faiss": lambda: umap(faiss_index_factory_str="HNSW8"),
    "umap_pynndescent": lambda: umap(use_pynndescent=True),
    "umap_partition": lambda: umap(nearest_neighbor_backend="partition"),
    "umap_precomputed": lambda: umap(cdist(X, X), metric="precomputed"),
    "umap_given": given,
    "umap_given_with_index": lambda: given(third=True),
    "umap_given_updated": lambda: given().update(NEW + 1),
    "umap_function": lambda: umap(metric=largest_gap),
    "umap_backend": lambda: umap(nearest_neighbor_backend=TreeBackend()),
    "umap_backend_space": lambda: umap(REPEATED, nearest_neighbor_backend=SpaceBackend()),
    "umap_backend_task": lambda: umap(nearest_neighbor_backend=TaskBackend(), metric="cosine"),
    "umap_combined": lambda: umap(X[:, :4]) * umap(X[:, 4:]),
    "umap_updated": lambda: umap(X[:100], Y[:100]).update(X[100:], Y[100:]),
    "umap_densmap": lambda: umap(densmap=True, output_dens=True, n_epochs=30),
    "umap_graph_only": lambda: umap(transform_mode="graph"),
    "umap_frame_extras": lambda: with_extras(umap(FRAME[:120])),
    "umap_subclass": lambda: ScaledUMAP(8, random_state=0).fit(X, Y),
    "umap_in_place": lambda: in_place("exact"),
    "umap_in_place_backend": lambda: in_place(BlockBackend()),
    "pipeline": lambda: make_pipeline(StandardScaler(), UMAP(8, random_state=0)).fit(X),
    "aligned": lambda: aligned(n_neighbors=[6, 7, 8]),
    "aligned_labels_subclass": lambda: aligned(NamedAlignedUMAP, [Y[:50], None], unique=True),
    "aligned_unfitted": lambda: AlignedUMAP(n_neighbors=[6, 7]),
    "neighbors": lambda: KNeighborsTransformer(4, metric="cosine").fit(X),
    "neighbors_frame_subclass": lambda: NamedTransformer(4, mode="connectivity").fit(FRAME[:120]),
    "neighbors_unfitted": lambda: KNeighborsTransformer(4),
    "index": lambda: GeneralizedIndex(REPEATED, 4),
    "index_backend_sparse": lambda: GeneralizedIndex(
        SPARSE[:120], 4, nearest_neighbor_backend=after(SpaceBackend(), _take_sparse_rows)
    ),
    "index_backend_function": lambda: GeneralizedIndex(
        X, 4, largest_gap, nearest_neighbor_backend=SpaceBackend()
    ),
    "result_neighbors": lambda: GeneralizedIndex(X, 4).neighbor_graph,
    "result_scores": lambda: metrics.projection_scores(X, X[:, :2]),
    "result_report": lambda: umap().report(Y),
    "torch_device_backend": lambda: umap(
        device="torch:cpu", nearest_neighbor_backend=SpaceBackend()
    ).set_params(device="cpu"),
    "torch_absent_device": lambda: umap(device="torch:cpu").set_params(device="cuda:99"),
    "torch_attention": lambda: next(projection("anchored", n_epochs=0).iter_attention(NEW)),
    "torch_frozen": lambda: after(
        parametric(), lambda model: model.network_.encoder[0].requires_grad_(False)
    ),
    "torch_mlp": lambda: parametric(Y),
    "torch_mlp_sparse": lambda: parametric(rows=SPARSE[:120], metric="cosine", n_directions=8),
    "torch_rnn_attention": lambda: parametric(encoder="rnn_attention", dense_widths=[8]),
    "torch_transformer": lambda: parametric(encoder="transformer", dense_widths=[8], feed_forward_width=8),
    "torch_decoder": lambda: parametric(decoder=module(2, 8), parametric_reconstruction=True),
    "torch_module": lambda: parametric(encoder=module(8, 2), dims=[8]),
    "torch_landmarks": lambda: parametric().add_landmarks(X, 0.1),
    "torch_parametric_unfitted": lambda: umap_ext.ParametricUMAP(module(8, 2)),
    "torch_anchored": lambda: projection("anchored", None, projection=umap(), n_epochs=2, scale="columns"),
    "torch_anchored_function": lambda: projection("anchored", metric=largest_gap, n_epochs=2),
    "torch_nnp": lambda: projection("nnp", None, projection=PCA(2), hidden_sizes=[8], learning_rate=0.02),
    "torch_pat": lambda: projection("eh", **PAT),
    "torch_projection_unfitted": lambda: umap_ext.NeuralProjection("nnp", UMAP(7)),
}


def _take_sparse_rows(backend):
    backend.needs_dense_rows = False


def new_rows(name):
    kinds = {"sparse": SPARSE[120:], "frame": FRAME[120:], "precomputed": cdist(NEW, X)}
    return next((rows for kind, rows in kinds.items() if kind in name), NEW)


def results(name, model):
    """Return, as arrays, what the object holds and what it answers."""
    if name in ("result_neighbors", "torch_attention"):
        return model._asdict()
    if name.startswith("result"):
        scores = getattr(model, "scores", model)
        return {
            "rows": scores.rows,
            **scores,
            **{f"{key} by row": row for key, row in scores.per_row.items()},
        }
    if name.startswith("index"):
        return {"graph": model.neighbor_graph.distances, **model.query(new_rows(name))._asdict()}
    held = (
        "embedding_ embeddings_ embedding_list_ graph_ rad_orig_ rad_emb_ recall_ target_ n_features_in_ "
        "n_samples_fit_ n_models_ n_neighbors min_dist factor"
    )
    found = {key: getattr(model, key) for key in held.split() if hasattr(model, key)}
    if name == "torch_absent_device":
        model = pickle.loads(pickle.dumps(model))
    if name == "torch_frozen":
        found["frozen"] = [not each.requires_grad for each in model.network_.parameters()]
    if "unfitted" not in name and name != "umap_combined":
        placer = model.mappers_[0] if name.startswith("aligned") else model
        found["placed"] = placer.transform(new_rows(name))
    if name in ("torch_decoder", "torch_mlp"):
        found["inverse"] = model.inverse_transform(found["placed"])
    return {
        key: value.toarray() if sparse.issparse(value) else np.array(value) for key, value in found.items()
    }


def our_modules(pickled):
    """Return every text in a pickle that could name a module of ours."""
    texts = (argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str))
    return {text for text in texts if text.startswith("umap_ext")}


def write(path):
    with tempfile.TemporaryDirectory() as folder, tarfile.open(path, "w:xz") as archive:
        for name, make in CASES.items():
            if not hasattr(umap_ext, "scale") and (name.startswith("torch") or "in_place" in name):
                continue  # the first release had neither
            with warnings.catch_warnings(action="ignore"):
                model = make()
            Path(folder, f"{name}.pickle").write_bytes(pickle.dumps(model))
            joblib.dump(model, Path(folder, f"{name}.joblib"))
            np.savez(Path(folder, name), **results(name, model))
        archive.add(folder, ".")


if __name__ == "__main__":
    from tests.storage import cases  # so that the pickles do not name __main__

    cases.write(sys.argv[1])
