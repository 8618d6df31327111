"""The data sets: read from a folder, into which the public ones are downloaded when missing."""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import fetch_openml

from umap_ext.data.rows import as_dense
from umap_ext.runtime.arrays import Array, Rows

COSINE_WORDS = ("minilm", "roberta", "vectors", "pbmc")
SPARSE_SETS = ("pbmc_facs",)


class Dataset(NamedTuple):
    X: Rows  # float32
    y: Array | None
    metric: str

    @property
    def dense(self) -> Array:
        """`X`, which is copied only if it is sparse."""
        return as_dense(self.X)


class Source(NamedTuple):
    openml_id: int
    rows: int | None = None  # a random sample of this size is kept


class MissingDatasetError(FileNotFoundError):
    """A set is not in the folder, and could not be downloaded."""


SOURCES = {
    "mnist": Source(554),
    "fashion_mnist": Source(40996),
    "shuttle": Source(40685),
    "cifar10": Source(40927, rows=7000),
    "spambase": Source(44),
    "cnae9": Source(1468),
    "har": Source(1478, rows=735),
}
RECIPES = {
    "coil20": "the 1,440 processed COIL-20 images, each flattened to 16,384 pixels",
    "pbmc_facs": "raw gene counts of the FACS-sorted blood cells of Zheng et al. 2017",
    "20newsgroups_minilm": "the 20 Newsgroups texts, encoded by sentence-transformers/all-MiniLM-L6-v2",
    "agnews_minilm": "the AG News test texts, encoded by sentence-transformers/all-MiniLM-L6-v2",
    "trec_distilroberta": "the TREC questions, encoded by sentence-transformers/all-distilroberta-v1",
    "word_vectors": "the table vocab/vectors of spaCy's en_core_web_lg 3.8",
}


def load(folder: Path, name: str) -> Dataset:
    """Return a set and the metric that suits it. `name` is a file stem in `folder`, or a path to an .npz."""
    path = locate(folder, name)
    with np.load(path) as arrays:
        X, y = np.ascontiguousarray(arrays["X"], np.float32), arrays.get("y")
    metric = "cosine" if any(word in path.stem for word in COSINE_WORDS) else "euclidean"
    return Dataset(sparse.csr_matrix(X) if path.stem in SPARSE_SETS else X, y, metric)


def locate(folder: Path, name: str) -> Path:
    """Return the file of a set, after downloading it if need be."""
    path = Path(name) if name.endswith(".npz") else folder / f"{name}.npz"
    if not path.exists():
        if name not in SOURCES:
            raise MissingDatasetError(
                f"{path} is missing. Make it with numpy.savez(path, X=rows, y=integer_labels) "
                f"from {RECIPES.get(path.stem, 'your own data')}; y is optional."
            )
        try:
            _download(SOURCES[name], path)
        except OSError as error:
            raise MissingDatasetError(f"{path} is missing, and downloading it failed: {error}") from error
    return path


def available(folder: Path, name: str) -> bool:
    """Whether a set can be had. If not, say why, so that a default list of cases can go on without it."""
    try:
        locate(folder, name)
    except MissingDatasetError as error:
        print(f"Skipped: {error}", file=sys.stderr)
        return False
    return True


def _download(source: Source, path: Path) -> None:
    print(f"Downloading {path.stem} from OpenML", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        X, labels = fetch_openml(data_id=source.openml_id, data_home=scratch, as_frame=False, return_X_y=True)
        y = np.unique(labels, return_inverse=True)[1]
        if source.rows is not None:
            kept = np.random.default_rng(0).permutation(len(y))[: source.rows]
            X, y = X[kept], y[kept]
        # Renamed only when whole, so that an interrupted download is never taken for the set.
        draft = Path(scratch, path.name)
        np.savez_compressed(draft, X=X.astype(np.float32), y=y)
        draft.replace(path)


def split(data: Dataset, fitted: int = 20_000, unseen: int = 10_000) -> tuple[Dataset, Dataset]:
    """Draw rows to fit and other rows to place. A set too small for both is divided in proportion."""
    drawn = np.random.default_rng(0).permutation(data.X.shape[0])[: fitted + unseen]
    first, second = (
        Dataset(data.X[ids], None if data.y is None else data.y[ids], data.metric)
        for ids in np.split(drawn, [len(drawn) * fitted // (fitted + unseen)])
    )
    return first, second
