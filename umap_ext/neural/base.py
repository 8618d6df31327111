"""What the estimators that train a network have in common."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from torch import Tensor, nn

from umap_ext.estimators.base import TREE, Estimator
from umap_ext.estimators.lazy import lazy_on_dask
from umap_ext.neural.row_network import RowNetwork
from umap_ext.neural.training import History, seeded, torch_threads
from umap_ext.parameters import Parameters
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.devices import Device, torch_device
from umap_ext.storage.archive import State


@dataclass(frozen=True, eq=False, repr=False)
class FittedNetwork[Network: RowNetwork]:
    """Every fitted tensor belongs inside `network`, which is moved to the device when it is used."""

    network: Network
    embedding: Array
    history: History
    times: dict[str, float]


def umap_parameter(name: str) -> Any:
    """Return a dataclass field with the default and the allowed values that `UMAP` has for `name`."""
    field = Parameters.__dataclass_fields__[name]
    return dataclasses.field(default=field.default, metadata=field.metadata)


def fitted_attribute(field: str) -> Any:
    """Return a property for a field of the record. Setting it replaces the record."""

    def replace(model: NetworkEstimator[Any], value: object) -> None:
        model._record = dataclasses.replace(model._fitted, **{field: value})

    return property(lambda model: getattr(model._fitted, field), replace)


class NetworkEstimator[Record: FittedNetwork[Any]](
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[Record]
):
    """A subclass adds the branch "state" to `_to_plain`, and calls `_load_network` in `_from_plain`."""

    device: Device
    n_jobs: int | None
    embedding_: Array = fitted_attribute("embedding")
    history_: History = fitted_attribute("history")
    _history = history_  # umap-learn's name
    times = property(lambda self: self._fitted.times)
    _n_features_out = property(lambda self: self._fitted.network.n_outputs)

    @lazy_on_dask
    def transform(self, X: Any) -> Any:
        """Place rows. They may be dense, memory-mapped or sparse, and are read a block at a time."""
        rows = self._check_new_rows(X)
        with self._inference():
            return self._fitted.network.predict(rows)

    @contextlib.contextmanager
    def _inference(self) -> Iterator[None]:
        """Work with the fitted network, on the device that the parameter names now."""
        network, device = self._fitted.network, torch_device(self.device)
        with torch_threads(self.n_jobs), torch.no_grad():
            if network.device != device:
                with torch.inference_mode(False):
                    network.to(device)
            yield

    def _to_plain(self) -> State:
        attributes = {
            "history_": self.history_,
            "_times": self.times,
            "_n_features_out": self._n_features_out,
        }
        weights = self._fitted.network.state_dict()
        return {
            "attributes": attributes,
            "weights": {name: _as_array(each) for name, each in weights.items()},
        }

    def _load_network[Network: RowNetwork](self, build: Callable[[], Network], tree: State) -> Network:
        with torch_threads(self.n_jobs), seeded(0, torch.device("cpu")):  # new layers draw their weights
            network = build()
            for name, module in tree.get("modules", {}).items():
                setattr(network, name, module)
            weights = {name: torch.tensor(array) for name, array in tree["weights"].items()}
            try:
                network.load_state_dict(weights, strict=not tree.get("modules"))
            except RuntimeError as error:
                raise ValueError(f"The file's weights do not fit the network: {error}") from error
        for name in tree.get("frozen", ()):
            network.get_parameter(name).requires_grad_(False)
        return network.eval()

    def __getstate__(self) -> State:
        """Unlike a file, a pickle holds the user's trained modules whole, and which weights are frozen."""
        state = {name: _on_cpu(value) for name, value in super().__getstate__().items()}
        if self._record is not None:
            tree, network = state[TREE], self._record.network
            tree["modules"] = {name: _on_cpu(module) for name, module in network.custom_modules().items()}
            tree["frozen"] = [name for name, each in network.named_parameters() if not each.requires_grad]
            tree["weights"] = {
                name: each
                for name, each in tree["weights"].items()
                if name.split(".")[0] not in tree["modules"]
            }
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_array(value: object) -> object:
    """A user's module may also keep sparse tensors, or any object, in its state."""
    return (
        value.detach().cpu().numpy() if isinstance(value, Tensor) and value.layout == torch.strided else value
    )


def _on_cpu(value: Any) -> Any:
    if isinstance(value, nn.Module) and any(not weights.is_cpu for weights in value.parameters()):
        return copy.deepcopy(value).cpu()
    return value
