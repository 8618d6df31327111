"""What the estimators that train a network have in common."""

import contextlib
import copy
import os
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from umap_ext.inputs.rows import check_new_rows
from umap_ext.neural.scaling import VALUES_AT_ONCE, as_tensor, reject_non_finite_blocks, row_blocks
from umap_ext.neural.training import History, torch_threads
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.devices import present_or_cpu, torch_device
from umap_ext.scale.lazy import lazy_on_dask

MAX_ROWS_AT_ONCE = 4096


class OverflowingRowError(ValueError):
    """A finite row gave a result that is not finite."""


class NetworkEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass has the parameters `device` and `n_jobs`, a `fit` that ends in `_keep`, and two hooks.

    The hooks are `_to_plain` and `_from_plain`. Every fitted tensor belongs inside `network_`, which
    is moved to `device` when it is used, and to the CPU when it is saved or pickled.
    """

    # Parameters that may be code, but that `load` does not ask for because only `fit` uses them.
    _only_for_fitting: ClassVar[tuple[str, ...]] = ()
    device: str
    n_jobs: int | None
    network_: nn.Module
    history_: History
    _times: dict[str, float]
    _n_features_out: int

    @property
    def times(self) -> dict[str, float]:
        check_is_fitted(self, "network_")
        return self._times

    def _to_plain(self) -> dict[str, Any]:
        """Return, as JSON values and arrays, what `_from_plain` needs. Weights are stored apart."""
        raise NotImplementedError

    def _from_plain(self, state: dict[str, Any]) -> nn.Module:
        """Restore the subclass's own attributes, and return a network of the fitted shape."""
        raise NotImplementedError

    @contextlib.contextmanager
    def _torch(self) -> Iterator[torch.device]:
        device = torch_device(self.device)
        with torch_threads(self.n_jobs):
            yield device

    @contextlib.contextmanager
    def _inference(self) -> Iterator[torch.device]:
        """Work with the fitted network, on the device that the parameter names now."""
        check_is_fitted(self, "network_")
        with self._torch() as device, torch.no_grad():
            if next(self.network_.parameters()).device != device:
                with torch.inference_mode(False):
                    self.network_.to(device)
            yield device

    def _keep(self, X: Any, rows: Rows, n_outputs: int, **fitted: Any) -> None:
        """Replace the fitted state. Call it last, so that a fit that fails leaves the former one whole."""
        validate_data(self, X if hasattr(X, "shape") else rows, skip_check_array=True)
        for name in [name for name in vars(self) if name.endswith("_") and not name.endswith("_in_")]:
            delattr(self, name)
        self.__dict__.update(fitted, _n_features_out=n_outputs)

    def _check_new_rows(self, X: Any) -> Rows:
        check_is_fitted(self, "network_")
        return check_new_rows(self, X)

    @lazy_on_dask
    def transform(self, X: Any) -> Any:
        """Place rows. They may be dense, memory-mapped or sparse, and are read a block at a time."""
        rows = self._check_new_rows(X)
        with self._inference() as device:
            size, mixed = self._rows_at_once(rows), self._mixes_rows()
            return by_blocks(lambda block: self._project(block, device), rows, size, mixed)

    def _project(self, block: Rows, device: torch.device) -> Tensor:
        return self.network_(as_tensor(block, device))

    def _rows_at_once(self, rows: Rows) -> int:
        return rows_at_once(rows.shape[1])

    def _mixes_rows(self) -> bool:
        """Whether the rows of a block affect each other."""
        return False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file of plain arrays and JSON, which `umap_ext.load` opens."""
        from umap_ext.storage.models import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return {name: _on_cpu(value) for name, value in super().__getstate__().items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "network_" in state:
            self.device = present_or_cpu(self.device)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def count_weights(build: Callable[[], nn.Module]) -> int:
    """Size a network without taking the memory for it."""
    with torch.device("meta"):
        return sum(weights.numel() for weights in build().parameters())


def rows_at_once(width: int) -> int:
    return min(max(VALUES_AT_ONCE // width, 1), MAX_ROWS_AT_ONCE)


def row_groups(count: int, size: int, mixed: bool = False) -> list[Array]:
    """Divide row numbers into rising groups of at most `size`.

    Mixed groups are random and equal in size, so that each resembles the whole even if that is sorted.
    """
    if not mixed:
        return np.split(np.arange(count), range(size, count, size))
    drawn = np.random.default_rng(0).permutation(count)
    return [np.sort(group) for group in np.array_split(drawn, -(-count // size))]


def by_blocks(work: Callable[[Rows], Tensor], rows: Rows, size: int, mixed: bool = False) -> Array:
    """Gather what `work` makes of each block: as float64 for float64 rows, or else as float32."""
    result, groups = None, row_groups(rows.shape[0], size, mixed)
    if mixed:
        reject_non_finite_blocks(rows)
    blocks = (rows[group] for group in groups) if mixed else row_blocks(rows, size)
    for group, block in zip(groups, blocks, strict=True):
        part = work(block).cpu().numpy()
        if not np.isfinite(part).all():
            row = "A row" if mixed else f"Row {group[np.isfinite(part).all(1).argmin()]}"
            raise OverflowingRowError(f"{row} of X is so far from the fitted rows that the network overflows")
        if result is None:
            result = np.empty((rows.shape[0], part.shape[1]), "f8" if rows.dtype == np.float64 else "f4")
        result[group] = part
    return np.asarray(result)


def _on_cpu(value: Any) -> Any:
    if isinstance(value, nn.Module) and any(not weights.is_cpu for weights in value.parameters()):
        return copy.deepcopy(value).cpu()
    return value
