"""The fixed first layer of a built-in encoder. Training applies it once, not in every step."""

from typing import Self, TypeGuard

import numpy as np
import torch
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from umap_ext.data.rows import as_dense
from umap_ext.neural.blocks import as_tensor
from umap_ext.neural.layers.scaling import Scaling
from umap_ext.neural.parametric_umap import tuning
from umap_ext.runtime.arrays import Array, Csr, Rows
from umap_ext.runtime.threads import serial_blas

MAX_COLUMNS = 2**16  # of wider rows, those that vary most are projected
GAIN = 8.0  # on the length of a row. Stored weights depend on it


class Preprocessor(nn.Module):
    """Centre and scale rows, reduce them by PCA if they are wide, and compress the length of outliers.

    Every column is divided by the same number, so distances keep their proportions.
    """

    columns: Tensor | None
    directions: Tensor | None
    shift: Tensor | None

    def __init__(self, width: int, n_directions: int | None, unit_length: bool) -> None:
        super().__init__()
        self.unit_length, self.scaling = unit_length, Scaling(width)
        reduces = n_directions is not None and n_directions < min(width, MAX_COLUMNS)
        self.n_outputs = n_directions if n_directions and reduces else width
        used = min(width, MAX_COLUMNS)
        self.register_buffer("columns", torch.arange(used) if reduces and used < width else None)
        self.register_buffer("directions", torch.zeros(used, self.n_outputs) if reduces else None)
        self.register_buffer("shift", torch.zeros(self.n_outputs) if reduces else None)

    @serial_blas
    def fit(self, rows: Rows, distinct: Array, rng: np.random.Generator) -> Self:
        sample = self._sample(rows, distinct, rng)
        largest = float(max(sample.max(), -sample.min())) or 1.0
        sample = sample / largest  # whose squares cannot overflow
        offset = _trimmed_mean(sample)
        lengths = _squared_distances(sample, offset)
        unit = np.sqrt(np.median(lengths[lengths > 0])) if (lengths > 0).any() else 1.0
        self.scaling.set(offset * largest, unit * largest)
        self._choose_directions(sample, offset, unit, rng)
        return self

    @serial_blas
    def partial_fit(self, rows: Rows, known: int, rng: np.random.Generator) -> None:
        """Redo the PCA if the rows after the first `known` have drifted, as to a new vocabulary."""
        if self.directions is None or self.shift is None or not known:
            return
        offset, unit = self.scaling.offset.cpu().numpy(), float(self.scaling.unit[0])
        ids, offset = np.arange(rows.shape[0]), offset / unit
        old, new = (self._sample(rows, part, rng) / unit for part in (ids[:known], ids[known:]))
        explained_old, explained_new = (self._explained(part, offset) for part in (old, new))
        low = tuning.POORLY_EXPLAINED * np.median(explained_old)
        if np.mean(explained_new < low) < np.mean(explained_old < low) + tuning.DRIFT_SHARE:
            return
        before = self._projected(old, offset)
        self._choose_directions(self._sample(rows, ids, rng) / unit, offset, 1.0, rng)
        # Rotated so that the known rows look as they did, they still suit the trained network.
        rotation = self.directions.new_tensor(orthogonal_procrustes(self._projected(old, offset), before)[0])
        self.directions[:], self.shift[:] = self.directions @ rotation, self.shift @ rotation

    def _sample(self, rows: Rows, ids: Array, rng: np.random.Generator) -> Rows:
        count = int(np.clip(2**24 // values_per_row(rows), 2 * min(self.n_outputs, 512), tuning.PCA_SAMPLE))
        sample = rows[np.sort(rng.permutation(ids)[:count])]
        sample = (sample if _stays_sparse(sample) else as_dense(sample)).astype(np.float64)
        return _unit_length(sample) if self.unit_length else sample

    def _choose_directions(self, sample: Rows, offset: Array, unit: float, rng: np.random.Generator) -> None:
        if self.directions is None or self.shift is None:
            return
        sample = sample if sparse.issparse(sample) else sample - offset
        if self.columns is not None:
            squares = sparse.csr_array(sample).power(2) if sparse.issparse(sample) else sample**2
            columns = np.sort(np.argsort(-squares.sum(0), kind="stable")[:MAX_COLUMNS])
            self.columns[:], sample, offset = torch.tensor(columns), sample[:, columns], offset[columns]
        directions = _principal_directions(sample, self.n_outputs, rng)
        self.directions[:] = torch.tensor(directions)
        self.shift[:] = torch.tensor(offset / unit @ directions)

    def _projected(self, sample: Rows, offset: Array) -> Array:
        assert self.directions is not None
        columns = slice(None) if self.columns is None else self.columns.cpu().numpy()
        directions = self.directions.cpu().numpy()
        return sample[:, columns] @ directions - offset[columns] @ directions

    def _explained(self, sample: Rows, offset: Array) -> Array:
        """Return the share of each row's squared distance from the centre that the directions explain."""
        explained = row_norms(self._projected(sample, offset), squared=True)
        return (explained + 1e-9) / (_squared_distances(sample, offset) + 1e-9)

    def forward(self, rows: Tensor) -> Tensor:
        if self.unit_length:
            largest = rows.abs().amax(-1, keepdim=True)
            rows = nn.functional.normalize(rows / torch.where(largest > 0, largest, 1), dim=-1)
        scaled = self.scaling(rows)
        if self.columns is not None:
            scaled = scaled.index_select(-1, self.columns)
        return _compress(scaled if self.directions is None else scaled @ self.directions)

    def read(self, rows: Rows, device: torch.device) -> Tensor:
        """As `forward`, for an array or a CSR matrix."""
        if self.directions is None or self.shift is None or not _stays_sparse(rows):
            return self(as_tensor(rows, device))
        csr = _unit_length(rows.astype(np.float64)) if self.unit_length else rows
        csr = csr if self.columns is None else csr[:, self.columns.cpu().numpy()]
        columns, starts = (torch.tensor(ids.astype("i8"), device=device) for ids in (csr.indices, csr.indptr))
        values = (torch.tensor(csr.data.astype("f8"), device=device) / self.scaling.unit[0]).float()
        sums = embedding_bag(columns, self.directions, starts[:-1], mode="sum", per_sample_weights=values)
        return _compress(sums - self.shift)

    def inverse(self, features: Tensor) -> Tensor:
        """Return the rows that have these features and lie in the span of the directions."""
        lengths = _lengths(features)
        scaled = features * (torch.sinh(lengths / GAIN) / lengths)
        if self.directions is not None:
            scaled = scaled @ self.directions.T
        if self.columns is not None:
            scaled = scaled.new_zeros(len(scaled), len(self.scaling.unit)).index_copy(1, self.columns, scaled)
        return self.scaling.inverse(scaled)


def values_per_row(rows: Rows) -> int:
    """Return how many values a row takes when it is read."""
    return max(rows.nnz // rows.shape[0], 1) if _stays_sparse(rows) else int(rows.shape[1])


def _stays_sparse(rows: Rows) -> TypeGuard[Csr]:
    """Say whether rows store so few values that it is faster not to make them dense."""
    return sparse.issparse(rows) and 8 * rows.nnz < rows.shape[0] * rows.shape[1]


def _unit_length[Table: Rows](rows: Table) -> Table:
    return normalize(normalize(rows, "max"))


def _squared_distances(sample: Rows, offset: Array) -> Array:
    if sparse.issparse(sample):
        return sparse.csr_array(sample).power(2).sum(1) - 2 * (sample @ offset) + offset @ offset
    return ((sample - offset) ** 2).sum(1)


def _trimmed_mean(sample: Rows) -> Array:
    """Leave out the outliers, one of which could move the mean anywhere."""
    median = None if sparse.issparse(sample) else np.median(sample[:: len(sample) // 64 + 1], axis=0)
    lengths = row_norms(sample if median is None else sample - median)
    limit = tuning.OUTLIER_DISTANCE * np.median(lengths[lengths > 0]) if lengths.any() else 0
    return np.asarray(sample[lengths <= limit].mean(0)).ravel()


def _compress(scaled: Tensor) -> Tensor:
    """A network is linear far from its data, and would throw the rows of a heavy tail off the map."""
    lengths = _lengths(scaled)
    return scaled * (GAIN * torch.asinh(lengths) / lengths)


def _lengths(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_min(1e-6)


def _principal_directions(sample: Rows, count: int, rng: np.random.Generator) -> Array:
    """Subspace iteration. Where the sample spans too little, the directions stay random for later rows."""
    sample = _unit_length(sample).astype(np.float32)  # so that no outlier takes a direction from the rest
    directions = rng.standard_normal((sample.shape[1], count), np.float32)
    for _ in range(3):
        directions = np.linalg.qr(sample.T @ (sample @ directions) + 1e-3 * directions)[0]
    projected = sample @ directions
    return directions @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
