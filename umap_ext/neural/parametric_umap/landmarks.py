"""Rows with a set position: those that the user names, and a sample of those that were fitted before."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils import check_array

from umap_ext.data.rows import as_dense, stack_rows
from umap_ext.data.targets import Labels, check_targets
from umap_ext.neural.parametric_umap.preprocessing import values_per_row
from umap_ext.runtime.arrays import Array, Floats, Rows

MOST_VALUES = 2**23  # in the remembered rows
BENDING_NEIGHBORS = 32
PINNED = -1.0  # the lot of a row from `add_landmarks`, which is always kept


class Landmarks(NamedTuple):
    rows: Array
    positions: Floats

    @classmethod
    def among(cls, positions: Floats) -> Landmarks:
        rows = np.flatnonzero(~np.isnan(positions[:, 0]))
        return cls(rows, positions[rows])

    def bend(self, layout: Floats) -> Floats:
        """Turn a layout towards the landmarks, then move each row as its nearest ones must move.

        The loss alone would pull a landmark out of its cluster and leave the cluster behind.
        """
        if not len(self.rows):
            return layout
        layout, centre = layout - layout[self.rows].mean(0), self.positions.mean(0)
        layout = layout @ orthogonal_procrustes(layout[self.rows], self.positions - centre)[0] + centre
        nearest = KNeighborsRegressor(
            min(BENDING_NEIGHBORS, len(self.rows)), weights=lambda distances: (distances + 1e-3) ** -4.0
        )
        moves = nearest.fit(layout[self.rows], self.positions - layout[self.rows]).predict(layout)
        return (layout + moves).astype(np.float32)


def check_landmarks(positions: Any, count: int, dims: int) -> Floats:
    """Return a position for each row, which is NaN where the row is free."""
    if positions is None:
        return np.full((count, dims), np.nan, np.float32)
    positions = check_array(
        positions, dtype=np.float32, ensure_all_finite="allow-nan", input_name="landmark_positions"
    )
    if positions.shape != (count, dims):
        raise ValueError(
            f"landmark_positions must have shape {(count, dims)}, with NaN in the rows that are no "
            f"landmarks, not {positions.shape}"
        )
    return np.where(np.isnan(positions).any(1, keepdims=True), np.float32(np.nan), positions)


def choose_landmarks(count: int, share: float, mode: str, ids: Any, rng: np.random.Generator) -> Array:
    """Return row numbers, by the arguments of `add_landmarks`."""
    if mode != ("uniform" if ids is None else "predetermined"):
        raise ValueError("sample_mode must be 'uniform' without idx, or 'predetermined' with it")
    if ids is None:
        if not 0 < share <= 1:
            raise ValueError(f"sample_pct is a share of the rows, above 0 and at most 1, not {share}")
        return np.sort(rng.choice(count, max(int(count * share), 1), replace=False))
    try:
        chosen = np.unique(np.arange(count)[np.asarray(ids)])
    except IndexError as error:
        raise ValueError(f"idx must hold numbers of the {count} rows of X: {error}") from error
    if not len(chosen):
        raise ValueError("idx names no row")
    return chosen


def target_table(y: Any, count: int, metric: Any, earlier: Array | None = None) -> Array | None:
    """Return targets as an array that can be cut and joined: of labels or None, or of rows of values.

    What -1 means depends on the `earlier` labels too.
    """
    if y is None:
        return None
    before = None if earlier is None or earlier.ndim > 1 else check_targets(earlier, len(earlier), metric)
    targets = check_targets(y, count, metric, before)
    if isinstance(targets, Labels):
        return np.array([*targets.classes, None], object)[targets.codes[-count:]]
    return targets


@dataclass(frozen=True)
class Remembered:
    """Rows with their targets and positions. Those with the least `lots`, drawn at random, are kept."""

    rows: Rows
    targets: Array | None
    positions: Floats
    lots: Array

    def __len__(self) -> int:
        return len(self.lots)

    def __getitem__(self, kept: Array) -> Remembered:
        rows, targets = self.rows[kept], None if self.targets is None else self.targets[kept]
        rows = rows if sparse.issparse(rows) else np.array(rows)
        return Remembered(rows, targets, self.positions[kept], self.lots[kept])

    @property
    def pinned(self) -> Array:
        return self.lots == PINNED

    def followed_by(self, new: Remembered) -> Remembered:
        both = self.rows, new.rows
        if sparse.issparse(self.rows) != sparse.issparse(new.rows):
            both = (sparse.csr_matrix if sparse.issparse(new.rows) else as_dense)(self.rows), new.rows
        return Remembered(
            stack_rows(*both),
            self._joined_targets(new),
            np.vstack([self.positions, new.positions]),
            np.append(self.lots, new.lots),
        )

    def _joined_targets(self, new: Remembered) -> Array | None:
        known = new.targets if self.targets is None else self.targets
        if known is None:
            return None
        if new.targets is not None and new.targets.shape[1:] != known.shape[1:]:
            raise ValueError(
                f"y has rows of shape {new.targets.shape[1:]}, but earlier ones had {known.shape[1:]}"
            )
        unknown = None if known.ndim == 1 else np.nan
        return np.concatenate(
            [
                np.full((len(part), *known.shape[1:]), unknown, known.dtype)
                if part.targets is None
                else part.targets
                for part in (self, new)
            ]
        )

    def thinned(self, most: int, placed: Floats) -> Remembered:
        """Keep an even sample of every row seen so far. Those without a position take theirs in `placed`."""
        count = self.pinned.sum() + min(most, MOST_VALUES // values_per_row(self.rows))
        positions = np.where(np.isnan(self.positions), placed, self.positions).astype(np.float32)
        return replace(self, positions=positions)[np.sort(np.argsort(self.lots)[:count])]
