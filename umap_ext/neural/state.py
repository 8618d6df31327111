"""What a fitted network estimator holds, as plain values."""

from typing import Any

import torch

from umap_ext.neural.training import seeded

# Fitted attributes that are plain values already.
ATTRIBUTES = (
    "history_",
    "_times",
    "n_features_in_",
    "feature_names_in_",
    "_n_features_out",
    "_sklearn_output_config",
)


def network_state(model: Any) -> dict[str, Any]:
    return {
        "attributes": {name: getattr(model, name) for name in ATTRIBUTES if name in vars(model)},
        "state": model._network_state(),
        "weights": {name: weights.cpu().numpy() for name, weights in model.network_.state_dict().items()},
    }


def restore_network(model: Any, tree: dict[str, Any]) -> Any:
    for name in set(ATTRIBUTES) & set(tree["attributes"]):
        setattr(model, name, tree["attributes"][name])
    with model._torch(), seeded(0, torch.device("cpu")):  # new layers draw their first weights
        network = model._network_from(tree["state"])
        try:
            network.load_state_dict({name: torch.tensor(array) for name, array in tree["weights"].items()})
        except RuntimeError as error:
            raise ValueError(f"The file's weights do not fit the network: {error}") from error
    model.network_ = network.eval()
    return model
