"""A label model as plain values. The keys are the file format, whatever the fields are called."""

import numpy as np

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.labels.classifier import Classes, Classifier
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.labels.propagation import TOP_K, ClassScores
from umap_ext.graph.labels.ridge import KernelRidge
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below, shaped


def label_model_state(model: LabelModel) -> State:
    return {
        "by_rows": model.measurable,
        "odds": model.weight_ratio,
        "limit": model.limit,
        "seed": model.seed,
        "codes": model.classes.codes,
        "strengths": model.classes.confidence,
        "classifier": model.classifier and _classifier_state(model.classifier),
    }


def _classifier_state(classifier: Classifier) -> State:
    ridge = classifier.ridge
    return {
        "ridge": ridge and dict(zip(("centres", "width", "weights", "shares"), ridge, strict=True)),
        "labels_around": tuple(classifier.propagated),
        "guesses": tuple(classifier.pseudo_labels),
        "neighbor_share": classifier.propagation_weight,
        "settled_from": classifier.shortcut_probability,
        "usual_masses": classifier.mean_density,
        "skill": classifier.reliability,
    }


def restore_label_model(state: State, index: GeneralizedIndex, count: int) -> LabelModel:
    """`count` is the number of vertices."""
    classifier = state["classifier"] and _restore_classifier(state["classifier"], count)
    n_classes = len(classifier.mean_density) if classifier else np.iinfo(np.int32).max
    codes = ids_below(state["codes"], n_classes, count, lowest=UNLABELLED)
    classes = Classes(codes, shaped(state["strengths"], np.float32, count))
    ratio, limit, seed = state["odds"], state["limit"], state["seed"]
    return LabelModel(index, state["by_rows"], classes, ratio, limit, seed, classifier)


def _restore_classifier(state: State, count: int) -> Classifier:
    density, ridge = shaped(state["usual_masses"], np.float32, None), state["ridge"]
    n_classes, shape = len(density), (count, TOP_K)
    propagated, pseudo = (
        ClassScores(ids_below(codes, n_classes, *shape, lowest=UNLABELLED), shaped(scores, "f4", *shape))
        for codes, scores in (state["labels_around"], state["guesses"])
    )
    if ridge is not None:
        centres = ids_below(ridge["centres"], count, None)
        weights = shaped(ridge["weights"], np.float32, len(centres), n_classes)
        ridge = KernelRidge(centres, ridge["width"], weights, shaped(ridge["shares"], np.float32, n_classes))
    weight, shortcut = state["neighbor_share"], state["settled_from"]
    return Classifier(ridge, propagated, pseudo, weight, shortcut, density, state["skill"])
