"""What class labels taught a map, as plain values."""

import numpy as np

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.labels.classifier import Classes, Classifier
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.labels.ridge import Ridge
from umap_ext.graph.labels.votes import KEPT, Votes
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below, shaped

SETTINGS = ("by_rows", "odds", "limit", "seed")


def label_model_state(guide: LabelModel) -> State:
    classifier = guide.classifier and guide.classifier._asdict()
    if classifier:
        classifier["ridge"] = classifier["ridge"] and classifier["ridge"]._asdict()
    settings = {name: getattr(guide, name) for name in SETTINGS}
    return {**settings, **guide.classes._asdict(), "classifier": classifier}


def restore_label_model(state: State, count: int) -> LabelModel:
    """`count` is the number of vertices."""
    classifier = state["classifier"] and _classifier(state["classifier"], count)
    limit = len(classifier.usual_masses) if classifier else np.iinfo(np.int32).max
    codes = ids_below(state["codes"], limit, count, lowest=UNLABELLED)
    classes = Classes(codes, shaped(state["strengths"], np.float32, count))
    return LabelModel(classes, classifier, **{name: state[name] for name in SETTINGS})


def _classifier(state: State, count: int) -> Classifier:
    usual, ridge = shaped(state["usual_masses"], np.float32, None), state["ridge"]
    around, guesses = (
        Votes(ids_below(codes, len(usual), count, KEPT, lowest=UNLABELLED), shaped(masses, "f4", count, KEPT))
        for codes, masses in (state["labels_around"], state["guesses"])
    )
    if ridge is not None:
        centres = ids_below(ridge["centres"], count, None)
        weights = shaped(ridge["weights"], np.float32, len(centres), len(usual))
        ridge = Ridge(centres, ridge["width"], weights, shaped(ridge["shares"], np.float32, len(usual)))
    return Classifier(
        ridge, around, guesses, state["neighbor_share"], state["settled_from"], usual, state["skill"]
    )
