"""Estimators that train a network. Importing any of them imports torch."""

from umap_ext.runtime.extras import require

require("torch", "torch")
