"""The replay buffer: a sample of the rows fitted so far, which holds the map in place in `partial_fit`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.rows import as_dense, stack_rows
from umap_ext.data.targets import Labels, check_targets
from umap_ext.neural.parametric_umap.preprocessing import values_per_row
from umap_ext.runtime.arrays import Array, Floats, Rows

MAX_VALUES = 2**23  # in the sampled rows
PINNED = -1.0  # the key of a row from `add_landmarks`, which is always kept


def target_array(y: Any, count: int, metric: Any, earlier: Array | None = None) -> Array | None:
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


def _unknown(count: int, like: Array) -> Array:
    return np.full((count, *like.shape[1:]), None if like.ndim == 1 else np.nan, like.dtype)


@dataclass(frozen=True)
class ReplayBuffer:
    """Rows with their targets and positions. As in reservoir sampling, the lowest random `keys` are kept."""

    rows: Rows
    targets: Array | None
    positions: Floats
    keys: Array

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, kept: Array) -> ReplayBuffer:
        rows, targets = self.rows[kept], None if self.targets is None else self.targets[kept]
        rows = rows if sparse.issparse(rows) else np.array(rows)
        return ReplayBuffer(rows, targets, self.positions[kept], self.keys[kept])

    @property
    def pinned(self) -> Array:
        return self.keys == PINNED

    def concatenate(self, new: ReplayBuffer) -> ReplayBuffer:
        rows = sparse.csr_matrix(self.rows) if sparse.issparse(new.rows) else as_dense(self.rows)
        positions, keys = np.vstack([self.positions, new.positions]), np.append(self.keys, new.keys)
        return ReplayBuffer(stack_rows(rows, new.rows), self._joined_targets(new), positions, keys)

    def _joined_targets(self, new: ReplayBuffer) -> Array | None:
        first, second = self.targets, new.targets
        if first is None:
            return None if second is None else np.concatenate([_unknown(len(self), second), second])
        if second is not None and second.shape[1:] != first.shape[1:]:
            raise ValueError(f"y has rows of shape {second.shape[1:]}, but earlier had {first.shape[1:]}")
        return np.concatenate([first, _unknown(len(new), first) if second is None else second])

    def subsample(self, size: int, embedding: Floats) -> ReplayBuffer:
        """Keep a uniform sample of all rows seen. Those without a position take theirs in `embedding`."""
        count = self.pinned.sum() + min(size, MAX_VALUES // values_per_row(self.rows))
        positions = np.where(np.isnan(self.positions), embedding, self.positions).astype(np.float32)
        return replace(self, positions=positions)[np.sort(np.argsort(self.keys)[:count])]
