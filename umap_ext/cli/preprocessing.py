"""--scale and --pca. scikit-learn fits them, and the model keeps only their plain values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from umap_ext.cli.options import ScaleOptions
from umap_ext.data.blocks import (
    BLOCK_VALUES,
    CACHE_VALUES,
    in_one_array,
    in_scratch_file,
    is_chunked,
    row_blocks,
)
from umap_ext.data.rows import read_chunks
from umap_ext.files.contents import MAX_VALUES, Matrix
from umap_ext.runtime.arrays import Array, Csr, Rows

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


@dataclass(frozen=True)
class Preprocessing:
    """Its fields are saved with the model, so their names are part of the file format."""

    width: int  # of the rows that it takes
    scale: str | None = None
    cofactor: float = DEFAULT_COFACTOR
    mean: Array | None = None  # None if the fitted rows were sparse, which centring would make dense
    deviation: Array | None = None
    components: Array | None = None
    pca_mean: Array | None = None

    def scaled(self, rows: Rows) -> Rows:
        if not isinstance(rows, np.ndarray) and self.mean is None:
            out = sparse.csr_matrix(rows, dtype=np.float32, copy=True)
            out.sum_duplicates()
            out.data = self._applied(out.data, out.indices)
            return out
        values = rows if isinstance(rows, np.ndarray) else rows.toarray()
        return self._applied(values if self.mean is None else values - self.mean, slice(None))

    def _applied(self, values: Array, columns: Array | slice) -> Array:
        if self.deviation is not None:
            values = values / self.deviation[columns]
        values = values.astype(np.float32 if self.scale else np.result_type(values, np.float32), copy=False)
        if self.scale == "log":
            if np.any(values < 0):
                raise ValueError(
                    "--scale log takes no negative values, and there are some. --scale arcsinh does"
                )
            return np.log1p(values)
        return np.arcsinh(values / np.float32(self.cofactor)) if self.scale == "arcsinh" else values

    def transform(self, X: Matrix) -> Rows:
        """Dense results are made a block at a time, and go to disk if they are large."""
        if sparse.issparse(X) and self.mean is None and self.components is None:
            return self.scaled(read_chunks(X))
        shape = X.shape[0], self.width if self.components is None else len(self.components)
        gather = in_one_array if shape[0] * shape[1] <= MAX_VALUES else in_scratch_file
        return gather((self._projected(self.scaled(block)) for block in _blocks(X)), shape, np.float32)

    def _projected(self, rows: Rows) -> Array:
        if self.components is None or self.pca_mean is None:
            return np.asarray(rows)
        if isinstance(rows, np.ndarray):
            return (rows - self.pca_mean) @ self.components.T
        return rows @ self.components.T - self.pca_mean @ self.components.T


def _blocks(X: Matrix) -> Iterator[Array | Csr]:
    if isinstance(X, np.ndarray) or is_chunked(X):
        return row_blocks(X)
    step = max(BLOCK_VALUES // X.shape[1], 1024)
    return (X[start : start + step] for start in range(0, X.shape[0], step))


def fit_preprocessing(X: Rows, options: ScaleOptions, seed: int) -> tuple[Preprocessing, str]:
    """Return it, with a line that describes it."""
    (count, width), cofactor = X.shape, options.cofactor or DEFAULT_COFACTOR
    fitted = Preprocessing(width, options.scale, cofactor)
    formulas = {"log": "log(1 + x)", "arcsinh": f"arcsinh(x / {cofactor:g})", "standard": "unit variance"}
    steps = [formulas[options.scale]] if options.scale else []
    if options.scale == "standard":
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=isinstance(X, np.ndarray))
        for block in _blocks(X):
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
        fitted = replace(fitted, components=pca.components_, pca_mean=np.ravel(pca.mean_))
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
