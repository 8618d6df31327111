"""Open the pickles and joblib files of releases before 0.4, which name the classes of their day.

Those modules are gone. An import hook serves their names with stand-ins that only collect state, and
`migrated` turns that state into the model file's tree. So this file knows the old classes and the tree,
and nothing of today's classes. `import umap_ext` runs it, so it imports nothing that is slow.
"""

import collections
import importlib
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

import umap_ext

if TYPE_CHECKING:
    from umap_ext.storage.archive import State

OLD_MODULES = {
    "estimator": "UMAP",
    "gpu.space": "DeviceSpace",
    "inputs": "",
    "inputs.repeats": "Repeats",
    "inputs.targets": "Labels",
    "labels": "",
    "labels.classifier": "Classes Classifier",
    "labels.guide": "Guide",
    "labels.ridge": "Ridge",
    "labels.votes": "Votes",
    "neighbors.spaces": "",
    "neighbors.spaces.base": "Metric",
    "neighbors.spaces.dense": "DenseSpace",
    "neighbors.spaces.function": "FunctionSpace",
    "neighbors.spaces.placed": "PlacedRows",
    "neighbors.spaces.sparse": "SparseSpace",
    "neighbors.transformer": "KNeighborsTransformer",
    "neural.anchors": "Anchored",
    "neural.attention": "EncoderLayer MultiHeadAttention",
    "neural.encoders": "PreciseLinear RecurrentBlock TokenEncoder",
    "neural.intake": "Intake",
    "neural.landmarks": "Remembered",
    "neural.network": "Design MapNetwork",
    "neural.parametric": "ParametricUMAP",
    "neural.projection": "NeuralProjection",
    "neural.projectors": "Attention",
    "neural.regressors": "NNP PAT",
    "neural.scaling": "Scaling",
    "upstream.aligned": "AlignedUMAP",
}
NAMED_TUPLES = {
    "Classes": "codes strengths",
    "Classifier": "ridge labels_around guesses neighbor_share settled_from usual_masses skill",
    "Ridge": "centres width weights shares",
    "Votes": "codes masses",
}
SPACE_KINDS = {
    "DenseSpace": "dense",
    "DeviceSpace": "dense",
    "FunctionSpace": "function",
    "SparseSpace": "sparse",
}
# The fitted attributes that were plain values, and are in the tree under the same names.
MAP_ATTRIBUTES = (
    "embedding_ embedding_list_ graph_ recall_ rad_orig_ rad_emb_ umato_hubs_ umato_hub_info_ _a _b _seed "
    "_sigmas _rhos _times _original _unique_index_ _unique_inverse_ _n_features_out"
)
NETWORK_ATTRIBUTES = "history_ _times _n_features_out"


class OldModules(Loader):
    """A finder too, for the end of `sys.meta_path`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        root, _, inner = name.partition(".")
        if root != "umap_ext" or inner not in OLD_MODULES:
            return None
        return ModuleSpec(name, self, is_package=not OLD_MODULES[inner])

    def exec_module(self, module: ModuleType) -> None:
        names = OLD_MODULES[module.__name__.partition(".")[2]].split()
        vars(module).update({name: _stand_in(module.__name__, name) for name in names})


def _stand_in(module: str, name: str) -> type:
    if name in umap_ext._HOMES:
        return getattr(umap_ext, name)
    if name in NAMED_TUPLES:
        return collections.namedtuple(name, NAMED_TUPLES[name], module=module)
    base: type = _OldSpace if name in SPACE_KINDS else _OldRows if name == "PlacedRows" else object
    if ".neural." in module and name not in ("Design", "Remembered"):  # torch then gathers the weights
        base = getattr(importlib.import_module("torch.nn"), "Linear" if "Linear" in name else "Module")
    return type(name, (base,), {"__module__": module})


def migrated(kind: str, old: State) -> State:
    """Move an estimator's fitted attributes to a tree. Its parameters and the user's own stay in `old`."""
    sign, branches = {
        "UMAP": ("graph_", _map),
        "AlignedUMAP": ("mappers_", _aligned_maps),
        "KNeighborsTransformer": ("neighbor_index_", _transformer),
        "ParametricUMAP": ("network_", _parametric),
        "NeuralProjection": ("network_", _projection),
    }[kind]
    tree = {"version": 2, "parameters": {}, "generators": {}, "attributes": {}, "fitted": sign in old}
    return tree | branches(old) if sign in old else tree


def _take(old: State, names: str) -> State:
    return {name: old.pop(name) for name in names.split() if name in old}


def _map(old: State) -> State:
    targets, guide = old.pop("_targets", None), old.pop("_guide", None)
    if guide is not None:
        classifier = guide.classifier and guide.classifier._asdict()
        if classifier:
            classifier["ridge"] = classifier["ridge"] and classifier["ridge"]._asdict()
        guide = vars(guide) | guide.classes._asdict() | {"classifier": classifier}
    return {
        "attributes": _take(old, MAP_ATTRIBUTES),
        "targets": vars(targets) if hasattr(targets, "codes") else targets,
        "guide": guide,
        "index": old.pop("index_", None),
    }


def _aligned_maps(old: State) -> State:
    relations = [list(relation.items()) for relation in old.pop("dict_relations_")]
    return {"embeddings": old.pop("embeddings_"), "mappers": old.pop("mappers_"), "relations": relations}


def _transformer(old: State) -> State:
    _take(old, "recall_ n_samples_fit_ _n_features_out")  # the index has them
    return {"index": old.pop("neighbor_index_")}


def _parametric(old: State) -> State:
    network, state = old["network_"], _take(old, "embedding_ graph_ recall_ _next_seed")
    state |= {"design": vars(network.design), "remembered": vars(old.pop("_remembered"))}
    is_users = {"encoder": network.encodes_rows, "decoder": old["decoder"] is not None}
    modules = {name: getattr(network, name) for name in is_users if is_users[name]}
    return _network(old, state, modules)


def _projection(old: State) -> State:
    state = {name.rstrip("_"): value for name, value in _take(old, "embedding_ target_ scale_").items()}
    state |= _take(old["network_"].__dict__, "plan index column_factors")
    return _network(old, state | {"kind": type(old["network_"]).__name__.lower()}, {})


def _network(old: State, state: State, modules: State) -> State:
    """The user's `modules` stay whole, and so have no part in the weights."""
    network = old.pop("network_")
    weights = network.state_dict().items()
    return {
        "attributes": _take(old, NETWORK_ATTRIBUTES),
        "state": state,
        "modules": modules,
        "weights": {
            name: each.numpy(force=True) for name, each in weights if name.split(".")[0] not in modules
        },
        "frozen": [name for name, each in network.named_parameters() if not each.requires_grad],
    }


class _OldSpace:
    """A user's backend may have kept `task.space`, and goes on using it. So this becomes a `Space`."""

    def __setstate__(self, old: State) -> None:
        if "rows" not in old:  # it only tells a `PlacedRows` how to encode
            self.__dict__.update(old)
            return
        rows, kind = old["rows"], SPACE_KINDS[type(self).__name__]
        plain = {"kind": kind, "inverse": old["repeats"].inverse, "width": rows.shape[1]}
        _become(self, _space(plain | old | {"rows": rows[:]}))  # the slice reads rows that were in place


class _OldRows:
    """Likewise `task.space.rows`, where those were read in place."""

    def __setstate__(self, old: State) -> None:
        rows = old["source"] if old["kept"] is None else old["source"][old["kept"]]
        inverse = importlib.import_module("numpy").arange(len(rows), dtype="int32")
        _become(self, _space(vars(old["form"]) | {"kind": "as given", "rows": rows, "inverse": inverse}).rows)


def _space(state: State) -> Any:
    metric, space = state["metric"], umap_ext._new("Space")
    plain = {"metric": metric.name, "kwds": metric.kwds, "allow_nan": metric.allow_nan}
    space.__setstate__({"residue": None, "sparse": state.get("is_sparse")} | state | plain)
    return space


def _become(stand_in: object, current: object) -> None:
    stand_in.__dict__.update(vars(current))
    stand_in.__class__ = type(current)
