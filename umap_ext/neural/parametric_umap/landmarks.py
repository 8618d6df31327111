"""Landmarks: rows whose position on the map is given."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils import check_array

from umap_ext.neural.parametric_umap.tuning import WARP_NEIGHBORS
from umap_ext.runtime.arrays import Array, Floats


class Landmarks(NamedTuple):
    rows: Array
    positions: Floats

    @classmethod
    def among(cls, positions: Floats) -> Landmarks:
        rows = np.flatnonzero(~np.isnan(positions[:, 0]))
        return cls(rows, positions[rows])

    def warp(self, layout: Floats) -> Floats:
        """Align a layout with the landmarks by Procrustes, then shift each row as its nearest ones shift.

        The loss alone would pull a landmark out of its cluster and leave the cluster behind.
        """
        if not len(self.rows):
            return layout
        layout, centre = layout - layout[self.rows].mean(0), self.positions.mean(0)
        layout = layout @ orthogonal_procrustes(layout[self.rows], self.positions - centre)[0] + centre
        nearest = KNeighborsRegressor(
            min(WARP_NEIGHBORS, len(self.rows)), weights=lambda distances: (distances + 1e-3) ** -4.0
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
