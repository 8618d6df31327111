"""--scale and --pca. scikit-learn fits them, and the model keeps only their plain values."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from umap_ext.cli.options import ScaleOptions
from umap_ext.data.blocks import CACHE_VALUES, is_chunked
from umap_ext.estimators.preprocessing import Preprocessing, blocks_of
from umap_ext.files.contents import Matrix
from umap_ext.files.on_disk import MAX_VALUES
from umap_ext.runtime.arrays import Rows

DEFAULT_COFACTOR = 5.0  # as is usual in mass cytometry
# Under these a column counts by the size of its values.
UNSCALED_METRICS = (
    "euclidean",
    "l2",
    "sqeuclidean",
    "nan_euclidean",
    "manhattan",
    "l1",
    "cosine",
    "minkowski",
)


def fit_preprocessing(X: Rows, options: ScaleOptions, seed: int) -> tuple[Preprocessing, str]:
    """Return it, with a line that describes it."""
    (count, width), cofactor = X.shape, options.cofactor or DEFAULT_COFACTOR
    fitted = Preprocessing(width, options.scale, cofactor)
    formulas = {"log": "log(1 + x)", "arcsinh": f"arcsinh(x / {cofactor:g})", "standard": "unit variance"}
    steps = [formulas[options.scale]] if options.scale else []
    if options.scale == "standard":
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=isinstance(X, np.ndarray))
        for block in blocks_of(X):
            scaler.partial_fit(block.astype(np.float64))
        fitted = replace(fitted, mean=scaler.mean_ if scaler.with_mean else None, deviation=scaler.scale_)
    if options.pca:
        from sklearn.decomposition import PCA

        if options.pca >= min(count, width):
            raise ValueError(f"--pca must be less than both the {count:,} rows and the {width:,} features")
        if isinstance(X, np.ndarray) and X.size > MAX_VALUES:
            size = max(MAX_VALUES // width, options.pca + 1)
            X = X[np.sort(np.random.default_rng(seed).choice(count, size, replace=False))]
        pca = PCA(options.pca, random_state=seed).fit(
            fitted.transform(X) if options.scale else fitted.scaled(X)
        )
        components = np.ascontiguousarray(pca.components_)  # as a file gives them back, so sums round alike
        fitted = replace(fitted, components=components, pca_mean=np.ravel(pca.mean_))
        kept = pca.explained_variance_ratio_.sum()
        steps.append(f"{options.pca} principal components, with {kept:.0%} of the variance")
    return fitted, f"Preprocessing: {', then '.join(steps)}"


def dominance(X: Matrix, names: list[str] | None, scaling: Preprocessing | None) -> list[str]:
    """Say so if one column supplies most of the squared distance, and well over its share."""
    count, width = X.shape
    size = 4096 if sparse.issparse(X) else min(4096, max(CACHE_VALUES // width, 64))
    rows = np.asarray(X[:size]) if is_chunked(X) else X[:: count // size + 1]
    rows = rows if scaling is None else scaling.scaled(rows)
    with np.errstate(all="ignore"):
        if isinstance(rows, np.ndarray):
            variances = np.ma.masked_invalid(rows.astype(np.float64)).var(axis=0).filled(0)
        else:
            values = rows.astype(np.float64)
            variances = np.ravel(values.power(2).mean(axis=0)) - np.ravel(values.mean(axis=0)) ** 2
        share = variances[top := int(variances.argmax())] / variances.sum()
    if not share > max(0.5, 1.8 / width):
        return []
    name = names[top] if names and len(names) == width else f"Feature {top + 1:,}"
    return [f"{name} supplies {share:.0%} of the squared distances. --scale standard weighs columns alike"]
