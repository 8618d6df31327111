"""What the estimators that train a network have in common."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import nn

from umap_ext.estimators.base import Estimator
from umap_ext.estimators.lazy import lazy_on_dask
from umap_ext.neural.row_network import RowNetwork
from umap_ext.neural.state import network_state, restore_network
from umap_ext.neural.training import History, torch_threads
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.devices import Device, torch_device


class NetworkEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[bool]):
    """A subclass has the parameters `device` and `n_jobs`, a `fit` that ends in `_keep`, and two hooks.

    The hooks are `_network_state` and `_network_from`. Every fitted tensor belongs inside `network_`, which
    is moved to `device` when it is used, and to the CPU when it is saved or pickled.
    """

    # Parameters that may be code, but that `load` does not ask for because only `fit` uses them.
    _only_for_fitting: ClassVar[tuple[str, ...]] = ()
    device: Device
    n_jobs: int | None
    network_: RowNetwork
    history_: History
    _times: dict[str, float]
    _n_features_out: int

    @property
    def times(self) -> dict[str, float]:
        check_is_fitted(self, "network_")
        return self._times

    def _network_state(self) -> dict[str, Any]:
        """Return, as JSON values and arrays, what `_network_from` needs. Weights are stored apart."""
        raise NotImplementedError

    def _network_from(self, state: dict[str, Any]) -> RowNetwork:
        """Restore the subclass's own attributes, and return a network of the fitted shape."""
        raise NotImplementedError

    @contextlib.contextmanager
    def _torch(self) -> Iterator[torch.device]:
        device = torch_device(self.device)
        with torch_threads(self.n_jobs):
            yield device

    @contextlib.contextmanager
    def _inference(self) -> Iterator[None]:
        """Work with the fitted network, on the device that the parameter names now."""
        check_is_fitted(self, "network_")
        with self._torch() as device, torch.no_grad():
            if self.network_.device != device:
                with torch.inference_mode(False):
                    self.network_.to(device)
            yield

    def _keep(self, X: Any, rows: Rows, n_outputs: int, **fitted: Any) -> None:
        """Replace the fitted state. Call it last, so that a fit that fails leaves the former one whole."""
        self._check_columns(X, rows, reset=True)
        self._record = True
        for name in [name for name in vars(self) if name.endswith("_") and not name.endswith("_in_")]:
            delattr(self, name)
        self.__dict__.update(fitted, _n_features_out=n_outputs)

    @lazy_on_dask
    def transform(self, X: Any) -> Any:
        """Place rows. They may be dense, memory-mapped or sparse, and are read a block at a time."""
        rows = self._check_new_rows(X)
        with self._inference():
            return self.network_.positions_of(rows)

    def _to_plain(self) -> dict[str, Any]:
        return network_state(self)

    def _from_plain(self, tree: dict[str, Any], code: dict[str, Any]) -> bool:
        restore_network(self, tree)
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {name: _on_cpu(value) for name, value in super().__getstate__().items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _on_cpu(value: Any) -> Any:
    if isinstance(value, nn.Module) and any(not weights.is_cpu for weights in value.parameters()):
        return copy.deepcopy(value).cpu()
    return value
