"""The published protocol for learned projections: t-SNE of a sample, split into training and test rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.manifold import TSNE
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

from benchmarks.datasets import load
from umap_ext.data.rows import as_dense
from umap_ext.runtime.arrays import Array

# Training and test rows. A set with fewer rows is divided in proportion.
SIZES = {
    "mnist": (6000, 7000),
    "fashion_mnist": (4000, 6000),
    "spambase": (2300, 2301),
    "har": (3300, 4000),
    "cifar10": (3000, 4000),
    "cnae9": (540, 540),
}
OTHER_SIZES = (5000, 5000)


class Part(NamedTuple):
    X: Array
    Y: Array  # from t-SNE
    labels: Array | None


def published_split(folder: Path, name: str, targets: Path) -> tuple[Part, Part]:
    """Return the training and the test rows of a set. Its t-SNE is computed once, and kept in `targets`."""
    data, (train, test) = load(folder, name), SIZES.get(name, OTHER_SIZES)
    drawn = np.sort(np.random.default_rng(0).permutation(data.X.shape[0])[: train + test])
    X, labels = minmax_scale(as_dense(data.X[drawn])), None if data.y is None else data.y[drawn]
    path = targets / f"{Path(name).stem}_tsne.npy"
    if not path.exists():
        targets.mkdir(parents=True, exist_ok=True)
        np.save(path, TSNE(random_state=0).fit_transform(X))
    Y = np.load(path)
    halves = train_test_split(
        np.arange(len(X)), train_size=len(X) * train // (train + test), stratify=labels, random_state=0
    )
    first, second = (Part(X[ids], Y[ids], None if labels is None else labels[ids]) for ids in halves)
    return first, second
