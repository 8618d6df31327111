"""What a fitted UMAP holds, as plain values."""

from typing import TYPE_CHECKING, Any

import numpy as np

from umap_ext.data.targets import Labels
from umap_ext.graph.labels.state import label_model_state, restore_label_model
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.state import index_from_file, index_to_file
from umap_ext.runtime.threads import use_threads
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below, shaped

if TYPE_CHECKING:
    from umap_ext.estimators.umap import UMAP

# Fitted attributes that are plain values already.
ATTRIBUTES = (
    "embedding_",
    "embedding_list_",
    "graph_",
    "recall_",
    "_times",
    "rad_orig_",
    "rad_emb_",
    "umato_hubs_",
    "umato_hub_info_",
    "n_features_in_",
    "feature_names_in_",
    "_a",
    "_b",
    "_seed",
    "_follows_metric",
    "_sigmas",
    "_rhos",
    "_original",
    "_unique_index_",
    "_unique_inverse_",
    "_n_features_out",
    "_sklearn_output_config",
)


def map_state(model: UMAP) -> State:
    targets = getattr(model, "_targets", None)
    if model._guide is not None:
        with use_threads(model.n_jobs):
            model._guide.trained(model.index_)  # so that no later release classifies new rows differently
    given = {"given": model._given and list(model._given)} if hasattr(model, "_given") else {}
    return given | {
        "attributes": {name: getattr(model, name) for name in ATTRIBUTES if name in vars(model)},
        "targets": vars(targets) if isinstance(targets, Labels) else targets,
        "guide": model._guide and label_model_state(model._guide),
        "index": index_to_file(model.index_) if hasattr(model, "index_") else None,
    }


def restore_map(model: UMAP, tree: State, code: dict[str, Any]) -> UMAP:
    attributes = tree["attributes"]
    model.checkpoint = code.get("checkpoint")  # a file does not decide where this process writes
    targets = tree["targets"]
    for name in set(ATTRIBUTES) & set(attributes):
        setattr(model, name, attributes[name])
    model._targets = Labels(**targets) if isinstance(targets, dict) else targets
    if (state := tree["index"]) is not None:
        with model._hardware():
            model.index_ = index_from_file(state, code)
        guide = tree.get("guide")
        model._guide = guide and restore_label_model(guide, model.index_.space.rows.shape[0])
        if "given" in tree:
            model._given = tree["given"] and _given(len(model.index_), *tree["given"])
        if "embedding_" in attributes:
            shaped(model.embedding_, model.embedding_.dtype, len(model.index_), None)
    return model


def _given(count: int, indices: Any, distances: Any) -> Neighbors:
    return Neighbors(ids_below(indices, count, count, None), shaped(distances, np.float32, *indices.shape))
