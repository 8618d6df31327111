"""A `FittedMap` as a tree of plain values. The keys are those of the model file, so they never change."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from umap_ext.data.targets import Labels
from umap_ext.graph.labels.state import label_model_state, restore_label_model
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.curve import Curve
from umap_ext.layout.settings import Layout
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.given import check_given
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.parameters import Parameters
from umap_ext.pipeline.fitted import FittedMap, follows_targets
from umap_ext.runtime.threads import use_threads
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below, shaped

RADII = {"rad_orig_", "rad_emb_"}
UMATO = ("umato_hubs_", "umato_hub_info_")


def attributes(fitted: FittedMap) -> State:
    """Return the parts that are plain values, under the names of `UMAP`'s attributes."""
    found: State = {
        "graph_": fitted.graph,
        "_original": fitted.original,
        "_a": fitted.curve.a,
        "_b": fitted.curve.b,
        "_seed": fitted.seed,
        "_times": fitted.times,
    }
    if (layout := fitted.layout) is None:
        found["_n_features_out"] = fitted.graph.shape[1]
    else:
        found |= {
            "embedding_": layout.positions,
            "_n_features_out": layout.positions.shape[1],
            **layout.extras,
        }
        if layout.snapshots:
            found["embedding_list_"] = layout.snapshots
        if layout.radii is not None:
            found["rad_orig_"], found["rad_emb_"] = layout.radii
    if (vertices := fitted.vertices) is not None:
        found |= {"recall_": vertices.index.recall, "_sigmas": fitted.sigmas, "_rhos": fitted.rhos}
        found |= {"_unique_index_": vertices.first, "_unique_inverse_": vertices.of_row}
    return found


def map_state(fitted: FittedMap, parameters: Parameters) -> State:
    """The index stays an object, which has its own state."""
    vertices, targets, label_model = fitted.vertices, fitted.targets, fitted.label_model
    if label_model is not None:  # so that no later release classifies new rows differently
        with use_threads(parameters.n_jobs):
            label_model = label_model.with_classifier()
    return {
        "attributes": attributes(fitted),
        "targets": {"codes": targets.codes, "classes": targets.classes}
        if isinstance(targets, Labels)
        else targets,
        "guide": label_model and label_model_state(label_model),
        "index": vertices and vertices.index,
        "given": vertices and vertices.given and list(vertices.given),
    }


def restore_map(tree: State, index: GeneralizedIndex | None, parameters: Parameters) -> FittedMap:
    stored, targets, vertices, label_model = tree["attributes"], tree["targets"], None, None
    count = len(stored["_original"] if index is None else index)
    if "embedding_" in stored:
        shaped(stored["embedding_"], stored["embedding_"].dtype, count, None)
    if index is not None:
        vertices = Vertices(index, _given(tree, index, parameters))
        if state := tree.get("guide"):
            label_model = restore_label_model(state, index, index.space.rows.shape[0])
    return FittedMap(
        **_fields(stored),
        original=ids_below(stored["_original"], count, count),
        seed=stored["_seed"],
        times=stored["_times"],
        targets=Labels(targets["codes"], targets["classes"]) if isinstance(targets, dict) else targets,
        follows_targets=index is None or follows_targets(parameters, label_model),
        vertices=vertices,
        label_model=label_model,
    )


def with_attributes(fitted: FittedMap, given: State) -> FittedMap:
    stored, count = attributes(fitted) | given, len(fitted.original)
    if given.get("embedding_") is not None:
        stored["embedding_"] = positions = np.asarray(given["embedding_"])
        if positions.ndim != 2 or len(positions) != count:
            raise ValueError(f"embedding_ must have {count:,} rows, not the shape {positions.shape}")
    return dataclasses.replace(fitted, **_fields(stored))


def _fields(stored: State) -> State:
    """Return the fields that `attributes` shows to users."""
    layout = None
    if stored.get("embedding_") is not None:
        radii: Any = (stored.get("rad_orig_"), stored.get("rad_emb_")) if stored.keys() & RADII else None
        extras = {name: stored[name] for name in UMATO if name in stored}
        layout = Layout(stored["embedding_"], stored.get("embedding_list_", []), radii, extras)
    return {
        "graph": stored["graph_"],
        "curve": Curve(stored["_a"], stored["_b"]),
        "layout": layout,
        "sigmas": stored.get("_sigmas"),
        "rhos": stored.get("_rhos"),
    }


def _given(tree: State, index: GeneralizedIndex, parameters: Parameters) -> Neighbors | None:
    if "given" not in tree:  # the first files had these lists only as a parameter
        with warnings.catch_warnings(action="ignore"):
            return check_given(parameters.precomputed_knn, len(index), index.n_neighbors)
    if tree["given"] is None:
        return None
    indices, distances = tree["given"]
    indices = ids_below(indices, len(index), len(index), None)
    return Neighbors(indices, shaped(distances, np.float32, *indices.shape))
