"""What every fitted network offers its estimator."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from umap_ext.neural.blocks import by_blocks, rows_at_once
from umap_ext.runtime.arrays import Array, Rows


class RowNetwork(nn.Module):
    """A network that takes rows as the user gave them, and answers in the map's units."""

    mixes_rows = False  # whether the rows of a block affect each other
    # The names in `state_dict` are the file format. These attributes have another name there.
    stored_names: ClassVar[dict[str, str]] = {}

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.n_outputs = n_outputs
        self.register_state_dict_post_hook(_to_stored_names)
        self.register_load_state_dict_pre_hook(_from_stored_names)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def project(self, rows: Rows) -> Tensor:
        """Place a block of at most `rows_at_once` rows."""
        raise NotImplementedError

    def rows_at_once(self, rows: Rows) -> int:
        return rows_at_once(rows.shape[1])

    @torch.no_grad()
    def predict(self, rows: Rows) -> Array:
        return by_blocks(self.project, rows, self.rows_at_once(rows), self.mixes_rows)

    def blank(self) -> RowNetwork:
        """Return the untrained network that a model file describes."""
        raise NotImplementedError

    def custom_modules(self) -> dict[str, nn.Module | None]:
        """Return the submodules that the user supplied or altered, which plain values cannot describe."""
        with torch.device("meta"):
            built_in = self.blank()._modules
        parts = {name: self._modules.get(name) for name in built_in | self._modules}
        return {name: part for name, part in parts.items() if _form(part) != _form(built_in.get(name))}


def _form(module: nn.Module | None) -> object:
    if module is None:
        return None
    hooks = [len(layer._forward_hooks) + len(layer._forward_pre_hooks) for layer in module.modules()]
    return repr(module), list(module.state_dict()), hooks


def _to_stored_names(network: RowNetwork, state: dict[str, Any], prefix: str, *_: object) -> None:
    _rename(state, prefix, network.stored_names.items())


def _from_stored_names(network: RowNetwork, state: dict[str, Any], prefix: str, *_: object) -> None:
    _rename(state, prefix, ((stored, name) for name, stored in network.stored_names.items()))


def _rename(state: dict[str, Any], prefix: str, pairs: Iterable[tuple[str, str]]) -> None:
    for old, new in pairs:
        for key in [key for key in state if f"{key}.".startswith(f"{prefix}{old}.")]:
            state[prefix + new + key.removeprefix(prefix + old)] = state.pop(key)


def check_size(build: Callable[[], nn.Module], limit: int, advice: str) -> None:
    """Count a network's weights without taking the memory for them."""
    with torch.device("meta"):
        count = sum(weights.numel() for weights in build().parameters())
    if count > limit:
        raise ValueError(f"This network would have {count:,} weights; the limit is {limit:,}. {advice}")
