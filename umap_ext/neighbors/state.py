"""An index in a model file or a checkpoint, which hold its state without the user's code."""

from umap_ext.data.blocks import Chunked
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Rows
from umap_ext.storage.archive import State
from umap_ext.storage.checks import is_plain

# For each parameter that may be code, its branch of the state and its key there.
PLACES_OF_CODE = {
    "metric": ("space", "metric"),
    "metric_kwds": ("space", "kwds"),
    "nearest_neighbor_backend": ("options", "nearest_neighbor_backend"),
}


def index_to_file(index: GeneralizedIndex) -> State:
    state = index.__getstate__()
    state["backend"].pop("built", None)
    for branch, key in PLACES_OF_CODE.values():
        if not is_plain(state[branch][key]):
            state[branch][key] = None
    return state


def index_from_file(state: State, code: State, rows: Rows | Chunked | None = None) -> GeneralizedIndex:
    """`rows` are the checked ones that were indexed, if the state of the space has only its metric."""
    for name, (branch, key) in PLACES_OF_CODE.items():
        if name in code:
            state[branch][key] = code[name]
    index = object.__new__(GeneralizedIndex)
    index.__setstate__(state, rows)
    return index
