"""Real rows of any number that need no download, and on which no default was tuned."""

import sysconfig
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.datasets import Dataset

PATCH = 8
CLASSES = 8


def patches(count: int) -> Dataset:
    """Patches of scikit-learn's two photographs, from 0 to 1, labelled by photograph and brightness."""
    cut = [
        extract_patches_2d(image, (PATCH, PATCH), max_patches=count // 2 + 1, random_state=0)
        for image in load_sample_images().images
    ]
    order = np.random.default_rng(0).permutation(2 * len(cut[0]))[:count]
    X = (np.concatenate(cut).reshape(-1, 3 * PATCH**2)[order] / 255).astype(np.float32)
    shades = np.minimum(X.mean(axis=1) * (CLASSES // 2), CLASSES // 2 - 1).astype(int)
    return Dataset(X, 2 * shades + order // len(cut[0]), "euclidean")


def source_passages(count: int) -> Dataset:
    """Sparse TF-IDF rows of runs of eight lines from Python's standard library."""
    passages: dict[str, None] = {}
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if len(passages) >= 2 * count:
            break
        if "site-packages" not in path.parts:
            lines = [line for line in path.read_text(errors="replace").splitlines() if len(line.split()) > 2]
            passages |= {" ".join(lines[at : at + 8]): None for at in range(0, len(lines) - 8, 4)}
    X = TfidfVectorizer(min_df=2, dtype=np.float32).fit_transform(passages)
    kept = np.random.default_rng(0).permutation(np.flatnonzero(X.getnnz(axis=1)))[:count]
    return Dataset(X[kept], None, "cosine")
