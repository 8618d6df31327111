"""What every estimator does when its pickle is opened."""

from umap_ext.runtime.devices import torch_device


def present_or_cpu(device: str) -> str:
    """A fitted model must work where the GPU that it was fitted on is absent."""
    if device != "cpu":
        try:
            torch_device(device)
        except (ValueError, ImportError):
            return "cpu"
    return device
